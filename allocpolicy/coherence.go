// Package allocpolicy checks that exactly one component advertises a node's GPUs, and
// describes the Helm values that select that component.
//
// Three components can advertise a GPU: the GPU Operator's device plugin, NVIDIA's DRA driver, and a
// plugin that the platform runs. Each tracks its allocations separately, so two of them can give one
// GPU to two workloads. [CheckCoherence] does the check. [Descriptor] lists the values that the result
// depends on, and [Identity] hashes that list, so that a stored result can be recognised as stale.
//
// Results and identities agree with those of NVIDIA AI Cluster Runtime. The package depends on the standard library alone.
package allocpolicy

import (
	"cmp"
	"errors"
	"fmt"
)

// AdvertiserExternal declares that the platform runs a device plugin of its own.
const AdvertiserExternal = "external"

// The errors of [CheckCoherence], for use with [errors.Is]. Each error that it returns wraps exactly one of them.
var (
	// ErrInvalidAdvertiser marks an advertiser that is neither empty nor [AdvertiserExternal].
	ErrInvalidAdvertiser = errors.New("invalid advertiser")
	// ErrWaiverRequired marks DRA GPUs without the waiver that the DRA chart needs to install.
	ErrWaiverRequired = errors.New("waiver required")
	// ErrDualAdvertisement marks two advertisers for the same GPUs.
	ErrDualAdvertisement = errors.New("dual advertisement")
	// ErrNoAdvertiser marks GPUs that nothing advertises.
	ErrNoAdvertiser = errors.New("no advertiser")
	// ErrInertWaiver marks a waiver without DRA GPUs. The waiver has no effect now, but it
	// disables the chart's check against turning on DRA GPUs beside a device plugin later.
	ErrInertWaiver = errors.New("inert waiver")
)

// An Observation contains the settings that decide which component advertises the GPUs. A
// nil setting counts as false, so apply the charts' defaults first.
type Observation struct {
	// Advertiser is empty or [AdvertiserExternal].
	Advertiser string
	// DevicePluginEnabled is the operator's [PathDevicePluginEnabled].
	DevicePluginEnabled *bool
	// DRAGPUsEnabled is the DRA driver's [PathDRAGPUsEnabled].
	DRAGPUsEnabled *bool
	// DRAGPUsEnabledOverride is the DRA driver's waiver, [PathDRAGPUsEnabledOverride].
	DRAGPUsEnabledOverride *bool
	// GPUOperatorComponent names the operator in messages, and never changes the result. Empty means [ComponentGPUOperator].
	GPUOperatorComponent string
}

// ValidateAdvertiser accepts the empty string and exactly [AdvertiserExternal].
func ValidateAdvertiser(advertiser string) error {
	if advertiser != "" && advertiser != AdvertiserExternal {
		return fmt.Errorf("%w %q: leave it empty or write %q", ErrInvalidAdvertiser, advertiser, AdvertiserExternal)
	}
	return nil
}

// CheckCoherence returns nil when o has exactly one advertiser, and the waiver is
// set exactly where the DRA driver needs it. Otherwise it returns the first of
// these that applies: [ErrInvalidAdvertiser], [ErrWaiverRequired] (never under
// an external advertiser), [ErrDualAdvertisement], [ErrNoAdvertiser],
// [ErrInertWaiver].
func CheckCoherence(o Observation) error {
	if err := ValidateAdvertiser(o.Advertiser); err != nil {
		return err
	}
	external := o.Advertiser == AdvertiserExternal
	plugin := isTrue(o.DevicePluginEnabled)
	dra := isTrue(o.DRAGPUsEnabled)
	waiver := isTrue(o.DRAGPUsEnabledOverride)

	pluginSetting := cmp.Or(o.GPUOperatorComponent, ComponentGPUOperator) + " " + PathDevicePluginEnabled
	const draSetting = "the DRA driver's " + PathDRAGPUsEnabled
	switch {
	case external && plugin:
		return fmt.Errorf("%w: the platform advertises the GPUs, and %s is true", ErrDualAdvertisement, pluginSetting)
	case external && dra:
		return fmt.Errorf("%w: the platform advertises the GPUs, and %s is true", ErrDualAdvertisement, draSetting)
	case dra && !waiver:
		return fmt.Errorf("%w: %s is true, and its chart installs only if %s is true too", ErrWaiverRequired, draSetting, PathDRAGPUsEnabledOverride)
	case plugin && dra:
		return fmt.Errorf("%w: %s and %s are both true", ErrDualAdvertisement, pluginSetting, draSetting)
	case !external && !plugin && !dra:
		return fmt.Errorf("%w: neither %s nor %s is true", ErrNoAdvertiser, pluginSetting, draSetting)
	case waiver && !dra:
		return fmt.Errorf("%w: %s is true, and %s is not", ErrInertWaiver, PathDRAGPUsEnabledOverride, draSetting)
	}
	return nil
}

func isTrue(b *bool) bool { return b != nil && *b }

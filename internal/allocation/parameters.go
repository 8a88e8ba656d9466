package allocation

import (
	"slices"

	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// A DeviceConfig is one entry of the config of a claim or a DeviceClass, as the cluster's DRA driver takes it.
type DeviceConfig struct {
	Driver, Kind string
	// Configures is the type of device that the entry is for, or "" if that is not known.
	Configures nvidia.DeviceType
	// Sharing is how the entry shares a device, if it does.
	Sharing site.SharingStrategy
	// Undecodable is why the driver refuses every claim with the entry. Unusable is why it
	// refuses to apply the entry to a device.
	Undecodable, Unusable Refusal
}

// A Refusal is why the DRA driver does not prepare a claim. Its zero value means that it does.
type Refusal struct {
	Why string
	// Certain is false if it depends on a release or a feature gate that the input does not show.
	Certain bool
	// Gate is the feature gate that is off, if that is why.
	Gate string
}

// Or returns r, unless it is no refusal or only other is certain.
func (r Refusal) Or(other Refusal) Refusal {
	if r.Why == "" || !r.Certain && other.Certain {
		return other
	}
	return r
}

// Of returns the refusal as a clause about the parameters of the owner.
func (r Refusal) Of(owner string) Refusal {
	if r.Why == "" {
		return r
	}
	verb := "may refuse"
	if r.Certain {
		verb = "refuses"
	}
	r.Why = "the DRA driver " + verb + " the parameters of " + owner + ": " + r.Why
	return r
}

// ReadDeviceConfig evaluates one entry. ours is false for one of another driver. driver is nil if the input does not show it.
func ReadDeviceConfig(driver *site.DRADriver, entry resourcev1.DeviceConfiguration) (config DeviceConfig, ours bool) {
	if entry.Opaque == nil || entry.Opaque.Driver != site.DRADriverName && entry.Opaque.Driver != site.DomainDriverName {
		return config, false
	}
	config.Driver = entry.Opaque.Driver
	tree, err := values.ParseYAML(diag.Pos{}, entry.Opaque.Parameters.Raw)
	if err != nil || hasPlaceholder(tree) {
		return config, true
	}
	release, exact := draRelease(driver)
	p := release.ReadParameters(tree)
	config.Kind = p.Kind
	config.Sharing = p.Sharing
	config.Configures = p.Configures
	if p.Undecodable != "" {
		config.Undecodable = Refusal{Why: p.Undecodable, Certain: exact || !p.UnknownField}
	}
	switch {
	case p.Configures != "" && p.Configures.Driver() != config.Driver:
		config.Configures = ""
		config.Unusable = Refusal{Why: p.Kind + " is for the driver " + p.Configures.Driver() + ", not " + config.Driver, Certain: true}
	case p.Invalid != "":
		config.Unusable = Refusal{Why: p.Invalid, Certain: true}
	case p.Gate != "" && gateIsOff(driver, release, p.Gate):
		// The first releases have no gates, and share without them.
		hasGates := driver.Version.Value != "" || len(driver.Gates) > 0
		config.Unusable = Refusal{Why: "they share by " + p.Strategy + ", and its feature gate " + p.Gate + " is off", Certain: hasGates, Gate: p.Gate}
	}
	return config, true
}

func hasPlaceholder(v *values.Value) bool {
	return v.IsPlaceholder() || slices.ContainsFunc(v.Fields(), func(f values.Field) bool { return hasPlaceholder(f.Value) })
}

// gateIsOff reports whether the input shows that one of the DRA driver's gates is off.
func gateIsOff(driver *site.DRADriver, release *nvidia.Release, name string) bool {
	if driver == nil {
		return false
	}
	_, set := driver.Gates[name]
	r := driver.Release
	hidden := driver.ByOperator || r != nil && (len(r.Missing) > 0 || r.Values.Get("featureGates").IsPlaceholder())
	return site.On(release.Gate(driver.Gates, name)) == site.No && (set || !hidden)
}

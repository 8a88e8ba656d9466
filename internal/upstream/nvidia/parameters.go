package nvidia

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	drav1 "sigs.k8s.io/dra-driver-nvidia-gpu/api/nvidia.com/resource/v1beta1"
	"sigs.k8s.io/dra-driver-nvidia-gpu/pkg/featuregates"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// Parameters are the opaque parameters of a claim or a DeviceClass, as the DRA driver reads them.
type Parameters struct {
	Kind string
	// Configures is the type of device that parameters of that kind apply to.
	Configures DeviceType
	// Undecodable says why the driver refuses the claim, whichever devices the parameters are for.
	Undecodable string
	// UnknownField is set if the only cause is a field that another release may know, or skip.
	UnknownField bool
	// Invalid says why the driver refuses to apply the parameters to a device.
	Invalid string
	// Strategy is how the device is to be shared, and Gate is the feature gate that this needs, if any.
	Strategy, Gate string
	// Sharing is Strategy in the device plugin's words.
	Sharing site.SharingStrategy
}

var configuredTypes = map[string]DeviceType{
	drav1.GpuConfigKind: WholeGPU, drav1.MigDeviceConfigKind: MIGDevice, drav1.VfioDeviceConfigKind: VFIODevice,
	drav1.ComputeDomainChannelConfigKind: DomainChannel, drav1.ComputeDomainDaemonConfigKind: DomainDaemon,
}

var sharingGates = map[string]string{drav1.TimeSlicingStrategy: GateTimeSlicing, drav1.MpsStrategy: GateMPS}

var sharingStrategies = map[string]site.SharingStrategy{drav1.TimeSlicingStrategy: site.TimeSlicing, drav1.MpsStrategy: site.MPS}

// allowSharing turns on the gates that NVIDIA's validation reads. They are global to the
// process, which evaluates many clusters at once, so callers test Parameters.Gate themselves.
var allowSharing = sync.OnceFunc(func() {
	for _, gate := range sharingGates {
		utilruntime.Must(featuregates.FeatureGates().SetFromMap(map[string]bool{gate: true}))
	}
})

// laterParameters are the fields that the first releases lack (api/nvidia.com/resource/v1beta1 at each tag).
var laterParameters = []struct{ field, since string }{{"allocationMode", "25.8.0"}, {"iommu", "0.4.0-rc.1"}}

// skipsUnknownParameters is the one release whose decoder is not strict.
const skipsUnknownParameters = "25.3.2"

// longExponent matches a quantity such as "1e-999999999", for which Kubernetes' parser would compute every digit.
var longExponent = regexp.MustCompile(`"\s*[+-]?[\d.]*[eE][+-]?\d{4,}\s*"`)

// ReadParameters decodes, normalizes and validates parameters with the DRA driver's own code.
func (r *Release) ReadParameters(parameters *values.Value) Parameters {
	p := Parameters{Kind: parameters.Get("kind").Text()}
	p.Configures = configuredTypes[p.Kind]
	const apiVersion = drav1.GroupName + "/" + drav1.Version
	raw, _ := parameters.MarshalJSON() // A tree always encodes.
	if longExponent.Match(raw) {
		p.Undecodable = "the exponent of a quantity is out of range"
		return p
	}
	object, err := runtime.Decode(drav1.StrictDecoder, raw)
	if runtime.IsStrictDecodingError(err) {
		object, _ = runtime.Decode(drav1.NonstrictDecoder, raw)
	} else if err == nil {
		err = r.laterParameter(parameters)
	}
	p.UnknownField = runtime.IsStrictDecodingError(err)
	switch {
	case parameters.Kind() != values.Map || runtime.IsMissingKind(err) || runtime.IsMissingVersion(err):
		p.Undecodable = "they need a kind, and apiVersion: " + apiVersion
	case runtime.IsNotRegisteredError(err) || object != nil && p.Configures == "":
		kinds := slices.Sorted(maps.Keys(configuredTypes))
		p.Undecodable = fmt.Sprintf("it knows no %s of %s, only %s of %s", p.Kind, parameters.Get("apiVersion"), diag.List(kinds), apiVersion)
		p.UnknownField = false
	case err != nil && !p.UnknownField:
		p.Undecodable = cmp.Or(badParameter(parameters), err.Error())
	case err != nil && r.Version != skipsUnknownParameters:
		p.Undecodable = strings.TrimPrefix(err.Error(), "strict decoding error: ")
	}
	config, isConfig := object.(drav1.Interface)
	if !isConfig {
		return p
	}
	if err := validateParameters(config); err != nil {
		p.Invalid = err.Error()
	}
	p.Strategy = parameters.At("sharing.strategy").Text()
	p.Sharing = sharingStrategies[p.Strategy]
	if len(r.Gates) > 0 {
		p.Gate = sharingGates[p.Strategy]
	}
	return p
}

// badParameter names the value that cannot be decoded, which the driver's own error does not. It returns "" if it finds none.
func badParameter(parameters *values.Value) string {
	header, _ := parameters.Without("sharing").Without("iommu").MarshalJSON() // A tree always encodes.
	object, err := runtime.Decode(drav1.NonstrictDecoder, header)
	if err != nil {
		return ""
	}
	if bad, is := errors.AsType[*diag.InputError](parameters.Into(object)); is {
		return bad.Err.Error()
	}
	return ""
}

func (r *Release) laterParameter(parameters *values.Value) error {
	for _, later := range laterParameters {
		if parameters.Get(later.field) != nil && !r.since(site.DRAChart, later.since) {
			return runtime.NewStrictDecodingError([]error{fmt.Errorf("unknown field %q, which came with %s", later.field, later.since)})
		}
	}
	return nil
}

// validateParameters makes the calls that prepareDevices makes in cmd/gpu-kubelet-plugin/device_state.go.
func validateParameters(config drav1.Interface) (err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("its validation crashes on them, as it does on a timeSlicingConfig without an interval")
		}
	}()
	allowSharing()
	if err := config.Normalize(); err != nil {
		return err
	}
	if err := config.Validate(); err != nil {
		return err
	}
	gpu, isGPU := config.(*drav1.GpuConfig)
	switch {
	case isGPU && gpu.Sharing.IsTimeSlicing():
		_, err = gpu.Sharing.GetTimeSlicingConfig()
	case isGPU && gpu.Sharing.IsMps():
		_, err = gpu.Sharing.GetMpsConfig()
	}
	return err
}

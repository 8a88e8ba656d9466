package allocpolicy_test

import (
	"errors"
	"fmt"

	"gpufleet.dev/gpufleet/allocpolicy"
)

func ExampleCheckCoherence() {
	on, off := true, false
	o := allocpolicy.Observation{DevicePluginEnabled: &on, DRAGPUsEnabled: &on, DRAGPUsEnabledOverride: &on}
	err := allocpolicy.CheckCoherence(o)
	fmt.Println(err)
	fmt.Println(errors.Is(err, allocpolicy.ErrDualAdvertisement))

	o.DevicePluginEnabled = &off
	fmt.Println(allocpolicy.CheckCoherence(o))
	// Output:
	// dual advertisement: gpu-operator devicePlugin.enabled and the DRA driver's resources.gpus.enabled are both true
	// true
	// <nil>
}

func ExampleValidateAdvertiser() {
	fmt.Println(allocpolicy.ValidateAdvertiser("External"))
	// Output: invalid advertiser "External": leave it empty or write "external"
}

func ExampleDescriptor() {
	for _, e := range allocpolicy.Descriptor() {
		fmt.Println(e.Component, e.SelectorPaths)
	}
	// Output:
	// gpu-operator [devicePlugin.enabled]
	// gpu-operator-ocp [devicePlugin.enabled]
	// nvidia-dra-driver-gpu [gpuResourcesEnabledOverride resources.gpus.enabled]
	// nvidia-dra-driver-gpu-ocp [gpuResourcesEnabledOverride resources.gpus.enabled]
}

// Store the identity of the components in use beside a result. If the identity differs
// later, the result depended on a different list of settings and is stale.
func ExampleIdentityFor() {
	var used []allocpolicy.Entry
	for _, c := range []string{allocpolicy.ComponentGPUOperator, allocpolicy.ComponentDRADriver} {
		used = append(used, allocpolicy.Entry{Component: c, SelectorPaths: allocpolicy.SelectorPaths(c)})
	}
	fmt.Println(allocpolicy.IdentityFor(used))
	// Output: 0a274af1ad1f427084153b470e31dc618a49feac8e79e67b56740145b6ce1b4e
}

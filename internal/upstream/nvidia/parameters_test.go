package nvidia

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/dra-driver-nvidia-gpu/pkg/featuregates"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func TestParametersAreJudgedAsInTheirRelease(t *testing.T) {
	const gpu = "apiVersion: resource.nvidia.com/v1beta1, kind: GpuConfig"
	const channel = "apiVersion: resource.nvidia.com/v1beta1, kind: ComputeDomainChannelConfig"
	for _, c := range []struct{ version, parameters, undecodable, invalid, gate string }{
		{version: "0.4.1", parameters: gpu},
		{version: "0.4.1", parameters: gpu + ", sharing: {strategy: MPS}", gate: GateMPS},
		{version: "25.3.1", parameters: gpu + ", sharing: {strategy: MPS}"},
		{version: "0.4.1", parameters: "kind: GpuConfig", undecodable: "they need a kind, and apiVersion"},
		{version: "0.4.1", parameters: "apiVersion: gpu.nvidia.com/v1alpha1, kind: GpuConfig", undecodable: "it knows no GpuConfig of gpu.nvidia.com/v1alpha1"},
		{version: "0.4.1", parameters: "apiVersion: resource.nvidia.com/v1beta1, kind: ComputeDomain", undecodable: "it knows no ComputeDomain"},
		{version: "0.4.1", parameters: gpu + ", Sharing: {}", undecodable: `unknown field "Sharing"`},
		{version: "25.3.2", parameters: gpu + ", Sharing: {}"},
		{version: "25.3.2", parameters: gpu + ", sharing: MPS", undecodable: "sharing has a value of the wrong type"},
		{version: "0.4.1", parameters: gpu + ", sharing: {mpsConfig: {defaultPinnedDeviceMemoryLimit: 10GB}}", undecodable: "defaultPinnedDeviceMemoryLimit: quantities must"},
		{version: "0.4.1", parameters: gpu + ", sharing: {mpsConfig: {defaultPinnedDeviceMemoryLimit: '1e-999999999'}}", undecodable: "exponent"},
		{version: "0.4.1", parameters: channel + ", domainID: 5f3c9a1e-0b7d-4c55-9e21-7a1b2c3e4567"},
		{version: "0.4.1", parameters: gpu + ", sharing: {strategy: mps}", invalid: "unknown GPU sharing strategy: mps"},
		{version: "0.4.1", parameters: gpu + ", sharing: {strategy: MPS, mpsConfig: {defaultActiveThreadPercentage: 101}}", invalid: "greater than 100", gate: GateMPS},
		{version: "0.4.1", parameters: gpu + ", sharing: {strategy: MPS, timeSlicingConfig: {}}", invalid: "cannot use TimeSlicingConfig", gate: GateMPS},
		{version: "0.4.1", parameters: gpu + ", sharing: {strategy: TimeSlicing, timeSlicingConfig: {}}", invalid: "crashes", gate: GateTimeSlicing},
		{version: "0.4.1", parameters: channel, invalid: "domainID cannot be empty"},
		{version: "25.8.0", parameters: channel + ", domainID: d, allocationMode: All"},
		{version: "25.3.1", parameters: channel + ", domainID: d, allocationMode: All", undecodable: "came with 25.8.0"},
	} {
		release, _ := For(site.DRAChart, c.version)
		got := release.ReadParameters(values.MustParse("{" + c.parameters + "}"))
		says := func(text, want string) bool { return (text == "") == (want == "") && strings.Contains(text, want) }
		if !says(got.Undecodable, c.undecodable) || !says(got.Invalid, c.invalid) || got.Gate != c.gate {
			t.Errorf("got %+v, want %+v", got, c)
		}
	}
}

// TestTheNewestGatesAreTheDriversOwn sets every combination of gates in the driver's own code.
func TestTheNewestGatesAreTheDriversOwn(t *testing.T) {
	release := Newest(site.DRAChart)
	theirs := featuregates.FeatureGates()
	for name := range theirs.GetAll() {
		if !release.HasGate(string(name)) {
			t.Errorf("the driver has the gate %s, and the release does not", name)
		}
	}
	before := map[string]bool{}
	for _, gate := range release.Gates {
		before[gate.Name] = featuregates.ToMap()[gate.Name]
	}
	t.Cleanup(func() {
		if err := theirs.SetFromMap(before); err != nil {
			t.Error(err)
		}
	})
	for name, spec := range theirs.GetAll() {
		i := slices.IndexFunc(release.Gates, func(g Gate) bool { return g.Name == string(name) })
		if i >= 0 && release.Gates[i].Default != spec.Default {
			t.Errorf("the gate %s is %v by default, and the release says otherwise", name, spec.Default)
		}
	}
	for bits := range 1 << len(release.Gates) {
		set := map[string]bool{}
		given := map[string]site.Fact[bool]{}
		for i, gate := range release.Gates {
			set[gate.Name] = bits>>i&1 == 1
			given[gate.Name] = site.Given(set[gate.Name], gate.Name, diag.Pos{})
		}
		// A gate that is left out must have the same effect as its default.
		maps.DeleteFunc(given, func(name string, f site.Fact[bool]) bool { return release.Gate(nil, name).Value == f.Value })
		if err := theirs.SetFromMap(set); err != nil {
			t.Fatal(err)
		}
		err := featuregates.ValidateFeatureGates()
		broken := release.BrokenGateRules(given)
		named := func(r GateRule) bool {
			return strings.Contains(err.Error(), r.Gate) && strings.Contains(err.Error(), r.Other)
		}
		if err == nil && len(broken) > 0 || err != nil && !slices.ContainsFunc(broken, named) {
			t.Errorf("under %v the driver says %v, and the release %v", set, err, broken)
		}
	}
}

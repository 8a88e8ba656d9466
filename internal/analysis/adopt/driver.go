package adopt

import (
	"slices"

	"gpufleet.dev/gpufleet/allocpolicy"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// withDriverForOldGPUs pins the driver if the input gives neither its version nor the chart's, and
// the default of the newest chart would drop some node's GPUs.
func (d *draft) withDriverForOldGPUs(tree *values.Value) *values.Value {
	const path = "driver.version"
	off := d.profile.overrides[allocpolicy.ComponentGPUOperator].At("driver.enabled").Text() == "false"
	if off || tree.At(path) != nil || isExact(d.operatorInstall().Version.Value) {
		return tree
	}
	selective := func(r site.DriverResource) bool { return !r.Default }
	if op := d.operator(); op != nil && slices.ContainsFunc(op.Driver.Resources, selective) {
		return tree // The version in the values may be that of other nodes.
	}
	newest := gpu.ParseDriverVersion(nvidia.Newest(site.OperatorChart).Defaults().At(path).Text())
	for _, n := range d.nodes() {
		a := n.Identity().Architecture
		if a == nil || a.LastBranch == 0 || a.Supports(newest.Branch()) || n.Driver.ByOperator == site.No || n.Labels[site.LabelDeployDriver] == "false" {
			continue
		}
		pin := gpu.ParseDriverVersion(n.DriverVersion())
		if pin == "" {
			pin = nvidia.DriverToPin(a.LastBranch)
		}
		d.notef("%s is pinned to %s, since branch %d is the last for the %s GPUs of %s.", path, pin, a.LastBranch, a.Name, n.Names[0])
		return with(tree, path, text(string(pin)))
	}
	return tree
}

package adopt

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

const driverVersion = "driver.version"

// chartDriverResource returns the NVIDIADriver that the chart makes from its values, if the operator uses one.
func chartDriverResource(op *site.Operator) (resource site.DriverResource, found bool) {
	if op == nil || site.On(op.Driver.ByResource) != site.Yes {
		return resource, false
	}
	i := slices.IndexFunc(op.Driver.Resources, func(r site.DriverResource) bool { return r.Name == "default" })
	if i < 0 {
		return resource, false
	}
	return op.Driver.Resources[i], true
}

// withChartDriverResource adds the driver's settings that the chart writes into its NVIDIADriver, and not into the ClusterPolicy.
func (d *draft) withChartDriverResource(tree *values.Value) *values.Value {
	resource, found := chartDriverResource(d.operator())
	if !found || d.operator().Release != nil {
		return tree
	}
	all := nvidia.DriverResourceValues(resource.Spec)
	own := with(nil, "driver.nvidiaDriverCRD.nodeSelector", resource.Spec.Get("nodeSelector"))
	own = with(own, "driver.upgradePolicy", resource.Spec.Get("upgradePolicy"))
	for _, s := range nvidia.PodSettings() {
		if s.Driver != nvidia.NotInDriver && !slices.Contains(d.operatorRelease().NotInDriverResource, s.Path) {
			own = with(own, s.Path, all.At(s.Path))
		}
	}
	return values.Merge(tree, policyValues(own, d.operatorInstall().Version.Value))
}

// withPinnedDriver sets the driver's version, so that it does not move with the chart's.
func (d *draft) withPinnedDriver(tree *values.Value) *values.Value {
	if tree.At(driverVersion) != nil || tree.At("driver.enabled").Text() == "false" {
		return tree
	}
	op := d.runningOperator()
	_, byChart := chartDriverResource(op)
	if op != nil && site.On(op.Driver.ByResource) == site.Yes && !byChart {
		return tree // The version in the values is that of no node.
	}
	if version := d.runningDriver(); version != "" {
		d.notef("%s is pinned to %s, as it is today, so that a chart upgrade does not change the driver.", driverVersion, version)
		return with(tree, driverVersion, text(version))
	}
	return d.withDriverForOldGPUs(tree)
}

// runningDriver returns the version that the operator installs today, or "" if a pin could restart the driver.
func (d *draft) runningDriver() string {
	op := d.runningOperator()
	if resource, found := chartDriverResource(op); found && resource.Spec != nil {
		return resource.Spec.Get("version").Text()
	}
	if op != nil && op.Spec != nil {
		// Without a version the image is one from the operator's bundle, which has another name than any pin gives.
		return op.Spec.At(driverVersion).Text()
	}
	if op != nil && (site.On(op.Driver.Image.Precompiled) == site.Yes || d.hasOtherDriverResources()) {
		return "" // The version that a node reports need not be the one to give.
	}
	for _, n := range d.nodes() {
		label := n.Labels[site.LabelDeployDriver]
		if n.DriverVersion() != "" && (label == "" || label == "true") {
			return n.DriverVersion()
		}
	}
	release, exact := nvidia.For(site.OperatorChart, d.operatorInstall().Version.Value)
	if !exact || op == nil || op.Release == nil || len(op.Release.Missing) > 0 {
		return ""
	}
	return release.Defaults().At(driverVersion).Text()
}

func (d *draft) hasOtherDriverResources() bool {
	op := d.operator()
	return op != nil && slices.ContainsFunc(op.Driver.Resources, func(r site.DriverResource) bool { return r.Name != "default" })
}

// withDriverForOldGPUs pins the driver if the chart's version is not known either, and
// the default of the newest chart would drop some node's GPUs.
func (d *draft) withDriverForOldGPUs(tree *values.Value) *values.Value {
	if isExact(d.operatorInstall().Version.Value) || d.hasOtherDriverResources() {
		return tree
	}
	newest := gpu.ParseDriverVersion(nvidia.Newest(site.OperatorChart).Defaults().At(driverVersion).Text())
	for _, n := range d.nodes() {
		a := n.Identity().Architecture
		if a == nil || a.LastBranch == 0 || a.Supports(newest.Branch()) || n.Driver.ByOperator == site.No || n.Labels[site.LabelDeployDriver] == "false" {
			continue
		}
		pin := gpu.ParseDriverVersion(n.DriverVersion())
		if pin == "" {
			pin = nvidia.DriverToPin(a.LastBranch)
		}
		d.notef("%s is pinned to %s, since branch %d is the last for the %s GPUs of %s.", driverVersion, pin, a.LastBranch, a.Name, n.Names[0])
		return with(tree, driverVersion, text(string(pin)))
	}
	return tree
}

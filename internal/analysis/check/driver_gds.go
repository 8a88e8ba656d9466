package check

import (
	"cmp"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// driverGDS follows the operator's transformGDSContainer and its NVIDIADriver controller.
func driverGDS(s *Subject, n *allocation.Node, report Reporter) {
	op := s.Site.Operator
	if op == nil || site.On(op.Driver.GDS) != site.Yes {
		return
	}
	d := driverOf(s, n)
	if d.image == nil || d.where() != "" {
		return // Any other NVIDIADriver has a gds of its own.
	}
	report = report.Citing(op.Driver.GDS.Note())
	if d.precompiled() {
		report.Citing(d.image.Precompiled.Note()).Fixf("set driver.usePrecompiled: false and a full driver.version, or set gds.enabled: false").
			Reportf(errorIf(d.proven), "the operator refuses GPUDirect Storage with a precompiled driver")
		return
	}
	needsOpen := gdsNeedsOpenModules(op)
	modules := d.image.Modules
	if needsOpen == site.No || !modules.Known {
		return
	}
	setOpen := d.set("kernelModuleType", site.ModulesOpen)
	if hasOpenModulesSwitch(op) {
		setOpen = d.set("useOpenKernelModules", "true")
	}
	// Only for a ClusterPolicy that has kernelModuleType does the operator leave the check to the driver's pod.
	operatorChecks := d.resource != nil || hasOpenModulesSwitch(op)
	id := n.Identity()
	switch {
	case id.Architecture != nil && id.Architecture.OnlyProprietary:
		refused := operatorChecks && modules.Value != site.ModulesOpen && needsOpen == site.Yes
		report.Citing(id.Why).Fixf("set gds.enabled: false%s", d.apart(s)).
			Reportf(errorIf(d.proven && refused), "GPUDirect Storage needs the open kernel modules, which do not support %s", gpusOf(id))
	case operatorChecks && modules.Value != site.ModulesOpen:
		report.Citing(modules.Note()).Fixf("%s", setOpen).
			Reportf(errorIf(d.proven && needsOpen == site.Yes), "the operator refuses GPUDirect Storage unless the kernel modules are set to open")
	case modules.Value == site.ModulesProprietary:
		report.Citing(modules.Note()).Fixf("%s", setOpen).Warnf("GPUDirect Storage does not load with the proprietary kernel modules")
	}
}

func gdsNeedsOpenModules(op *site.Operator) site.Truth {
	const path = "gds.version"
	given := op.Spec.At(path)
	if op.Release != nil {
		release, _ := nvidia.For(site.OperatorChart, op.Version.Value)
		given = cmp.Or(op.Release.Values.At(path), release.Defaults().At(path))
	}
	return nvidia.GDSNeedsOpenModules(given.Text())
}

package check

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

var driverGPURules = []Rule{{
	ID: "driver-lacks-gpu", Severity: diag.Error,
	Why:   "A driver ignores a GPU that its branch does not support, so the node advertises nothing. Branch 580 is the last for Maxwell, Pascal and Volta, and the default of v26.7.0 is later.",
	Fix:   "pin driver.version to a branch that supports the GPU, or give its nodes an NVIDIADriver of their own",
	check: eachNodeToCome(driverLacksGPU),
}, {
	ID: "driver-module-type", Severity: diag.Error,
	Why:   "The open kernel modules need Turing or later, and Blackwell and the GH200 work with no others. A type that is set is installed whatever the GPU.",
	Fix:   "set driver.kernelModuleType: auto",
	check: eachNodeToCome(driverModuleType),
}, {
	ID: "driver-needs-grid", Severity: diag.Warning,
	Why:   "Some of the clouds' machine types get a vGPU and not the GPU itself. Only the GRID driver loads there, and NVIDIA's public images lack it.",
	Fix:   "use the cloud's driver and label these nodes " + site.LabelDeployDriver + "=false, or point driver.repository at a GRID image of your own",
	check: eachNodeToCome(driverNeedsGRID),
}, {
	ID: "driver-mig-defect", Severity: diag.Warning,
	Why:   "Some releases of branches 570 and 575 fail on nodes that use MIG. They include the defaults of v25.3.0 to v25.3.2.",
	Fix:   "set driver.version to a release without the defect",
	check: eachNodeToCome(driverMIGDefect),
}, {
	ID: "driver-gds", Severity: diag.Error,
	Why:   "GPUDirect Storage needs the open kernel modules from nvidia-fs 2.17.5 on, and a driver that is not precompiled. Where the operator checks this, it installs no driver at all.",
	Fix:   "set driver.kernelModuleType: open and driver.usePrecompiled: false, or set gds.enabled: false",
	check: eachNode(driverGDS),
}}

// gpusOf names a node's GPUs for a message.
func gpusOf(id allocation.Identity) string {
	if id.Product == "" {
		return id.Architecture.Name + " GPUs"
	}
	return fmt.Sprintf("%s GPUs (%s)", id.Architecture.Name, cmp.Or(id.Model, id.Product))
}

func driverLacksGPU(s *Subject, n *allocation.Node, report Reporter) {
	d := driverOf(s, n)
	if d.version == "" || d.worksToday(n) {
		return
	}
	id := n.Identity()
	a := id.Architecture
	if a == nil {
		return
	}
	branch := d.version.Branch()
	listed := gpu.FirstListedIn(id.Product)
	report = report.Citing(d.unpinned, d.versionWhy, id.Why)
	switch {
	case branch < a.FirstBranch:
		first := cmp.Or(listed, gpu.DriverVersion(strconv.Itoa(a.FirstBranch)))
		report.Fixf("%s%s", d.useAtLeast(first), d.apart(s)).
			Reportf(errorIf(d.proven), "driver %s does not support %s, whose first branch is %d", d.version, gpusOf(id), a.FirstBranch)
	case !a.Supports(branch):
		report.Fixf("%s%s", useLastBranch(s, n, d, a.LastBranch), d.apart(s)).
			Reportf(errorIf(d.proven), "driver %s does not support %s, whose last branch is %d", d.version, gpusOf(id), a.LastBranch)
	case listed != "" && !(gpu.DriversSince{listed}).Has(d.version):
		report.Fixf("%s", d.useAtLeast(listed)).Warnf("driver %s may not support %s, which NVIDIA lists from %s on", d.version, gpusOf(id), listed)
	}
}

func (d nodeDriver) useAtLeast(first gpu.DriverVersion) string {
	if d.image == nil {
		return fmt.Sprintf("install driver %s or later on these nodes", first)
	}
	if d.precompiled() {
		first = gpu.DriverVersion(strconv.Itoa(first.Branch()))
	}
	return fmt.Sprintf("set %s%s to %s or later", d.key("version"), d.where(), first)
}

// useLastBranch returns the instruction to stay on a branch. It prefers the release that the operator runs there today, which reloads nothing.
func useLastBranch(s *Subject, n *allocation.Node, d nodeDriver, branch int) string {
	onHosts := fmt.Sprintf("install a driver of branch %d on these nodes", branch)
	if d.image == nil {
		return onHosts
	}
	if running := gpu.ParseDriverVersion(n.DriverVersion()); running.Branch() == branch && s.hadOperatorDriver(n) == site.Yes {
		return d.use(running)
	}
	pin := nvidia.DriverToPin(branch)
	id, version, _ := nodeOS(s, n)
	if fromNVIDIA(*d.image) && nvidia.DriverImagesFor(id, version).Has(pin) != site.Yes {
		return fmt.Sprintf("%s and label them %s=false, since NVIDIA builds no image of %s for %s %s", onHosts, site.LabelDeployDriver, pin, id, version)
	}
	return d.use(pin)
}

func driverModuleType(s *Subject, n *allocation.Node, report Reporter) {
	d := driverOf(s, n)
	if d.modules != site.ModulesOpen && d.modules != site.ModulesProprietary {
		return
	}
	if d.worksToday(n) && s.keepsModules(n, d) {
		return // An image of the user's own can ignore the setting.
	}
	id := n.Identity()
	a := id.Architecture
	if a == nil || d.version != "" && !a.Supports(d.version.Branch()) {
		return // No type of modules helps a branch that lacks the GPU.
	}
	var needed string
	switch {
	case a.OnlyOpen && d.modules == site.ModulesProprietary:
		needed = site.ModulesOpen
	case a.OnlyProprietary && d.modules == site.ModulesOpen:
		needed = site.ModulesProprietary
	default:
		return
	}
	report.Citing(d.modulesWhy, id.Why).Fixf("%s", useModules(s, d, needed)).
		Reportf(errorIf(d.proven), "the %s kernel modules do not support %s", d.modules, gpusOf(id))
}

// keepsModules reports whether the operator's driver has the repository and the type of modules that the node gets today.
func (s *Subject) keepsModules(n *allocation.Node, d nodeDriver) bool {
	if d.image == nil || s.hadOperatorDriver(n) != site.Yes {
		return false
	}
	was, _ := driverImage(s.Observed.Site.Operator, s.before(n))
	return was.Modules.Value == d.modules && was.Repository.Value == d.image.Repository.Value
}

// useModules returns the instruction to get a type of kernel modules.
func useModules(s *Subject, d nodeDriver, needed string) string {
	switch {
	case d.image == nil:
		return fmt.Sprintf("install the %s modules on these nodes", needed)
	case hasOpenModulesSwitch(s.Site.Operator):
		return d.set("useOpenKernelModules", strconv.FormatBool(needed == site.ModulesOpen)) + d.apart(s)
	case needed == site.ModulesOpen && nvidia.ObeysOpenModulesSwitch(d.version):
		return d.set("kernelModuleType", needed) + d.apart(s) // Such an image knows no auto.
	}
	return d.set("kernelModuleType", site.ModulesAuto) + ", which chooses by each node's GPUs"
}

func driverNeedsGRID(s *Subject, n *allocation.Node, report Reporter) {
	instance, why := n.Instance()
	if !instance.VGPU {
		return
	}
	if d := driverOf(s, n); d.image != nil && fromNVIDIA(*d.image) && !d.worksToday(n) {
		report.Citing(d.image.Repository.Note(), why).
			Warnf("would get NVIDIA's public driver, which does not load on the vGPU of a %s", n.Labels[corev1.LabelInstanceTypeStable])
	}
}

func driverMIGDefect(s *Subject, n *allocation.Node, report Reporter) {
	hasMIG := slices.ContainsFunc(n.GPUs, func(g allocation.GPU) bool { return len(g.Geometry) > 0 }) ||
		slices.ContainsFunc(n.Devices, func(d allocation.Device) bool { return d.Profile != "" })
	if !hasMIG {
		return
	}
	hasWhole := slices.ContainsFunc(n.GPUs, func(g allocation.GPU) bool { return g.Known && g.Geometry == nil }) ||
		slices.ContainsFunc(n.Devices, func(d allocation.Device) bool { return d.Profile == "" })
	d := driverOf(s, n)
	if d.image == nil && d.version == "" {
		d.version = gpu.ParseDriverVersion(n.DriverVersion())
		d.versionWhy = diag.Notef(n.Pos(), "the node reports driver %s", d.version)
	}
	if defect, found := gpu.MIGDefectOf(d.version, n.Identity().Product, hasWhole); found {
		report.Citing(d.unpinned, d.versionWhy).Fixf("%s, or a later release", d.use(defect.FixedIn)).Warnf("with driver %s, %s", d.version, defect.Effect)
	}
}

package check

import (
	"fmt"
	"maps"
	"regexp"
	"slices"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// A nodeDriver is the driver that reaches a node, whoever installs it.
type nodeDriver struct {
	// version is empty if it is unknown, or a digest.
	version gpu.DriverVersion
	// modules is site.ModulesOpen or site.ModulesProprietary. It is anything else if the type is unknown, or chosen by the GPUs.
	modules                string
	versionWhy, modulesWhy diag.Note
	// unpinned has a message if the version is the chart's default.
	unpinned diag.Note
	// proven is false if the driver may not reach the node.
	proven bool
	// image is nil unless the operator installs the driver, and resource is nil unless it does so for an NVIDIADriver.
	image    *site.DriverImage
	resource *site.DriverResource
}

// driverOf returns the driver that the node would have. It is zero if the input does not show it.
func driverOf(s *Subject, n *allocation.Node) nodeDriver {
	image, resource, reaches := operatorDriver(s.Site.Operator, n)
	if reaches != site.Yes {
		if d := declaredHostDriver(s, n); d.proven {
			return d
		}
	}
	if byHost, _ := hostDriver(s, n); reaches == site.No || byHost == site.Yes {
		return nodeDriver{}
	}
	d := nodeDriver{
		version: gpu.ParseDriverVersion(image.Version.Value), versionWhy: image.Version.Note(),
		modulesWhy: image.Modules.Note(), proven: reaches == site.Yes, image: &image, resource: resource,
	}
	if d.versionWhy.IsDefault() {
		// The place to fix is the operator's values, and not the node's label that is cited next.
		d.unpinned = diag.Notef(s.Site.Operator.Pos, "these settings do not pin %s", d.key("version"))
	}
	obeyed := !hasOpenModulesSwitch(s.Site.Operator) || nvidia.ObeysOpenModulesSwitch(d.version)
	if d.version != "" && obeyed {
		d.modules = image.Modules.Value
	}
	return d
}

// operatorDriver returns the image that the operator would run on a node, its NVIDIADriver if it has one, and whether it would.
// The answer is No also where the input leaves a choice of images.
func operatorDriver(op *site.Operator, n *allocation.Node) (site.DriverImage, *site.DriverResource, site.Truth) {
	if op == nil {
		return site.DriverImage{}, nil, site.No
	}
	if site.On(op.Driver.ByResource) == site.No {
		return op.Driver.Image, nil, n.Driver.ByOperator
	}
	resources := driverResources(op, n)
	if len(resources) != 1 {
		return site.DriverImage{}, nil, site.No
	}
	r := &resources[0]
	if !r.Default && r.Selects(n.Label) != site.Yes {
		return site.DriverImage{}, nil, site.No
	}
	return r.Image, r, n.Driver.ByOperator
}

// hasOpenModulesSwitch reports whether the operator's release has useOpenKernelModules in place of kernelModuleType.
func hasOpenModulesSwitch(op *site.Operator) bool {
	release, exact := nvidia.For(site.OperatorChart, op.Version.Value)
	return exact && !release.PolicyKeys().Has("driver.kernelModuleType")
}

// openPackage matches the packages of the open modules in NVIDIA's, Debian's and Ubuntu's archives.
var openPackage = regexp.MustCompile(`^(linux-modules-)?nvidia.*-open(-|$)`)

// declaredHostDriver returns the driver of a Talos extension, or else of the fleet's host.
func declaredHostDriver(s *Subject, n *allocation.Node) nodeDriver {
	if version, modules := n.TalosDriver(); version.Known {
		return nodeDriver{
			version: gpu.ParseDriverVersion(version.Value), versionWhy: version.Note(),
			modules: modules.Value, modulesWhy: modules.Note(), proven: true,
		}
	}
	host, _ := s.host(n)
	return fleetHostDriver(host)
}

func fleetHostDriver(host fleet.Host) nodeDriver {
	declared := machine{declared: host}
	d := nodeDriver{version: gpu.ParseDriverVersion(host.Driver.Version), versionWhy: declared.cite("driver", "version")}
	for _, name := range slices.Sorted(maps.Keys(host.Driver.Packages)) {
		if openPackage.MatchString(name) {
			d.modules = site.ModulesOpen
			d.modulesWhy = declared.cite("driver", "packages", name)
		}
	}
	d.proven = d.version != "" || d.modules != ""
	return d
}

func (d nodeDriver) precompiled() bool {
	return d.image != nil && site.On(d.image.Precompiled) == site.Yes
}

// worksToday reports whether the node already serves its GPUs with this very release, which no table can then contradict.
func (d nodeDriver) worksToday(n *allocation.Node) bool {
	running := gpu.ParseDriverVersion(n.DriverVersion())
	same := running == d.version || d.precompiled() && running.Branch() == d.version.Branch()
	return same && n.Serving()
}

// key returns the name under which the user sets one of the operator's driver settings.
func (d nodeDriver) key(name string) string {
	if d.where() == "" {
		return "driver." + name
	}
	return "spec." + name
}

// set returns the instruction to change one of the operator's driver settings.
func (d nodeDriver) set(name, value string) string {
	return fmt.Sprintf("set %s: %s%s", d.key(name), value, d.where())
}

// where names the NVIDIADriver that has the driver's settings, unless the operator's own settings do.
func (d nodeDriver) where() string {
	if d.resource == nil || fromChart(*d.resource) {
		return ""
	}
	return " in NVIDIADriver " + d.resource.Name
}

// use returns the instruction to change to a release, or to its branch where the images are precompiled.
func (d nodeDriver) use(version gpu.DriverVersion) string {
	switch {
	case d.image == nil:
		return fmt.Sprintf("install driver %s on these nodes", version)
	case d.precompiled():
		return d.set("version", fmt.Sprintf(`"%d"`, version.Branch()))
	}
	return d.set("version", fmt.Sprintf("%q", version))
}

// apart says how to give the nodes a driver of their own, for a fix that would otherwise change every node's.
func (d nodeDriver) apart(s *Subject) string {
	if d.image == nil {
		return ""
	}
	const own = "give these nodes an NVIDIADriver of their own"
	release, exact := nvidia.For(site.OperatorChart, s.Site.Operator.Version.Value)
	how := own
	switch {
	case exact && release.DefaultDriverSelectsAll && d.resource == nil:
		how = "set driver.nvidiaDriverCRD.enabled: true and deployDefaultCR: false, and give each set of nodes an NVIDIADriver"
	case d.resource == nil:
		how = "set driver.nvidiaDriverCRD.enabled: true and " + own
	}
	return "; to keep another driver on other nodes, " + how
}

// fromChart reports whether the NVIDIADriver is the one that the chart makes from its values.
func fromChart(r site.DriverResource) bool { return r.Image.Version.Path == "driver.version" }

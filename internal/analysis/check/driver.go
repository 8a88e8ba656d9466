package check

import (
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

var driverRules = append([]Rule{{
	ID: "driver-two-owners", Severity: diag.Error,
	Why:   "Where the host or the platform has a driver, the operator's either fails to load or skips its install, and driver.version means nothing.",
	Fix:   "set driver.enabled: false, or label these nodes " + site.LabelDeployDriver + "=false",
	check: allOf(eachNode(driverTwoOwners), eachLaunched(imageHasDriver)),
}, {
	ID: "driver-no-owner", Severity: diag.Error,
	Why:   "Without a driver every other component waits for ever. On GKE the label that turns off Google's plugin turns off its driver install too.",
	Fix:   "run a driver installer on these nodes, or set driver.enabled: true",
	check: eachNode(driverNoOwner),
}, {
	ID: "driver-image-missing", Severity: diag.Error,
	Why:   "The operator ends the driver image's tag with the node's OS, and NVIDIA publishes none for Debian, Amazon Linux 2, Bottlerocket, Talos or Container-Optimized OS. Each Ubuntu has images of some releases only, and precompiled ones for some kernels only.",
	Fix:   "install the driver on the host and set driver.enabled: false, or point driver.repository at images of your own",
	check: allOf(eachNodeToCome(driverImageMissing), eachNode(driverReleaseNotBuilt), precompiledImageMissing),
}, {
	ID: "driver-mixed-os", Severity: diag.Error,
	Why:   "A ClusterPolicy has one driver image, so with two operating systems its tag flips, and every node's driver is reloaded with an image that is wrong for some.",
	Fix:   "set driver.nvidiaDriverCRD.enabled: true, which makes a DaemonSet for each OS, or bring the nodes to one OS",
	check: driverMixedOS,
}, {
	ID: "driver-version-malformed", Severity: diag.Error,
	Why:   "The image tag is built from the version: the operator adds the OS itself, and NVIDIA's precompiled images are tagged by branch alone.",
	Fix:   "give the bare version, or for a precompiled driver the branch, such as 580",
	check: driverVersionMalformed,
}, {
	ID: "driver-selectors-overlap", Severity: diag.Error,
	Why:   "The operator acts on neither of two NVIDIADrivers that select the same node.",
	Fix:   "give each NVIDIADriver a nodeSelector that excludes the other's nodes",
	check: eachNode(driverSelectorsOverlap),
}}, slices.Concat(driverGPURules, restartRules)...)

// hadOperatorDriver reports whether the operator installs the node's driver today.
func (s *Subject) hadOperatorDriver(n *allocation.Node) site.Truth {
	if before := s.before(n); before != nil {
		return before.Driver.ByOperator
	}
	return site.Unknown
}

// declares reports whether the fleet has one of the provider's profiles, whose constraints decide who installs the driver.
func (s *Subject) declares(provider cloud.Provider) bool {
	return s.Fleet != nil && slices.Contains(provider.Profiles, s.Fleet.Profile.Selection)
}

// hostDriver reports whether the host has its own driver. Besides the prediction it uses the
// dump: a driver reported on a node where the operator installs none is the host's.
func hostDriver(s *Subject, n *allocation.Node) (site.Truth, diag.Note) {
	if s.hadOperatorDriver(n) == site.No && n.DriverVersion() != "" {
		return site.Yes, diag.Notef(n.Seen.Pos, "the node has driver %s, which the operator did not install", n.DriverVersion())
	}
	return n.Driver.ByHost, n.Driver.Why
}

func driverTwoOwners(s *Subject, n *allocation.Node, report Reporter) {
	op := s.Site.Operator
	if op == nil || site.On(op.Driver.Enabled) != site.Yes {
		return
	}
	byHost, why := hostDriver(s, n)
	version := op.Driver.Image.Version
	provider := cloud.OfGPUNode(n.Labels)
	mayComeFromCloud := byHost == site.Unknown && provider.NoDriverOption != "" && !s.declares(provider)
	report = report.Citing(op.Driver.Enabled.Note(), why)
	switch {
	case byHost == site.Yes && n.Driver.ByOperator == site.Yes:
		report.Errorf("would get a driver from the operator on top of the one that the host has")
	case n.Labels[site.LabelDeployDriver] == "pre-installed":
		pinned := op.Release != nil && version.Known && !version.Pos.IsDefault() && version.Value != ""
		differs := n.DriverVersion() != "" && !strings.HasPrefix(n.DriverVersion(), version.Value)
		report.Citing(version.Note()).
			Reportf(errorIf(pinned && differs), "the operator found a driver on the host and skipped its install, so driver.version does nothing")
	case mayComeFromCloud && n.Driver.ByOperator == site.Yes && s.hadOperatorDriver(n) != site.Yes:
		report.Fixf("set driver.enabled: false, unless the pool was made with %s", provider.NoDriverOption).
			Warnf("may get a driver from the operator on top of the one that %s installs by default", provider.Name)
	}
}

func driverNoOwner(s *Subject, n *allocation.Node, report Reporter) {
	op := s.Site.Operator
	if _, forVMs := n.ForVirtualMachines(op); forVMs || n.Seen == nil || !n.Seen.HasGPU() {
		return
	}
	if idleWithoutGKEDriver(s, n) {
		report.Citing(n.LabelNote(site.LabelGKEAccelerator)).
			Fixf("give the node pool gpu-driver-version=default, or apply Google's DaemonSet nvidia-driver-installer").
			Warnf("may have no driver: no label asks GKE to install one, and no installer runs there")
	}
	if op == nil {
		return
	}
	byHost, why := hostDriver(s, n)
	off := site.On(op.Driver.Enabled) == site.No || n.Labels[site.LabelDeployDriver] == "false"
	if len(op.Driver.Resources) > 0 && site.On(op.Driver.ByResource) == site.Yes && len(driverResources(op, n)) == 0 {
		off = true
		report = report.Citing(diag.Notef(op.Driver.Resources[0].Pos, "no NVIDIADriver selects the node"))
	}
	if !off || byHost == site.Yes {
		return
	}
	report = report.Citing(op.Driver.Enabled.Note(), why)
	if s.hadOperatorDriver(n) == site.Yes && site.On(op.Driver.Enabled) == site.No {
		report.Fixf("install a driver on the hosts first, or keep driver.enabled: true").
			Reportf(errorIf(byHost == site.No), "would lose the driver that the operator installs today")
		return
	}
	if n.DriverVersion() != "" || n.Serving() {
		return // The node evidently has a driver.
	}
	if byHost == site.No {
		report.Errorf("would have no driver, since neither the operator, the platform nor an installer brings one")
	} else {
		report.Fixf("see that the host's image has a driver, or set driver.enabled: true").
			Warnf("may have no driver: the operator installs none, and none is reported")
	}
}

// idleWithoutGKEDriver reports whether a node of GKE advertises nothing, and nothing is seen to install its driver.
// GKE labels the nodes on which it does so itself.
func idleWithoutGKEDriver(s *Subject, n *allocation.Node) bool {
	if s.Site.Operator != nil || n.Labels[site.LabelGKEAccelerator] == "" || !s.Site.HasAll(site.KindDaemonSet) {
		return false
	}
	idle := len(n.Seen.Status.Allocatable) > 0 && !n.Serving() && n.DriverVersion() == "" && atRest(n.Seen)
	unread := n.Advertiser == site.DRA && !s.Site.HasAll(site.KindResourceSlice)
	return idle && !unread && n.Driver.ByHost != site.Yes
}

func driverSelectorsOverlap(s *Subject, n *allocation.Node, report Reporter) {
	if s.Site.Operator == nil {
		return
	}
	resources := driverResources(s.Site.Operator, n)
	for i, a := range resources {
		for _, b := range resources[:i] {
			cited := report.Citing(diag.Notef(a.Pos, "NVIDIADriver %s: %s", a.Name, selection(a.Placement)),
				diag.Notef(b.Pos, "NVIDIADriver %s: %s", b.Name, selection(b.Placement)))
			if blocking, other, found := chartDefaultOf(s.Site.Operator, a, b); found {
				cited.Fixf("set driver.nvidiaDriverCRD.deployDefaultCR: false, or a driver.nvidiaDriverCRD.nodeSelector that excludes the nodes of %s", other.Name).
					Reportf(errorIf(site.On(s.Site.Operator.Driver.Enabled) == site.Yes),
						"in %s the chart's NVIDIADriver %s selects every GPU node, so it conflicts with NVIDIADriver %s", s.Site.Operator.Version.Value, blocking.Name, other.Name)
			} else if a.Selects(n.Label).And(b.Selects(n.Label)) == site.Yes {
				cited.Errorf("the NVIDIADrivers %s and %s select the same nodes", b.Name, a.Name)
			} else if !labels.Conflicts(a.Selector.Value, b.Selector.Value) {
				cited.Warnf("the NVIDIADrivers %s and %s may select the same nodes; a dump of the nodes would decide it", b.Name, a.Name)
			}
		}
	}
}

// chartDefaultOf finds among two NVIDIADrivers the default one of a release in which that selects every node.
func chartDefaultOf(op *site.Operator, a, b site.DriverResource) (blocking, other site.DriverResource, found bool) {
	if release, exact := nvidia.For(site.OperatorChart, op.Version.Value); !exact || !release.DefaultDriverSelectsAll {
		return a, b, false
	}
	selectsAll := func(r site.DriverResource) bool {
		return r.Name == "default" && r.Selector.Known && len(r.Selector.Value) == 0
	}
	if selectsAll(b) {
		return b, a, true
	}
	return a, b, selectsAll(a)
}

func differ[T any](a, b site.Fact[T]) bool {
	return a.Known && b.Known && !reflect.DeepEqual(a.Value, b.Value)
}

// driverResources returns the NVIDIADrivers that select a node.
func driverResources(op *site.Operator, n *allocation.Node) []site.DriverResource {
	return op.Driver.Selecting(n.Label)
}

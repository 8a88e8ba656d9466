package check

import (
	"maps"
	"slices"
	"strings"

	utilversion "k8s.io/apimachinery/pkg/util/version"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// imexDriver is the oldest driver that the gate IMEXDaemonsWithDNSNames accepts.
const imexDriver = "570.158.01"

var draRules = []Rule{{
	ID: "dra-class-takes-plugin-name", Severity: diag.Error,
	Why:   "A DeviceClass with one of the plugin's resource names sends pods written for the plugin to DRA nodes, and on Kubernetes 1.34 the plugin's leftover 0 then blocks them there. The DRA driver's own class takes nvidia.com/gpu.",
	Fix:   "give the class a name of its own, such as nvidia.com/h100",
	check: classTakesPluginName,
}, {
	ID: "deviceclass-name-shared", Severity: diag.Error,
	Why:   "The API server accepts two DeviceClasses with one extended resource name, and the scheduler uses only one of them.",
	Fix:   "give each class its own extendedResourceName, or make one class of the two",
	check: classNameShared,
}, {
	ID: "dra-kubernetes-too-old", Severity: diag.Error,
	Why:   "The DRA driver needs Kubernetes 1.32, and a fleet's DeviceClasses need resource.k8s.io/v1, which came with 1.34.",
	Fix:   "upgrade Kubernetes, or use the device plugin",
	check: kubernetesTooOld,
}, {
	ID: "dra-gates-conflict", Severity: diag.Error,
	Why:   "The DRA driver exits at a feature gate that its release does not know, and at some pairs, such as DynamicMIG with MPSSupport.",
	Fix:   "turn one of the two gates off",
	check: allOf(gatesConflict, gatesUnknown),
}, {
	ID: "dra-controller-unschedulable", Severity: diag.Error,
	Why:   "Before 0.4 the chart runs the ComputeDomain controller only on control-plane nodes, and a managed cluster lists none. No ComputeDomain then becomes ready.",
	Fix:   "set controller.affinity: null, or resources.computeDomains.enabled: false",
	check: controllerUnschedulable,
}, {
	ID: "dra-mig-unsupported", Severity: diag.Error,
	Why:   "The DRA kubelet plugin exits on a compute instance, and before 25.8 on a partitioned GPU that has profiles with graphics. Under DynamicMIG each start deletes the MIG devices that no claim holds.",
	Fix:   "use GPU instance profiles such as 1g.10gb",
	check: eachNode(draMIGUnsupported),
}, {
	ID: "dra-driver-too-old", Severity: diag.Error,
	Why:   "With ComputeDomains on, the DRA driver's default gate IMEXDaemonsWithDNSNames makes its kubelet plugin exit on a driver older than " + imexDriver + ".",
	Fix:   "upgrade the driver, or set resources.computeDomains.enabled: false",
	check: eachNode(driverTooOld),
}, {
	ID: "dra-blocks-driver-upgrade", Severity: diag.Warning,
	Why:   "The operator does not know the DRA kubelet plugin, which keeps the driver open, so an upgrade can fail to unload it.",
	Fix:   "select the DRA nodes by a label, and name that label in NODE_LABEL_FOR_GPU_POD_EVICTION in driver.manager.env",
	check: blocksUpgrade,
}}

func classTakesPluginName(s *Subject, report Reporter) {
	pluginOn := slices.ContainsFunc(s.Site.Plugins, func(p *site.Plugin) bool { return site.On(p.Enabled) != site.No })
	if !pluginOn && len(s.Site.Plugins) > 0 && s.Fleet == nil && s.Observed == nil {
		return // Where the plugin is off everywhere, the class is how pods that ask for its name get a GPU.
	}
	for _, class := range s.Site.DeviceClasses {
		name := class.Resource.Value
		if name != gpu.Resource && (!pluginOn || !site.IsPluginResource(name)) {
			continue
		}
		cited := report.Citing(class.Resource.Note())
		if d := s.Site.DRA; class.Name == site.DRADriverName && d != nil {
			cited = cited.At(d.Pos).Fixf("unless that is what you want, remove spec.extendedResourceName from it with a patch or a post-renderer")
		}
		cited.Reportf(errorIf(s.Fleet != nil && class.Ours && name == gpu.Resource), "DeviceClass %s takes the device plugin's name %s", class.Name, name)
	}
}

func classNameShared(s *Subject, report Reporter) {
	first := map[string]site.DeviceClass{}
	for _, class := range s.Site.DeviceClasses {
		if class.Resource.Value == "" {
			continue
		}
		other, taken := first[class.Resource.Value]
		switch {
		case !taken:
			first[class.Resource.Value] = class
		case s.Fleet == nil || !class.Ours || !other.Ours: // class-resource-shared covers a fleet's own classes.
			report.Citing(class.Resource.Note(), other.Resource.Note()).Errorf("the DeviceClasses %s and %s are both %s", other.Name, class.Name, class.Resource.Value)
		}
	}
}

func kubernetesTooOld(s *Subject, report Reporter) {
	have, err := utilversion.ParseGeneric(s.Site.Cluster.Version)
	if err != nil || s.Site.DRA == nil {
		return
	}
	need := utilversion.MajorMinor(1, 32)
	at := s.Site.DRA.Pos
	if i := slices.IndexFunc(s.Site.DeviceClasses, func(c site.DeviceClass) bool { return c.Ours }); i >= 0 {
		need = utilversion.MajorMinor(1, 34)
		at = s.Site.DeviceClasses[i].Pos
	}
	if have.LessThan(need) {
		report.At(at).Errorf("DRA needs Kubernetes %s here, and the cluster has %s", need, s.Site.Cluster.Version)
	}
}

func gatesConflict(s *Subject, report Reporter) {
	d := s.Site.DRA
	if d == nil {
		return
	}
	release, exact := nvidia.For(site.DRAChart, d.Version.Value)
	for _, rule := range release.BrokenGateRules(d.Gates) {
		gate := release.Gate(d.Gates, rule.Gate)
		if !exact && gate.Pos.IsDefault() {
			gate.Assumed = release.Version // Earlier releases lack the gate.
		}
		cited := report.At(d.Pos).Citing(release.Gate(d.Gates, rule.Other).Note(), gate.Note())
		severity := errorIf(!d.OtherImage)
		if rule.Needs {
			cited.Fixf("turn %s on, or %s off", rule.Other, rule.Gate).Reportf(severity, "the DRA driver's gate %s needs %s", rule.Gate, rule.Other)
		} else {
			cited.Reportf(severity, "the DRA driver's gates %s and %s exclude each other", rule.Gate, rule.Other)
		}
	}
}

func gatesUnknown(s *Subject, report Reporter) {
	d := s.Site.DRA
	if d == nil {
		return
	}
	release, exact := nvidia.For(site.DRAChart, d.Version.Value)
	var names []string
	for _, gate := range release.Gates {
		names = append(names, gate.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(d.Gates)) {
		if release.HasGate(name) || len(names) == 0 || strings.Contains(name, "${") {
			continue
		}
		fix := "remove the gate"
		if first := nvidia.First(site.DRAChart, func(r *nvidia.Release) bool { return r.HasGate(name) }); first != nil {
			fix += ", or use " + first.Version + " or later"
		} else if nearest, typo := diag.Nearest(name, names); typo {
			fix = "did you mean " + nearest + "?"
		}
		// A release that gpufleet does not know may have any gate.
		proven := exact || d.Version.Value == "" && !slices.Contains(nvidia.UnreleasedGates, name)
		report.Citing(d.Gates[name].Note()).Fixf("%s", fix).
			Reportf(errorIf(proven && !d.OtherImage), "the DRA driver %s has no gate %s, and exits when it is named", release.Version, name)
	}
}

func controllerUnschedulable(s *Subject, report Reporter) {
	d := s.Site.DRA
	if d == nil || site.On(d.ComputeDomains) != site.Yes || !s.Site.HasAll(site.KindNode) || len(s.Site.Nodes) == 0 {
		return
	}
	p := d.DomainController
	for _, n := range s.Site.Nodes {
		selected := p.Selects(func(key string) (string, site.Truth) {
			if key == site.NameLabel {
				return n.Name, site.Yes
			}
			value, has := n.Labels[key]
			return value, site.TruthOf(has)
		})
		if selected != site.No {
			return
		}
	}
	// A dump of the GPU nodes alone also lacks the control plane, so only a managed cluster proves that there is none.
	isManaged := slices.ContainsFunc(s.Site.Nodes, func(n *site.Node) bool {
		return slices.ContainsFunc(cloud.Providers, func(p cloud.Provider) bool { return p.Labelled(n) })
	})
	if len(p.Selector.Value) > 0 {
		report = report.Citing(diag.Notef(p.Selector.Pos, "%s", selection(p))).Fixf("select a label that a node has")
	}
	if p.Affinity.Value != nil {
		report = report.Citing(diag.Notef(p.Affinity.Pos, "controller.affinity requires a node"))
	}
	report.At(d.Pos).
		Reportf(errorIf(len(p.Selector.Value) == 0 && (isManaged || s.Site.Cluster.Live)), "no node can run the DRA driver's ComputeDomain controller, which selects on %s", diag.List(slices.Compact(p.Keys())))
}

func draMIGUnsupported(s *Subject, n *allocation.Node, report Reporter) {
	reportObstacles(n, report, diag.Error, allocation.DRAComputeInstance)
	reportObstacles(n, report.Fixf("use 25.8.0 or later of the DRA driver"), diag.Error, allocation.DRAGraphicsProfiles)
	if n.Advertiser != site.DRA || s.Site.DRA == nil || n.MIGConfig == "" {
		return
	}
	release, _ := nvidia.For(site.DRAChart, s.Site.DRA.Version.Value)
	gate := release.Gate(s.Site.DRA.Gates, nvidia.GateDynamicMIG)
	if site.On(gate) == site.Yes && slices.ContainsFunc(n.GPUs, func(g allocation.GPU) bool { return len(g.Geometry) > 0 }) {
		report.Citing(gate.Note(), n.LabelNote(site.LabelMIGConfig)).Fixf("turn DynamicMIG off, or leave the partitioning to the DRA driver alone").
			Errorf("under DynamicMIG the DRA driver deletes the MIG devices that the MIG manager makes, whenever it starts")
	}
}

func driverTooOld(s *Subject, n *allocation.Node, report Reporter) {
	d := s.Site.DRA
	if d == nil || site.On(d.ComputeDomains) != site.Yes {
		return
	}
	if release, _ := nvidia.For(site.DRAChart, d.Version.Value); site.On(release.Gate(d.Gates, nvidia.GateDNSNames)) != site.Yes {
		return
	}
	version := site.Given(n.DriverVersion(), "the node's driver", n.Pos())
	if image, known := driverImage(s.Site.Operator, n); known {
		version = image.Version
	} else if host, found := s.host(n); found && version.Value == "" {
		version = site.Given(host.Driver.Version, "the host's driver", host.Driver.Pos("version"))
	}
	have, err := utilversion.ParseGeneric(version.Value)
	reaches := n.RunsDaemonSet(d.Placement)
	if err == nil && reaches != site.No && have.LessThan(utilversion.MustParseGeneric(imexDriver)) {
		report.Citing(d.ComputeDomains.Note(), version.Note()).At(d.Pos).
			Reportf(errorIf(reaches == site.Yes || n.Seen == nil), "the DRA driver's ComputeDomains need driver %s, and would get %s", imexDriver, version.Value)
	}
}

func blocksUpgrade(s *Subject, report Reporter) {
	d := s.Site.DRA
	op := s.Site.Operator
	if d == nil || op == nil || d.ByOperator || site.On(op.Driver.Enabled) != site.Yes || !op.Driver.EvictionLabel.Known || !d.Selector.Known {
		return
	}
	stopped := slices.ContainsFunc(d.Keys(), func(key string) bool {
		return key == op.Driver.EvictionLabel.Value || key == site.LabelDeployPrefix+"client"
	})
	if !stopped && site.On(d.GPUs).Or(site.On(d.ComputeDomains)) == site.Yes {
		report.Citing(op.Driver.EvictionLabel.Note(), diag.Notef(d.Selector.Pos, "for the DRA driver, %s", selection(d.Placement))).
			Warnf("a driver upgrade does not stop the DRA kubelet plugin")
	}
}

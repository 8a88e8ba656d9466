package check

import (
	"slices"
	"strings"

	utilversion "k8s.io/apimachinery/pkg/util/version"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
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
	ID: "deviceclass-selector", Severity: diag.Error, local: true,
	Why:   "A selector that fails on one device stops the scheduler's search, and one with the node label's hyphenated product name matches nothing.",
	Fix:   "test type == 'mig' before profile, and write productName with its spaces",
	check: classSelector,
}, {
	ID: "dra-kubernetes-too-old", Severity: diag.Error,
	Why:   "The DRA driver needs Kubernetes 1.32, and a fleet's DeviceClasses need resource.k8s.io/v1, which came with 1.34.",
	Fix:   "upgrade Kubernetes, or use the device plugin",
	check: kubernetesTooOld,
}, {
	ID: "dra-gates-conflict", Severity: diag.Error, local: true,
	Why:   "The DRA driver refuses to start with DynamicMIG beside MPSSupport, PassthroughSupport or NVMLDeviceHealthCheck.",
	Fix:   "turn one of the two gates off",
	check: gatesConflict,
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

func classSelector(s *Subject, report Reporter) {
	for _, class := range s.Site.DeviceClasses {
		all := strings.Join(class.Selectors, " ")
		templated := strings.Contains(all, "${") || strings.Contains(all, "{{")
		if class.Ours || class.Pos.IsDefault() || !strings.Contains(all, site.DRADriverName) || templated {
			continue
		}
		if problem, proven := allocation.SelectorProblem(class); problem != "" {
			report.At(class.Pos).Reportf(errorIf(proven), "the selector of DeviceClass %s %s", class.Name, problem)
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
	if d == nil || site.On(d.Gates["DynamicMIG"]) != site.Yes {
		return
	}
	for _, gate := range []string{"MPSSupport", "PassthroughSupport", "NVMLDeviceHealthCheck"} {
		if site.On(d.Gates[gate]) == site.Yes {
			report.Citing(d.Gates[gate].Note(), d.Gates["DynamicMIG"].Note()).Errorf("the DRA driver's gates DynamicMIG and %s exclude each other", gate)
		}
	}
}

func driverTooOld(s *Subject, n *allocation.Node, report Reporter) {
	d := s.Site.DRA
	if d == nil || site.On(d.ComputeDomains) != site.Yes {
		return
	}
	if release, _ := nvidia.For(site.DRAChart, d.Version.Value); !release.HasFeatureGates {
		return
	}
	if gate, set := d.Gates["IMEXDaemonsWithDNSNames"]; set && site.On(gate) != site.Yes {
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

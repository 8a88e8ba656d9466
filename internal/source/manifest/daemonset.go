package manifest

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A role is what a DaemonSet does for GPUs.
type role uint8

const (
	unrelated role = iota
	operand
	operatorPlugin
	standalonePlugin
	platformPlugin
	draPlugin
	installer
	discovery
	gpuDiscovery
	mpsDaemon
)

type daemonSet struct {
	*appsv1.DaemonSet
	role role
	doc  *values.Value
}

// operatorPluginName is the name of the operator's device plugin DaemonSet.
// NVIDIA's static manifest and eksctl use the same name for a standalone plugin.
const operatorPluginName = "nvidia-device-plugin-daemonset"

func classify(ds *appsv1.DaemonSet, doc *values.Value) *daemonSet {
	d := &daemonSet{DaemonSet: ds, doc: doc}
	name := ds.Name
	mentions := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(name, word) || d.hasImage(word) })
	}
	switch {
	case strings.Contains(name, "nfd-worker") || strings.Contains(name, "node-feature-discovery") && strings.HasSuffix(name, "worker"):
		d.role = discovery
	case mentions("dra-driver") && mentions("nvidia") && (strings.Contains(name, "kubelet-plugin") || d.container("gpus") != nil):
		d.role = draPlugin
	case d.madeByOperator() && name == operatorPluginName:
		d.role = operatorPlugin
	case d.madeByOperator():
		d.role = operand
	// These two use the device plugin's image, but advertise nothing.
	case mentions("gpu-feature-discovery") || d.runs("gpu-feature-discovery"):
		d.role = gpuDiscovery
	case mentions("mps-control-daemon") || d.runs("mps-control-daemon"):
		d.role = mpsDaemon
	case strings.HasPrefix(name, "nvidia-gpu-device-plugin") || strings.Contains(name, "hami-device-plugin") || strings.Contains(name, "volcano-device-plugin"):
		d.role = platformPlugin
	case mentions("nvidia") && mentions("k8s-device-plugin", "nvidia-device-plugin"):
		d.role = standalonePlugin
	case mentions("driver-installer", "gpu-installer") && !mentions("amd", "rocm", "intel"):
		d.role = installer
	}
	return d
}

func (d *daemonSet) madeByOperator() bool {
	if owner := metav1.GetControllerOf(d); owner != nil {
		return strings.HasPrefix(owner.APIVersion, "nvidia.com/")
	}
	if by := d.Labels[site.LabelManagedBy]; by != "" {
		return by == "gpu-operator"
	}
	for key := range d.Spec.Template.Spec.NodeSelector {
		if strings.HasPrefix(key, site.LabelDeployPrefix) && d.Labels["app"] == d.Name {
			return true
		}
	}
	return false
}

func (d *daemonSet) hasImage(word string) bool {
	spec := d.Spec.Template.Spec
	containers := slices.Concat(spec.InitContainers, spec.Containers)
	return slices.ContainsFunc(containers, func(c corev1.Container) bool { return strings.Contains(c.Image, word) })
}

func (d *daemonSet) runs(command string) bool {
	return slices.ContainsFunc(d.Spec.Template.Spec.Containers, func(c corev1.Container) bool { return slices.Contains(c.Command, command) })
}

// container returns the container of that name, or nil.
func (d *daemonSet) container(name string) *corev1.Container {
	for i, c := range d.Spec.Template.Spec.Containers {
		if c.Name == name {
			return &d.Spec.Template.Spec.Containers[i]
		}
	}
	return nil
}

// env returns a container's environment variables.
func (d *daemonSet) env(c *corev1.Container) map[string]site.Fact[string] {
	vars := map[string]site.Fact[string]{}
	if c == nil {
		return vars
	}
	for _, v := range c.Env {
		vars[v.Name] = site.Fact[string]{
			Value: v.Value, Known: v.ValueFrom == nil && !strings.Contains(v.Value, "${"),
			Path: "DaemonSet " + d.Name + " " + v.Name, Pos: d.doc.Locate("spec", "template", "spec", "containers"),
		}
	}
	return vars
}

// field returns a text of the pod's spec.
func (d *daemonSet) field(key, value string) site.Fact[string] {
	f := site.Given(value, "DaemonSet "+d.fullName()+" "+key, d.doc.Locate("spec", "template", "spec", key))
	f.Known = !strings.Contains(value, "${")
	return f
}

// exists returns a true Fact that cites the DaemonSet.
func (d *daemonSet) exists() site.Fact[bool] {
	return site.Given(true, "DaemonSet "+d.fullName(), d.doc.Locate("metadata", "name"))
}

func (d *daemonSet) fullName() string { return strings.TrimPrefix(d.Namespace+"/"+d.Name, "/") }

func (d *daemonSet) daemon() site.Daemon {
	spec := d.Spec.Template.Spec
	name := "DaemonSet " + d.fullName()
	var required *corev1.NodeSelector
	if a := spec.Affinity; a != nil && a.NodeAffinity != nil {
		required = a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return site.Daemon{Name: name, Pos: d.doc.Locate("metadata", "name"), Placement: site.Placement{
		Selector:    site.Given(spec.NodeSelector, name+" nodeSelector", d.doc.Locate("spec", "template", "spec", "nodeSelector")),
		Affinity:    site.Given(required, name+" affinity", d.doc.Locate("spec", "template", "spec", "affinity")),
		Tolerations: site.Given(spec.Tolerations, name+" tolerations", d.doc.Locate("spec", "template", "spec", "tolerations")),
	}}
}

// daemons returns the DaemonSets with those roles. A proposed DaemonSet replaces a dumped one of the same name.
func (b *builder) daemons(roles ...role) []*daemonSet {
	var found []*daemonSet
	for _, d := range slices.Concat(b.proposed.daemonSets, b.dump.daemonSets) {
		if slices.Contains(roles, d.role) && !slices.ContainsFunc(found, func(other *daemonSet) bool { return other.fullName() == d.fullName() }) {
			found = append(found, d)
		}
	}
	return found
}

// operatorFromDaemonSets infers the operator's settings from its operands, for a dump that lacks the ClusterPolicy.
func (b *builder) operatorFromDaemonSets() {
	operands := b.daemons(operand, operatorPlugin)
	op := &site.Operator{Install: b.installedOperator(), Operands: anywhere(site.Fact[[]corev1.Toleration]{})}
	b.site.Operator = op
	enabled := func(name string) site.Fact[bool] {
		for _, d := range operands {
			if strings.Contains(d.Name, name) {
				return d.exists()
			}
		}
		return site.Fact[bool]{Known: b.site.HasAll(site.KindDaemonSet), Path: "DaemonSet " + name, Pos: op.Pos}
	}
	for _, d := range operands {
		op.Pos = d.doc.Pos()
		op.Operands = anywhere(d.daemon().Tolerations)
	}
	op.Driver.Enabled = enabled("-driver-")
	op.Toolkit.Enabled = enabled("nvidia-container-toolkit")
	op.MIG.Enabled = enabled("nvidia-mig-manager")
	for _, d := range b.daemons(operatorPlugin) {
		p := b.pluginFromDaemonSet(d)
		p.Runner = site.ByOperator
		if _, set := p.Flags[site.FlagMPSRoot]; !set {
			p.Flags[site.FlagMPSRoot] = site.Fact[string]{}
		}
		b.site.Plugins = append(b.site.Plugins, p)
	}
}

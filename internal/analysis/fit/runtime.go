package fit

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/distribution"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// NoRuntimeClass means that the API server refuses the pod for its RuntimeClass. It is reported as Unschedulable.
const NoRuntimeClass Cause = "runtime-class"

// runtimes is how the cluster's container runtimes give GPUs to a pod.
type runtimes struct {
	operator *site.Operator
	// class is the RuntimeClass of NVIDIA's runtime.
	class string
	// restorer names a distribution that may put back the RuntimeClass nvidia.
	restorer string
	// runc says why no GPU node is expected to have NVIDIA's runtime as its default, or is empty.
	runc string
	// requestsNeedClass is set if, besides, every plugin lists its devices for that runtime alone.
	requestsNeedClass bool
}

func runtimesOf(a *allocation.Allocation) runtimes {
	r := runtimes{operator: a.Site.Operator, class: "nvidia", requestsNeedClass: true}
	if r.operator != nil && r.operator.RuntimeClass.Known {
		r.class = r.operator.RuntimeClass.Value
	}
	for _, n := range a.Site.Nodes {
		if m, found := distribution.Find(n, func(m distribution.Match) bool { return m.ShipsRuntimeClass }); found {
			r.restorer = m.Name
			break
		}
	}
	for _, n := range a.Nodes {
		r.runc = n.RuncByDefault(a.Site).Message
		// A plugin without a RuntimeClass works only under a default that is NVIDIA's. If it does not work, check says so.
		if p := n.Plugin(); p != nil && p.Runner == site.ByOwnChart && site.Is(p.RuntimeClass, "") != site.No {
			r.runc = ""
		}
		_, only := n.ListsForNVIDIARuntime()
		r.requestsNeedClass = r.requestsNeedClass && only
		if r.runc == "" {
			break
		}
	}
	return r
}

// underRuntime returns the verdict v, corrected for what the container runtimes make of the pod.
func (c *Cluster) underRuntime(spec *corev1.PodSpec, v Verdict) Verdict {
	problem, certain := c.runtimes.missingClass(spec)
	if certain && c.otherwise != nil {
		_, certain = c.otherwise.runtimes.missingClass(spec)
	}
	if certain {
		v = c.refuse(problem)
		v.Nearest = "drop runtimeClassName"
		return v
	}
	if !v.Fits {
		return v
	}
	v.Warnings = slices.Clip(v.Warnings) // Verdicts are shared.
	if problem.Message != "" {
		v.Warnings = append(v.Warnings, "may be refused, because "+problem.Message)
	}
	v.Warnings = appendUnique(v.Warnings, c.runtimes.risk(spec))
	return v
}

// missingClass returns a Reason with a message if the operator deletes the pod's RuntimeClass, and whether that stays deleted.
func (r runtimes) missingClass(spec *corev1.PodSpec) (problem Reason, certain bool) {
	if spec.RuntimeClassName == nil {
		return Reason{}, false
	}
	name := *spec.RuntimeClassName
	setting, deletes := allocation.DeletesRuntimeClass(r.operator, name)
	if !deletes {
		return Reason{}, false
	}
	problem = Reason{Cause: NoRuntimeClass, Pos: setting.Pos, Message: "the operator deletes the RuntimeClass " + name + " under " + setting.Note().Message}
	if name == "nvidia" && r.restorer != "" {
		problem.Message += ", though " + r.restorer + " may put it back"
		return problem, false
	}
	return problem, setting.Assumed == ""
}

// risk says why a pod that gets a node may not get its GPUs there, or returns "".
func (r runtimes) risk(spec *corev1.PodSpec) string {
	requests := requestsFromPlugin(spec)
	op := r.operator
	if requests && op != nil && site.On(op.NativeCDI) == site.Yes && spec.HostUsers != nil && !*spec.HostUsers {
		return "may never start, because NVIDIA's CDI hook fails under hostUsers: false"
	}
	// Under NRI there is no such class, and a pod asks by an annotation.
	if spec.RuntimeClassName != nil || r.runc == "" || op != nil && site.On(op.NRI) != site.No {
		return ""
	}
	switch {
	case requests && r.requestsNeedClass:
		return "may get no GPU without runtimeClassName: " + r.class + ", because the device plugin does not use CDI, and " + r.runc
	case onlySetsVisibleDevices(spec):
		return "may get no GPU from " + site.VisibleDevices + " without runtimeClassName: " + r.class + ", because " + r.runc
	}
	return ""
}

func requestsFromPlugin(spec *corev1.PodSpec) bool {
	requests := func(c corev1.Container) bool { return len(pluginResources(c.Resources.Limits)) > 0 }
	return slices.ContainsFunc(spec.Containers, requests) || slices.ContainsFunc(spec.InitContainers, requests)
}

// onlySetsVisibleDevices reports whether the variable is the pod's only way to a GPU. Any extended resource may be a class of GPUs.
func onlySetsVisibleDevices(spec *corev1.PodSpec) bool {
	if len(spec.ResourceClaims) > 0 || !slices.ContainsFunc(spec.Containers, site.SetsVisibleDevices) {
		return false
	}
	for name := range Requests(spec) {
		if isExtended(string(name)) {
			return false
		}
	}
	return true
}

// underNRI returns the verdict v, with a warning if the NRI plugin would not give the pod the GPUs that it expects.
func (c *Cluster) underNRI(w *site.Workload, v Verdict) Verdict {
	if op := c.runtimes.operator; v.Fits && op != nil && site.On(op.NRI) == site.Yes {
		v.Warnings = appendUnique(slices.Clip(v.Warnings), nriRisk(op, w))
	}
	return v
}

func nriRisk(op *site.Operator, w *site.Workload) string {
	devices := maps.Clone(w.Template.Annotations)
	maps.DeleteFunc(devices, func(key, _ string) bool { return !strings.HasPrefix(key, nvidia.NRIAnnotation) })
	if len(devices) == 0 && onlySetsVisibleDevices(&w.Template.Spec) {
		return "may get no GPU from " + site.VisibleDevices + ", because under NRI a pod asks by the annotation " +
			nvidia.NRIAnnotation + "/container.NAME: " + nvidia.ManagementDevices + "=all"
	}
	manages := slices.ContainsFunc(slices.Collect(maps.Values(devices)), func(names string) bool { return strings.Contains(names, nvidia.ManagementDevices) })
	others := op.Toolkit.Variable(nvidia.VarNRINamespaces)
	if !manages || op.Namespace == "" || w.Namespace == op.Namespace || !others.Known {
		return ""
	}
	const denied = "may get no GPU, because the NRI plugin gives " + nvidia.ManagementDevices + " only in the operator's namespace"
	switch {
	case !nvidia.ToolkitOf(op.Toolkit.Version.Value).HasNRINamespaces:
		return denied + " before the toolkit " + nvidia.ToolkitHasNRINamespaces
	case !slices.Contains(strings.Split(strings.ReplaceAll(others.Value, " ", ""), ","), w.Namespace):
		return denied + " and in those of " + nvidia.VarNRINamespaces
	}
	return ""
}

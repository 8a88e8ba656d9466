package manifest

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

// Submitted returns the workloads that the input proposes.
func (in *Input) Submitted() []site.Workload { return in.proposed.submitted }

// Submits reports whether the input has admission rules, or a file that was
// named has a workflow or a workload that uses GPUs.
func (in *Input) Submits() bool {
	return len(in.Rules) > 0 || !in.Walked && len(in.Workflows) > 0 ||
		slices.ContainsFunc(in.proposed.submitted, func(w site.Workload) bool { return !w.Walked && w.UsesGPUs() })
}

// Settle gives a namespace to the workloads and quotas that state none, and
// records whether a kustomization may change the workloads of a walk.
func (in *Input) Settle(namespace string, overlaid bool) {
	for i := range in.proposed.submitted {
		w := &in.proposed.submitted[i]
		w.Namespace = cmp.Or(w.Namespace, namespace)
		w.Overlaid = overlaid && w.Walked
	}
	for i := range in.proposed.quotas {
		in.proposed.quotas[i].Namespace = cmp.Or(in.proposed.quotas[i].Namespace, namespace)
	}
}

// Resubmit takes a dump that has no nodes and no GPU stack, such as the output
// of kubectl get deployments, for workloads that are proposed.
func (in *Input) Resubmit() {
	if !in.isSnapshot && in.dump.onlyWorkloads() {
		in.proposed.submitted = append(in.proposed.submitted, in.dump.workloads()...)
		in.proposed.quotas = append(in.proposed.quotas, in.dump.quotas...)
		in.dump = objects{}
	}
}

// Running returns the workloads of the dump that use GPUs: its controllers and
// templates, and one pod for each owner that it lacks.
func (in *Input) Running() []site.Workload {
	all := slices.Clone(in.dump.cluster.Workloads)
	stoodFor := map[[2]string]bool{}
	for _, w := range all {
		stoodFor[[2]string{w.Namespace, w.Name}] = true
	}
	for _, p := range in.dump.placed {
		switch v := p.object.(type) {
		case *resourcev1.ResourceClaim:
			continue
		case *corev1.Pod:
			if site.Finished(v) {
				continue
			}
			if owner := metav1.GetControllerOfNoCopy(v); owner != nil {
				// A ReplicaSet and a CronJob's Job add a suffix to the name of their own owner.
				own := [2]string{v.Namespace, owner.Name}
				above := [2]string{v.Namespace, owner.Name[:max(strings.LastIndexByte(owner.Name, '-'), 0)]}
				if stoodFor[own] || stoodFor[above] || owner.Kind == site.KindDaemonSet {
					continue
				}
				stoodFor[own] = true
			}
		}
		all = append(all, p.workload())
	}
	return slices.DeleteFunc(all, func(w site.Workload) bool { return !w.UsesGPUs() })
}

// onlyWorkloads reports whether there are workloads, and no nodes or GPU stack.
func (o *objects) onlyWorkloads() bool {
	return len(o.cluster.Workloads)+len(o.placed) > 0 && len(o.nodes) == 0 && !o.concernsGPUs()
}

// unsubmitted reports whether a List is of workloads that no cluster has seen.
func (o *objects) unsubmitted() bool {
	return !o.served && o.onlyWorkloads() && !slices.ContainsFunc(o.cluster.Pods, func(p *corev1.Pod) bool { return p.Status.Phase != "" })
}

// A placed is an object of a dump that the model keeps without its position.
type placed struct {
	object runtime.Object
	pos    diag.Pos
}

func (o *objects) workloads() []site.Workload {
	all := slices.Clone(o.cluster.Workloads)
	for _, p := range o.placed {
		all = append(all, p.workload())
	}
	return all
}

func (p placed) workload() site.Workload {
	w := site.Workload{Pos: p.pos}
	switch v := p.object.(type) {
	case *corev1.Pod:
		w.Kind = site.KindPod
		w.Namespace = v.Namespace
		w.Name = v.Name
		w.Template.Spec = v.Spec
		if v.Status.Phase != "" {
			w.Template.Spec.NodeName = "" // the scheduler's choice, and not the pod's
		}
	case *appsv1.DaemonSet:
		w.Kind = site.KindDaemonSet
		w.Namespace = v.Namespace
		w.Name = v.Name
		w.Template = v.Spec.Template
	case *resourcev1.ResourceClaim:
		w.Kind = site.KindResourceClaim
		w.Namespace = v.Namespace
		w.Name = v.Name
		w.Claim = &v.Spec
	case *resourcev1.ResourceClaimTemplate:
		w.Kind = site.KindResourceClaimTemplate
		w.Namespace = v.Namespace
		w.Name = v.Name
		w.Claim = &v.Spec.Spec
	}
	return w
}

// emptyPools returns the GPU pools that a cloud lists, and that have none of the nodes.
func (in *Input) emptyPools(nodes []*site.Node) []site.NodeTemplate {
	var pools []site.NodeTemplate
	for _, provider := range cloud.Providers {
		sizes := provider.PoolSizes(in.Measurements)
		for _, name := range provider.GPUPools(in.Measurements) {
			key := provider.PoolLabels[0]
			if !slices.ContainsFunc(nodes, func(n *site.Node) bool { return n.Labels[key] == name }) {
				pools = append(pools, site.NodeTemplate{Name: name, Labels: map[string]string{key: name}, GPUs: sizes[name]})
			}
		}
	}
	return pools
}

// addUse gives the Site what is asked of its GPUs, and the limits on that.
func (in *Input) addUse(s *site.Site) {
	s.Submitted = in.proposed.submitted
	s.EmptyPools = in.emptyPools(s.Nodes)
	s.UnsetRepositories = in.proposed.unsetRepositories
	lasting := slices.DeleteFunc(slices.Clone(in.dump.quotas), func(q site.Quota) bool { return q.Ours && in.fleet != nil })
	s.Quotas = lastByName(append(lasting, in.proposed.quotas...), func(q site.Quota) string { return q.Namespace + "/" + q.Name })
}

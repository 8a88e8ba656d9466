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
)

// Submitted returns the workloads that the input proposes.
func (in *Input) Submitted() []site.Workload { return in.proposed.submitted }

// Submits reports whether the input has admission rules, or whether a file that
// the user named has an OSMO workflow or a workload that uses GPUs.
func (in *Input) Submits() bool {
	return len(in.Rules) > 0 || !in.Walked && len(in.Workflows) > 0 ||
		slices.ContainsFunc(in.proposed.submitted, func(w site.Workload) bool { return !w.FromDirectory && w.UsesGPUs() })
}

// SetWorkloadDefaults gives a namespace to the workloads and quotas that have none.
func (in *Input) SetWorkloadDefaults(namespace string) {
	for i := range in.proposed.submitted {
		w := &in.proposed.submitted[i]
		w.Namespace = cmp.Or(w.Namespace, namespace)
	}
	for i := range in.proposed.quotas {
		in.proposed.quotas[i].Namespace = cmp.Or(in.proposed.quotas[i].Namespace, namespace)
	}
}

// Resubmit turns a dump that has no nodes and no GPU stack, such as the output of
// kubectl get deployments, into proposed workloads.
func (in *Input) Resubmit() {
	if !in.isSnapshot && in.dump.onlyWorkloads() {
		in.proposed.submitted = append(in.proposed.submitted, in.dump.workloads()...)
		in.proposed.quotas = append(in.proposed.quotas, in.dump.quotas...)
		in.proposed.custom = append(in.proposed.custom, in.dump.custom...)
		in.dump = in.dump.state()
	}
}

// Running returns the dump's workloads that use GPUs: its controllers and
// templates, and one pod for each owner that is not in the dump.
func (in *Input) Running() []site.Workload {
	all := slices.Clone(in.dump.cluster.Workloads)
	covered := map[[2]string]bool{}
	for _, w := range all {
		covered[[2]string{w.Namespace, w.Name}] = true
	}
	for _, p := range in.dump.located {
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
				ownersOwner := [2]string{v.Namespace, owner.Name[:max(strings.LastIndexByte(owner.Name, '-'), 0)]}
				if covered[own] || covered[ownersOwner] || owner.Kind == site.KindDaemonSet {
					continue
				}
				covered[own] = true
			}
		}
		all = append(all, p.workload())
	}
	return slices.DeleteFunc(all, func(w site.Workload) bool { return !w.UsesGPUs() })
}

// onlyWorkloads reports whether there are workloads, and no nodes or GPU stack.
func (o *objects) onlyWorkloads() bool {
	return len(o.cluster.Workloads)+len(o.located)+len(o.unread) > 0 && len(o.nodes) == 0 && !o.concernsGPUs()
}

// unsubmitted reports whether a List has only workloads that were never submitted to a cluster.
func (o *objects) unsubmitted() bool {
	return !o.served && o.onlyWorkloads() && !slices.ContainsFunc(o.cluster.Pods, func(p *corev1.Pod) bool { return p.Status.Phase != "" })
}

// A located is a dumped object with its position, which site.Cluster does not keep.
type located struct {
	object runtime.Object
	pos    diag.Pos
}

func (o *objects) workloads() []site.Workload {
	all := slices.Concat(o.cluster.Workloads, o.unread)
	for _, p := range o.located {
		all = append(all, p.workload())
	}
	return all
}

func (p located) workload() site.Workload {
	var w site.Workload
	switch v := p.object.(type) {
	case *corev1.Pod:
		w = site.Workload{Kind: site.KindPod, Namespace: v.Namespace, Name: v.Name, Template: corev1.PodTemplateSpec{Spec: v.Spec}}
		w.Object = objectOf("", &v.ObjectMeta)
		w.Template.Labels = v.Labels
		w.Template.Annotations = v.Annotations
		w.Admitted = v.Spec.NodeName == "" && v.Status.Phase == corev1.PodPending
		if w.Admitted {
			w.Status = &v.Status
		}
		if v.Status.Phase != "" {
			w.Template.Spec.NodeName = "" // The scheduler set it; the pod did not ask for this node.
		}
	case *appsv1.DaemonSet:
		w = site.Workload{Kind: site.KindDaemonSet, Namespace: v.Namespace, Name: v.Name, Template: v.Spec.Template}
		w.Object = objectOf(appsv1.GroupName, &v.ObjectMeta)
	case *resourcev1.ResourceClaim:
		w = site.Workload{Kind: site.KindResourceClaim, Namespace: v.Namespace, Name: v.Name, Claim: &v.Spec}
	case *resourcev1.ResourceClaimTemplate:
		w = site.Workload{Kind: site.KindResourceClaimTemplate, Namespace: v.Namespace, Name: v.Name, Claim: &v.Spec.Spec}
	}
	w.Pos = p.pos
	return w
}

// addDemand adds the submitted workloads and the quotas to the Site, and why a tool will fail.
func (in *Input) addDemand(s *site.Site) {
	s.Submitted = in.withRuntimes(in.proposed.submitted)
	s.Refusals = in.proposed.refusals
	s.UnsetRepositories = in.proposed.unsetRepositories
	kept := slices.DeleteFunc(slices.Clone(in.dump.quotas), func(q site.Quota) bool { return q.Ours && in.fleet != nil })
	s.Quotas = lastByName(append(kept, in.proposed.quotas...), func(q site.Quota) string { return q.Namespace + "/" + q.Name })
}

package rollout

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/diag"
	"gpufleet.dev/gpufleet/internal/fit"
	"gpufleet.dev/gpufleet/internal/site"
)

// A PodConsent is a pod that is evicted only if the user passes Flag.
type PodConsent struct {
	Pod  string `json:"pod"`
	Node string `json:"node"`
	// Why completes "the pod ...".
	Why  string `json:"why"`
	Flag string `json:"flag"`
}

const ruleStranded = "stranded"

// disturb finds whom the change would hurt.
func (p *planner) disturb(after *allocation.Allocation) {
	p.strandPods(fit.New(withQuotas(after, p.observed.Site.Quotas)))
	p.strandWorkloads(fit.New(p.observed), fit.New(after))
	p.findBlockingBudgets()
	for _, n := range p.Nodes {
		for _, c := range n.occupants.Consent {
			p.Consent = append(p.Consent, PodConsent{Pod: PodName(c.Pod), Node: n.Name, Why: c.Why, Flag: c.Flag})
		}
	}
}

// withQuotas is for evicted pods, which meet the cluster's own quotas since a rollout writes none.
func withQuotas(a *allocation.Allocation, quotas []site.Quota) *allocation.Allocation {
	changed, s := *a, *a.Site
	s.Quotas, changed.Site = quotas, &s
	return &changed
}

func (p *planner) strandPods(after *fit.Cluster) {
	pods, nodes := map[string][]string{}, map[string][]string{}
	for _, n := range p.Nodes {
		for _, pod := range n.occupants.Evict {
			if v := after.Judge(pod.Namespace, unbound(pod)); !v.Fits {
				why := v.Why()
				pods[why], nodes[why] = append(pods[why], PodName(pod)), append(nodes[why], n.Name)
				p.Stranded = append(p.Stranded, PodName(pod))
			}
		}
	}
	slices.Sort(p.Stranded)
	for _, why := range slices.Sorted(maps.Keys(pods)) {
		slices.Sort(pods[why])
		f := warning(ruleStranded, "change what these pods ask for, keep a node that serves them, or pass --allow-stranded to apply",
			"%s would be evicted with nowhere to go: %s. Afterwards: %s", diag.Count(len(pods[why]), "pod"), diag.List(pods[why]), why)
		p.warn(f, nodes[why]...)
	}
}

// unbound returns the spec of the pod's replacement, which is yet to be scheduled.
func unbound(pod *corev1.Pod) *corev1.PodSpec {
	spec := pod.Spec
	spec.NodeName = ""
	return &spec
}

// strandWorkloads finds those whose next pod would stay Pending, whether or not they have one today.
func (p *planner) strandWorkloads(before, after *fit.Cluster) {
	names, first := map[string][]string{}, map[string]diag.Pos{}
	for _, w := range p.observed.Site.Cluster.Workloads {
		v := after.Judge(w.Namespace, &w.Template.Spec)
		if v.Fits || !before.Judge(w.Namespace, &w.Template.Spec).Fits {
			continue
		}
		why, name := v.Why(), w.Kind+" "+w.Namespace+"/"+w.Name
		names[why], first[why] = append(names[why], name), first[why].Or(w.Pos)
		p.StrandedWorkloads = append(p.StrandedWorkloads, name)
	}
	slices.Sort(p.StrandedWorkloads)
	for _, why := range slices.Sorted(maps.Keys(names)) {
		slices.Sort(names[why])
		f := warning("stranded-workload", "change what their pod templates ask for, or keep a node that serves them",
			"%s could never start a pod again: %s. Afterwards: %s", diag.Count(len(names[why]), "workload"), diag.List(names[why]), why)
		f.Pos = first[why]
		p.warn(f)
	}
}

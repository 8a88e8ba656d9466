package analysis

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/capacity"
	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// Usage returns who holds the cluster's devices today, and the totals. Both are nil unless the input lists its pods.
func (r *Result) Usage() (*capacity.Usage, *capacity.Summary) {
	today := r.Observed
	if today != nil && !today.Site.HasAll(site.KindDeviceClass) && len(r.Proposed.Site.DeviceClasses) > 0 {
		// The dump leaves the classes out, so the proposed ones name its DRA devices.
		named := *today.Site
		named.DeviceClasses = r.Proposed.Site.DeviceClasses
		today = allocation.Predict(&named)
	}
	usage := capacity.Of(today)
	if usage == nil {
		return nil, nil
	}
	var present *fit.Present
	if len(usage.Pending) > 0 {
		present = fit.NewPresent(today)
	}
	prospect := func(pod *corev1.Pod) capacity.Prospect {
		p := present.Prospect(pod)
		return capacity.Prospect{Nodes: p.Nodes, Open: p.Open, Held: p.Held}
	}
	return usage, usage.Summarize(r.poolOf, prospect)
}

// WhyNoUsage says why there is no Usage although the input has pods with GPUs, or returns "".
func (r *Result) WhyNoUsage() string {
	if r.Observed == nil || r.Observed.Site.HasAll(site.KindPod) {
		return ""
	}
	hasGPU := func(p *corev1.Pod) bool { return p.Spec.NodeName != "" && rollout.UsesGPU(p, nil) }
	if !slices.ContainsFunc(r.Observed.Site.Cluster.Pods, hasGPU) {
		return ""
	}
	return "use is not shown, since the pods are not a List and may be only some: add the output of kubectl get pods -A -o json"
}

// poolOf returns the pool that a node is in today or, failing that, in the fleet. Without a fleet it is the node's group.
func (r *Result) poolOf(n *capacity.Node) string {
	if pool := n.Labels[site.LabelPool]; pool != "" {
		return pool
	}
	if proposed := r.Proposed.Node(n.Name); proposed != nil && proposed.Pool != nil {
		return proposed.Pool.Name
	}
	if r.Proposed.Site.Fleet != nil {
		return ""
	}
	_, group := autoscaler.NodeGroup(n.Labels)
	return group
}

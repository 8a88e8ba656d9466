package rollout

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// Ignorable reports whether a pod can never affect a plan or a rollout: it belongs to a
// DaemonSet, uses no GPU and is not one of NVIDIA's components.
func Ignorable(p *corev1.Pod) bool {
	return ofDaemonSet(p) && !UsesGPU(p, nil) && nvidia.ComponentOf(p.Labels, &p.Spec) == ""
}

// advertiserComponents are the components that each advertiser's node label starts. The first is the advertiser itself.
var advertiserComponents = map[site.Advertiser][]nvidia.Component{
	site.DevicePlugin: {nvidia.PluginComponent, nvidia.MPSComponent},
	site.DRA:          {nvidia.DRAComponent},
}

// podsOf returns the node's pods of the given components, including terminating ones.
func (o Observed) podsOf(components ...nvidia.Component) []*corev1.Pod {
	var pods []*corev1.Pod
	for _, p := range o.Pods {
		if ofDaemonSet(p) && !site.Finished(p) && slices.Contains(components, nvidia.ComponentOf(p.Labels, &p.Spec)) {
			pods = append(pods, p)
		}
	}
	return pods
}

// running returns the component's pod that is not terminating, or nil.
func (o Observed) running(c nvidia.Component) *corev1.Pod {
	for _, p := range o.podsOf(c) {
		if p.DeletionTimestamp == nil {
			return p
		}
	}
	return nil
}

// unready says what to wait for until a component is Ready on the node, or returns "" if it is.
func (o Observed) unready(c nvidia.Component) string {
	p := o.running(c)
	switch {
	case p == nil:
		return "a pod of the " + string(c)
	case slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	}):
		return ""
	}
	return "the " + string(c) + " " + PodName(p) + " to be Ready"
}

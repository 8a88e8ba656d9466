package change

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// A DriverNode is one node whose driver pod changes.
type DriverNode struct {
	Name string `json:"name"`
	// Held is set if the node has the label that makes the upgrade controller wait.
	Held bool `json:"held"`
	// Busy is set if a pod on the node uses a GPU.
	Busy bool `json:"busy"`
	// Evicts are the pods that the operator evicts once the values are installed.
	Evicts []string `json:"evicts"`
	// PassedOver are the pods that use a GPU and are not evicted, though the driver is unloaded or removed under them.
	PassedOver []string `json:"passedOver"`
}

// findPods fills in what the cluster shows of each node. release is the operator that does the upgrade.
func (r *Restarts) findPods(s *site.Site, release *nvidia.Release) {
	if len(r.byNode) == 0 {
		return
	}
	nodes := map[string]*DriverNode{}
	for _, d := range r.Drivers {
		slices.SortFunc(d.Nodes, func(a, b DriverNode) int { return strings.Compare(a.Name, b.Name) })
		for i := range d.Nodes {
			nodes[d.Nodes[i].Name] = &d.Nodes[i]
		}
	}
	for _, n := range s.Nodes {
		if node := nodes[n.Name]; node != nil {
			node.Held = site.UpgradeHeld(n.Labels)
		}
	}
	claims := map[string]*resourcev1.ResourceClaim{}
	for _, c := range s.Cluster.Claims {
		claims[c.Namespace+"/"+c.Name] = c
	}
	for _, pod := range s.Cluster.Pods {
		d := r.byNode[pod.Spec.NodeName]
		if d == nil || site.Finished(pod) || nvidia.LinkOf(pod.Labels, &pod.Spec) != "" {
			continue
		}
		node := nodes[pod.Spec.NodeName]
		evicting := d.Started(*node) && !d.InPlace
		var own []*resourcev1.ResourceClaim
		for _, name := range rollout.ClaimNames(pod) {
			if c := claims[pod.Namespace+"/"+name]; c != nil {
				own = append(own, c)
			}
		}
		usesGPU := rollout.UsesGPU(pod, own)
		node.Busy = node.Busy || usesGPU
		switch {
		case evicting && (asksForPluginGPU(pod) || release.EvictsClaimPods && listsGPUClaim(pod, claims)):
			node.Evicts = append(node.Evicts, rollout.PodName(pod))
		case (evicting || d.Effect == DriverRemoved) && usesGPU:
			node.PassedOver = append(node.PassedOver, rollout.PodName(pod))
		}
	}
	for _, node := range nodes {
		slices.Sort(node.Evicts)
		slices.Sort(node.PassedOver)
	}
}

// asksForPluginGPU is the upgrade controller's filter by resource name. It reads no init container, and no quantity.
//
// Source: NVIDIA/gpu-operator cmd/gpu-operator/main.go, gpuPodSpecFilter.
func asksForPluginGPU(pod *corev1.Pod) bool {
	for _, c := range pod.Spec.Containers {
		for _, list := range []corev1.ResourceList{c.Resources.Limits, c.Resources.Requests} {
			for name := range list {
				if strings.HasPrefix(string(name), gpu.Resource) || strings.HasPrefix(string(name), gpu.MIGResource("")) {
					return true
				}
			}
		}
	}
	return false
}

// listsGPUClaim is the controller's filter by claim. It misses the claim that the scheduler makes for
// an extended resource. A claim that is not among claims counts, as one that the controller cannot read does.
//
// Source: NVIDIA/gpu-operator v26.7.0 controllers, PodHasNVIDIAGPUClaim.
func listsGPUClaim(pod *corev1.Pod, claims map[string]*resourcev1.ResourceClaim) bool {
	isGPU := func(r resourcev1.DeviceRequestAllocationResult) bool {
		return r.Driver == site.DRADriverName && (r.AdminAccess == nil || !*r.AdminAccess)
	}
	listed := rollout.ClaimNames(pod)[:len(pod.Spec.ResourceClaims)]
	return slices.ContainsFunc(listed, func(name string) bool {
		c := claims[pod.Namespace+"/"+name]
		return c == nil || c.Status.Allocation != nil && slices.ContainsFunc(c.Status.Allocation.Devices.Results, isGPU)
	})
}

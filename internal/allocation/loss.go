package allocation

import (
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// A Loss is the evidence that a node has lost a GPU. Such a node is not changed: its pods
// would be evicted, and it could never advertise the expected devices.
type Loss struct {
	// Evidence is a clause about the node: "it has 7 of 8 GPUs".
	Evidence diag.Note
	// Uncounted is set if the node no longer counts the GPU. Otherwise only the advertiser omits
	// the GPU, and restarting the advertiser may bring it back.
	Uncounted bool
	// Unconfirmed is set if no node of the pool has a number of GPUs that it allows, so the fleet's number may be what is wrong.
	Unconfirmed bool
	// Unfit is set, with Uncounted, if no GPU is known to have failed: the node has the startup taint, and does not show its pool's hardware.
	Unfit bool
}

// Losses returns the nodes that have lost a GPU, by name. It covers those that are in a pool today or under the proposal.
func Losses(observed, proposed *Allocation) map[string]Loss {
	losses := map[string]Loss{}
	if observed == nil || proposed.Site.Fleet == nil {
		return losses
	}
	pools := map[string]*site.Pool{}
	complete := map[*site.Pool]machines{}
	for _, n := range observed.Site.Nodes {
		pool := poolOf(n, proposed)
		pools[n.Name] = pool
		today := observed.Node(n.Name)
		if pool == nil || today == nil {
			continue
		}
		if complete[pool] == nil {
			complete[pool] = machines{}
		}
		for _, gpus := range []int{today.Hardware.GPUs, today.FormerGPUs(n)} {
			if pool.GPUs.Has(gpus) {
				complete[pool][machine{n.Labels[corev1.LabelInstanceTypeStable], gpus}] = true
			}
		}
	}
	unhealthy := observed.Unhealthy()
	for _, n := range observed.Site.Nodes {
		pool := pools[n.Name]
		today := observed.Node(n.Name)
		loss, found := uncounted(n, today, pool, complete[pool])
		confirmed := found && !loss.Unconfirmed && today != nil
		if evidence := unfit(n, today, pool); evidence != "" && !confirmed {
			losses[n.Name] = Loss{Evidence: diag.Note{Pos: n.Pos, Message: evidence}, Uncounted: true, Unfit: true}
		} else if found {
			losses[n.Name] = loss
		} else if loss, found := unhealthy[n.Name]; found && (pool != nil || n.Labels[site.LabelPool] != "") {
			losses[n.Name] = loss
		}
	}
	return losses
}

// unfit says how a node under the startup taint differs from its pool's hardware, or returns "". An autoscaler may
// launch such a node at any time. It takes no pod, so it must not hold up the changes to the other nodes.
func unfit(n *site.Node, today *Node, pool *site.Pool) string {
	switch {
	case pool == nil || !rollout.HasStartupTaint(n.Node):
		return ""
	case today == nil && n.Labels[site.LabelOSID] == "":
		return "Node Feature Discovery has yet to label it"
	case today == nil:
		return "it shows no GPU"
	case today.Hardware.Contradicts(pool):
		return fmt.Sprintf("it has GPUs of the model %s, and pool %s has %s", today.Hardware.Model.ID, pool.Name, pool.Model.ID)
	case today.Hardware.GPUs > 0 && !pool.GPUs.Has(today.Hardware.GPUs):
		return fmt.Sprintf("it has %s, and pool %s has gpus: %s", diag.Count(today.Hardware.GPUs, "GPU"), pool.Name, pool.GPUs)
	}
	return ""
}

// poolOf returns the node's proposed pool. Failing that it returns the node's current pool, if its
// selector still matches once the labels that describe the GPUs are ignored.
func poolOf(n *site.Node, proposed *Allocation) *site.Pool {
	if predicted := proposed.Node(n.Name); predicted != nil && predicted.Pool != nil {
		return predicted.Pool
	}
	pool := proposed.Site.Fleet.Pool(n.Labels[site.LabelPool])
	if pool == nil || len(pool.Selector) == 0 {
		return nil
	}
	selector := maps.Clone(pool.Selector)
	maps.DeleteFunc(selector, func(key, value string) bool {
		if !n.HasGPU() {
			return strings.HasPrefix(key, "nvidia.com/") || strings.HasPrefix(key, "feature.node.kubernetes.io/pci-")
		}
		return key == site.LabelGPUCount && value == fmt.Sprint(pool.GPUs.Only())
	})
	if !labels.SelectorFromValidatedSet(selector).Matches(labels.Set(n.Labels)) {
		return nil
	}
	return pool
}

// machines are the kinds of node that have a number of GPUs that their pool allows, or whose kubelet's capacity shows that they had.
type machines map[machine]bool

type machine struct {
	instanceType string
	gpus         int
}

// BuiltWith returns the number of GPUs of the node's instance type, if that is known and the pool allows it. Otherwise it returns 0.
func BuiltWith(n *site.Node, pool *site.Pool) int {
	if gpus := autoscaler.GPUsOfNode(n); pool.GPUs.Has(gpus) {
		return gpus
	}
	return 0
}

// FormerGPUs returns how many GPUs a node of the group used to have, if its kubelet's capacity
// still includes GPUs that the node no longer counts. Otherwise it returns 0.
func (n *Node) FormerGPUs(seen *site.Node) int {
	quantity := seen.Status.Capacity[gpu.Resource]
	capacity := int(quantity.Value())
	has := n.Hardware.GPUs
	// Sharing at least doubles the capacity, so replicas cannot explain a capacity below twice the GPUs.
	if has < capacity && capacity < 2*has && n.Advertised.Plugin[gpu.Resource] < capacity {
		return capacity
	}
	return 0
}

// uncounted reports the Loss of a node that has fewer GPUs than its pool allows, or than its instance type has.
func uncounted(n *site.Node, today *Node, pool *site.Pool, complete machines) (Loss, bool) {
	if pool == nil {
		return Loss{}, false
	}
	if today == nil || n.Labels[site.LabelGPUCount] == "0" && !strings.Contains(n.Labels[site.LabelGPUProduct], "-MIG-") {
		// A node that never had a GPU is in the pool by mistake.
		_, advertised := n.Status.Capacity[gpu.Resource]
		hadGPU := n.Labels[site.LabelPool] != "" || len(complete) > 0 && (advertised || today != nil || n.Labels[site.LabelGPUPresent] == "false")
		return Loss{Evidence: diag.Note{Pos: n.Pos, Message: Shortfall(nil, pool.GPUs.Most())}, Uncounted: true}, hadGPU
	}
	has := today.Hardware.GPUs
	if today.Hardware.Contradicts(pool) || has == 0 {
		return Loss{}, false
	}
	lossOf := func(gpus int) Loss {
		return Loss{Evidence: diag.Note{Pos: n.LabelPos(site.LabelGPUCount), Message: Shortfall(today, gpus)}, Uncounted: true}
	}
	if built := BuiltWith(n, pool); built > 0 {
		return lossOf(built), has < built
	}
	want := pool.GPUs.AtLeast(has)
	// A machine with half the GPUs may just be a smaller size, so a complete node of the same type must confirm the loss.
	undecided := 2*has <= want && !complete[machine{n.Labels[corev1.LabelInstanceTypeStable], want}]
	if !PlausibleLoss(has, want) || undecided {
		return Loss{}, false
	}
	loss := lossOf(want)
	loss.Unconfirmed = len(complete) == 0
	return loss, true
}

// Shortfall describes how a node has fewer than that many GPUs, or returns "". today is nil for a node that shows no GPU.
func Shortfall(today *Node, gpus int) string {
	switch {
	case today == nil && gpus > 0:
		return "it shows no GPU any more"
	case today != nil && today.Hardware.GPUs > 0 && today.Hardware.GPUs < gpus:
		return fmt.Sprintf("it has %d of %d GPUs", today.Hardware.GPUs, gpus)
	}
	return ""
}

// PlausibleLoss reports whether failed GPUs can explain the shortfall: one GPU is missing, or fewer than half are.
func PlausibleLoss(has, of int) bool { return has < of && (has == of-1 || 2*has > of) }

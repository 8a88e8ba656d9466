package allocation

import (
	"cmp"
	"strconv"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
)

// AllocationLabels returns the labels that decide the node's allocation, and those that GPU
// Feature Discovery will add as a result, as far as they can be predicted.
func (a *Allocation) AllocationLabels(n *Node) map[string]string {
	labels := map[string]string{}
	for _, key := range site.OwnedLabels() {
		if value, has := n.Labels[key]; has {
			labels[key] = value
		}
	}
	if op := a.Site.Operator; op != nil && op.Strategy.Known && n.Predicted && n.geometryKnown() && n.Hardware.Product.Name != "" {
		n.addDiscoveryLabels(labels, op.Strategy.Value)
	}
	return labels
}

// addDiscoveryLabels follows GPU Feature Discovery, which takes its strategy
// from the operator even where the plugin's is overridden.
func (n *Node) addDiscoveryLabels(labels map[string]string, strategy string) {
	product := n.Hardware.Product.Label()
	inventory, empty := n.inventory()
	partitioned := inventory[""] < len(n.GPUs)
	n.describe(labels, gpu.Resource, product, len(n.GPUs))
	switch {
	case strategy == site.StrategySingle && partitioned && (empty > 0 || len(inventory) != 1):
		labels[site.LabelGPUProduct] = product + "-MIG-INVALID"
		labels[site.LabelGPUCount] = "0"
		labels[site.LabelGPUReplicas] = "0"
		labels[gpu.Resource+".sharing-strategy"] = ""
		return
	case inventory[""] == 0:
		labels[site.LabelGPUProduct] = product
		labels[site.LabelGPUReplicas] = "0"
		labels[gpu.Resource+".sharing-strategy"] = "none"
	}
	for profile, count := range inventory {
		if profile != "" && (strategy == site.StrategySingle || strategy == site.StrategyMixed) {
			suffix := gpu.MIGResource(profile)[len(gpu.MIGResource("")):]
			n.describe(labels, PluginResource(strategy, profile), product+"-MIG-"+suffix, count)
		}
	}
}

func (n *Node) describe(labels map[string]string, resource, product string, count int) {
	replicas := 1
	strategy := site.SharingStrategy("")
	for _, d := range n.Devices {
		if d.Sharing == "" || d.Resources[0] != resource && d.Resources[0] != gpu.SharedResource(resource) {
			continue
		}
		replicas = d.Replicas
		strategy = d.Sharing
		if d.Resources[0] == resource {
			product += "-SHARED"
		}
	}
	labels[resource+".product"] = product
	labels[resource+".count"] = strconv.Itoa(count)
	labels[resource+".replicas"] = strconv.Itoa(replicas)
	labels[resource+".sharing-strategy"] = cmp.Or(string(strategy), "none")
}

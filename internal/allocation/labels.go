package allocation

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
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
	if op := a.Site.Operator; op != nil && op.LabelStrategy.Known && n.Predicted && n.geometryKnown() && n.Hardware.Product.Name != "" {
		n.addDiscoveryLabels(labels, op.LabelStrategy.Value)
	}
	if p := n.Plugin(); p != nil && !nvidia.PluginRelease(p).HasMPS {
		maps.DeleteFunc(labels, func(key, _ string) bool { return strings.HasSuffix(key, ".sharing-strategy") })
	}
	return labels
}

// addDiscoveryLabels follows GPU Feature Discovery, whose strategy can differ from the plugin's.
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
	// The labels come from the first entry for the resource, whatever the plugin makes of the config.
	if n.Sharing != nil {
		if i := slices.IndexFunc(n.Sharing.Resources, func(r site.SharedResource) bool { return r.Name == resource }); i >= 0 {
			replicas = n.Sharing.Resources[i].Replicas.Value
			strategy = n.Sharing.Strategy
		}
	}
	if strategy != "" && !n.Sharing.Rename {
		product += "-SHARED"
	}
	labels[resource+".product"] = product
	labels[resource+".count"] = strconv.Itoa(count)
	labels[resource+".replicas"] = strconv.Itoa(replicas)
	labels[resource+".sharing-strategy"] = cmp.Or(string(strategy), "none")
}

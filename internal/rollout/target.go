// Package rollout decides what a change of fleet means for live nodes: the
// plan for the cluster, and the next step for each node. It writes nothing.
package rollout

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// A Target is the state that one node is taken to. Saved plans hold it.
type Target struct {
	Node string    `json:"node"`
	UID  types.UID `json:"uid"`
	// Pool is empty for a node that leaves every pool.
	Pool       string          `json:"pool"`
	Advertiser site.Advertiser `json:"advertiser"`
	// Labels are the values of site.OwnedLabels. One that is not here is removed.
	Labels map[string]string `json:"labels"`
	// Taints are the pool's. Those of an earlier pool go, and all others stay.
	Taints []corev1.Taint `json:"taints"`
	// Devices are what the node will publish.
	Devices site.Advertised `json:"devices"`
	// Drain is set where the advertiser, the geometry or the sharing changes, or
	// a taint would evict. Otherwise the labels and taints are simply written.
	Drain bool `json:"drain"`
	// Repair is set where the only cause of the drain is that the node does not
	// publish Devices, which may pass by itself.
	Repair bool `json:"repair,omitempty"`
	// Lost says that the node has lost a GPU, and is why it is skipped.
	Lost string `json:"lost,omitempty"`
	// Advertised are the node's devices when it was last planned for.
	Advertised site.Advertised `json:"-"`
	// From is SteeringLabels of the node as it was planned. What the plan
	// showed, and that it needs no drain, is true of that state only.
	From map[string]string `json:"from"`
}

// SteeringLabels returns the labels that decide what a node publishes. A
// component that NVIDIA's tools have only paused counts as on.
func SteeringLabels(all map[string]string) map[string]string {
	labels := map[string]string{}
	for _, key := range slices.Concat(switchLabels, ConfigLabels) {
		if value, has := all[key]; has {
			labels[key] = unpaused(value)
		}
	}
	return labels
}

var (
	// switchLabels turn the advertisers on and off.
	switchLabels = []string{site.LabelDeployPlugin, site.LabelDRA}
	// ConfigLabels choose the geometry and the sharing.
	ConfigLabels = []string{site.LabelMIGConfig, site.LabelPluginConfig}
)

// The values that NVIDIA's tools give a deploy label while they work on a node.
const (
	pausedForMIG     = "paused-for-mig-change"
	pausedForUpgrade = "paused-for-driver-upgrade"
)

func unpaused(value string) string {
	if value == pausedForMIG || value == pausedForUpgrade {
		return "true"
	}
	return value
}

// switchedOn returns the advertisers that a node with these labels runs.
func switchedOn(labels map[string]string) []site.Advertiser {
	var on []site.Advertiser
	// The operator writes "true" into a deploy label that is absent.
	if value := unpaused(labels[site.LabelDeployPlugin]); value == "true" || value == "" {
		on = append(on, site.DevicePlugin)
	}
	if labels[site.LabelDRA] == "true" {
		on = append(on, site.DRA)
	}
	return on
}

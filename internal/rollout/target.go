// Package rollout decides what a change of fleet means for live nodes: the
// plan for the cluster, and the next step for each node. It writes nothing.
package rollout

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/site"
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
	Devices site.Published `json:"devices"`
	// Drain is set where the advertiser, the geometry or the sharing changes, or
	// a taint would evict. Otherwise the labels and taints are simply written.
	Drain bool `json:"drain"`
}

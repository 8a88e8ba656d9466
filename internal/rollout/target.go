// Package rollout decides the next step that takes a live node to its target, from what is
// observed of the node. It writes nothing.
package rollout

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// A Target is the state that one node is taken to. Saved plans contain it.
type Target struct {
	Node string    `json:"node"`
	UID  types.UID `json:"uid"`
	// Pool is empty for a node that leaves every pool.
	Pool       string          `json:"pool"`
	Advertiser site.Advertiser `json:"advertiser"`
	// Labels are the values of site.OwnedLabels. An owned label that is missing here is removed from the node.
	Labels map[string]string `json:"labels"`
	// Taints are the pool's taints. Those of an earlier pool are removed, and all others stay.
	Taints []corev1.Taint `json:"taints"`
	// Devices are what the node will advertise.
	Devices site.Advertised `json:"devices"`
	// Drain is set where the advertiser, the geometry or the sharing changes, or
	// a taint would evict. Otherwise the labels and taints are simply written.
	Drain bool `json:"drain"`
	// Repair is set if the only reason to drain is that the node does not advertise Devices, which may fix itself.
	Repair bool `json:"repair,omitempty"`
	// Joining is set if the node was the controller's to set up when it was planned.
	Joining bool `json:"joining,omitempty"`
	// Lost is the reason to skip a node that has lost a GPU, or "".
	Lost string `json:"lost,omitempty"`
	// Advertised are the devices that the node had when it was last planned.
	Advertised site.Advertised `json:"-"`
	// From is the node's SteeringLabels when it was planned. The plan, including a decision not
	// to drain, is valid only while the node has these labels.
	From map[string]string `json:"from"`

	// Hold and Turn say what is done about the operator's driver.
	Hold HoldMode `json:"hold,omitempty"`
	Turn TurnMode `json:"turn,omitempty"`
	// InPlace is set if the operator's release evicts nothing for a DriverRestart.
	InPlace bool `json:"inPlace,omitempty"`
	// Loads is Observed.DriverLoads when the node was planned, or "". No turn begins for another driver.
	Loads string `json:"loads,omitempty"`
	// Driver is the version that the turn is to bring, or "" if that is unknown.
	Driver string `json:"driver,omitempty"`
	// HoldOnly is set if nothing but Hold is to be acted on.
	HoldOnly bool `json:"-"`
}

// A HoldMode says what becomes of the label that keeps the operator's upgrade controller off a node.
type HoldMode string

// The HoldModes. None of them changes a label that someone else has set.
const (
	HoldAsIs HoldMode = ""
	HoldKeep HoldMode = "keep"
	HoldDrop HoldMode = "drop"
)

// A TurnMode says what may be done to let the upgrade controller at a node whose driver pod is outdated.
type TurnMode string

const (
	// NoTurn leaves the driver pod as it is.
	NoTurn TurnMode = ""
	// TurnIfFree gives the node its turn if that costs no GPU pod, as after a drain for another reason.
	TurnIfFree TurnMode = "if-free"
	// TurnDrained drains the node for its turn. It needs Target.Drain.
	TurnDrained TurnMode = "drained"
)

// SteeringLabels returns the labels that decide what a node advertises. A component that
// NVIDIA's tools have only paused counts as enabled.
func SteeringLabels(all map[string]string) map[string]string {
	labels := map[string]string{}
	for _, key := range slices.Concat(advertiserLabels, ConfigLabels) {
		if value, has := all[key]; has {
			labels[key] = unpaused(value)
		}
	}
	return labels
}

var (
	// advertiserLabels turn the advertisers on and off.
	advertiserLabels = []string{site.LabelDeployPlugin, site.LabelDRA}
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

// enabledAdvertisers returns the advertisers that a node with these labels runs.
func enabledAdvertisers(labels map[string]string) []site.Advertiser {
	var on []site.Advertiser
	// The operator writes "true" into a deploy label that is absent.
	if value := unpaused(labels[site.LabelDeployPlugin]); value == "true" || value == "" {
		on = append(on, site.DevicePlugin)
	}
	if unpaused(labels[site.LabelDRA]) == "true" {
		on = append(on, site.DRA)
	}
	return on
}

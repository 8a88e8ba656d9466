package site

// The label and annotations that steer NVIDIA's driver upgrade controller.
//
// Source: NVIDIA/k8s-operator-libs pkg/upgrade, as the GPU Operator vendors it from v23.9.0 to v26.7.0.
const (
	// LabelUpgradeSkip, if "true", keeps the controller from starting on a node. It does not stop an upgrade that has begun.
	LabelUpgradeSkip = "nvidia.com/gpu-driver-upgrade.skip"
	// AnnotationUpgradeCordoned makes the controller leave the node cordoned. The controller removes it after the upgrade.
	AnnotationUpgradeCordoned = "nvidia.com/gpu-driver-upgrade.node-initial-state.unschedulable"
	// AnnotationUpgradeRequested and AnnotationUpgradeSafeLoad each make the controller evict GPU pods, whatever has changed.
	AnnotationUpgradeRequested = "nvidia.com/gpu-driver-upgrade-requested"
	AnnotationUpgradeSafeLoad  = "nvidia.com/gpu-driver-upgrade.driver-wait-for-safe-load"
)

// AnnotationHold marks LabelUpgradeSkip as gpufleet's. It stays while the label is off for the node's turn.
const AnnotationHold = "gpufleet.dev/driver-hold"

// The values of LabelDriverUpgrade that are no step of an upgrade.
const (
	UpgradeRequired = "upgrade-required"
	UpgradeDone     = "upgrade-done"
	UpgradeFailed   = "upgrade-failed"
)

// UpgradeHeld reports whether the upgrade controller will not start on a node with these labels.
func UpgradeHeld(labels map[string]string) bool { return labels[LabelUpgradeSkip] == "true" }

// UpgradeState returns the state of the driver upgrade on a node with these labels. It returns "" if none
// is under way or about to begin, as on a node that is outdated and held.
func UpgradeState(labels map[string]string) string {
	state := labels[LabelDriverUpgrade]
	if state == UpgradeDone || state == UpgradeRequired && UpgradeHeld(labels) {
		return ""
	}
	return state
}

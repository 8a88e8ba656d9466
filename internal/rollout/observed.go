package rollout

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// Observed is everything that one node's next step depends on. It is read from a dump or a cluster.
type Observed struct {
	// Node is nil if the node no longer exists.
	Node *corev1.Node
	// Pods are the pods bound to the node, and Slices are its ResourceSlices.
	Pods   []*corev1.Pod
	Slices []*resourcev1.ResourceSlice
	// Claims are the known ResourceClaims of those pods, and may include others.
	Claims []*resourcev1.ResourceClaim
	// Related is nil if it was not read. No pod then needs a flag because of its Job or its PersistentVolumeClaims.
	Related *Related
	// DaemonSets include that of the node's driver pod, if it is known.
	DaemonSets []*appsv1.DaemonSet
	// Installing is what an install that is yet to come does to the driver pod. Only a plan sets it.
	Installing DriverChange
	// Draining are the nodes whose pods are being evicted too.
	Draining sets.Set[string]
	// Now is the time of the observation. While it is zero, no pod's protection runs out.
	Now time.Time
}

// Settled reports whether the node is at want, so that nothing is left to write.
func (o Observed) Settled(want Target) bool {
	if want.HoldOnly {
		return !o.lacksHold(want)
	}
	return o.settledButForDriver(want) && !o.owesTurn(want) && o.holdSettled(want) && !o.owesOpening(want)
}

func (o Observed) settledButForDriver(want Target) bool {
	_, underWay := o.Node.Annotations[site.AnnotationJournal]
	return !underWay && o.Relabelled(want) && (!want.Drain || o.Advertises(want))
}

// Advertised returns what the node advertises now.
func (o Observed) Advertised() site.Advertised {
	return site.Advertised{Plugin: site.PluginResources(o.Node), DRA: site.DRADevices(o.Slices)}
}

// Ready reports whether the node's Ready condition is true.
func Ready(n *corev1.Node) bool {
	return slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// Relabelled reports whether the node has want's labels and taints.
func (o Observed) Relabelled(want Target) bool {
	tainted := corev1.Node{Spec: o.Node.Spec}
	tainted.Annotations = maps.Clone(o.Node.Annotations)
	site.SetPoolTaints(&tainted, want.Taints)
	return o.Labelled(want, site.OwnedLabels()) && maps.Equal(tainted.Annotations, o.Node.Annotations) &&
		slices.Equal(tainted.Spec.Taints, o.Node.Spec.Taints)
}

// Labelled reports whether the node has want's value for each of the keys. A paused deploy label counts as "true".
func (o Observed) Labelled(want Target, keys []string) bool {
	return !slices.ContainsFunc(keys, func(key string) bool {
		return unpaused(o.Node.Labels[key]) != unpaused(want.Labels[key])
	})
}

// Advertises reports whether the node advertises exactly want's devices.
func (o Observed) Advertises(want Target) bool { return SameAdvertised(o.Advertised(), want.Devices) }

// NewNoExecuteTaints returns want's NoExecute taints that the node does not have yet. Adding them can delete pods.
func (o Observed) NewNoExecuteTaints(want Target) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(want.Taints), func(t corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectNoExecute || slices.ContainsFunc(o.Node.Spec.Taints, func(has corev1.Taint) bool {
			return has.MatchTaint(&t) && has.Value == t.Value
		})
	})
}

// advertiser returns the component that advertises the node's GPUs now.
func (o Observed) advertiser() site.Advertiser {
	advertised := o.Advertised()
	switch {
	case len(advertised.DRA) > 0 || o.running(nvidia.DRAComponent) != nil:
		return site.DRA
	case o.running(nvidia.PluginComponent) != nil:
		return site.DevicePlugin
	case len(advertised.Plugin) > 0:
		return site.External
	}
	return site.NoAdvertiser
}

// Upgrade returns the state of the driver upgrade that the node is in, or "".
func (o Observed) Upgrade() string {
	if state := site.UpgradeState(o.Node.Labels); state != "" {
		return state
	}
	if o.paused(pausedForUpgrade) {
		return pausedForUpgrade
	}
	return ""
}

func (o Observed) paused(why string) bool {
	for key, value := range o.Node.Labels {
		if value == why && (strings.HasPrefix(key, site.LabelDeployPrefix) || key == site.LabelDRA) {
			return true
		}
	}
	return false
}

// The states that the MIG manager reports in a node's label.
const (
	migPending   = "pending"
	migRebooting = "rebooting"
	migSuccess   = "success"
	MIGFailed    = "failed"
)

// MIGState returns the state that the MIG manager reports for the node, or "".
func (o Observed) MIGState() string { return o.Node.Labels[site.LabelMIGState] }

// MIGBusy reports whether a MIG run is under way. A run ends by restoring the deploy labels
// to their earlier values, which overwrites anything written meanwhile.
func (o Observed) MIGBusy() bool { return o.MIGState() == migPending || o.MIGState() == migRebooting }

// SameAdvertised reports whether a and b have the same devices. A count of 0 is the same as none.
func SameAdvertised(a, b site.Advertised) bool { return Describe(a) == Describe(b) }

// Within reports whether a has no device that b lacks.
func Within(a, b site.Advertised) bool {
	exceeds := func(a, b map[string]int) bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(a)), func(name string) bool { return a[name] > b[name] })
	}
	return !exceeds(a.Plugin, b.Plugin) && !exceeds(a.DRA, b.DRA)
}

// Describe returns the devices as text, in a fixed order and without counts of 0.
func Describe(devices site.Advertised) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(devices.Plugin)) {
		if count := devices.Plugin[name]; count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count, name))
		}
	}
	for _, profile := range slices.Sorted(maps.Keys(devices.DRA)) {
		count := devices.DRA[profile]
		if count > 0 && profile == "" {
			parts = append(parts, fmt.Sprintf("%d whole by DRA", count))
		} else if count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s by DRA", count, profile))
		}
	}
	if len(parts) == 0 {
		return "nothing"
	}
	return strings.Join(parts, ", ")
}

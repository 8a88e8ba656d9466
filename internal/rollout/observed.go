package rollout

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// Observed is all that one node's next step depends on, from a dump or a cluster.
type Observed struct {
	// Node is nil where it no longer exists.
	Node *corev1.Node
	// Pods are those bound to it, and Slices its ResourceSlices.
	Pods   []*corev1.Pod
	Slices []*resourcev1.ResourceSlice
	// Claims hold those of its pods, as far as they are known, and may hold others.
	Claims []*resourcev1.ResourceClaim
	// Related is nil where it was not read. No pod then needs consent for its Job or its claims.
	Related *Related
	// Draining are the nodes whose pods are evicted too.
	Draining sets.Set[string]
}

// Settled reports whether the node is at want, so that nothing is left to write.
func (o Observed) Settled(want Target) bool {
	_, underWay := o.Node.Annotations[site.AnnotationJournal]
	return !underWay && o.Relabelled(want) && (!want.Drain || o.Advertises(want))
}

// Advertised returns what the node advertises now.
func (o Observed) Advertised() site.Advertised {
	return site.Advertised{Plugin: site.PluginResources(o.Node), DRA: site.DRADevices(o.Slices)}
}

// Ready reports whether the node's kubelet says that it is.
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

func (o Observed) Labelled(want Target, keys []string) bool {
	return !slices.ContainsFunc(keys, func(key string) bool {
		return unpaused(o.Node.Labels[key]) != unpaused(want.Labels[key])
	})
}

func (o Observed) Advertises(want Target) bool { return SameAdvertised(o.Advertised(), want.Devices) }

// ExpellingTaints are those of want that are new to the node and delete pods.
func (o Observed) ExpellingTaints(want Target) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(want.Taints), func(t corev1.Taint) bool {
		return t.Effect != corev1.TaintEffectNoExecute || slices.ContainsFunc(o.Node.Spec.Taints, func(has corev1.Taint) bool {
			return has.MatchTaint(&t) && has.Value == t.Value
		})
	})
}

// advertiser returns who serves the node's GPUs.
func (o Observed) advertiser() site.Advertiser {
	published := o.Advertised()
	switch {
	case len(published.DRA) > 0 || o.running(nvidia.DRAComponent) != nil:
		return site.DRA
	case o.running(nvidia.PluginComponent) != nil:
		return site.DevicePlugin
	case len(published.Plugin) > 0:
		return site.External
	}
	return site.NoAdvertiser
}

// Upgrade names the driver upgrade that the node is in, or is "".
func (o Observed) Upgrade() string {
	if state := o.Node.Labels[site.LabelDriverUpgrade]; state != "" && state != "upgrade-done" {
		return state
	}
	if o.paused(pausedForUpgrade) {
		return pausedForUpgrade
	}
	return ""
}

func (o Observed) paused(why string) bool {
	for key, value := range o.Node.Labels {
		if value == why && strings.HasPrefix(key, site.LabelDeployPrefix) {
			return true
		}
	}
	return false
}

// The answers of the MIG manager.
const (
	migPending   = "pending"
	migRebooting = "rebooting"
	migSuccess   = "success"
	MIGFailed    = "failed"
)

func (o Observed) MIGState() string { return o.Node.Labels[site.LabelMIGState] }

// MIGBusy reports whether a MIG run is under way. It ends by restoring the
// deploy labels as it found them, over whatever was written since.
func (o Observed) MIGBusy() bool { return o.MIGState() == migPending || o.MIGState() == migRebooting }

func SameAdvertised(a, b site.Advertised) bool { return Describe(a) == Describe(b) }

// Within reports whether a has no device that b lacks.
func Within(a, b site.Advertised) bool {
	exceeds := func(a, b map[string]int) bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(a)), func(name string) bool { return a[name] > b[name] })
	}
	return !exceeds(a.Plugin, b.Plugin) && !exceeds(a.DRA, b.DRA)
}

// Describe spells devices in one way only, with a count of 0 left out.
func Describe(p site.Advertised) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(p.Plugin)) {
		if count := p.Plugin[name]; count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count, name))
		}
	}
	for _, profile := range slices.Sorted(maps.Keys(p.DRA)) {
		if count := p.DRA[profile]; count > 0 && profile == "" {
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

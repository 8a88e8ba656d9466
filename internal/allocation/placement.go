package allocation

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// pausedPrefix begins the value that stops a component during a MIG change or a driver upgrade.
const pausedPrefix = "paused-for-"

// Paused returns the sorted keys of the labels that pause one of the node's components.
func (n *Node) Paused() []string {
	keys := slices.Sorted(maps.Keys(n.Labels))
	return slices.DeleteFunc(keys, func(key string) bool { return !strings.HasPrefix(n.Labels[key], pausedPrefix) })
}

// managed decides whether the operator will see a GPU on the node, which it
// learns from Node Feature Discovery alone.
func (n *Node) managed(s *site.Site) site.Truth {
	if s.Operator == nil {
		return unmentioned(s)
	}
	if n.Seen == nil || n.Discovered() {
		return site.Yes
	}
	labelled := site.No
	if !s.HasAll(site.KindDaemonSet) && site.On(s.Operator.Discovery) != site.Yes {
		labelled = site.Unknown
	}
	for _, worker := range s.Discovery {
		labelled = labelled.Or(worker.Selects(n.Group.Label).And(n.tolerated(worker.Placement)))
	}
	return labelled
}

// Discovered reports whether the node already has a label by which the operator recognises a GPU node.
func (n *Node) Discovered() bool {
	return slices.ContainsFunc(append(site.DiscoveryLabels(), site.LabelGPUPresent), func(key string) bool {
		return n.Labels[key] == "true"
	})
}

// unmentioned reports whether a component that the input does not mention may exist: No if
// the input has every DaemonSet, and otherwise Unknown.
func unmentioned(s *site.Site) site.Truth {
	if s.HasAll(site.KindDaemonSet) {
		return site.No
	}
	return site.Unknown
}

// Label returns the value that a label will have once Node Feature Discovery and the
// operator have done their work, and no component is paused.
func (n *Node) Label(key string) (string, site.Truth) {
	value, has := n.Group.Label(key)
	switch {
	case strings.HasPrefix(key, site.LabelDeployPrefix) && key != site.LabelDeployOperands:
		return n.deployLabel(value)
	case strings.HasPrefix(value, pausedPrefix):
		return "true", site.Yes
	case has != site.Yes && (key == site.LabelGPUPresent || key == site.LabelPCIPresent):
		if n.Seen == nil {
			return "true", site.Yes
		}
		return "true", n.Managed
	case has == site.Unknown && key == corev1.LabelOSStable:
		return "linux", site.Yes
	}
	return value, has
}

func (n *Node) deployLabel(value string) (string, site.Truth) {
	switch {
	case n.Labels[site.LabelDeployOperands] == "false":
		return "", site.No
	case value == "":
		return "true", n.Managed
	case strings.HasPrefix(value, pausedPrefix):
		return "true", site.Yes
	}
	return value, site.Yes
}

// RunsDaemonSet reports whether a DaemonSet with that placement has a pod on the node.
func (n *Node) RunsDaemonSet(p site.Placement) site.Truth {
	return p.Selects(n.Label).And(n.tolerated(p))
}

func (n *Node) tolerated(p site.Placement) site.Truth {
	blocking := p.Untolerated(n.Taints)
	switch {
	case len(blocking) == 0:
		return site.Yes
	case !p.Tolerations.Known:
		return site.Unknown
	case n.Serving() && !slices.ContainsFunc(blocking, func(t corev1.Taint) bool { return t.Effect == corev1.TaintEffectNoExecute }):
		// NoSchedule removes no pod that was there before the taint.
		return site.Yes
	}
	return site.No
}

// Serving reports whether the node advertises any GPU today.
func (n *Node) Serving() bool { return len(n.Advertised.Plugin)+len(n.Advertised.DRA) > 0 }

// operand reports whether one of the operator's DaemonSets runs on the node.
func (n *Node) operand(op *site.Operator, enabled site.Fact[bool], deployLabel string) site.Truth {
	return site.On(enabled).And(n.RunsDaemonSet(op.Operands.Selecting(deployLabel, "true")))
}

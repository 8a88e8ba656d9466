package fit

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
)

// label returns a label as it will be once feature discovery has caught up.
func (n *node) label(key string) (string, site.Truth) {
	switch {
	case key == site.NameLabel, key == corev1.LabelHostname && n.name == "":
		// No pod can know the name of a node that is yet to be made.
		return n.name, site.TruthOf(n.name != "")
	case n.changing && (strings.HasPrefix(key, "nvidia.com/") || strings.HasPrefix(key, "gpufleet.dev/")):
		return "", site.Unknown
	}
	value, has := n.presentLabel(key)
	if n.group == nil {
		return value, has
	}
	switch predicted, will, decided := n.group.label(key); {
	case !decided:
		return value, has
	case n.group.asFound && n.seen != nil && (will != has || predicted != value):
		return "", site.Unknown // either the node or the prediction is behind
	default:
		return predicted, will
	}
}

func (n *node) presentLabel(key string) (string, site.Truth) {
	if n.seen != nil {
		value, has := n.seen.Labels[key]
		return value, site.TruthOf(has)
	}
	if n.group != nil {
		return n.group.Label(key)
	}
	if value, has := n.created[key]; has {
		return value, site.Yes
	}
	return "", site.Unknown
}

const labelGPUMemory = "nvidia.com/gpu.memory"

// label answers for the labels that follow from the node's allocation.
func (g *group) label(key string) (value string, has site.Truth, decided bool) {
	if strings.HasPrefix(key, site.LabelDeployPrefix) {
		value, has = g.Label(key)
		return value, has, true
	}
	if value, predicted := g.labels[key]; predicted {
		return value, site.Yes, true
	}
	product, discovered := g.labels[site.LabelGPUProduct]
	switch {
	case !discovered:
		return "", site.Unknown, false
	case key == site.LabelMPSCapable:
		return strconv.FormatBool(slices.ContainsFunc(g.Devices, func(d allocation.Device) bool { return d.Sharing == site.MPS })), site.Yes, true
	case key == labelGPUMemory:
		// Under the strategy single it is that of a slice, which the product then names.
		today := g.Labels[site.LabelGPUProduct]
		return "", site.Unknown, product != today && strings.Contains(product+today, "-MIG-")
	case strings.HasPrefix(key, gpu.MIGResource("")):
		return "", g.describesSlice(key), true
	}
	return "", site.Unknown, false
}

// describesSlice is No for the labels of a profile that the node will not have.
func (g *group) describesSlice(key string) site.Truth {
	for predicted := range g.labels {
		if resource, ok := strings.CutSuffix(predicted, "count"); ok && strings.HasPrefix(key, resource) {
			return site.Unknown
		}
	}
	return site.No
}

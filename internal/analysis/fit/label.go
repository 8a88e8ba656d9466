package fit

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

// label returns a label's value once GPU Feature Discovery has caught up, and whether the node will have it.
func (n *node) label(key string) (string, site.Truth) {
	switch {
	case key == site.NameLabel, key == corev1.LabelHostname && n.name == "":
		// No pod can know the name of a node that has not been created yet.
		return n.name, site.TruthOf(n.name != "")
	case n.launch != nil:
		return n.launch.label(n.group, key)
	case n.changing && (strings.HasPrefix(key, "nvidia.com/") || strings.HasPrefix(key, "gpufleet.dev/")):
		return "", site.Unknown
	}
	value, has := n.presentLabel(key)
	if n.group == nil {
		return value, has
	}
	predicted, will, decided := n.group.label(key)
	switch {
	case !decided:
		return value, has
	case n.group.asFound && n.seen != nil && (will != has || predicted != value):
		return "", site.Unknown // Either the node or the prediction is out of date.
	default:
		return predicted, will
	}
}

func (n *node) presentLabel(key string) (string, site.Truth) {
	if n.seen != nil {
		value, has := n.seen.Labels[key]
		if !has && n.undiscovered && n.mayGetLabel(key) {
			return "", site.Unknown
		}
		return value, site.TruthOf(has)
	}
	if value, has := cloud.GKELabel(n.group.Hardware.Platform, key); has != site.Unknown {
		return value, has
	}
	return n.group.Label(key)
}

// mayGetLabel reports whether feature discovery or the operator may give the node that label.
func (n *node) mayGetLabel(key string) bool {
	ofGPUs := strings.HasPrefix(key, "nvidia.com/") && !slices.Contains(site.OwnedLabels(), key)
	return strings.HasPrefix(key, allocation.DiscoveryPrefix) || ofGPUs && !n.gpus.none
}

const labelGPUMemory = "nvidia.com/gpu.memory"

// label predicts the labels that follow from the node's allocation. decided is false for all others.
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
		// Under the MIG strategy single this is the memory of a MIG device, and the product label then names the profile.
		today := g.Labels[site.LabelGPUProduct]
		return "", site.Unknown, product != today && strings.Contains(product+today, "-MIG-")
	case strings.HasPrefix(key, gpu.MIGResource("")):
		return "", g.hasMIGLabel(key), true
	}
	return "", site.Unknown, false
}

// hasMIGLabel returns No for a label of a MIG profile that the node will not have, and Unknown otherwise.
func (g *group) hasMIGLabel(key string) site.Truth {
	for predicted := range g.labels {
		if resource, ok := strings.CutSuffix(predicted, "count"); ok && strings.HasPrefix(key, resource) {
			return site.Unknown
		}
	}
	return site.No
}

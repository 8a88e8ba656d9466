package apply_test

import (
	"maps"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
)

// A state is one way to run a node with two GPUs.
type state struct {
	name, mig, sharing string
	// leaves is set for a node in no pool.
	dra, leaves bool
	taints      []corev1.Taint
	advertises  map[string]int
}

// Time-slicing and MPS advertise the same devices on purpose: the one must not pass for the other.
var (
	whole      = state{name: "whole", mig: "all-disabled", advertises: map[string]int{"nvidia.com/gpu": 2}}
	timeSliced = state{name: "time-sliced", mig: "all-disabled", sharing: "ts-4", advertises: map[string]int{"nvidia.com/gpu.shared": 8}}
	mps        = state{name: "mps", mig: "all-disabled", sharing: "mps-4", advertises: map[string]int{"nvidia.com/gpu.shared": 8}}
	pluginMIG  = state{name: "plugin-mig", mig: "sevens", advertises: map[string]int{"nvidia.com/gpu": 1, "nvidia.com/mig-1g.18gb": 7}}
	draWhole   = state{name: "dra-whole", mig: "all-disabled", dra: true, advertises: map[string]int{"": 2}}
	draSevens  = state{name: "dra-sevens", mig: "sevens", dra: true, advertises: map[string]int{"": 1, "1g.18gb": 7}}
	draHalves  = state{name: "dra-halves", mig: "halves", dra: true, advertises: map[string]int{"": 1, "3g.72gb": 2}}
	unpooled   = state{name: "unpooled", mig: "all-disabled", leaves: true, advertises: whole.advertises}

	states = []state{whole, timeSliced, mps, pluginMIG, draWhole, draSevens, draHalves}
)

// migConfigs are the MIG manager's file: the profiles that each key leaves, with "" for a whole GPU.
var migConfigs = map[string]map[string]int{
	"all-disabled":   {"": 2},
	"sevens":         {"": 1, "1g.18gb": 7},
	"sevens-renamed": {"": 1, "1g.18gb": 7},
	"halves":         {"": 1, "3g.72gb": 2},
}

func (s state) labels() map[string]string {
	labels := map[string]string{site.LabelPool: s.name, site.LabelDeployPlugin: "true", site.LabelMIGConfig: s.mig}
	if s.dra {
		labels[site.LabelDeployPlugin], labels[site.LabelDRA] = "false", "true"
	}
	if s.leaves {
		delete(labels, site.LabelPool)
	}
	if s.sharing != "" {
		labels[site.LabelPluginConfig] = s.sharing
	}
	return labels
}

// targetFor plans for a node as it is now.
func (s state) targetFor(m *machine) rollout.Target {
	t := rollout.Target{
		Node: m.node.Name, UID: m.node.UID, Pool: s.name, Labels: s.labels(), Taints: s.taints,
		Advertiser: site.DevicePlugin, Devices: site.Advertised{Plugin: s.advertises}, From: rollout.SteeringLabels(m.node.Labels),
	}
	if s.dra {
		t.Advertiser, t.Devices = site.DRA, site.Advertised{DRA: s.advertises}
	}
	t.Drain = !maps.Equal(m.advertised(s.dra), s.advertises) || m.node.Labels[site.LabelPluginConfig] != s.sharing
	for _, taint := range s.taints {
		t.Drain = t.Drain || taint.Effect == corev1.TaintEffectNoExecute
	}
	if m.driver != nil {
		m.planDriver(&t, s)
	}
	return t
}

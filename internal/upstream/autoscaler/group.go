package autoscaler

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

// cloudGroups returns the groups in the clouds' pool files.
func (r *reader) cloudGroups() []*site.NodeTemplate {
	var templates []*site.NodeTemplate
	for _, p := range cloud.Providers {
		groups, listed := p.NodeGroups(r.measurements)
		r.listsGPUGroups = r.listsGPUGroups || listed
		withGPUs := p.GPUPools(r.measurements)
		sizes := p.PoolSizes(r.measurements)
		for _, g := range groups {
			t := cloudGroup(p, g, slices.Contains(withGPUs, g.Name))
			for _, s := range t.Shapes {
				if s.Hardware.GPUs == 0 || s.Hardware.GPUs < sizes[g.Name] && len(t.Shapes) == 1 {
					s.MostDevices = sizes[g.Name]
				}
			}
			if g.Provisioned {
				r.provisions = diag.Notef(g.Pos, "it made %s itself", t)
			}
			templates = append(templates, t)
		}
	}
	return templates
}

func cloudGroup(p cloud.Provider, g cloud.NodeGroup, mayHaveGPUs bool) *site.NodeTemplate {
	t := &site.NodeTemplate{
		Autoscaler: site.ClusterAutoscaler, Provider: p.Scales, Kind: "node pool", Name: g.Name, Pos: g.Pos,
		Labels: map[string]string{p.PoolLabels[0]: g.Name}, Taints: g.Taints, StartupTaints: g.StartupTaints,
		Complete: !g.Customized, AnyLabel: g.Labels == nil, HostPlugin: g.HostPlugin, Image: g.Image,
		Autoscaled: g.Autoscaled, Min: countOf(g.Min, "the minimum size", g.Pos), Max: countOf(g.Max, "the maximum size", g.Pos),
	}
	if p.Scales == site.AWSManaged {
		t.Kind = kindNodeGroup
	}
	if g.Customized && g.Labels != nil {
		leaveUnread(t, "its launch template")
	}
	if g.MIGProfile != "" {
		t.DividedBy = "gpuInstanceProfile"
	}
	maps.Copy(t.Labels, g.Labels)
	types := g.InstanceTypes
	if len(types) == 0 {
		types = []string{""}
	}
	for _, instanceType := range slices.Compact(slices.Sorted(slices.Values(types))) {
		m := cloud.MachineOf(instanceType)
		switch {
		case !mayHaveGPUs:
			m = cloud.Machine{HasGPUs: site.No}
		case p.Scales == site.GCE:
			m.HasGPUs = site.Yes
			m.GPUs = g.GPUs
			m.Product = cmp.Or(cloud.GKEProduct(t.Labels), m.Product)
		}
		t.Shapes = append(t.Shapes, withAKSProfile(withPlatformGPUs(shapeOf(instanceType, m), t.Labels), g.MIGProfile))
	}
	if g.Labels != nil {
		t.Believed = &site.Belief{Labels: maps.Clone(t.Labels), Taints: g.Taints}
		for _, key := range slices.Sorted(maps.Keys(g.Tags)) {
			believeTag(t, key, values.NewString(g.Pos, g.Tags[key]))
		}
	}
	return t
}

const kindNodeGroup = "node group"

func countOf(n *int, path string, pos diag.Pos) site.Fact[int] {
	if n == nil {
		return site.Fact[int]{}
	}
	return site.Given(*n, path, pos)
}

// withPlatformGPUs adds how GKE partitions and shares the GPUs, which its autoscaler knows.
func withPlatformGPUs(s *site.Shape, labels map[string]string) *site.Shape {
	platform, managed := cloud.GKEGPUs(labels)
	if !managed || platform == (site.PlatformGPUs{}) {
		return s
	}
	hw := &s.Hardware
	hw.Platform = platform
	devices := hw.GPUs * max(platform.Replicas, 1)
	if platform.Profile != "" {
		hw.Geometry, hw.GeometryKnown = hw.Model.Filled(platform.Profile)
		devices *= hw.Geometry[platform.Profile]
	}
	s.Expected[gpu.Resource] = site.Fact[int64]{Value: int64(devices), Known: devices > 0, Path: "the devices of the node pool"}
	return s
}

// withAKSProfile adds how AKS partitions the GPUs, which its autoscaler does not know.
func withAKSProfile(s *site.Shape, instanceProfile string) *site.Shape {
	if instanceProfile != "" {
		hw := &s.Hardware
		hw.Platform.Profile = cloud.AKSProfile(hw.Model, instanceProfile)
		hw.Geometry, hw.GeometryKnown = hw.Model.Filled(hw.Platform.Profile)
	}
	return s
}

// believeTag adds what one tag tells the cluster autoscaler, as its providers for AWS and Azure read it.
func believeTag(t *site.NodeTemplate, tag string, value *values.Value) {
	var what, key string
	if rest, found := strings.CutPrefix(tag, cloud.AWSTemplateTag); found {
		what, key, _ = strings.Cut(rest, "/")
	} else if rest, found := strings.CutPrefix(tag, cloud.AzureTemplateTag); found {
		what, key, _ = strings.Cut(rest, "_")
		key = strings.NewReplacer("_", "/", "~2", "_").Replace(key)
	}
	switch what {
	case "label":
		t.Believed.Labels[key] = value.Text()
	case "taint":
		// It ignores a tag without an effect.
		taint := cloud.ParseTaints([]string{key + "=" + value.Text()})[0]
		if !isUnknownTaint(taint) && !slices.ContainsFunc(t.Believed.Taints, func(other corev1.Taint) bool { return other.MatchTaint(&taint) }) {
			t.Believed.Taints = append(slices.Clip(t.Believed.Taints), taint)
		}
	case "resources":
		expect(t, key, readAmount("the tag "+tag, value))
	}
}

func expect(t *site.NodeTemplate, resource string, amount site.Fact[int64]) {
	if !strings.Contains(resource, "/") {
		return
	}
	for _, s := range t.Shapes {
		s.Expected[resource] = amount
	}
}

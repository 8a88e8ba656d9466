package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// amounts are a node's extended resources.
type amounts map[string]int

func (a amounts) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(a)) {
		if a[name] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", a[name], name))
		}
	}
	return cmp.Or(strings.Join(parts, " and "), "no GPU resource")
}

// expected returns the GPU resources that the autoscaler expects, and the settings that say so. An unknown amount is taken to be right.
func (f future) expected(advertised amounts) (amounts, []diag.Note) {
	expected := amounts{}
	var notes []diag.Note
	for _, name := range slices.Sorted(maps.Keys(f.shape.Expected)) {
		amount := f.shape.Expected[name]
		_, isOfClass := f.node.Resources()[name]
		if !site.IsPluginResource(name) && !isOfClass {
			continue
		}
		value := int(amount.Value)
		// A node that is all there is to go by may have lost a device.
		if !amount.Known || !f.node.Predicted && 0 < advertised[name] && advertised[name] < value {
			value = advertised[name]
		}
		if value != 0 {
			expected[name] = value
		}
		if value != advertised[name] && !amount.Pos.IsDefault() {
			notes = append(notes, amount.Note())
		}
	}
	return expected, notes
}

func isCounted(f future) bool { return len(f.shape.Expected) > 0 }

func expectsOtherResources(s *Subject, g growth, report Reporter) {
	if !g.startsFromTemplate() || g.Autoscaler == site.ClusterAutoscaler && g.Believed == nil {
		return
	}
	for _, f := range g.futures {
		// A machine with a part of a GPU, which no autoscaler counts, matters only to a group that has no other.
		if f.node == nil || len(f.shape.Expected) == 0 && slices.ContainsFunc(g.futures, isCounted) {
			continue
		}
		advertised := amounts(f.node.Expected().Plugin)
		expected, notes := f.expected(advertised)
		// That DRA wakes nothing is another finding, unless a setting pretends otherwise.
		if maps.Equal(expected, advertised) || f.node.Advertiser == site.DRA && len(notes) == 0 {
			continue
		}
		for _, overlay := range f.shape.Overlays {
			notes = append(notes, diag.Notef(overlay.Pos, "NodeOverlay %s applies to it", overlay.Name))
		}
		condition := ""
		if g.Autoscaler == site.Karpenter && !s.Site.Scaling.AllOverlays && len(notes) == 0 {
			condition = ", unless it has a NodeOverlay that the input lacks"
		}
		report.Citing(append(notes, g.note())...).Fixf("%s", g.describeResources(f, expected, advertised)).
			Warnf("a new %s of %s advertises %s, and %s expects %s%s%s, so %s",
				cmp.Or(f.shape.InstanceType, "node"), g.NodeTemplate, advertised, g.Autoscaler, expected, g.whenEmpty(), condition, g.outcome(expected, advertised))
		return
	}
}

func (g growth) outcome(expected, advertised amounts) string {
	for _, name := range slices.Sorted(maps.Keys(advertised)) {
		if expected[name] == 0 {
			return "a pod that asks for " + name + " adds no node"
		}
	}
	for _, name := range slices.Sorted(maps.Keys(expected)) {
		if advertised[name] == 0 && g.Autoscaler == site.Karpenter {
			return "a node that is launched for " + name + " is never initialized"
		}
		if advertised[name] < expected[name] {
			return "it adds nodes for pods that do not fit them"
		}
	}
	return "it adds too many nodes"
}

// describeResources says what to write so that the autoscaler expects what is advertised.
func (g growth) describeResources(f future, expected, advertised amounts) string {
	right := amounts{}
	for name := range expected {
		right[name] = 0
	}
	maps.Copy(right, advertised)
	entries := func(key func(string) string) string {
		var parts []string
		for _, name := range slices.Sorted(maps.Keys(right)) {
			parts = append(parts, fmt.Sprintf(`%s: "%d"`, key(name), right[name]))
		}
		return strings.Join(parts, ", ")
	}
	rendered := ""
	if f.node.Pool != nil {
		rendered = "; gpufleet render writes this to autoscaler/"
	}
	spelling, tagged := g.spelling()
	switch names := slices.Sorted(maps.Keys(advertised)); {
	case len(f.shape.Overlays) > 0:
		return fmt.Sprintf("narrow the requirements of NodeOverlay %s if it is meant for other nodes; these need capacity: {%s}%s",
			f.shape.Overlays[0].Name, entries(func(name string) string { return name }), rendered)
	case g.Autoscaler == site.Karpenter:
		return fmt.Sprintf("turn on Karpenter's feature gate NodeOverlay, and give this NodePool an overlay for each number of GPUs (%s): for %d, capacity: {%s}%s",
			strings.Trim(site.GPUCounts(g.GPUCounts()).String(), "[]"), f.shape.Hardware.GPUs, entries(func(name string) string { return name }), rendered)
	case tagged:
		return "tag the group with " + entries(spelling.Resource) + rendered
	case !g.isMachines():
		return "label the node pool with " + entries(autoscaler.GCEResourceLabel) + rendered
	case len(names) == 1:
		return fmt.Sprintf(`annotate it with %s: %s and %s: "%d"%s`, autoscaler.CapacityGPUType, names[0], autoscaler.CapacityGPUCount, advertised[names[0]], rendered)
	case len(names) == 0:
		return "remove the annotations " + autoscaler.CapacityGPUType + " and " + autoscaler.CapacityGPUCount
	}
	return "raise its minimum size to 1, since its annotations have room for only one resource"
}

func ignoresClaims(_ *Subject, g growth, report Reporter) {
	i := slices.IndexFunc(g.futures, func(f future) bool { return f.node != nil && f.node.Advertiser == site.DRA })
	if i < 0 || !g.startsFromTemplate() {
		return
	}
	n := g.futures[i].node
	// The devices that Cluster API describes have a type and no other attribute, which is enough for NVIDIA's own class.
	described := g.Believed != nil && g.Believed.DRADriver == site.DRADriverName
	matchesByType := !slices.ContainsFunc(n.Devices, func(d allocation.Device) bool { return d.Profile != "" || d.Class != "" })
	switch {
	case g.Autoscaler == site.Karpenter:
		report.Fixf("set spec.replicas, under Karpenter's feature gate StaticCapacity, or advertise these GPUs with the device plugin").
			Warnf("DRA publishes the GPUs of %s, and Karpenter launches no node for a claim", g.NodeTemplate)
	case !described || !matchesByType:
		report.Citing(g.Min.Note(), g.note()).Fixf("raise the minimum size to 1").
			Warnf("DRA publishes the GPUs of %s, and a claim for them does not grow it from zero", g.NodeTemplate)
	}
}

// lacksPlainGPUs reports whether a node has devices, and none of them is nvidia.com/gpu in its allocatable.
func lacksPlainGPUs(n *allocation.Node) bool {
	return n != nil && len(n.Devices) > 0 && n.Expected().Plugin[gpu.Resource] == 0
}

func nodesCountAsUnready(s *Subject, report Reporter) {
	scaling := s.Site.Scaling
	evidence, runs := scaling.Evidence[site.ClusterAutoscaler]
	if !runs && len(scaling.Templates) == 0 {
		return
	}
	for _, seen := range s.Site.Nodes {
		key := autoscaler.ReadinessLabelOf(seen.Labels)
		if key == "" || seen.Labels[autoscaler.LabelNodePool] != "" || !lacksPlainGPUs(s.Node(seen.Name)) {
			continue
		}
		if t := scaling.TemplateOf(seen); !runs && (t == nil || !s.grows(t)) {
			continue
		}
		n := s.Node(seen.Name)
		report.OnNodes(seen.Name).Citing(diag.Notef(seen.LabelPos(key), "label %s=%s", key, seen.Labels[key]), evidence).At(n.Pos()).Fixf("%s", becomeReady(key, n)).
			Warnf("would count as unready to the cluster autoscaler for ever, with the label %s and no %s", key, gpu.Resource)
	}
}

func newNodesCountAsUnready(_ *Subject, g growth, report Reporter) {
	key := autoscaler.ReadinessLabel(g.Provider)
	// The cloud sets its own label. A node of the group has the finding itself.
	_, has := g.Labels[key]
	has = has || g.Provider == site.Azure || g.Provider == site.GCE
	if g.Autoscaler != site.ClusterAutoscaler || !has || g.example != nil || g.Labels[autoscaler.LabelGKEDRA] == "true" {
		return
	}
	if i := slices.IndexFunc(g.futures, func(f future) bool { return lacksPlainGPUs(f.node) }); i >= 0 {
		report.Fixf("%s", becomeReady(key, g.futures[i].node)).
			Warnf("a new node of %s would count as unready to the cluster autoscaler for ever, with the label %s and no %s", g.NodeTemplate, key, gpu.Resource)
	}
}

func becomeReady(key string, n *allocation.Node) string {
	switch {
	case key == autoscaler.LabelAWSGPU || key == autoscaler.LabelClusterAPIGPU:
		return "take the label " + key + " off the group and its nodes"
	case n.Advertiser == site.DRA && key == site.LabelGKEAccelerator:
		return "label the node pool with " + labels.Set{autoscaler.LabelGKEDRA: "true"}.String()
	case n.Advertiser == site.DRA:
		return "advertise these GPUs with the device plugin, since the cloud sets the label"
	case slices.ContainsFunc(n.Devices, func(d allocation.Device) bool { return d.Profile != "" }):
		return "use the MIG strategy single without renamed replicas, or leave one GPU of each node whole, since the cloud sets the label"
	case n.Pool != nil:
		return "set sharing.rename: false in pool " + n.Pool.Name + ", since the cloud sets the label"
	}
	return "set renameByDefault: false in the plugin's config, since the cloud sets the label"
}

func acceleratorLabelMissing(_ *Subject, g growth, report Reporter) {
	const key = autoscaler.LabelClusterAPIGPU
	// A startup taint does what the label would, and with the label a node that lacks nvidia.com/gpu would never be ready.
	gated := slices.ContainsFunc(g.StartupTaints, autoscaler.KeepsUnready)
	if !g.isMachines() || gated || slices.ContainsFunc(g.futures, func(f future) bool { return lacksPlainGPUs(f.node) }) {
		return
	}
	shown := g.Provider == site.OpenShift && !g.AnyLabel || g.FullyRead
	if g.example != nil {
		_, has := g.example.Labels[key]
		shown = !has
	}
	if namesLabel(g.NodeTemplate, key) || !shown {
		return
	}
	value := "nvidia"
	if model := g.futures[0].shape.Hardware.Model; model != nil {
		value += "-" + model.ID
	}
	fix := fmt.Sprintf("add %s=%s to the kubelet's node-labels in its bootstrap config", key, value)
	if g.Provider == site.OpenShift {
		fix = fmt.Sprintf("add %s: %s to spec.template.spec.metadata.labels", key, value)
	}
	report.Fixf("%s", fix).Warnf("the nodes of %s lack the label %s, so the cluster autoscaler adds more while one installs its driver", g.NodeTemplate, key)
}

func overlaysConflict(s *Subject, report Reporter) {
	for _, dropped := range s.Site.Scaling.Overlays {
		kept := dropped.ConflictsWith
		if kept == nil {
			continue
		}
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(dropped.Capacity)), func(name string) bool {
			_, both := kept.Capacity[name]
			return !both
		})
		report.Citing(diag.Notef(dropped.Pos, "NodeOverlay %s", dropped.Name), diag.Notef(kept.Pos, "NodeOverlay %s", kept.Name)).
			Fixf("set spec.weight: %d in the one that should win, or delete the other", kept.Weight+1).
			Warnf("Karpenter drops NodeOverlay %s, since %s has the same weight and also sets %s of an instance type", dropped.Name, kept.Name, diag.List(names))
	}
}

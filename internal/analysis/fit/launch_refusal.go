package fit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// launching refines the outcome of a new node by what is peculiar to one: its machine, and whether its autoscaler
// would create it for the pod. What the cluster autoscaler is told proves nothing, since it prefers a node that it has seen.
func (t *trial) launching(cell *cell, o outcome) outcome {
	l := cell.launch
	if l == nil {
		return o
	}
	if refused := t.unservable(cell); refused.refuses() {
		return refused
	}
	if l.unlisted != nil || o.unschedulable() {
		return o
	}
	checks := []func(*launch) outcome{t.tooSmall}
	switch {
	case l.template.Autoscaled == site.No && !l.template.Max.Known:
		o.unknown = "whether somebody adds a node to " + l.template.String() + ", which is not autoscaled"
	case l.template.Autoscaled != site.No && l.template.Autoscaler == site.Karpenter:
		checks = append(checks, t.unmetByKarpenter, t.unexpectedByKarpenter)
	case l.template.Autoscaled != site.No:
		checks = append(checks, t.unknownToEmptyGroup)
	}
	for _, check := range checks {
		found := check(l)
		if found.refuses() {
			return found
		}
		o.unknown = cmp.Or(found.unknown, o.unknown)
	}
	switch {
	case l.template.MissingClass != "":
		o.unknown = "whether " + l.template.MissingClass + " exists, without which Karpenter launches nothing"
	case l.template.Autoscaler == site.Karpenter && l.shape.InstanceType != "" && l.shape.Hardware.GPUs == 0 && l.shape.HasGPUs != site.No:
		o.unknown = "whether the instance type " + l.shape.InstanceType + " exists and what GPUs it has, since gpufleet does not know it"
	}
	return o
}

// unservable refuses a request that no node of the launch could serve, however it is set up.
func (t *trial) unservable(cell *cell) outcome {
	var model *gpu.Model
	if shape := cell.launch.shape; shape != nil {
		model = shape.Hardware.Model
	}
	for _, r := range t.Requests {
		if meant := t.catalog.meantResource(r); meant != "" {
			return refusal(Unschedulable, "no "+r.Name, func() *change {
				return resourceAsk(r).substitute(append(cell.gpus.offers(), offer{resource: meant, most: r.Amount}))
			})
		}
		if cell.gpus.pluginUnknown && !t.catalog.mayAdvertise(r.Name, model) {
			return cell.gpus.tooFew(resourceAsk(r), 0)
		}
	}
	for _, a := range t.catalog.asks(t.demand, nil) {
		mayExist := func(o resourcev1.DeviceSubRequest) bool {
			_, exists := t.catalog.classes[o.DeviceClassName]
			return exists || t.catalog.undecided(o.DeviceClassName)
		}
		if cell.gpus.draUnknown && !slices.ContainsFunc(options(a.DeviceRequest), mayExist) {
			a.absent = true
			return cell.gpus.tooFew(a, 0)
		}
	}
	return outcome{}
}

// sandboxResources are those of the operator's sandbox plugins whose names are close to nvidia.com/gpu.
var sandboxResources = []string{"nvidia.com/pgpu", "nvidia.com/vgpu", "nvidia.com/igpu"}

// meantResource returns the device plugin's resource of which a request's name is a typo, or "".
func (c *catalog) meantResource(r request) string {
	if !strings.Contains(r.Name, "/") || c.isGPU(r) || c.listed[corev1.ResourceName(r.Name)] || slices.Contains(sandboxResources, r.Name) {
		return ""
	}
	if meant, typo := diag.Nearest(r.Name, []string{gpu.Resource, gpu.SharedResource(gpu.Resource)}); typo {
		return meant
	}
	domain, name, _ := strings.Cut(r.Name, "/")
	switch {
	case !strings.HasPrefix(domain, "nvidia"):
		return ""
	case name == "gpu":
		return gpu.Resource
	case gpu.ValidProfileName(name):
		return gpu.MIGResource(name)
	}
	return ""
}

// mayAdvertise reports whether a device plugin could give a resource's name to devices of a model, which is nil if it is unknown.
func (c *catalog) mayAdvertise(resource string, model *gpu.Model) bool {
	if resource == gpu.Resource || !site.IsPluginResource(resource) || len(c.classesOf(resource)) > 0 {
		return true
	}
	if c.Fleet != nil {
		return slices.Contains(c.offeredResources, resource)
	}
	label, isMIG := strings.CutPrefix(strings.TrimSuffix(resource, gpu.SharedResource("")), gpu.MIGResource(""))
	profile := gpu.ProfileOfLabel(label)
	has := func(m *gpu.Model) bool {
		_, found := m.Profile(profile)
		return found || m.SupportsMIG() && gpu.IsOlderProfile(profile)
	}
	switch {
	case !isMIG:
		return true
	case model != nil:
		// A driver may name a profile otherwise than the catalogue does.
		return has(model) || model.SupportsMIG() && c.listed[corev1.ResourceName(resource)] && !slices.ContainsFunc(gpu.Models(), has)
	}
	return c.listed[corev1.ResourceName(resource)] || slices.ContainsFunc(gpu.Models(), has)
}

// capacityOf returns a machine's CPU or memory in the scheduler's unit, or 0.
func capacityOf(shape *site.Shape, resource string) int64 {
	switch corev1.ResourceName(resource) {
	case corev1.ResourceCPU:
		return min(shape.CPUs, maxAmount/1000) * 1000
	case corev1.ResourceMemory:
		return min(shape.MemoryMiB, maxAmount>>20) << 20
	}
	return 0
}

// leftToPods returns less of a machine's CPU or memory than the nodes of the clouds leave to pods.
func leftToPods(capacity int64) int64 { return capacity / 4 * 3 }

// tooSmall refuses a pod that asks for all of a machine's CPU or memory, of which a node reserves some. Cluster API's
// annotations may already allow for that.
func (t *trial) tooSmall(l *launch) outcome {
	var o outcome
	for _, r := range t.Requests {
		capacity := capacityOf(l.shape, r.Name)
		safe := leftToPods(capacity)
		if capacity == 0 || r.Amount <= safe {
			continue
		}
		switch {
		case r.Amount > capacity || r.Amount == capacity && l.template.Provider != site.ClusterAPI:
			message := fmt.Sprintf("too little %s: it needs %s, and pods get less than the machine's %s", r.Name, format(r.Name, r.Amount), format(r.Name, capacity))
			return refusal(Unschedulable, message, func() *change { return resourceAsk(r).reduce(roundedDown(r.Name, safe)) })
		default:
			o.unknown = "how much of its " + r.Name + " a new node reserves"
		}
	}
	return o
}

// terms returns the ways in which a node can meet the pod's selector and affinity, each as requirements that must all hold.
func (d *demand) terms() [][]corev1.NodeSelectorRequirement {
	var selected []corev1.NodeSelectorRequirement
	for _, key := range slices.Sorted(maps.Keys(d.Selector)) {
		selected = append(selected, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{d.Selector[key]}})
	}
	if d.Affinity == nil || len(d.Affinity.NodeSelectorTerms) == 0 {
		return [][]corev1.NodeSelectorRequirement{selected}
	}
	var terms [][]corev1.NodeSelectorRequirement
	for _, term := range d.Affinity.NodeSelectorTerms {
		terms = append(terms, slices.Concat(selected, term.MatchExpressions))
	}
	return terms
}

// unmetLabel returns a label for which Karpenter launches no such node for the pod, or "". shape may be nil.
func (d *demand) unmetLabel(template *site.NodeTemplate, shape *site.Shape) string {
	first := ""
	for _, term := range d.terms() {
		key := autoscaler.Unmet(template, shape, term)
		if key == "" {
			return ""
		}
		first = cmp.Or(first, key)
	}
	return first
}

func (t *trial) unmetByKarpenter(l *launch) outcome {
	key := t.unmetLabel(l.template, l.shape)
	if key == "" {
		return outcome{}
	}
	message := "it selects a value of " + key + " that the NodePool's nodes cannot have"
	if !autoscaler.Declares(l.template, key) {
		message = "it selects " + key + ", which is in neither the NodePool's labels nor its requirements, so Karpenter launches nothing"
	}
	return refusal(Unschedulable, message, func() *change {
		if _, selects := t.Selector[key]; selects {
			return &change{text: "drop the node selector " + key, cost: costDrop, apply: func(d *demand) { delete(d.Selector, key) }}
		}
		return &change{text: "drop the required node affinity", cost: costDrop, apply: func(d *demand) { d.Affinity = nil }}
	})
}

func (t *trial) unexpectedByKarpenter(l *launch) outcome {
	var o outcome
	if len(t.Claims) > 0 {
		o.unknown = "whether Karpenter launches a node for a pod with a claim, which by default it does not"
	}
	for _, r := range t.Requests {
		expected, expects := l.shape.Expected[r.Name]
		if !t.catalog.isGPU(r) || expected.Value >= r.Amount {
			continue
		}
		switch {
		case expects && !expected.Known:
			o.unknown = "how many " + r.Name + " Karpenter expects of a new node"
		case !t.catalog.Scaling.AllOverlays:
			o.unknown = fmt.Sprintf("whether a NodeOverlay tells Karpenter of %d %s, without which it launches nothing: add the NodeOverlays, or a snapshot, which shows if there are none", r.Amount, r.Name)
		case !expects:
			return refusal(Unschedulable, "Karpenter expects no "+r.Name+", since no NodeOverlay declares it", nil)
		case expected.Value == 0:
			return refusal(Unschedulable, "Karpenter expects no "+r.Name+", by "+expected.Path, nil)
		default:
			message := fmt.Sprintf("Karpenter expects only %d of the %d %s that it asks for, by %s", expected.Value, r.Amount, r.Name, expected.Path)
			return refusal(Unschedulable, message, func() *change { return resourceAsk(r).reduce(expected.Value) })
		}
	}
	return o
}

// expectsFewer reports whether an autoscaler is known to expect less of a resource than a pod requests.
func expectsFewer(shape *site.Shape, r request) bool {
	expected, expects := shape.Expected[r.Name]
	return !expects || expected.Known && expected.Value < r.Amount
}

// unknownToEmptyGroup notes what the pod needs and the cluster autoscaler is not told of a group without nodes.
func (t *trial) unknownToEmptyGroup(l *launch) outcome {
	group := l.template
	if group.Believed == nil || len(group.Nodes) > 0 || group.Min.Value > 0 {
		return outcome{}
	}
	grows := "whether " + group.String() + " grows from zero: the cluster autoscaler is "
	if key := autoscaler.UnknownToEmptyGroup(group, l.shape, t.placement); key != "" {
		return outcome{unknown: grows + "not told of the label " + key}
	}
	if taints := t.placement.Untolerated(permanentTaints(group.Believed.Taints)); len(taints) > 0 {
		return outcome{unknown: grows + "told of the taint " + taints[0].ToString()}
	}
	for _, r := range t.Requests {
		if site.IsPluginResource(r.Name) && expectsFewer(l.shape, r) {
			return outcome{unknown: fmt.Sprintf("%snot told of %d %s", grows, r.Amount, r.Name)}
		}
	}
	return outcome{}
}

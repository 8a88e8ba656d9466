package suggest

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/capacity"
	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/analysis/room"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
)

// A want is what decides which devices a pod can use. Pods that agree in it share one.
type want struct {
	Ask capacity.Ask
	// Profile is set for a running pod that asks by resource name. Where one name stands
	// for several sizes, it must not be moved to a device of another size.
	Profile   *string
	Placement site.Placement
	// Requests are its CPU and memory, in the units of room.Amount.
	Requests [2]int64

	// pods counts the pods. outside says why they are left out of the search, and otherwise demand is theirs.
	pods    int
	outside string
	demand  int
	// isUnservable is set if they are left out because no node has or could have a device for them.
	isUnservable bool
	// selectsPool is set if they test a label that names a node's pool or MIG config.
	selectsPool bool
}

var sizes = [2]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}

// wants are in the order of their first pod.
type wants struct {
	list  []*want
	byKey map[string]*want
}

const tied = "is tied to a few nodes"

// wantOf returns the want of a pod. held is the stock from which it has its device today, or nil.
func (c *cluster) wantOf(p *corev1.Pod, ask capacity.Ask, held *capacity.Stock) *want {
	volumes := room.VolumeAffinityOf(c.related, p)
	spec := room.WithRequiredAffinity(&p.Spec, volumes.Selectors...)
	w := &want{Ask: ask, Placement: site.Placement{
		Selector:    site.Fact[map[string]string]{Value: spec.NodeSelector, Known: true},
		Affinity:    site.Fact[*corev1.NodeSelector]{Known: true},
		Tolerations: site.Fact[[]corev1.Toleration]{Value: spec.Tolerations, Known: true},
	}}
	w.Ask.Count = 1
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
		w.Placement.Affinity.Value = spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	mayBeLocal := volumes.Unknown && c.related.VolumesDenied
	if mayBeLocal || slices.ContainsFunc(w.requirements(), namesNodes) {
		return &want{outside: tied}
	}
	if held != nil && ask.Class == "" && !held.DRA && ask.Resource == gpu.Resource && c.result.Fleet.MIGStrategy() == site.StrategySingle {
		w.Profile = &held.Device.Profile
	}
	requests := fit.Requests(spec)
	for i, name := range sizes {
		w.Requests[i] = room.Amount(name, requests[name])
	}
	key, _ := json.Marshal(w) // A want has only strings, numbers and Kubernetes types, which always encode.
	if c.wants.byKey == nil {
		c.wants.byKey = map[string]*want{}
	}
	if c.wants.byKey[string(key)] == nil {
		w.selectsPool = slices.ContainsFunc(w.requirements(), namesPools)
		c.wants.byKey[string(key)] = w
		c.wants.list = append(c.wants.list, w)
	}
	w = c.wants.byKey[string(key)]
	w.pods++
	return w
}

func namesNodes(r corev1.NodeSelectorRequirement) bool {
	return (r.Key == corev1.LabelHostname || r.Key == site.NameLabel) && r.Operator == corev1.NodeSelectorOpIn
}

func namesPools(r corev1.NodeSelectorRequirement) bool {
	return (r.Key == site.LabelPool || r.Key == site.LabelMIGConfig) && r.Operator == corev1.NodeSelectorOpIn
}

// requirements returns everything that the want's selector and affinity test.
func (w *want) requirements() []corev1.NodeSelectorRequirement {
	var all []corev1.NodeSelectorRequirement
	for key, value := range w.Placement.Selector.Value {
		all = append(all, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}})
	}
	if affinity := w.Placement.Affinity.Value; affinity != nil {
		for _, term := range affinity.NodeSelectorTerms {
			all = slices.Concat(all, term.MatchExpressions, term.MatchFields)
		}
	}
	return all
}

// nameProfile reports whether some pod selects the product label that a profile has under the MIG strategy single.
func (all wants) nameProfile(profile string) bool {
	suffix := "-MIG-" + strings.TrimPrefix(gpu.MIGResource(profile), gpu.MIGResource(""))
	return slices.ContainsFunc(all.list, func(w *want) bool {
		return slices.ContainsFunc(w.requirements(), func(r corev1.NodeSelectorRequirement) bool {
			return r.Key == site.LabelGPUProduct && slices.ContainsFunc(r.Values, func(value string) bool { return strings.HasSuffix(value, suffix) })
		})
	})
}

// takes reports whether the device is of a kind that the want asks for. A device that is yet to be made must certainly be.
func (w *want) takes(d allocation.Device, dra, exists bool) bool {
	if w.Profile != nil && *w.Profile != d.Profile {
		return false
	}
	class, isImplicit := strings.CutPrefix(w.Ask.Resource, resourcev1.ResourceDeviceClassPrefix)
	if w.Ask.Class == "" && !isImplicit {
		return slices.Contains(d.Resources, w.Ask.Resource)
	}
	if !dra || !slices.Contains(d.DeviceClasses, cmp.Or(w.Ask.Class, class)) {
		return false
	}
	matches := d.Matches(w.Ask.Selectors)
	return matches == site.Yes || matches == site.Unknown && exists
}

// suits reports whether the want's pods could go to a node, were it empty.
func (w *want) suits(p *place) bool {
	for i, amount := range w.Requests {
		if p.Size[i] > 0 && amount > p.Size[i] {
			return false
		}
	}
	label := func(key string) (string, site.Truth) {
		value, has := p.Labels[key]
		return value, site.TruthOf(has)
	}
	return len(w.Placement.Untolerated(p.Taints)) == 0 && w.Placement.Selects(label) == site.Yes
}

// A place is a node, as far as any want can tell it from others.
type place struct {
	Labels map[string]string
	Taints []corev1.Taint
	// Size is just below the least request for CPU, and for memory, that does not fit on it, or 0 if they all do.
	Size [2]int64
}

// A lens makes places of nodes.
type lens struct {
	// values has the labels that wants test, with the values that they name. numeric are those that they compare as numbers.
	values  map[string]map[string]bool
	numeric map[string]bool
	// requests are the amounts that wants request, sorted.
	requests [2][]int64
	places   map[string]*place
}

func (all wants) lens() *lens {
	l := &lens{values: map[string]map[string]bool{}, numeric: map[string]bool{}, places: map[string]*place{}}
	for _, w := range all.list {
		for _, r := range w.requirements() {
			if l.values[r.Key] == nil {
				l.values[r.Key] = map[string]bool{}
			}
			for _, value := range r.Values {
				l.values[r.Key][value] = true
			}
			l.numeric[r.Key] = l.numeric[r.Key] || r.Operator == corev1.NodeSelectorOpGt || r.Operator == corev1.NodeSelectorOpLt
		}
		for i, amount := range w.Requests {
			l.requests[i] = append(l.requests[i], amount)
		}
	}
	for i := range l.requests {
		slices.Sort(l.requests[i])
	}
	return l
}

// unnamed stands for each value of a label that no want names.
const unnamed = "unnamed.gpufleet.dev"

// place returns the place of a node that has those labels. Equal places are one.
func (l *lens) place(n *node, labels map[string]string) *place {
	p := &place{Labels: map[string]string{}}
	for key := range maps.Keys(l.values) {
		value, has := labels[key]
		if key == site.NameLabel {
			value = n.Name
			has = true
		}
		if !l.values[key][value] && !l.numeric[key] {
			value = unnamed
		}
		if has {
			p.Labels[key] = value
		}
	}
	for _, t := range n.Spec.Taints {
		p.Taints = append(p.Taints, corev1.Taint{Key: t.Key, Value: t.Value, Effect: t.Effect})
	}
	for i, name := range sizes {
		size := room.Amount(name, n.Status.Allocatable[name])
		fitting, _ := slices.BinarySearch(l.requests[i], size+1)
		if size > 0 && fitting < len(l.requests[i]) {
			p.Size[i] = l.requests[i][fitting] - 1
		}
	}
	key, _ := json.Marshal(p) // As for a want.
	if l.places[string(key)] == nil {
		l.places[string(key)] = p
	}
	return l.places[string(key)]
}

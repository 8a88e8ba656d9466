package autoscaler

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// readOverlays returns the NodeOverlays in the order of Karpenter's OrderByWeight.
func readOverlays(objects []site.CustomObject) []*site.NodeOverlay {
	var overlays []*site.NodeOverlay
	for _, o := range objects {
		spec := o.Tree.Get("spec")
		weight := readCount("weight", spec.Get("weight"))
		overlay := &site.NodeOverlay{Name: o.Name(), Pos: o.Tree.Pos(), Weight: weight.Value, Capacity: map[string]site.Fact[int64]{}}
		requirements, vague, anyKey := readRequirements(spec.Get("requirements"))
		overlay.Requirements = requirements
		overlay.Vague = anyKey || len(vague) > 0 || spec.Get("weight").IsSet() && !weight.Known
		for _, f := range spec.Get("capacity").Fields() {
			overlay.Capacity[f.Key] = readAmount("NodeOverlay "+o.Name()+" capacity "+f.Key, f.Value)
		}
		overlays = append(overlays, overlay)
	}
	slices.SortFunc(overlays, func(a, b *site.NodeOverlay) int {
		return cmp.Or(cmp.Compare(b.Weight, a.Weight), cmp.Compare(b.Name, a.Name))
	})
	return overlays
}

// hasUnknownResource reports whether a placeholder hides which resources a NodeOverlay declares.
func hasUnknownResource(o site.CustomObject) bool {
	capacity := o.Tree.At("spec.capacity")
	return isOther(capacity, values.Map) || slices.ContainsFunc(capacity.Keys(), isPlaceholder)
}

// overlay changes what Karpenter expects of a shape, as its controller of NodeOverlays does. Their feature gate is taken to be on.
func (r *reader) overlay(t *site.NodeTemplate, shape *site.Shape) {
	var sure []*site.NodeOverlay
	set := map[string]bool{}
	for _, overlay := range r.Overlays {
		applies := overlayApplies(overlay, t, shape)
		if applies == site.No {
			continue
		}
		shape.Overlays = append(shape.Overlays, overlay)
		if applies == site.Yes {
			if i := slices.IndexFunc(sure, func(earlier *site.NodeOverlay) bool { return conflict(earlier, overlay) }); i >= 0 {
				overlay.ConflictsWith = sure[i]
				continue
			}
			sure = append(sure, overlay)
		}
		for name, amount := range overlay.Capacity {
			if set[name] {
				continue
			}
			set[name] = true
			if applies == site.Unknown {
				amount.Known = false
				amount.Value = 0
			}
			shape.Expected[name] = amount
		}
	}
}

func conflict(a, b *site.NodeOverlay) bool {
	for name := range a.Capacity {
		if _, both := b.Capacity[name]; both && a.Weight == b.Weight {
			return true
		}
	}
	return false
}

// overlayApplies follows getOverlaidOfferings, which sees the labels of a NodePool and not its requirements.
func overlayApplies(overlay *site.NodeOverlay, t *site.NodeTemplate, shape *site.Shape) site.Truth {
	applies := site.Yes
	if overlay.Vague {
		applies = site.Unknown
	}
	for _, r := range overlay.Requirements {
		key := normalized(r.Key)
		wanted, _ := allowed(key, nil, overlay.Requirements)
		has, named := allowed(key, t.Labels, nil)
		if !named {
			has, named = allowed(key, shape.Labels, shape.Requirements)
		}
		// A label with a placeholder for its value is among the requirements.
		isUnknown := slices.ContainsFunc(t.Requirements, func(r corev1.NodeSelectorRequirement) bool {
			return r.Key == key && r.Operator == corev1.NodeSelectorOpExists
		})
		switch {
		case named && !has.meets(wanted):
			return site.No
		case named && (has.open || len(has.values) > 1), !named && (isUnknown || wellKnown(t, key)):
			applies = site.Unknown
		case !named && !wanted.allowsAbsence():
			return site.No
		}
	}
	return applies
}

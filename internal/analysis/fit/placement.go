package fit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

func (d *demand) placement() site.Placement {
	p := site.Placement{
		Selector:    site.Fact[map[string]string]{Value: d.Selector, Known: true},
		Affinity:    site.Fact[*corev1.NodeSelector]{Value: d.Affinity, Known: true},
		Tolerations: site.Fact[[]corev1.Toleration]{Value: d.Tolerations, Known: true},
	}
	if d.NodeName != "" {
		return p.Selecting(site.NameLabel, d.NodeName)
	}
	return p
}

// mismatch returns the reason to give for nodes that the placement does not select.
func (d *demand) mismatch() string {
	if d.NodeName != "" && len(d.Selector) == 0 && d.Affinity == nil {
		return "not the node that it names"
	}
	return "node selector or affinity does not match"
}

// untolerated returns the refusal for the first taint that keeps the pod off. A pod with
// a nodeName bypasses the scheduler, so only NoExecute taints affect it.
func (t *trial) untolerated(taints []corev1.Taint) outcome {
	if len(taints) == 0 {
		return outcome{}
	}
	for _, taint := range t.placement.Untolerated(taints) {
		if t.NodeName != "" && taint.Effect != corev1.TaintEffectNoExecute {
			continue
		}
		if t.RuntimeClass != "" {
			return outcome{unknown: "whether RuntimeClass " + t.RuntimeClass + " tolerates the taint " + taint.ToString()}
		}
		return refusal(Unschedulable, "taint "+taint.ToString()+" is not tolerated", func() *change { return tolerate(taint) })
	}
	return outcome{}
}

func tolerate(taint corev1.Taint) *change {
	return &change{text: "tolerate the taint " + taint.ToString(), cost: costTolerate, apply: func(d *demand) {
		d.Tolerations = append(d.Tolerations, corev1.Toleration{Key: taint.Key, Operator: corev1.TolerationOpExists, Effect: taint.Effect})
	}}
}

// reselect returns a change that helps the pod select the cell, or nil if it already does.
func (t *trial) reselect(cell *cell) *change {
	if t.placement.Selects(cell.label) != site.No {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(t.Selector)) {
		value, has := cell.label(key)
		switch {
		case has == site.No:
			return &change{text: "drop the node selector " + key, cost: costDrop, apply: func(d *demand) { delete(d.Selector, key) }}
		case has == site.Yes && value != t.Selector[key]:
			return &change{
				text: fmt.Sprintf("select %s=%s in place of %s", key, value, t.Selector[key]), cost: costOfLabel(key, t.Selector[key], value),
				apply: func(d *demand) { d.Selector[key] = value },
			}
		}
	}
	if name, _ := cell.label(site.NameLabel); t.NodeName != "" && name != t.NodeName {
		return &change{text: "drop nodeName", cost: costDrop, apply: func(d *demand) { d.NodeName = "" }}
	}
	return &change{text: "drop the required node affinity", cost: costDrop, apply: func(d *demand) { d.Affinity = nil }}
}

// costOfLabel is the cost of changing a selector's value. It is lowest for the suffixes that sharing
// and MIG add to a product name, and highest for another OS or architecture, which needs another image.
func costOfLabel(key, asked, value string) float64 {
	_, typo := diag.Nearest(asked, []string{value})
	switch {
	case key == corev1.LabelArchStable || key == corev1.LabelOSStable:
		return 2 * costOther
	case strings.EqualFold(asked, value) || strings.HasPrefix(value, asked+"-") || strings.HasPrefix(asked, value+"-"):
		return costTypo
	case typo:
		return costOther - costLess
	}
	return costOther
}

package check

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// A hiddenLabel is one that a template's nodes get, and that its autoscaler does not know of.
type hiddenLabel struct {
	template   int
	key, value string
}

func workloadsWakeNothing(s *Subject, report Reporter) {
	growths := s.growths()
	if len(growths) == 0 {
		return
	}
	lookups := s.labelsOfFutures(growths)
	var order []hiddenLabel
	selecting := map[hiddenLabel][]*site.Workload{}
	decided := map[string]*hiddenLabel{}
	for _, w := range s.runnableWorkloads() {
		p := placementOf(&w.Template.Spec)
		open := openTo(p, growths)
		text, _ := json.Marshal([]any{p.Selector.Value, p.Affinity.Value, open}) // These are strings, numbers and Kubernetes types.
		hidden, done := decided[string(text)]
		if !done {
			hidden = hiddenFrom(p, open, growths, lookups)
			decided[string(text)] = hidden
		}
		if hidden == nil {
			continue
		}
		if selecting[*hidden] == nil {
			order = append(order, *hidden)
		}
		selecting[*hidden] = append(selecting[*hidden], w)
	}
	for _, hidden := range order {
		g := growths[hidden.template]
		var names []string
		for _, w := range selecting[hidden] {
			names = append(names, w.String())
		}
		first := selecting[hidden][0]
		report.Citing(g.note(), diag.Notef(first.Pos, "%s selects on %s", first, hidden.key)).Fixf("%s", g.describeLabel(hidden.key, hidden.value)).
			Warnf("%s does not know that the nodes of %s get the label %s=%s, so it does not grow%s for %s",
				g.Autoscaler, g.NodeTemplate, hidden.key, hidden.value, g.whenEmpty(), diag.List(slices.Compact(slices.Sorted(slices.Values(names)))))
	}
}

// runnableWorkloads returns the GPU workloads that select nodes, without those that have a finding for fitting none.
func (s *Subject) runnableWorkloads() []*site.Workload {
	var all []*site.Workload
	for _, e := range s.workloads() {
		if e.Fits {
			all = append(all, e.workload)
		}
	}
	submitted := map[string]bool{}
	for i := range s.Site.Submitted {
		submitted[s.Site.Submitted[i].String()] = true
	}
	for i := range s.Site.Cluster.Workloads {
		if w := &s.Site.Cluster.Workloads[i]; !submitted[w.String()] {
			all = append(all, w)
		}
	}
	return slices.DeleteFunc(all, func(w *site.Workload) bool {
		spec := &w.Template.Spec
		return w.Kind == site.KindDaemonSet || spec.NodeName != "" || len(spec.NodeSelector) == 0 && spec.Affinity == nil || !w.UsesGPUs()
	})
}

func placementOf(spec *corev1.PodSpec) site.Placement {
	// The clouds add this toleration.
	tolerations := append(slices.Clip(spec.Tolerations), corev1.Toleration{Key: gpu.Resource, Operator: corev1.TolerationOpExists})
	p := site.Placement{
		Selector:    site.Fact[map[string]string]{Value: spec.NodeSelector, Known: true},
		Affinity:    site.Fact[*corev1.NodeSelector]{Known: true},
		Tolerations: site.Fact[[]corev1.Toleration]{Value: tolerations, Known: true},
	}
	if spec.Affinity != nil && spec.Affinity.NodeAffinity != nil {
		p.Affinity.Value = spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	}
	return p
}

// labelsOfFutures returns, for each future of each growth, the labels that the node will really have.
func (s *Subject) labelsOfFutures(growths []growth) [][]site.LabelLookup {
	lookups := make([][]site.LabelLookup, len(growths))
	predicted := map[*allocation.Node]map[string]string{}
	for i, g := range growths {
		for _, f := range g.futures {
			if f.node != nil && predicted[f.node] == nil {
				predicted[f.node] = s.AllocationLabels(f.node)
			}
			lookups[i] = append(lookups[i], func(key string) (string, site.Truth) { return g.label(f, predicted[f.node], key) })
		}
	}
	return lookups
}

func (g growth) label(f future, predicted map[string]string, key string) (string, site.Truth) {
	if value, has := predicted[key]; has {
		return value, site.Yes
	}
	value, has := autoscaler.Label(g.NodeTemplate, f.shape, key)
	switch {
	case has != site.Unknown:
		return value, has
	case key == corev1.LabelHostname || key == site.NameLabel:
		return "", site.No
	case g.example != nil && g.example.Labels[key] != "":
		return g.example.Labels[key], site.Yes
	case key == site.LabelGPUPresent || key == site.LabelPCIPresent:
		return "true", site.Yes
	case key == site.LabelGPUProduct && f.node == nil && f.shape.Hardware.Product.Name != "":
		return f.shape.Hardware.Product.Label(), site.Yes
	}
	return "", site.Unknown
}

// openTo returns the indices of the growths whose taints and own labels do not keep a pod away.
func openTo(p site.Placement, growths []growth) []int {
	var open []int
	for i, g := range growths {
		contradicts := false
		for key, wanted := range p.Selector.Value {
			value, has := g.Labels[key]
			contradicts = contradicts || has && value != wanted
		}
		if !contradicts && len(p.Untolerated(g.Taints)) == 0 {
			open = append(open, i)
		}
	}
	return open
}

// hiddenFrom returns the label for which a pod adds no node although one would suit it. It returns nil if the pod may add any.
func hiddenFrom(p site.Placement, open []int, growths []growth, lookups [][]site.LabelLookup) *hiddenLabel {
	var first *hiddenLabel
	keys := p.Keys()
	// The scheduler's code is slow, and most machines have the same values for the few labels that a pod selects on.
	selects := map[string]site.Truth{}
	for _, i := range open {
		g := growths[i]
		for j, f := range g.futures {
			label := lookups[i][j]
			var values []byte
			for _, key := range keys {
				value, has := label(key)
				values = fmt.Appendln(values, value, has)
			}
			if _, done := selects[string(values)]; !done {
				selects[string(values)] = p.Selects(label)
			}
			if selects[string(values)] == site.No {
				continue
			}
			key := g.unknownLabel(f, p, label)
			if key == "" {
				return nil
			}
			if value, has := label(key); has == site.Yes && first == nil {
				first = &hiddenLabel{template: i, key: key, value: value}
			}
		}
	}
	return first
}

// unknownLabel returns the label for which the autoscaler takes the node not to suit the pod, or "".
func (g growth) unknownLabel(f future, p site.Placement, label site.LabelLookup) string {
	if g.Autoscaler == site.Karpenter {
		return unmetByKarpenter(g.NodeTemplate, f.shape, p)
	}
	if !g.startsFromTemplate() || g.Believed == nil {
		return ""
	}
	if key := autoscaler.UnknownToEmptyGroup(g.NodeTemplate, f.shape, p); key != "" {
		return key
	}
	// A tag may also have an outdated value.
	for _, key := range p.Keys() {
		told, has := g.Believed.Labels[key]
		withTag := func(other string) (string, site.Truth) {
			if other == key {
				return told, site.Yes
			}
			return label(other)
		}
		if has && !strings.ContainsAny(told, "{$<") && p.Selects(withTag) == site.No {
			return key
		}
	}
	return ""
}

// unmetByKarpenter tries each term of the affinity in turn, as Karpenter does.
func unmetByKarpenter(t *site.NodeTemplate, shape *site.Shape, p site.Placement) string {
	var selector []corev1.NodeSelectorRequirement
	for _, key := range slices.Sorted(maps.Keys(p.Selector.Value)) {
		selector = append(selector, corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{p.Selector.Value[key]}})
	}
	if p.Affinity.Value == nil {
		return autoscaler.Unmet(t, shape, selector)
	}
	unmet := ""
	for _, term := range slices.Backward(p.Affinity.Value.NodeSelectorTerms) {
		unmet = autoscaler.Unmet(t, shape, slices.Concat(selector, term.MatchExpressions))
		if unmet == "" {
			break
		}
	}
	return unmet
}

// describeLabel says what to write so that the autoscaler knows of a label.
func (g growth) describeLabel(key, value string) string {
	spelling, tagged := g.spelling()
	switch {
	case g.Autoscaler == site.Karpenter:
		return fmt.Sprintf("select %s: %s in its place; or add %s: %q to spec.template.metadata.labels, which replaces the NodePool's nodes",
			autoscaler.LabelNodePool, g.Name, key, value)
	case tagged:
		return fmt.Sprintf("tag the group with %s: %q", spelling.Label(key), value)
	case g.isMachines():
		return fmt.Sprintf("add %s=%s to its annotation %s", key, value, autoscaler.CapacityLabels)
	}
	return fmt.Sprintf("add %s=%s to the node pool's labels, or select one that it has", key, value)
}

// poolsMissNewNodes reports a pool that has a template's nodes by a label that the template does not give the next.
func poolsMissNewNodes(s *Subject, report Reporter) {
	for _, need := range s.needs() {
		t := need.Template
		if !s.grows(t) {
			continue
		}
		for _, pool := range need.Pools {
			for _, key := range slices.Sorted(maps.Keys(pool.Selector)) {
				if autoscaler.MayLabel(t, key, pool.Selector[key]) {
					continue
				}
				group, name := autoscaler.NodeGroup(t.Labels)
				fix := fmt.Sprintf("add %s: %q to the labels of %s", key, pool.Selector[key], t)
				if group != "" {
					fix = fmt.Sprintf("select %s: %s in its place, or %s", group, name, fix)
				}
				report.Citing(diag.Notef(pool.Pos, "pool %s", pool.Name), diag.Notef(t.Pos, "%s", t)).Fixf("%s", fix).
					Warnf("pool %s selects %s=%s, which %s does not set, so its new nodes may be in no pool", pool.Name, key, pool.Selector[key], t)
			}
		}
	}
}

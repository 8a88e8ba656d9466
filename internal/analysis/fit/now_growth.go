package fit

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// growth says which autoscalers could add a node for the pod, and which have reached a limit. grown are the templates of the nodes that suit it.
func (w *waiter) growth(grown []*site.NodeTemplate) []hold {
	var holds []hold
	for _, t := range grown {
		if t.Autoscaled == site.Yes && t.Max.Known && len(t.Nodes) >= t.Max.Value {
			holds = append(holds, holdf(Autoscaled, Step{}, "%s is at its maximum size, %d", t, t.Max.Value))
		}
	}
	if len(w.present.site.Scaling.Templates) == 0 || w.hasInvalidClaim() {
		return holds
	}
	for _, t := range w.trial.run().Templates {
		if t.Of.Autoscaled == site.No {
			continue
		}
		switch limit := w.reachedLimit(t.Of); {
		case limit != "":
			most := t.Of.Limits[limit]
			holds = append(holds, holdf(Autoscaled, Step{}, "%s has reached its limit of %s %s", t.Of, most.String(), limit))
		case t.Of.Autoscaled == site.Yes:
			holds = append(holds, holdf(Autoscaled, stepf(Wait, t.Name, "wait until %s adds a node", t.Of), "%s could add a node for it", t))
		default:
			holds = append(holds, holdf(Autoscaled, stepf(Create, t.Name, "add a node to %s", t.Of), "a new node of %s would take it", t))
		}
	}
	return holds
}

// reachedLimit returns a resource that any node for the pod has, and of which a NodePool's nodes have all that it allows, or "".
func (w *waiter) reachedLimit(t *site.NodeTemplate) corev1.ResourceName {
	const nodes = "nodes"
	for _, name := range slices.Sorted(maps.Keys(t.Limits)) {
		if name != nodes && !everyNodeHas(string(name)) && w.trial.amountOf(string(name)) == 0 {
			continue
		}
		var used int64
		for _, node := range t.Nodes {
			if name == nodes {
				used++
			} else if i, exists := w.present.index[node]; exists {
				used += amount(name, w.present.cluster.nodes[i].seen.Status.Capacity[name])
			}
		}
		if used >= amount(name, t.Limits[name]) {
			return name
		}
	}
	return ""
}

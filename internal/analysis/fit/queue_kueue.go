package fit

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/queue"
)

// underKueue returns the verdicts on pod sets that Kueue admits together.
func (c *Cluster) underKueue(sub queue.Submission, sets []queue.PodSet) []Verdict {
	verdicts := c.admit(sub, sets)
	if sub.Held == site.Yes {
		return verdicts
	}
	// Kueue may not manage the workload, so it is refused only if it cannot run either way.
	for i, queued := range verdicts {
		alone := c.evaluateWorkload(sets[i].Workload, nil)
		switch {
		case queued.Fits && !alone.Fits:
			verdicts[i].Unknown = append(slices.Clip(queued.Unknown), "whether Kueue manages it, without which it cannot run")
		case !queued.Fits && alone.Fits:
			alone.Warnings = append(slices.Clip(alone.Warnings), "can never run if Kueue manages it, which its Configuration decides: "+queued.Why())
			verdicts[i] = alone
		}
	}
	return verdicts
}

func (c *Cluster) admit(sub queue.Submission, sets []queue.PodSet) []Verdict {
	a := queue.Admit(c.catalog.Site, sub, sets)
	verdicts := make([]Verdict, len(sets))
	usable := make([][]queue.Choice, len(sets))
	for i, set := range sets {
		if len(a.Refusals) > 0 {
			verdicts[i] = c.evaluateWorkload(set.Workload, nil)
			continue
		}
		verdicts[i], usable[i] = c.onFlavors(set.Workload, a.Choices[i], a.Elsewhere)
		verdicts[i].queueUnseen = slices.ContainsFunc(a.Choices[i], func(choice queue.Choice) bool { return choice.Open })
		if v := &verdicts[i]; !v.Fits && v.Cause() != Invalid {
			v.Reasons = slices.Concat(v.Reasons, queueReasons(a.RuledOut[i]))
		}
	}
	if !slices.ContainsFunc(usable, func(choices []queue.Choice) bool { return len(choices) == 0 }) {
		a.Refusals = a.OverQuota(usable)
	}
	for i := range verdicts {
		verdicts[i] = decided(verdicts[i], a.Decision)
	}
	return verdicts
}

// onFlavors returns the verdict on a pod that may get any of the choices, and those with which it can run.
func (c *Cluster) onFlavors(w *site.Workload, choices []queue.Choice, elsewhere bool) (Verdict, []queue.Choice) {
	v := c.evaluateWorkload(w, choices)
	switch cause := v.Cause(); {
	case v.Fits && (len(choices) == 1 || elsewhere):
		return v, choices
	case v.Fits:
		return c.withoutDeadEnds(w, v, choices)
	case cause == Invalid || cause == ByRule:
		return v, nil
	case elsewhere:
		return Verdict{Fits: true, Reasons: v.Reasons, Unknown: []string{"the nodes that an AdmissionCheck may bring, or find in another cluster"}}, choices
	}
	open := slices.DeleteFunc(slices.Clone(choices), func(choice queue.Choice) bool { return !choice.Open })
	anywhere := *w
	anywhere.Template.Spec.NodeSelector = nil
	anywhere.Template.Spec.Affinity = nil
	if len(open) > 0 && c.evaluateWorkload(&anywhere, open).Fits {
		return Verdict{Fits: true, Reasons: v.Reasons, Warnings: []string{"runs only if its queue brings other nodes, since none suits it: " + v.Why()}}, open
	}
	return v, nil
}

// withoutDeadEnds drops the choices with which a pod cannot run. Kueue does not look at nodes, so it may still make one of them.
func (c *Cluster) withoutDeadEnds(w *site.Workload, v Verdict, choices []queue.Choice) (Verdict, []queue.Choice) {
	var usable []queue.Choice
	warning := ""
	for i, choice := range choices {
		on := c.evaluateWorkload(w, choices[i:i+1])
		if on.Fits || choice.Open {
			usable = append(usable, choice)
			continue
		}
		on.Reasons = slices.DeleteFunc(slices.Clone(on.Reasons), func(r Reason) bool { return r.Message == outsideFlavors(choices[i:i+1]) })
		// A later flavor without nodes is commonly for a group that is scaled to zero.
		if warning != "" || choice.ByTopology || i > 0 && len(on.Reasons) == 0 {
			continue
		}
		why := "no node has its labels"
		if len(on.Reasons) > 0 {
			why = on.Why()
		}
		warning = "may be admitted on ResourceFlavor " + flavorNames(choice) + ", and then never starts: " + why
	}
	v.Warnings = appendUnique(slices.Clip(v.Warnings), warning)
	return v, usable
}

func flavorNames(choice queue.Choice) string { return strings.Join(choice.Flavors, " with ") }

func outsideFlavors(choices []queue.Choice) string {
	const named = 3
	var names []string
	for _, choice := range choices[:min(len(choices), named)] {
		names = append(names, flavorNames(choice))
	}
	if len(choices) > named {
		names = append(names, "another that it can get")
	}
	return "not the labels of ResourceFlavor " + strings.Join(names, " or ")
}

// flavorKeys returns the labels by which the pod's flavors select nodes.
func (q *queueing) flavorKeys() []string {
	var keys []string
	for _, choice := range q.Choices {
		keys = slices.AppendSeq(keys, maps.Keys(choice.Labels))
	}
	return keys
}

// barred returns the refusal if the cell's taints keep the pod off, or if none of the flavors that it can get leads there.
func (t *trial) barred(cell *cell) outcome {
	if t.queued == nil || len(t.queued.Choices) == 0 {
		return t.untolerated(cell.taints)
	}
	best := refusal(Unschedulable, outsideFlavors(t.queued.Choices), nil)
	for _, choice := range t.queued.Choices {
		added := site.Placement{
			Selector:    site.Fact[map[string]string]{Value: choice.Labels, Known: true},
			Affinity:    site.Fact[*corev1.NodeSelector]{Known: true},
			Tolerations: site.Fact[[]corev1.Toleration]{Value: choice.Tolerations, Known: true},
		}
		selects := added.Selects(cell.label)
		if selects == site.No {
			continue
		}
		var o outcome
		if !choice.Open {
			o = t.untolerated(added.Untolerated(cell.taints))
		}
		if selects == site.Unknown && o.unknown == "" {
			o.unknown = "whether the nodes have the labels of ResourceFlavor " + flavorNames(choice)
		}
		if best.refuses() || !o.refuses() && o.unknown == "" {
			best = o
		}
	}
	return best
}

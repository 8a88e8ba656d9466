package queue

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A Choice is one flavor for each resource group that a pod set uses, with what admission then adds to its pods.
type Choice struct {
	Flavors     []string
	Labels      map[string]string
	Tolerations []corev1.Toleration
	// Open is set if the input does not show all that is added, so that neither a taint nor a missing label proves anything.
	Open bool
	// ByTopology is set if Kueue looks for nodes before it admits the pods.
	ByTopology bool

	needs []shortage
}

// maxChoices bounds the combinations of flavors for one pod set. It is the most flavors that one group can have.
const maxChoices = 64

// choices follows findFlavorForPodSets in Kueue's pkg/scheduler/flavorassigner, for that many pods of one set.
func (a *Admission) choices(set PodSet, pods int64, ruledOut *[]diag.Note) []Choice {
	counted := a.count(set)
	var base Choice
	var used []site.ResourceGroup
	for _, g := range a.queue.Groups {
		isCounted := func(name string) bool {
			_, has := counted.amounts[name]
			return has
		}
		switch {
		case slices.ContainsFunc(g.Covered, isCounted):
			used = append(used, g)
		case counted.partial:
			base.Open = true
		default:
			base.Tolerations = append(base.Tolerations, a.tolerationsByDefault(set, g)...)
		}
	}
	if base.Open {
		a.lacksf("which other flavors of %s it gets, as Kueue's Configuration decides", a.queue)
	}
	choices := []Choice{base}
	for _, g := range used {
		var options []Choice
		var refusals []diag.Note
		for _, f := range g.Flavors {
			if option, refusal := a.option(set, pods, counted, g, f); refusal.Message == "" {
				options = append(options, option)
			} else {
				refusals = append(refusals, refusal)
			}
		}
		if len(options) == 0 {
			a.refuse(refusals...)
		}
		*ruledOut = append(*ruledOut, refusals...)
		if len(choices)*len(options) > maxChoices {
			a.lacksf("which of the many combinations of flavors in %s it gets", a.queue)
			options = []Choice{{Open: true}}
		}
		choices = combine(choices, options)
	}
	return choices
}

// option returns the Choice of one flavor, or else why the pod set cannot get it.
func (a *Admission) option(set PodSet, pods int64, counted tally, g site.ResourceGroup, f site.FlavorQuota) (Choice, diag.Note) {
	c := Choice{Flavors: []string{f.Flavor}, Open: true}
	flavor, _ := a.kueue.Flavors.Find(f.Flavor)
	if flavor != nil {
		if refusal := cmp.Or(a.wrongTopology(set, g, flavor), a.unsuited(&set.Template.Spec, flavor)); refusal.Message != "" {
			return c, refusal
		}
		c = Choice{Flavors: c.Flavors, Labels: flavor.Labels, Tolerations: flavor.Tolerations, ByTopology: flavor.Topology != ""}
	}
	for _, name := range g.Covered {
		s := shortage{flavorResource{f.Flavor, name}, f.Resources[name], times(counted.amounts[name], pods)}
		if s.need > s.quota.Most {
			needs := "it needs"
			if pods > 1 {
				needs = "its " + diag.Count(int(pods), "pod") + " need"
			}
			return c, a.overQuota(s, needs)
		}
		c.needs = append(c.needs, s)
	}
	if flavor == nil {
		a.lacksf("the labels and tolerations of ResourceFlavor %s, which was not given", f.Flavor)
	}
	return c, diag.Note{}
}

func combine(choices, options []Choice) []Choice {
	var combined []Choice
	for _, c := range choices {
		for _, o := range options {
			both := Choice{
				Flavors: slices.Concat(c.Flavors, o.Flavors), Labels: labels.Merge(c.Labels, o.Labels), Tolerations: slices.Concat(c.Tolerations, o.Tolerations),
				Open: c.Open || o.Open, ByTopology: c.ByTopology || o.ByTopology, needs: slices.Concat(c.needs, o.needs),
			}
			// Where two flavors give a label different values, either may win.
			maps.DeleteFunc(both.Labels, func(key, value string) bool {
				earlier, has := c.Labels[key]
				return has && earlier != value
			})
			combined = append(combined, both)
		}
	}
	return combined
}

// unsuited says why a flavor's taints or labels rule a pod out, or returns a Note without a message.
func (a *Admission) unsuited(spec *corev1.PodSpec, f *site.Flavor) diag.Note {
	p := flavorPlacement(spec, f)
	if taints := p.Untolerated(f.Taints); len(taints) > 0 {
		return diag.Notef(f.TaintsPos, "%s of %s has the taint %s, which it does not tolerate", f, a.queue, taints[0].ToString())
	}
	label := func(key string) (string, site.Truth) { return f.Labels[key], site.Yes }
	if p.Selects(label) == site.No {
		return diag.Notef(f.LabelsPos, "%s of %s has the labels %s, which its node selector or affinity refuses", f, a.queue, labels.Set(f.Labels))
	}
	return diag.Note{}
}

// flavorPlacement returns what Kueue holds against a flavor: only the requirements on labels that the flavor has.
func flavorPlacement(spec *corev1.PodSpec, f *site.Flavor) site.Placement {
	isOther := func(key string) bool {
		_, has := f.Labels[key]
		return !has
	}
	selector := maps.Clone(spec.NodeSelector)
	maps.DeleteFunc(selector, func(key, _ string) bool { return isOther(key) })
	p := site.Placement{
		Selector:    site.Fact[map[string]string]{Value: selector, Known: true},
		Affinity:    site.Fact[*corev1.NodeSelector]{Known: true},
		Tolerations: site.Fact[[]corev1.Toleration]{Value: slices.Concat(spec.Tolerations, f.Tolerations), Known: true},
	}
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil || spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return p
	}
	var terms []corev1.NodeSelectorTerm
	for _, term := range spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		kept := slices.DeleteFunc(slices.Clone(term.MatchExpressions), func(r corev1.NodeSelectorRequirement) bool { return isOther(r.Key) })
		if len(kept) == 0 {
			return p // That term matches any flavor.
		}
		terms = append(terms, corev1.NodeSelectorTerm{MatchExpressions: kept})
	}
	if len(terms) > 0 {
		p.Affinity.Value = &corev1.NodeSelector{NodeSelectorTerms: terms}
	}
	return p
}

// wrongTopology follows checkPodSetAndFlavorMatchForTAS. It returns a Note without a message if the flavor suits the pod set.
func (a *Admission) wrongTopology(set PodSet, g site.ResourceGroup, f *site.Flavor) diag.Note {
	if dispatches(a.kueue, a.queue) != site.No || gate(a.kueue.Config, "TopologyAwareScheduling", site.Yes) == site.No {
		return diag.Note{}
	}
	annotations := set.Template.Annotations
	level := cmp.Or(annotations[annotationRequiredLevel], annotations[annotationPreferredLevel])
	asks := level != "" || annotations[annotationUnconstrained] != ""
	mayAsk := asks || annotations[annotationSliceLevel] != "" || annotations[annotationSliceConstraints] != ""
	isRequested := func(name string) bool {
		_, has := set.Requests[corev1.ResourceName(name)]
		return has
	}
	topology, _ := a.kueue.Topologies.Find(f.Topology)
	switch {
	case asks && f.Topology == "" && slices.ContainsFunc(g.Covered, isRequested):
		return diag.Notef(f.Pos, "%s of %s has no topologyName, and it asks for a topology", f, a.queue)
	case topology != nil && level != "" && !isPlaceholder(level) && !slices.Contains(topology.Levels, level):
		return diag.Notef(topology.Pos, "%s of %s has no level %s, which it asks for", topology, f, level)
	case !mayAsk && f.Topology != "" && a.hasFlavorWithoutTopology():
		return diag.Notef(f.Pos, "%s takes only pods that ask for a topology, since %s also has flavors without one", f, a.queue)
	}
	return diag.Note{}
}

func (a *Admission) hasFlavorWithoutTopology() bool {
	return slices.ContainsFunc(a.queue.Groups, func(g site.ResourceGroup) bool {
		return slices.ContainsFunc(g.Flavors, func(f site.FlavorQuota) bool {
			flavor, _ := a.kueue.Flavors.Find(f.Flavor)
			return flavor != nil && flavor.Topology == ""
		})
	})
}

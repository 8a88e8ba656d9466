package suggest

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"gpufleet.dev/gpufleet/internal/analysis"
	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A verification compares the check and the plan of a changed fleet with its Suggestion, and with those of the fleet as it is.
type verification struct {
	*cluster
	*Suggestion
	plan       *plan.Plan
	objections map[string]string
}

// verify sets s.After and s.Problems. The objections say, by node, why it should not be drained.
func (c *cluster) verify(s *Suggestion) (objections map[string]string, err error) {
	v := verification{cluster: c, Suggestion: s, objections: map[string]string{}}
	in := c.result.Input
	in.Fleet = s.Revision.Cluster
	s.After, err = analysis.Evaluate(in)
	if err != nil {
		return v.objections, err
	}
	v.plan, err = s.After.Plan(c.opts.Plan)
	if err != nil {
		return v.objections, err
	}
	v.checkLostClasses()
	for _, f := range newFindings(diag.Error, c.result.Findings, s.After.Findings) {
		v.fail(f.Rule+": "+f.Message, "would break the rule "+f.Rule, func(m Move) bool { return slices.Contains(f.Nodes, m.Name) })
	}
	for _, f := range newFindings(diag.Warning, c.result.Findings, s.After.Findings) {
		s.Notes = append(s.Notes, fmt.Sprintf("The change adds the warning %s: %s.", f.Rule, f.Message))
	}
	if len(s.Problems) == 0 {
		v.checkDrains()
		v.checkPods()
		v.checkRefusals()
	}
	return v.objections, nil
}

// fail records a problem, and objects to the moves that cause it.
func (v verification) fail(problem, objection string, causes func(Move) bool) {
	v.Problems = append(v.Problems, problem)
	for _, m := range v.Nodes {
		if causes(m) {
			v.objections[m.Name] = objection
		}
	}
}

// checkLostClasses keeps a node of each class that would go although a quota or a workload without pods still needs it.
func (v verification) checkLostClasses() {
	stranded := without(v.plan.StrandedWorkloads, v.base.StrandedWorkloads)
	for _, k := range v.result.Fleet.Classes {
		after := v.After.Fleet.Class(k.Name)
		if len(k.Offers) == 0 || after != nil && len(after.Offers) > 0 {
			continue
		}
		hasQuota := slices.ContainsFunc(v.result.Fleet.Spec.Tree().Get("quotas").Fields(), func(f values.Field) bool { return f.Value.Get(k.Name) != nil })
		breaksQuota := hasQuota && after == nil
		i := slices.IndexFunc(v.Nodes, func(m Move) bool {
			return slices.ContainsFunc(k.Offers, func(o fleet.Offer) bool { return o.Pool.Name == m.From })
		})
		if i >= 0 && (breaksQuota || len(stranded) > 0 && v.result.Observed.Site.Cluster.Requester(k.ResourceName()) != "") {
			v.fail("no pool would have the class "+k.Name, "has the last devices of a class that a quota or a workload names",
				func(m Move) bool { return m.Name == v.Nodes[i].Name })
		} else {
			v.Notes = append(v.Notes, fmt.Sprintf("No pool will have the class %s any more.", k.Name))
		}
	}
	if len(stranded) > 0 && len(v.objections) == 0 {
		v.Notes = append(v.Notes, fmt.Sprintf("%s could then never start a pod: %s.", diag.Count(len(stranded), "workload"), diag.List(stranded)))
	}
}

func (v verification) checkDrains() {
	wanted := drained(v.base)
	for _, m := range v.Nodes {
		wanted = append(wanted, m.Name)
	}
	if extra := without(drained(v.plan), wanted); len(extra) > 0 {
		v.Problems = append(v.Problems, "its plan would also drain "+diag.List(extra))
	}
	evicts := map[string][]string{}
	for _, n := range v.plan.Nodes {
		if n.Drain && !n.Skipped && len(n.Awaits) == 0 {
			evicts[n.Name] = n.Evicts
		}
	}
	for _, m := range v.Nodes {
		if pods, drains := evicts[m.Name]; !drains || !slices.Equal(pods, m.Evicts) {
			v.fail("its plan would not drain "+m.Name+" as suggested", "would not be drained by apply", func(other Move) bool { return other.Name == m.Name })
		}
	}
}

func drained(p *plan.Plan) []string {
	var names []string
	for _, n := range p.Nodes {
		if n.Drain {
			names = append(names, n.Name)
		}
	}
	return names
}

func (v verification) checkPods() {
	failFor := func(pods []string, problem, objection string) {
		if len(pods) > 0 {
			v.fail(problem+diag.List(pods), objection, func(m Move) bool { return len(without(m.Evicts, pods)) < len(m.Evicts) })
		}
	}
	failFor(without(v.plan.Stranded, v.base.Stranded), "its plan would strand ", "has a pod that would find no room, for want of more than a device")
	failFor(without(needingFlags(v.plan), needingFlags(v.base)), "its plan needs a flag to evict ", "has a pod whose Job has too few retries for all the evictions")
}

func needingFlags(p *plan.Plan) []string {
	var pods []string
	for _, f := range p.FlagsNeeded {
		pods = append(pods, f.Pod)
	}
	return pods
}

// checkRefusals looks at the preflights that installing the fleet's render would not satisfy, and that nothing else here covers.
func (v verification) checkRefusals() {
	for _, r := range v.plan.Refusals {
		causes := func(m Move) bool { return slices.Contains(r.Nodes, m.Name) }
		if (r.Check == plan.CheckNodeGroup || r.Check == plan.CheckTarget) && slices.ContainsFunc(v.Nodes, causes) {
			v.fail(r.String(), "would fail the preflight check "+string(r.Check), causes)
		}
	}
}

// without returns the names that are not among others.
func without(names, others []string) []string {
	excluded := sets.New(others...)
	return slices.DeleteFunc(slices.Clone(names), excluded.Has)
}

package analysis

import (
	"cmp"
	"errors"
	"strings"

	"gpufleet.dev/gpufleet/internal/analysis/adopt"
	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/source/fleet"
)

// Import returns, for each cluster, a fleet that describes it as it is today.
// kubeContext is the kubeconfig context of a live cluster, or "".
func Import(clusters []*Result, kubeContext string) ([]*adopt.Adoption, error) {
	var called []string
	for _, c := range clusters {
		if c.Fleet != nil {
			return nil, errors.New("the input is a fleet already; import takes Helm values, a GitOps repository, a dump or --live")
		}
		called = append(called, cmp.Or(c.Name, c.Proposed.Site.Cluster.AdoptedAs))
	}
	var adoptions []*adopt.Adoption
	for i, name := range adopt.ClusterNames(called) {
		c := clusters[i]
		source := adopt.Source{
			Name: name, Context: kubeContext, Settings: c.Proposed, Observed: c.Observed,
			Measured: c.measured(), Findings: c.Findings,
		}
		a, err := adopt.Adopt(source, func(f *fleet.Cluster) (adopt.Verdict, error) { return c.try(f, source) })
		if err != nil {
			return nil, err
		}
		adoptions = append(adoptions, a)
	}
	return adoptions, nil
}

// try runs the equivalent of check, render and plan for a draft fleet against the cluster's dump.
func (r *Result) try(f *fleet.Cluster, source adopt.Source) (adopt.Verdict, error) {
	trial, err := Evaluate(Input{Name: f.Name, Fleet: f, Documents: r.Documents.DumpAndTemplates(), Options: Options{Ignore: r.Ignore}})
	if err != nil {
		return adopt.Verdict{}, err
	}
	verdict := adopt.Verdict{Findings: trial.Findings, End: trial.Proposed, Drained: map[string]string{}}
	if trial.Transition == nil {
		return verdict, nil
	}
	verdict.Installed = trial.Transition.Unmoved
	p, err := plan.New(source.Today(), trial.Proposed, nil, plan.Options{Parallel: 1})
	if err != nil {
		return adopt.Verdict{}, err
	}
	for _, n := range p.Nodes {
		if n.Drain {
			var causes []string
			for _, cause := range n.Causes {
				causes = append(causes, string(cause))
			}
			verdict.Drained[n.Name] = strings.Join(causes, " and ")
		}
	}
	return verdict, nil
}

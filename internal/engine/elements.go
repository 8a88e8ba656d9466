package engine

import (
	"cmp"
	"slices"

	"gpufleet.dev/gpufleet/internal/analysis"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/policystack"
)

// elements is a fleet's ACM elements, with the state of one cluster.
type elements struct {
	stack *policystack.Stack
	repo  *fleet.Repo
	// hubs are the contents of the hubs' files, if the fleet has elements.
	hubs map[string]*values.Value
	// forACM is set if the fleet is to be rendered for ACM.
	forACM bool
	// lintsFleet is set on the one cluster that reports the problems of the fleet as a whole.
	lintsFleet bool
	// rendered are the files of the fleet's own elements. check sets them if forACM is set.
	rendered []policystack.File
}

// openStacks reads the elements of each fleet once. The entry of a cluster that is in no fleet is nil.
func openStacks(clusters []loader.Cluster, req Request) ([]*elements, error) {
	forACM := req.Render != nil && req.Render.Target == render.ACM
	fleets := map[*fleet.Repo]elements{}
	all := make([]*elements, len(clusters))
	for i, c := range clusters {
		if c.Repo == nil {
			continue
		}
		e, opened := fleets[c.Repo]
		if !opened {
			var err error
			e, err = openElements(c.Repo)
			if err != nil {
				return nil, err
			}
			fleets[c.Repo] = e
		}
		e.forACM = forACM
		e.lintsFleet = !opened && req.Cluster == "" && !e.stack.IsEmpty()
		all[i] = &e
	}
	return all, nil
}

func openElements(repo *fleet.Repo) (elements, error) {
	stack, err := policystack.Open(repo.Dir(), repo.Clusters())
	e := elements{stack: stack, repo: repo}
	if err != nil || stack.IsEmpty() {
		return e, err
	}
	e.hubs, err = repo.HubEntries()
	return e, err
}

// view returns the cluster as its elements see it, without the built-in element.
func (e *elements) view(c *fleet.Cluster) *policystack.Cluster {
	return &policystack.Cluster{
		Name: c.Name, Entry: c.Entry, Pos: diag.Pos{File: c.File, Line: 1, Column: 1},
		IsHub: slices.Contains(e.repo.Hubs(), c.Name), Hubs: e.hubs, Layers: c.Layers,
	}
}

// gpuElement returns the built-in element of a compiled cluster, or nil where it has none.
func gpuElement(c *fleet.Cluster, out *fleet.Output) *policystack.Element {
	setUp, _ := render.SetUpForACM(c, out) // Values that need the chart are an error only when rendering for ACM.
	return setUp.Element()
}

func (e *elements) check(c *fleet.Cluster, out *fleet.Output) policystack.Problems {
	view := e.view(c)
	// ACM's limits do not apply to a fleet that is installed some other way.
	if e.forACM || e.stack.UsedBy(view) {
		view.Builtin = gpuElement(c, out)
	}
	var problems policystack.Problems
	if e.forACM {
		problems, e.rendered = e.stack.CheckAndRender(view)
	} else {
		problems = e.stack.Check(view)
	}
	if e.lintsFleet {
		problems = append(problems, e.stack.CheckFleet(e.repo.AllLayers())...)
	}
	return problems
}

// renderer returns a function that renders the built-in element, and adds the files that check already rendered.
func (e *elements) renderer(r *analysis.Result) func(*policystack.Element) ([]policystack.File, error) {
	return func(builtin *policystack.Element) ([]policystack.File, error) {
		view := e.view(r.Fleet)
		view.Builtin = builtin
		files, err := policystack.RenderBuiltin(view)
		// A waiver hides a finding, but the element still cannot be rendered.
		return append(files, e.rendered...), cmp.Or(r.Elements.Err(), err)
	}
}

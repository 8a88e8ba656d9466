package engine

import (
	"cmp"
	"slices"

	"gpufleet.dev/gpufleet/internal/analysis"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/policystack"
)

// elements is one cluster's share of its fleet's ACM elements.
type elements struct {
	stack *policystack.Stack
	repo  *fleet.Repo
	// asked is set where the fleet is to be rendered for ACM.
	asked bool
	// surveys is set on the one cluster that reports what is wrong with the fleet as a whole.
	surveys bool
	// rendered is what check made of the fleet's own elements, where that was asked for.
	rendered []policystack.File
}

// openStacks reads the elements of each fleet once. It returns nil for a cluster of no fleet.
func openStacks(clusters []loader.Cluster, req Request) ([]*elements, error) {
	asked := req.Render != nil && req.Render.Target == render.ACM
	stacks := map[*fleet.Repo]*policystack.Stack{}
	all := make([]*elements, len(clusters))
	for i, c := range clusters {
		if c.Repo == nil {
			continue
		}
		stack, opened := stacks[c.Repo]
		if !opened {
			var err error
			stack, err = policystack.Open(c.Repo.Dir(), c.Repo.Clusters())
			if err != nil {
				return nil, err
			}
			stacks[c.Repo] = stack
		}
		all[i] = &elements{stack: stack, repo: c.Repo, asked: asked, surveys: !opened && req.Cluster == "" && !stack.IsEmpty()}
	}
	return all, nil
}

// view returns the cluster as its elements see it, without the built-in one.
func (e *elements) view(c *fleet.Cluster) *policystack.Cluster {
	return &policystack.Cluster{
		Name: c.Name, Entry: c.Entry, Pos: diag.Pos{File: c.File, Line: 1, Column: 1},
		IsHub: slices.Contains(e.repo.Hubs(), c.Name), Layers: c.Layers,
	}
}

// gpuElement returns the built-in element of a compiled cluster, or nil where it has none.
func gpuElement(c *fleet.Cluster, out *fleet.Output) *policystack.Element {
	setUp, _ := render.SetUpForACM(c, out) // What only the chart can make is no problem until it is rendered for ACM.
	return setUp.Element()
}

func (e *elements) check(c *fleet.Cluster, out *fleet.Output) policystack.Problems {
	view := e.view(c)
	// ACM's limits are no concern of a fleet that is installed some other way.
	if e.asked || e.stack.UsedBy(view) {
		view.Builtin = gpuElement(c, out)
	}
	var problems policystack.Problems
	if e.asked {
		problems, e.rendered = e.stack.CheckAndRender(view)
	} else {
		problems = e.stack.Check(view)
	}
	if e.surveys {
		problems = append(problems, e.stack.Survey(e.repo.AllLayers())...)
	}
	return problems
}

// renderer returns what gives the files of a built-in element, and of the fleet's own as check made them.
func (e *elements) renderer(r *analysis.Result) func(*policystack.Element) ([]policystack.File, error) {
	return func(builtin *policystack.Element) ([]policystack.File, error) {
		view := e.view(r.Fleet)
		view.Builtin = builtin
		files, err := policystack.RenderBuiltin(view)
		// A waiver hides a finding, and cannot make its element render.
		return append(files, e.rendered...), cmp.Or(r.Elements.Err(), err)
	}
}

package engine

import (
	"cmp"
	"slices"

	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/policystack"
)

// gpuElement returns the built-in element of a compiled cluster, or nil where it has none.
func gpuElement(c *fleet.Cluster, out *fleet.Output) *policystack.Element {
	setUp, _ := render.SetUpForACM(c, out) // what only the chart can make is no fault until it is rendered for ACM
	return setUp.Element()
}

// elements is a cluster's share of its fleet's ACM elements.
type elements struct {
	stack *policystack.Stack
	repo  *fleet.Repo
	// asked is set where the fleet is to be rendered for ACM.
	asked bool
	// surveys is set on the one cluster that reports what is wrong with the fleet as a whole.
	surveys bool
	// rendered is what checking the fleet's own elements made of them, where that was asked for.
	rendered []policystack.File
}

// openStacks reads the elements of each fleet, once for all its clusters.
func openStacks(parts []part, req Request) error {
	asked := req.Render != nil && req.Render.Target == render.TargetACM
	stacks := map[*fleet.Repo]*policystack.Stack{}
	for i, p := range parts {
		if p.repo == nil {
			continue
		}
		stack, opened := stacks[p.repo]
		if !opened {
			var err error
			if stack, err = policystack.Open(p.repo.Dir(), p.repo.Clusters()); err != nil {
				return err
			}
			stacks[p.repo] = stack
		}
		parts[i].elements = elements{stack: stack, repo: p.repo, asked: asked, surveys: !opened && req.Cluster == "" && !stack.IsEmpty()}
	}
	return nil
}

// forElements returns the cluster as its elements see it, without the built-in one.
func (c *Cluster) forElements() *policystack.Cluster {
	return &policystack.Cluster{
		Name: c.Name, Entry: c.Fleet.Entry, Pos: diag.Pos{File: c.Fleet.File, Line: 1, Column: 1},
		IsHub: slices.Contains(c.elements.repo.Hubs(), c.Name), Layers: c.Fleet.Layers,
	}
}

func (c *Cluster) checkElements() policystack.Problems {
	if c.elements.stack == nil { // the fleet is not on disk, as when import tries one
		return nil
	}
	e, target := c.elements, c.forElements()
	// ACM's limits are no concern of a fleet that is installed some other way.
	if e.asked || e.stack.UsedBy(target) {
		target.Builtin = gpuElement(c.Fleet, c.subject.Output)
	}
	var problems policystack.Problems
	if e.asked {
		problems, c.elements.rendered = e.stack.CheckAndRender(target)
	} else {
		problems = e.stack.Check(target)
	}
	if e.surveys {
		problems = append(problems, e.stack.Survey(e.repo.AllLayers())...)
	}
	return problems
}

// renderElements makes the built-in one from out.
func (c *Cluster) renderElements(out *fleet.Output) (*render.Folder, error) {
	setUp, err := render.SetUpForACM(c.Fleet, out)
	if err != nil {
		return nil, err
	}
	target := c.forElements()
	target.Builtin = setUp.Element()
	if !c.elements.asked {
		files, err := c.elements.stack.Render(target)
		return render.ACM(out, setUp, files), err
	}
	builtin, err := policystack.RenderBuiltin(target)
	// A waiver hides a finding, and cannot make its element render.
	return render.ACM(out, setUp, append(builtin, c.elements.rendered...)), cmp.Or(c.subject.Elements.Err(), err)
}

package policystack

import (
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A target is what a dependency can name.
type target struct {
	kind kind
	name string
}

// A graph contains the policies and templates of a cluster, and what each needs in order to be compliant.
type graph struct {
	nodes map[target]*node
	order []*node
}

type node struct {
	target target
	// label names the node without the cluster, so that a problem reads the same on every cluster.
	label string
	owner *component
	waits []dependency
	// parts are a Policy's templates, except those that count as compliant while they wait.
	parts []target
	// inherited is what a template's Policy waits for.
	inherited []dependency
	visit     visit
}

type visit uint8

const (
	unseen visit = iota
	onPath
	done
)

func (g *graph) add(o *outline) {
	put := func(k kind, name string, n *node) {
		n.target = target{k, name}
		g.nodes[n.target] = n
		g.order = append(g.order, n)
	}
	for _, p := range o.policies {
		whole := &node{label: "policy " + p.Name, owner: o.component, waits: p.waits}
		put(kindPolicy, p.name, whole)
		for _, t := range p.templates {
			put(t.kind, t.name, &node{label: t.entry.Name + string(t.role), owner: o.component, waits: t.waits, inherited: p.waits})
			if !t.entry.IgnorePending || t.role != roleOwn {
				whole.parts = append(whole.parts, target{t.kind, t.name})
			}
		}
	}
}

// lintDependencies reports the policies and templates that would stay Pending for ever.
func lintDependencies(components []*component, report *report) {
	possible := &graph{nodes: map[target]*node{}}
	actual := &graph{nodes: map[target]*node{}}
	for _, c := range components {
		possible.add(c.possible)
		if c.actual != nil {
			actual.add(c.actual)
		}
	}
	// Which policies the built-in element has depends on the cluster's pools.
	isBuiltin := func(d dependency) bool {
		lacksPolicy := func(c *component) bool { return c.element.name == builtinName && c.declares(d.declared.Name) == nil }
		return d.declared != nil && d.declared.Element == builtinName && !slices.ContainsFunc(components, lacksPolicy)
	}
	for _, n := range possible.order {
		// In version 4 nothing says what is meant to be turned on, and a fleet may lack what the rest waits for.
		if n.owner.spec.isSwitchable && actual.nodes[n.target] == nil {
			continue
		}
		for _, d := range n.waits {
			if !d.isExternal && possible.nodes[target{d.kind, d.name}] == nil && !isBuiltin(d) {
				report.errorf(DependencyUnmet, d.pos, "%s of element %s waits for %s, which %s",
					n.label, n.owner.element.name, d.describe(), whyUnmet(d, n.owner, components))
			}
		}
	}
	for _, n := range actual.order {
		for _, d := range n.waits {
			if t := (target{d.kind, d.name}); !d.isExternal && actual.nodes[t] == nil && (possible.nodes[t] != nil || isBuiltin(d)) {
				report.warnf(DependencyUnmet, d.pos, "%s of element %s waits for %s, which is off on this cluster",
					n.label, n.owner.element.name, d.describe()).
					fixf("turn both on, or both off")
			}
		}
		actual.findCycle(n, nil, report)
	}
}

func (c *component) declares(policy string) *policySpec {
	if i := slices.IndexFunc(c.spec.Policies, func(p policySpec) bool { return p.Name == policy }); i >= 0 {
		return &c.spec.Policies[i]
	}
	return nil
}

func (d dependency) describe() string {
	switch {
	case d.declared == nil:
		return string(d.kind) + " " + d.name
	case d.declared.Element != "":
		return "Policy " + d.declared.Name + " of element " + d.declared.Element
	}
	return string(d.kind) + " " + d.declared.Name
}

func whyUnmet(d dependency, owner *component, components []*component) string {
	if d.kind != kindPolicy || d.declared == nil {
		return "no enabled entry of that kind gives under that policy"
	}
	if element := d.declared.Element; element != "" {
		i := slices.IndexFunc(components, func(c *component) bool { return c.name == element+"-"+c.cluster.Name })
		if i < 0 {
			return "is not an element of this fleet"
		}
		owner = components[i]
	}
	p := owner.declares(d.declared.Name)
	switch {
	case p == nil:
		return "is not declared"
	case !owner.spec.mayBeOn(p.Name, p.Enabled):
		return "is not enabled"
	}
	return "has no enabled template"
}

// A step is a node on a path, and the dependency by which the path leaves it.
type step struct {
	*node
	pos diag.Pos
}

func (g *graph) findCycle(n *node, path []step, report *report) {
	if n == nil || n.visit == done {
		return
	}
	if n.visit == onPath {
		var labels []string
		var pos diag.Pos
		for _, s := range path[slices.IndexFunc(path, func(s step) bool { return s.node == n }):] {
			labels = append(labels, s.label)
			pos = pos.Or(s.pos)
		}
		cycle := strings.Join(append(labels, n.label), " needs ")
		report.errorf(DependencyUnmet, pos, "dependencies of element %s form a cycle: %s", n.owner.element.name, cycle).
			fixf("remove one of them; orderPolicies and orderManifests add some")
		return
	}
	n.visit = onPath
	for _, d := range slices.Concat(n.waits, n.inherited) {
		if d.compliance == compliant && !d.isExternal {
			g.findCycle(g.nodes[target{d.kind, d.name}], append(path, step{n, d.pos}), report)
		}
	}
	for _, part := range n.parts {
		g.findCycle(g.nodes[part], append(path, step{node: n}), report)
	}
	n.visit = done
}

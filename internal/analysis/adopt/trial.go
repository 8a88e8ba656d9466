package adopt

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// waivable are the rules that today's resource names can break, with the reason to keep those.
var waivable = map[string]string{
	"dra-class-takes-plugin-name": "Pods ask the DRA nodes for nvidia.com/gpu today.",
	"class-resource-shared":       "These devices have one resource name today.",
}

// A harm is one way in which a draft would disturb its source.
type harm struct {
	// rule is empty unless check found it.
	rule  string
	nodes []string
	what  string
}

func (h harm) String() string {
	if h.rule != "" || len(h.nodes) == 0 {
		return h.what
	}
	return diag.List(h.nodes) + ": " + h.what
}

func (d *draft) harms(v Verdict) []harm {
	var harms []harm
	for _, f := range v.Findings {
		// A fleet without pools changes nothing, so only its own text can be at fault.
		if f.Severity == diag.Error && !d.had(f) && (len(d.pools) > 0 || f.File == valuesPath(d.Name)) {
			harms = append(harms, harm{f.Rule, f.Nodes, fmt.Sprintf("check would find the error %s (%s)", f.Rule, f.Message)})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(v.Drained)) {
		harms = append(harms, harm{nodes: []string{name}, what: "plan would drain it, " + d.drainReason(name, v.Drained[name])})
	}
	if len(d.pools) == 0 {
		return harms // nothing is rendered
	}
	for _, n := range d.nodes() {
		for _, name := range n.Names {
			what := renaming(n, v.Installed.Node(name))
			_, left := d.outside[name]
			if skipped := d.anyPool(func(p *pool) bool { return p.lost[name] }); !left && !skipped {
				what = cmp.Or(what, renaming(n, v.End.Node(name)))
			}
			if what != "" {
				harms = append(harms, harm{nodes: []string{name}, what: what})
			}
		}
	}
	return harms
}

// had reports whether the source breaks the same rule, on those nodes too.
func (d *draft) had(f diag.Finding) bool {
	found := false
	on := map[string]bool{}
	for _, old := range d.Findings {
		if old.Rule == f.Rule && old.Severity == diag.Error {
			found = true
			for _, name := range old.Nodes {
				on[name] = true
			}
		}
	}
	return found && (len(on) == 0 || !slices.ContainsFunc(f.Nodes, func(name string) bool { return !on[name] }))
}

func (d *draft) drainReason(name, causes string) string {
	n := d.today.Node(name)
	if n != nil && n.Predicted && (!maps.Equal(n.Advertised.Plugin, n.Expected().Plugin) || !maps.Equal(n.Advertised.DRA, n.Expected().DRA)) {
		return "since it does not advertise what its settings predict"
	}
	return "for a change of " + causes
}

// renaming says how a node that works today would offer other resources, or returns "".
func renaming(today, then *allocation.Node) string {
	if len(today.Resources()) == 0 || then == nil || maps.Equal(today.Resources(), then.Resources()) {
		return ""
	}
	return fmt.Sprintf("it would offer %s in place of %s", offer(then), offer(today))
}

func offer(n *allocation.Node) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(n.Resources())) {
		parts = append(parts, fmt.Sprintf("%d %s", n.Resources()[name], name))
	}
	return cmp.Or(strings.Join(parts, ", "), "no extended resource")
}

// yield gives up as little as may fix the harms: first a rule, then the nodes
// that are harmed, and last every pool. It reports false where there is nothing
// to fix, or nothing left to give up.
func (c *concessions) yield(d *draft, harms []harm) bool {
	waived := len(c.waivers)
	for _, h := range harms {
		if waivable[h.rule] != "" && !slices.Contains(c.waivers, h.rule) {
			c.waivers = append(c.waivers, h.rule)
		}
	}
	if len(c.waivers) > waived {
		return true
	}
	before := len(c.outside)
	for _, h := range harms {
		for _, name := range h.nodes {
			if _, left := d.outside[name]; !left && d.today.Node(name) != nil {
				c.outside[name] = cmp.Or(c.outside[name], "in a pool, "+h.what)
			}
		}
	}
	if len(harms) == 0 {
		return false
	}
	c.waivers = nil
	if len(c.outside) > before {
		return true // the waivers may have been for those nodes
	}
	for _, p := range d.pools {
		for _, n := range p.nodes {
			c.outside[n.Name] = "any pool has the chart values rendered, and then " + harms[0].String()
		}
	}
	return len(d.pools) > 0
}

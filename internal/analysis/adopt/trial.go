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

// waivable maps each rule that today's resource names can break to the reason given in its waiver.
var waivable = map[string]string{
	"dra-class-takes-plugin-name": "Pods ask the DRA nodes for nvidia.com/gpu today.",
	"class-resource-shared":       "These devices have one resource name today.",
}

// A harm is one way in which a draft would disturb its source.
type harm struct {
	// rule is the ID of the check rule that found the harm, if any.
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
		// A fleet without pools changes nothing, so only errors in its own file count.
		if f.Severity == diag.Error && !d.sourceHas(f) && (len(d.pools) > 0 || f.File == valuesPath(d.Name)) {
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
			skipped := d.anyPool(func(p *pool) bool { return p.lost[name] })
			if !left && !skipped {
				what = cmp.Or(what, renaming(n, v.End.Node(name)))
			}
			if what != "" {
				harms = append(harms, harm{nodes: []string{name}, what: what})
			}
		}
	}
	return harms
}

// sourceHas reports whether the source already breaks the same rule on the same nodes.
func (d *draft) sourceHas(f diag.Finding) bool {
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

// renaming describes how the resources of a node that works today would change, or returns "".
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

// addFor makes the smallest concession that may fix the harms: first it waives a rule,
// then it leaves out the harmed nodes, then what only templates show, and last it drops every pool. It reports
// false if there is nothing to fix, or nothing left to concede.
func (c *concessions) addFor(d *draft, harms []harm) bool {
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
		return true // The waivers were reset, since only those nodes may have needed them.
	}
	if c.addForTemplates(d, harms) {
		return true
	}
	for _, p := range d.pools {
		for _, n := range p.nodes {
			c.outside[n.Name] = "any pool has the chart values rendered, and then " + harms[0].String()
		}
	}
	return len(d.pools) > 0
}

// addForTemplates leaves out the pools without nodes that a harm names, or failing that all that the templates add.
func (c *concessions) addForTemplates(d *draft, harms []harm) bool {
	before := len(c.empty)
	for _, h := range harms {
		_, named, _ := strings.Cut(h.what, "pool ")
		names := strings.FieldsFunc(named, func(r rune) bool { return strings.ContainsRune(" ,;:()", r) })
		for _, p := range d.pools {
			if len(p.nodes) == 0 && slices.Contains(names, p.name) {
				c.empty[emptyPool{p.template, p.model}] = "in a pool, " + h.what
			}
		}
	}
	if len(c.empty) > before {
		return true
	}
	if !d.anyPool(func(p *pool) bool { return p.template != nil }) {
		return false
	}
	c.nodesOnly = "with the pools of the templates, " + harms[0].String()
	return true
}

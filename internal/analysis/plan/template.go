package plan

import (
	"fmt"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/analysis/nodetemplate"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A TemplateChange is a NodePool or node group that would make other nodes than the fleet says.
type TemplateChange struct {
	// Template names it as in "NodePool gpu".
	Template string   `json:"template"`
	Pools    []string `json:"pools"`
	// Lacks lists what it must get. Conflict is set instead if no template can serve all the Pools.
	Lacks    []string `json:"lacks"`
	Conflict string   `json:"conflict,omitempty"`
	// File is where render writes the change, below the cluster's folder.
	File string `json:"file"`
	// Replaces are the nodes that Karpenter replaces once it is changed, with or without GPUs.
	Replaces []string `json:"replaces"`
}

func (c TemplateChange) sentence() string {
	pools := "pool " + c.Pools[0]
	if c.Conflict != "" {
		return c.Template + " has one template, and " + c.Conflict
	}
	if len(c.Pools) > 1 {
		pools = "the pools " + diag.List(c.Pools)
	}
	return fmt.Sprintf("%s makes the wrong nodes for %s: it needs %s", c.Template, pools, strings.Join(c.Lacks, ", "))
}

// changeTemplate plans the change of a template that is in the input. A pool that only apply labels leaves its template alone.
func (p *planner) changeTemplate(need nodetemplate.Need) {
	t := need.Template
	depends := func(pool *site.Pool) bool {
		return p.covers(pool) && (pool.Rollout == site.Replace || pool.StartupTaint)
	}
	if t == nil || !lacksSomething(need) || len(p.opts.Nodes) > 0 || !slices.ContainsFunc(need.Pools, depends) {
		return
	}
	c := TemplateChange{Template: t.String(), Lacks: []string{}, Conflict: need.Conflict, File: need.File(), Replaces: []string{}}
	for _, pool := range need.Pools {
		c.Pools = append(c.Pools, pool.Name)
	}
	fix := "give each of the pools a template of its own, or set startupTaint: true in them and run the controller"
	consequence := ""
	if c.Conflict == "" {
		c.Lacks = need.Lacks
		fix = "install the render first, then change it with " + c.File + " in the cluster's rendered folder"
		if t.Autoscaler == site.Karpenter && len(t.Nodes) > 0 {
			c.Replaces = t.Nodes
			consequence = fmt.Sprintf(". Karpenter will then replace all its nodes (%s), %s", diag.List(t.Nodes), paceOf(t.Budgets))
		}
	}
	// This finding has all that the template lacks.
	p.Findings = slices.DeleteFunc(p.Findings, func(f diag.Finding) bool {
		return c.Conflict == "" && f.Rule == "startup-taint-missing" && f.Pos == t.Pos && t.Autoscaler == site.Karpenter
	})
	f := warning("template-differs", fix, "%s%s", c.sentence(), consequence)
	f.Pos = t.Pos
	p.warn(f, c.Replaces...)
	p.Templates = append(p.Templates, c)
}

// paceOf describes the budgets that limit how many drifted nodes Karpenter replaces at once. The strictest active one holds.
func paceOf(budgets []site.Budget) string {
	if len(budgets) == 0 {
		return "at most 10% at a time, which is its default budget"
	}
	var limits []string
	for _, b := range budgets {
		if len(b.Reasons) > 0 && !slices.Contains(b.Reasons, "Drifted") {
			continue
		}
		limit := "at most " + b.Nodes + " at a time"
		if b.Nodes == "0" || b.Nodes == "0%" {
			if b.Schedule == "" {
				return "but not while its budget is nodes: " + b.Nodes
			}
			limit = "none"
		}
		if b.Schedule != "" {
			limit += fmt.Sprintf(" for %s from %q (UTC)", b.Duration, b.Schedule)
		}
		limits = append(limits, limit)
	}
	if len(limits) == 0 {
		return "all at once, since none of its budgets is for Drifted"
	}
	return "within its budgets: " + strings.Join(limits, "; ")
}

package report

import (
	"fmt"

	"gpufleet.dev/gpufleet/internal/ui/view"
)

// A common is something that one or more plans have, which is shown once.
type common[T any] struct {
	Item T
	// Clusters is empty in the report of a single cluster.
	Clusters []string
}

// across returns the distinct items of all plans, in the order in which they first appear.
func across[T any](r *Report, of func(*view.PlanReport) []T) []common[T] {
	var all []common[T]
	index := map[string]int{}
	for _, p := range r.Plans {
		for _, item := range of(p) {
			key := fmt.Sprintf("%#v", item)
			if _, seen := index[key]; !seen {
				index[key] = len(all)
				all = append(all, common[T]{Item: item})
			}
			if r.Several {
				all[index[key]].Clusters = append(all[index[key]].Clusters, p.Cluster)
			}
		}
	}
	return all
}

// Settings returns what the installs change, apart from Defaults.
func (r *Report) Settings() []common[view.Setting] {
	return across(r, func(p *view.PlanReport) []view.Setting {
		stated, _ := p.Settings()
		return stated
	})
}

// Defaults returns the values that only move with their chart.
func (r *Report) Defaults() []common[view.Setting] {
	return across(r, func(p *view.PlanReport) []view.Setting {
		_, defaults := p.Settings()
		return defaults
	})
}

// Pruned returns what the last install removes.
func (r *Report) Pruned() []common[view.Setting] { return across(r, (*view.PlanReport).PrunedSettings) }

// Restarts returns what the installs do to running pods.
func (r *Report) Restarts() []common[string] { return across(r, (*view.PlanReport).RestartSentences) }

// Notes returns the plans' notes, after what could not be compared.
func (r *Report) Notes() []common[string] {
	return across(r, func(p *view.PlanReport) []string { return append(p.NotCompared(), p.Notes...) })
}

// KnowsPods reports whether the report is of a plan for a cluster, and not against an earlier fleet.
func (r *Report) KnowsPods() bool { return len(r.Plans) > 0 && r.Plans[0].Against == nil }

package plan

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/analysis/change"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// AddInstall completes the plan with what installing the render changes and restarts, none of which apply does.
// If filters choose only nodes that stay as they are, the install is left out with the other nodes.
func (p *Plan) AddInstall(diff change.Diff, restarts *Restarts) {
	if p.filtered && !p.HasChanges() && len(restarts.Drivers) == 0 && len(diff.Differences) > 0 {
		p.Notes = append(p.Notes, "The filters also leave out "+diag.Count(len(diff.Differences), "change")+" to what is installed.")
		p.Diff = change.NoDiff()
		return
	}
	p.Diff = diff
	p.Restarts = restarts
	if diff.PruneOutdatesDriver {
		p.Notes = append(p.Notes, "Pruning outdates the driver's pods, so apply runs once more after it.")
	}
	for i, c := range p.Capacity {
		if lowest, falls := restarts.Lowest[c.Resource]; falls {
			p.Capacity[i].Lowest = min(c.Lowest, lowest)
		}
	}
}

// NeedsInstall reports whether the render must be installed, or is not known to be.
func (p *Plan) NeedsInstall() bool {
	refused := slices.ContainsFunc(p.Refusals, func(r Refusal) bool { return r.Check == CheckInstalled })
	return p.installChanges() || refused || p.Incomplete() && p.HasChanges()
}

func (p *Plan) installChanges() bool {
	return len(p.Differences) > 0 || p.Restarts != nil && p.Restarts.Any()
}

// MovesNodes reports whether apply has anything to do.
func (p *Plan) MovesNodes() bool {
	return slices.ContainsFunc(p.WithPools(), func(n NodePlan) bool { return !n.Replaced })
}

// ReplacesNodes reports whether a pool with rollout: replace needs new nodes.
func (p *Plan) ReplacesNodes() bool {
	return slices.ContainsFunc(p.Replacements, func(r Replacement) bool { return len(r.Old) > 0 }) ||
		slices.ContainsFunc(p.WithPools(), func(n NodePlan) bool { return n.Replaced })
}

package analysis

import "gpufleet.dev/gpufleet/internal/analysis/change"

// Restarts predicts what installing the input restarts. For a fleet that is what render writes, with the old configs in it.
func (r *Result) Restarts() *change.Restarts {
	if t := r.Transition; t != nil {
		return change.Restarted(t.Before, t.Unmoved)
	}
	return change.Restarted(r.Observed, r.Proposed)
}

// EvictingSettings returns the paths of the values whose change would make the proposed operator evict pods for its driver.
func (r *Result) EvictingSettings() []string { return change.EvictingSettings(r.Proposed.Site) }

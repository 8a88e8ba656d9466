package analysis

import "gpufleet.dev/gpufleet/internal/analysis/change"

// Restarts predicts what installing the input restarts. For a fleet that is what render writes, with the old configs in it.
func (r *Result) Restarts() *change.Restarts {
	if t := r.Transition; t != nil {
		return change.Restarted(t.Before, t.Unmoved)
	}
	return change.Restarted(r.Observed, r.Proposed)
}

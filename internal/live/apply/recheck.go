package apply

import "gpufleet.dev/gpufleet/internal/rollout"

// withDraining adds the nodes whose pods leave together with this one's. A node
// that is yet to be cordoned also gives way to those that are about to be.
func (w *worker) withDraining(seen rollout.Observed) rollout.Observed {
	seen.Draining = w.mirror.cordonedNodes()
	if !w.held {
		seen.Draining = seen.Draining.Union(w.budget.reservations())
	}
	return seen
}

// recheck returns a, unless it would strand a pod. A rollout outlasts its plan, so
// it looks before the cordon. It looks again before each round of evictions: a pod
// can arrive just ahead of the cordon, and room can go while a drain waits.
func (w *worker) recheck(seen rollout.Observed, a rollout.Action) rollout.Action {
	cordons := a.Verb == rollout.Write && w.cordons()
	drains := a.Verb == rollout.Evict && a.Step == rollout.Drain
	if w.Forecast == nil || !cordons && !drains {
		return a
	}
	w.mirror.setStuck(w.target.Node, false)
	why := w.mirror.stranding(w.Forecast, seen, w.target)
	switch {
	case why == "":
		return a
	case cordons:
		w.next = rollout.Action{Step: a.Step, Verb: rollout.Refuse, Reason: why}
		return w.next
	}
	return rollout.Action{Step: a.Step, Verb: rollout.Fail, Reason: why}
}

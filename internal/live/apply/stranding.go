package apply

import "gpufleet.dev/gpufleet/internal/rollout"

// withDraining adds the nodes whose pods are evicted at the same time as this node's. For a node that is not cordoned
// yet, those include the nodes that other workers are about to cordon.
func (w *worker) withDraining(seen rollout.Observed) rollout.Observed {
	seen.Draining = w.cache.cordonedNodes()
	if !w.hasCordon {
		seen.Draining = seen.Draining.Union(w.limiter.reservations())
	}
	return seen
}

// checkStranding returns a, or a refusal or failure if a would strand a pod. The cluster changes after planning, so it
// checks before the cordon and again before each round of evictions: a pod can arrive just before the cordon, and other
// nodes can fill up while a drain waits.
func (w *worker) checkStranding(seen rollout.Observed, a rollout.Action) rollout.Action {
	cordons := a.Verb == rollout.Write && w.cordons() && w.target.Drain
	drains := a.Verb == rollout.Evict && a.Step == rollout.Drain
	if w.Forecast == nil || !cordons && !drains {
		return a
	}
	w.cache.setStuck(w.target.Node, false)
	why := w.cache.stranding(w.Forecast, seen, w.target)
	switch {
	case why == "":
		return a
	case cordons:
		w.next = rollout.Action{Step: a.Step, Verb: rollout.Refuse, Reason: why}
		return w.next
	}
	return rollout.Action{Step: a.Step, Verb: rollout.Fail, Reason: why}
}

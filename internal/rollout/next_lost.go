package rollout

// lostGPU keeps a node from being started if it had lost a GPU when the plan was made, or has lost one since.
func (m move) lostGPU(step Step) (Action, bool) {
	if m.journal != nil {
		return Action{}, false
	}
	now := m.Advertised()
	planned := m.want.Advertised
	switch {
	case m.want.Lost != "" && !Within(now, planned):
		// The plan did not show which pods a drain of this node would evict.
		return act(step, Replan, "it advertises more devices than when the plan skipped it"), true
	case m.want.Lost != "":
		return act(step, Skip, "%s", m.want.Lost), true
	case !m.Advertises(m.want) && Within(now, planned) && (partlyGone(now.Plugin, planned.Plugin) || partlyGone(now.DRA, planned.DRA)):
		return act(step, Skip, "it has lost a GPU since the plan was made: it advertises %s, and had %s", Describe(now), Describe(planned)), true
	}
	return Action{}, false
}

// partlyGone reports whether some devices of a kind have gone, but not all. All of them go when an advertiser restarts.
func partlyGone(now, planned map[string]int) bool {
	for name, count := range now {
		if count > 0 && count < planned[name] {
			return true
		}
	}
	return false
}

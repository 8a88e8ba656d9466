package rollout

// lostGPU holds back a node that is not under way, if it had lost a GPU when the
// plan was made or has lost one since.
func (m move) lostGPU(step Step) (Action, bool) {
	if m.journal != nil {
		return Action{}, false
	}
	now := m.Advertised()
	then := m.want.Advertised
	switch {
	case m.want.Lost != "" && !Within(now, then):
		// The plan has not shown whom its drain would disturb.
		return act(step, Replan, "it advertises more devices than when the plan skipped it"), true
	case m.want.Lost != "":
		return act(step, Skip, "%s", m.want.Lost), true
	case !m.Advertises(m.want) && Within(now, then) && (dwindled(now.Plugin, then.Plugin) || dwindled(now.DRA, then.DRA)):
		return act(step, Skip, "it has lost a GPU since the plan was made: it advertises %s, and had %s", Describe(now), Describe(then)), true
	}
	return Action{}, false
}

// dwindled reports whether some devices of a kind have gone. All go when an advertiser restarts.
func dwindled(now, then map[string]int) bool {
	for name, count := range now {
		if count > 0 && count < then[name] {
			return true
		}
	}
	return false
}

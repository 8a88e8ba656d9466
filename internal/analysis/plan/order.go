package plan

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
)

// levels are amounts by resource name.
type levels map[string]int

func (l levels) add(amounts map[string]int, times int) {
	for name, amount := range amounts {
		l[name] += amount * times
	}
}

// A wave is a set of nodes that all start before any node of the next wave.
type wave int

const (
	waveUnderWay wave = iota
	waveUndrained
	waveDrained
	// waveRestarted nodes are cordoned only for a turn that evicts nothing. After a rollback they may turn out to need none.
	waveRestarted
	// waveAwaiting nodes may stay cordoned for days, waiting for pods or a driver upgrade.
	waveAwaiting
	// waveUnhealthy nodes do not advertise what their labels say. They are the most
	// likely to fail, and a failure stops the nodes after it.
	waveUnhealthy
	waveSkipped
	waveCount
)

func (n *NodePlan) wave() wave {
	switch {
	case n.UnderWay:
		return waveUnderWay
	case n.Skipped:
		return waveSkipped
	case !n.Drain && n.takesTurn():
		return waveRestarted
	case !n.Drain:
		return waveUndrained
	case n.seen.Upgrade() != "" && (n.Target.Hold != rollout.HoldKeep || n.seen.Upgrade() != site.UpgradeRequired):
		return waveAwaiting
	case slices.Contains(n.Causes, CauseDevices) && n.seen.Labelled(n.Target, rollout.ConfigLabels):
		return waveUnhealthy
	case len(n.Awaits) > 0:
		return waveAwaiting
	}
	return waveDrained
}

// order sorts the nodes to keep each resource's capacity high, and returns how low each
// one falls. Finding the best order is hard, so it tries a few heuristics.
func (p *planner) order(before, after levels) levels {
	var waves [waveCount][]*NodePlan
	for i := range p.Nodes {
		w := p.Nodes[i].wave()
		waves[w] = append(waves[w], &p.Nodes[i])
	}
	kept := levels{}
	for name := range before {
		if amount := min(before[name], after[name]); amount > 0 {
			kept[name] = amount
		}
	}
	var best *simulation
	for _, rule := range []orderRule{byName, gainersFirst, shallowestDip} {
		r := &simulation{kept: kept, level: maps.Clone(before), lowest: maps.Clone(before)}
		for w, nodes := range waves {
			r.run(nodes, p.opts.window(wave(w)), rule)
		}
		if best == nil || slices.Compare(r.floors(), best.floors()) > 0 {
			best = r
		}
	}
	p.Nodes = append([]NodePlan{}, best.started...)
	return best.lowest
}

// window returns how many nodes of a wave are out of service at once.
func (opts Options) window(w wave) int {
	limit := cmp.Or(opts.MaxUnavailable, math.MaxInt)
	switch w {
	case waveUnderWay:
		return math.MaxInt
	case waveAwaiting:
		return limit
	}
	return min(max(opts.Parallel, 1), limit)
}

// A simulation follows the cluster's capacity through one order of the nodes.
type simulation struct {
	// kept is the smaller of a resource's amounts before and after. The order matters
	// only for the resources that are in it.
	kept          levels
	level, lowest levels
	started       []NodePlan
	// out are the nodes that are out of service, oldest first.
	out []*NodePlan
}

// An orderRule scores a node as the next to start. The highest goes first.
type orderRule func(r *simulation, n *NodePlan) [3]float64

func (r *simulation) run(nodes []*NodePlan, window int, rule orderRule) {
	queues := identicalQueues(nodes)
	for len(queues) > 0 {
		for len(r.out) >= window {
			r.level.add(r.out[0].gives, 1)
			r.out = r.out[1:]
		}
		next := 0
		best := rule(r, queues[0][0])
		for i, q := range queues {
			score := rule(r, q[0])
			if cmp.Or(slices.Compare(score[:], best[:]), cmp.Compare(queues[next][0].Name, q[0].Name)) > 0 {
				next = i
				best = score
			}
		}
		r.start(queues[next][0])
		queues[next] = queues[next][1:]
		if len(queues[next]) == 0 {
			queues = slices.Delete(queues, next, next+1)
		}
	}
}

// identicalQueues groups the nodes that remove and add the same capacity.
func identicalQueues(nodes []*NodePlan) [][]*NodePlan {
	var queues [][]*NodePlan
	index := map[string]int{}
	for _, n := range nodes {
		key := fmt.Sprint(n.takes, n.gives)
		if _, has := index[key]; !has {
			index[key] = len(queues)
			queues = append(queues, nil)
		}
		queues[index[key]] = append(queues[index[key]], n)
	}
	return queues
}

func (r *simulation) start(n *NodePlan) {
	r.started = append(r.started, *n)
	if !n.Drain && !n.takesTurn() || n.Skipped {
		return
	}
	r.out = append(r.out, n)
	r.level.add(n.takes, -1)
	for name := range n.takes {
		r.lowest[name] = min(r.lowest[name], r.level[name])
	}
}

// floors returns how low each kept resource fell, as a fraction of the amount kept, the worst first.
func (r *simulation) floors() []float64 {
	var fractions []float64
	for name, kept := range r.kept {
		fractions = append(fractions, min(1, float64(r.lowest[name])/float64(kept)))
	}
	slices.Sort(fractions)
	return fractions
}

func byName(*simulation, *NodePlan) [3]float64 { return [3]float64{} }

// shallowestDip prefers the node whose drain lowers capacity least. It interleaves pools that trade resources.
func shallowestDip(r *simulation, n *NodePlan) [3]float64 {
	dip := math.Inf(1)
	for name, amount := range n.takes {
		if kept := r.kept[name]; kept > 0 {
			dip = min(dip, float64(r.level[name]-amount)/float64(kept))
		}
	}
	return [3]float64{dip}
}

// gainersFirst is the best order if one resource is kept and nodes go one at a time.
// Nodes that return at least what they remove go first, smallest first. The others
// follow, starting with those that return the most.
func gainersFirst(r *simulation, n *NodePlan) [3]float64 {
	dip := shallowestDip(r, n)[0]
	loses := false
	returned := 0
	for name, amount := range n.takes {
		if r.kept[name] > 0 {
			loses = loses || n.gives[name] < amount
			returned += n.gives[name]
		}
	}
	if !loses {
		return [3]float64{1, 0, dip}
	}
	return [3]float64{0, float64(returned), dip}
}

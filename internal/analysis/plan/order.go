package plan

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"gpufleet.dev/gpufleet/internal/rollout"
)

// levels are amounts by resource name.
type levels map[string]int

func (l levels) add(amounts map[string]int, times int) {
	for name, amount := range amounts {
		l[name] += amount * times
	}
}

// A wave is the nodes that start before all those of the next.
type wave int

const (
	waveUnderWay wave = iota
	waveUndrained
	waveDrained
	// waveAwaiting may stay cordoned for days, for pods or a driver upgrade.
	waveAwaiting
	// waveAiling does not publish what its labels say. Such a node is the
	// likeliest to fail, and a failure stops the nodes after it.
	waveAiling
	waveSkipped
	waveCount
)

func (n *NodePlan) wave() wave {
	switch {
	case n.UnderWay:
		return waveUnderWay
	case n.Skipped:
		return waveSkipped
	case !n.Drain:
		return waveUndrained
	case n.seen.Upgrade() != "":
		return waveAwaiting
	case slices.Contains(n.Causes, CauseDevices) && n.seen.Labelled(n.Target, rollout.ConfigLabels):
		return waveAiling
	case len(n.Awaits) > 0:
		return waveAwaiting
	}
	return waveDrained
}

// order sorts the nodes so as to keep each resource high, and returns how low
// each falls. The best order is a hard problem, so it tries a few good rules.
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
	var best *rehearsal
	for _, rule := range []orderRule{byName, gainersFirst, shallowestDip} {
		r := &rehearsal{kept: kept, level: maps.Clone(before), lowest: maps.Clone(before)}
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

// A rehearsal follows the cluster's capacity through one order of the nodes.
type rehearsal struct {
	// kept is how much of a resource there is both before and after. Only those
	// with some can fall lower than they must.
	kept          levels
	level, lowest levels
	started       []NodePlan
	// out are the nodes that are out of service, oldest first.
	out []*NodePlan
}

// An orderRule scores a node as the next to start. The highest goes first.
type orderRule func(r *rehearsal, n *NodePlan) [3]float64

func (r *rehearsal) run(nodes []*NodePlan, window int, rule orderRule) {
	queues := likeQueues(nodes)
	for len(queues) > 0 {
		for len(r.out) >= window {
			r.level.add(r.out[0].gives, 1)
			r.out = r.out[1:]
		}
		next, best := 0, rule(r, queues[0][0])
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

// likeQueues puts together the nodes that take and give the same.
func likeQueues(nodes []*NodePlan) [][]*NodePlan {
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

func (r *rehearsal) start(n *NodePlan) {
	r.started = append(r.started, *n)
	if !n.Drain || n.Skipped {
		return
	}
	r.out = append(r.out, n)
	r.level.add(n.takes, -1)
	for name := range n.takes {
		r.lowest[name] = min(r.lowest[name], r.level[name])
	}
}

// floors returns how low each kept resource fell, as a share of what is kept, the worst first.
func (r *rehearsal) floors() []float64 {
	var shares []float64
	for name, kept := range r.kept {
		shares = append(shares, min(1, float64(r.lowest[name])/float64(kept)))
	}
	slices.Sort(shares)
	return shares
}

func byName(*rehearsal, *NodePlan) [3]float64 { return [3]float64{} }

// shallowestDip starts the node whose absence is felt least. It interleaves pools that trade resources.
func shallowestDip(r *rehearsal, n *NodePlan) [3]float64 {
	dip := math.Inf(1)
	for name, amount := range n.takes {
		if kept := r.kept[name]; kept > 0 {
			dip = min(dip, float64(r.level[name]-amount)/float64(kept))
		}
	}
	return [3]float64{dip}
}

// gainersFirst is the best order where one resource is kept and nodes go one at
// a time: those that return at least what they take, the smallest first, and
// then the others, those that return the most first.
func gainersFirst(r *rehearsal, n *NodePlan) [3]float64 {
	dip := shallowestDip(r, n)[0]
	loses := false
	returned := 0
	for name, amount := range n.takes {
		if r.kept[name] > 0 {
			loses = loses || n.gives[name] < amount
			returned = returned + n.gives[name]
		}
	}
	if !loses {
		return [3]float64{1, 0, dip}
	}
	return [3]float64{0, float64(returned), dip}
}

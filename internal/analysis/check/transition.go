package check

import (
	"cmp"
	"slices"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
)

// noSafeWidening checks the values that have both the old and the new config. They must leave
// a node that has not moved unchanged, and must give a node that has moved its target.
func noSafeWidening(s *Subject, c *fleet.Cluster, report Reporter) {
	t := s.Transition
	if t == nil || len(c.Problems) > 0 {
		return
	}
	for _, pair := range pairs(t.Before, t.Unmoved) {
		if change := pair.disturbance(); change != "" {
			pair.cite(report).Fixf("%s", intermediate(s, pair.a, pair.b)).Errorf("installing the values would disturb nodes that have not been drained: %s", change)
		}
	}
	for _, pair := range pairs(s.Allocation, t.Moved) {
		before := s.before(pair.a)
		moves := pair.a.Pool != nil || before != nil && before.Labels[site.LabelPool] != ""
		if change := difference(pair.a, pair.b); moves && change != "" {
			pair.cite(report).Fixf("%s", intermediate(s, pair.a, pair.b)).Errorf("the values that the unmoved nodes need keep others from their target: %s", change)
		}
	}
}

// A pair is a set of nodes with their predictions in two Allocations.
type pair struct {
	a, b  *allocation.Node
	names []string
}

// disturbance says what working nodes would lose in going from a to b, or returns "".
func (p *pair) disturbance() string {
	// A node that serves nothing, or is already broken, has nothing to lose.
	sound := p.a.Advertiser != site.NoAdvertiser && len(candidatesWhere(p.a, certain)) == 1 && (p.a.Seen == nil || p.a.Serving())
	if !sound {
		return ""
	}
	return difference(p.a, p.b)
}

func (p *pair) cite(report Reporter) Reporter {
	report = report.On(p.a).OnNodes(p.names...)
	if p.a.Strategy.Value != p.b.Strategy.Value && p.a.Strategy.Known && p.b.Strategy.Known {
		return report.Citing(p.b.Strategy.Note(), p.a.Strategy.Note())
	}
	for _, o := range p.b.Obstacles {
		report = report.Citing(o.Notes...)
	}
	return report
}

// counterpart returns a group of b in the pool of n, with the same number of GPUs if there is one.
func counterpart(n *allocation.Node, b *allocation.Allocation) *allocation.Node {
	var found *allocation.Node
	for _, m := range b.Nodes {
		if m.Pool == nil || m.Pool.Name != n.Pool.Name {
			continue
		}
		if m.Hardware.GPUs == n.Hardware.GPUs {
			return m
		}
		found = cmp.Or(found, m)
	}
	return found
}

func pairs(a, b *allocation.Allocation) []*pair {
	var all []*pair
	for _, n := range a.Nodes {
		if n.Pool != nil && len(n.Names) == 0 {
			if other := counterpart(n, b); other != nil {
				all = append(all, &pair{a: n, b: other})
			}
		}
		found := map[*allocation.Node]*pair{}
		for _, name := range n.Names {
			other := b.Node(name)
			if other == nil {
				continue
			}
			if found[other] == nil {
				found[other] = &pair{a: n, b: other}
				all = append(all, found[other])
			}
			found[other].names = append(found[other].names, name)
		}
	}
	return all
}

// difference says how b falls short of a, or returns "".
func difference(a, b *allocation.Node) string {
	fresh := slices.DeleteFunc(slices.Clone(b.Obstacles), func(o allocation.Obstacle) bool {
		return slices.ContainsFunc(a.Obstacles, func(known allocation.Obstacle) bool { return known.Cause == o.Cause })
	})
	switch {
	case len(candidatesWhere(b, certain)) > max(1, len(candidatesWhere(a, certain))):
		return "they would have two advertisers"
	case a.Advertiser != b.Advertiser:
		return "their advertiser would be " + string(b.Advertiser) + " in place of " + string(a.Advertiser)
	case len(fresh) > 0:
		return fresh[0].Detail
	case b.Predicted && !sameAdvertised(a.Expected(), b.Expected()):
		return "they would advertise " + describe(b.Expected()) + " in place of " + describe(a.Expected())
	}
	return ""
}

// intermediate returns the advice on which intermediate fleet to apply first.
func intermediate(s *Subject, a, b *allocation.Node) string {
	then := ", then render --narrow, and then apply this one"
	if s.Observed == nil {
		then += "; or, if no node uses the earlier render, give the cluster and --narrow"
	}
	missing := slices.ContainsFunc(b.Obstacles, func(o allocation.Obstacle) bool {
		return o.Cause == allocation.MIGConfigMissing || o.Cause == allocation.ConfigKeyMissing
	})
	switch {
	case a.Advertiser == site.DRA && s.Fleet.DRA() == nil:
		return "keep the DRA driver under gpu.components until its nodes have moved and render --narrow has dropped it"
	case missing:
		return "give a dump that includes the ConfigMaps, or --live, so that the configs in use can be kept"
	case a.Advertiser != b.Advertiser || len(candidatesWhere(b, certain)) > 1:
		return "first apply a fleet whose pools have the advertisers that the nodes have today, as gpufleet import writes it" + then
	case a.Strategy.Value != b.Strategy.Value:
		return "first apply this fleet with every GPU node in a pool, and with no mig and no MPS in a plugin pool" + then
	}
	return "first apply a fleet whose pools share as the nodes do today, as gpufleet import writes it" + then
}

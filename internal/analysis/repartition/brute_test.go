package repartition_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"gpufleet.dev/gpufleet/internal/analysis/repartition"
)

// The layouts are arbitrary and the demands overlap, which is harder than any GPU.
func randomProblem(r *rand.Rand) *repartition.Problem {
	demands := 1 + r.IntN(3)
	supplies := 2 + r.IntN(3)
	counts := func(keys, entries, most int) repartition.Counts {
		c := repartition.Counts{}
		for range entries {
			c[r.IntN(keys)] += 1 + r.IntN(most)
		}
		return c
	}
	p := &repartition.Problem{Free: counts(supplies, r.IntN(2), 2)}
	for range demands {
		p.Pending = append(p.Pending, r.IntN(12))
	}
	for range supplies {
		p.Supplies = append(p.Supplies, r.Perm(demands)[:min([]int{0, 1, 1, 1, 1, 2, 3}[r.IntN(7)], demands)])
	}
	for supply, n := range p.Free {
		if takers := p.Supplies[supply]; len(takers) > 0 {
			p.Evicted = repartition.Counts{takers[0]: n - 1}
		}
	}
	for range 1 + r.IntN(2) {
		var layouts []repartition.Counts
		for range 1 + r.IntN(3) {
			layouts = append(layouts, counts(supplies, 1+r.IntN(2), 4))
		}
		p.Kinds = append(p.Kinds, layouts)
	}
	for range 1 + r.IntN(4) {
		n := repartition.Node{
			Kind: r.IntN(len(p.Kinds)), Slots: 1 + r.IntN(3), Evictions: r.IntN(6),
			Free: counts(supplies, r.IntN(3), 3), Kept: counts(supplies, r.IntN(2), 1), Running: counts(demands, r.IntN(3), 3),
		}
		p.Nodes = append(p.Nodes, n)
	}
	return p
}

// shortage returns the most by which any set of demands exceeds the devices that it can use. By Hall's theorem, so many pods get none.
func shortage(p *repartition.Problem, pods, devices []int) int {
	worst := 0
	for set := range 1 << len(pods) {
		lack := 0
		for demand, n := range pods {
			lack += n * (set >> demand & 1)
		}
		for supply, takers := range p.Supplies {
			if slices.ContainsFunc(takers, func(demand int) bool { return set>>demand&1 == 1 }) {
				lack -= devices[supply]
			}
		}
		worst = max(worst, lack)
	}
	return worst
}

// score returns the three aims, or nil if an evicted pod is stranded. layouts has an entry for each node, which is empty if it is not drained.
func score(p *repartition.Problem, layouts [][]int) []int {
	pods := make([]int, len(p.Pending))
	devices := make([]int, len(p.Supplies))
	add := func(to []int, counts repartition.Counts) {
		for i, n := range counts {
			to[i] += n
		}
	}
	add(devices, p.Free)
	add(pods, p.Evicted)
	var drained, evicted int
	for i, n := range p.Nodes {
		if len(layouts[i]) == 0 {
			add(devices, n.Free)
			continue
		}
		drained++
		evicted += n.Evictions
		add(pods, n.Running)
		add(devices, n.Kept)
		for _, layout := range layouts[i] {
			add(devices, p.Kinds[n.Kind][layout])
		}
	}
	if shortage(p, pods, devices) > 0 {
		return nil
	}
	for demand, n := range p.Pending {
		pods[demand] += n
	}
	return []int{shortage(p, pods, devices), drained, evicted}
}

func bruteForce(p *repartition.Problem) (best []int) {
	layouts := make([][]int, len(p.Nodes))
	var try func(node, from int)
	try = func(node, from int) {
		if node == len(p.Nodes) {
			if s := score(p, layouts); s != nil && (best == nil || slices.Compare(s, best) < 0) {
				best = s
			}
			return
		}
		chosen := len(layouts[node])
		if chosen == 0 || chosen == p.Nodes[node].Slots {
			try(node+1, 0)
		}
		for layout := from; chosen < p.Nodes[node].Slots && layout < len(p.Kinds[p.Nodes[node].Kind]); layout++ {
			layouts[node] = append(layouts[node], layout)
			try(node, layout)
			layouts[node] = layouts[node][:chosen]
		}
	}
	try(0, 0)
	return best
}

func TestAgreesWithBruteForce(t *testing.T) {
	drains := 0
	for seed := range uint64(400) {
		p := randomProblem(rand.New(rand.NewPCG(seed, 0)))
		answer := p.Solve(t.Context())
		layouts := make([][]int, len(p.Nodes))
		for _, d := range answer.Drains {
			layouts[d.Node] = d.Layouts
		}
		drains += len(answer.Drains)
		want := bruteForce(p)
		claimed := []int{answer.Unserved, answer.Drained, answer.Evicted}
		if !slices.Equal(claimed, want) || !slices.Equal(score(p, layouts), want) || answer.Bound != answer.Score {
			t.Errorf("seed %d: got %+v, which scores %v, want %v, for %+v", seed, answer, score(p, layouts), want, p)
		}
	}
	if drains < 200 {
		t.Errorf("the problems are too easy: they need %d drains", drains)
	}
}

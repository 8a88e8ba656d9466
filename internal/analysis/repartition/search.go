package repartition

import (
	"cmp"
	"context"
	"math"
	"slices"
)

// A search is a branch and bound for one aim of a part.
type search struct {
	*model
	relaxer *relaxer
	// open are the branches still to be explored, with the next one last.
	open []*branch
	// abandoned is the least bound of the branches whose relaxation failed.
	abandoned int
	// gains has, for each variable, how much branching down and up on it has raised the bound.
	gains [][2]gain
}

// A branch is its parent's limits, with one variable pushed down or up to the next integer.
type branch struct {
	limits limits
	basis  basis
	bound  float64
	depth  int

	// variable is -1 at the root.
	variable int
	value    float64
	up       bool
}

// least returns the least cost of an answer in the branch.
func (b *branch) least() int { return int(math.Ceil(b.bound)) }

// diveEvery is how often the search follows a branch to its end, whatever its bound, to find answers.
const diveEvery = 16

// warmUpWork limits the search among the answers that are like the best one.
const warmUpWork = 50_000_000

// improve searches until the aim is proven, the work is spent or the context ends. It updates the part's best answer and its bound.
func (p *part) improve(ctx context.Context, a aim, work int) {
	if *p.best.of(a) == 0 || ctx.Err() != nil {
		return
	}
	m := p.model(a)
	if a > leastUnserved {
		m.search(ctx, m.likeBest(), warmUpWork)
	}
	*p.best.Bound.of(a) = m.search(ctx, m.limits, work)
}

// likeBest returns limits within which good answers are quick to find. They keep the hardest choices of the best
// answer: which pods go unserved and, once the drains are counted, how many nodes of each size are drained.
func (m *model) likeBest() limits {
	l := m.limits.clone()
	fix := func(variable, value int) {
		l.low[variable] = int32(value)
		l.high[variable] = int32(value)
	}
	_, unserved, _ := m.Evaluate(m.best.Drains)
	for demand, v := range m.unserved {
		fix(v, unserved[demand])
	}
	if m.aim < leastEvicted {
		return l
	}
	drained := map[string]int{}
	for _, g := range m.groups {
		drained[m.likeness(g.nodes[0])[0]] = 0
	}
	for _, d := range m.best.Drains {
		drained[m.likeness(d.Node)[0]]++
	}
	for i, size := range sortedKeys(drained) {
		fix(m.tiers[0][i], drained[size])
	}
	return l
}

// search looks for better answers within l, and returns the least cost that it could not rule out there.
func (m *model) search(ctx context.Context, l limits, work int) (bound int) {
	s := &search{model: m, relaxer: newRelaxer(&m.program, 0), abandoned: math.MaxInt, gains: make([][2]gain, len(l.low))}
	s.open = []*branch{{limits: l, basis: m.coldBasis(), variable: -1}}
	for turn := 0; len(s.open) > 0 && s.relaxer.work < work && ctx.Err() == nil; turn++ {
		next := s.open[len(s.open)-1]
		s.open = s.open[:len(s.open)-1]
		for next != nil {
			next = s.explore(ctx, next)
			if next != nil && turn%diveEvery != 0 {
				s.push(next)
				break
			}
		}
	}
	bound = min(*m.best.of(m.aim), s.abandoned)
	for _, b := range s.open {
		bound = min(bound, b.least())
	}
	return bound
}

// push adds a branch. The best bound is explored first, and among equals the deepest.
func (s *search) push(b *branch) {
	at, _ := slices.BinarySearchFunc(s.open, b, func(other, b *branch) int {
		return cmp.Or(cmp.Compare(b.least(), other.least()), cmp.Compare(other.depth, b.depth), -1)
	})
	s.open = slices.Insert(s.open, at, b)
}

// cutoff is the greatest cost that would be an improvement.
func (s *search) cutoff() float64 { return float64(*s.best.of(s.aim) - 1) }

// explore solves a branch. If that leaves it undecided, it pushes one half and returns the other, which is more promising.
func (s *search) explore(ctx context.Context, b *branch) *branch {
	if b.bound > s.cutoff() {
		return nil
	}
	l := b.limits.clone()
	if b.up {
		l.low[b.variable] = int32(math.Ceil(b.value))
	} else if b.variable >= 0 {
		l.high[b.variable] = int32(math.Floor(b.value))
	}
	r, err := s.relaxer.relax(ctx, l, b.basis, s.cutoff())
	if err != nil {
		r, err = newRelaxer(&s.program, uint64(b.depth)+1).relax(ctx, l, s.coldBasis(), s.cutoff())
	}
	if err != nil {
		s.abandoned = min(s.abandoned, b.least())
		return nil
	}
	s.learn(b, min(r.bound, s.cutoff()+1))
	if r.bound > s.cutoff() {
		return nil
	}
	half := branch{limits: l, basis: r.basis, bound: max(r.bound, b.bound), depth: b.depth + 1}
	half.variable = s.choose(r.values, l)
	if half.bound > s.cutoff() {
		return nil
	}
	if half.variable < 0 {
		s.abandoned = min(s.abandoned, half.least())
		return nil
	}
	half.value = r.values[half.variable]
	s.tighten(l, r)
	half.up = half.value-math.Floor(half.value) >= 0.5
	other := half
	other.up = !half.up
	s.push(&other)
	return &half
}

// tighten narrows the limits to what could cost no more than the cutoff.
func (s *search) tighten(l limits, r relaxation) {
	room := s.cutoff() - r.bound
	for v, cost := range r.reduced {
		steps := math.Floor(room/math.Abs(cost) + tolerance)
		if r.basis[v] == basic || !(steps < float64(l.high[v]-l.low[v])) {
			continue
		}
		if cost > 0 && r.basis[v] == atLow {
			l.high[v] = l.low[v] + int32(steps)
		}
		if cost < 0 && r.basis[v] == atHigh {
			l.low[v] = l.high[v] - int32(steps)
		}
	}
}

// choose returns the variable to branch on, or -1. If the drained nodes are whole, it first tries to make an answer of the values.
func (s *search) choose(values []float64, l limits) int {
	for _, tier := range [][]int{s.shortfalls, s.tiers[0], s.tiers[1], s.tiers[2]} {
		if v := s.bestOf(tier, values, l); v >= 0 {
			return v
		}
	}
	needs, short := s.needs(values)
	if len(short) == 0 || s.aim == leastUnserved {
		s.offer(values, needs)
	}
	if v := s.bestOf(short, values, l); v >= 0 {
		return v
	}
	return s.bestOf(slices.Concat(s.cuts...), values, l)
}

// tolerance is how far from an integer a value may be and count as one.
const tolerance = 1e-6

func floor(value float64) int { return int(math.Floor(value + tolerance)) }

func fraction(value float64) float64 { return max(value-float64(floor(value)), 0) }

// bestOf returns the fractional variable whose two halves promise to raise the bound most, or -1.
func (s *search) bestOf(variables []int, values []float64, l limits) int {
	best := -1
	most := 0.0
	for _, v := range variables {
		f := fraction(values[v])
		if f < tolerance || values[v] < float64(l.low[v]) || values[v] > float64(l.high[v]) {
			continue
		}
		if promise := s.gains[v][0].mean() * f * s.gains[v][1].mean() * (1 - f); promise > most {
			best = v
			most = promise
		}
	}
	return best
}

// A gain is the rise of the bound for each unit that a variable was pushed, summed over some branches.
type gain struct{ total, count float64 }

// mean is optimistic about a variable that was never tried.
func (g gain) mean() float64 { return (g.total + 1) / (g.count + 0.1) }

func (s *search) learn(b *branch, bound float64) {
	if b.variable < 0 {
		return
	}
	g := &s.gains[b.variable][0]
	pushed := fraction(b.value)
	if b.up {
		g = &s.gains[b.variable][1]
		pushed = 1 - pushed
	}
	g.total += max(bound-b.bound, 0) / max(pushed, 0.05)
	g.count++
}

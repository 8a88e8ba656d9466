package repartition

import (
	"cmp"
	"context"
	"math"
	"slices"
)

// evictionWork limits the search for the fewest evictions. It is an amount of arithmetic, and not a time, so that the answer does not depend on the machine.
const evictionWork = 370_000_000

// Solve returns the best change that it finds before the context ends. Unless that happens, the same problem gets the same answer.
func (p *Problem) Solve(ctx context.Context) Answer {
	parts := p.split()
	for _, a := range []aim{leastUnserved, leastDrained} {
		for _, part := range parts {
			part.improve(ctx, a, math.MaxInt)
		}
	}
	var answer Answer
	for _, part := range parts {
		part.improve(ctx, leastEvicted, evictionWork/len(parts))
		part.tidy()
		for _, d := range part.best.Drains {
			answer.Drains = append(answer.Drains, Drain{Node: part.origin[d.Node], Layouts: d.Layouts})
		}
		for a := range leastEvicted + 1 {
			*answer.Bound.of(a) += *part.best.Bound.of(a)
		}
	}
	slices.SortFunc(answer.Drains, func(a, b Drain) int { return cmp.Compare(a.Node, b.Node) })
	answer.Score, _, _ = p.Evaluate(answer.Drains)
	return answer
}

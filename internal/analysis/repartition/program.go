package repartition

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// A program minimises a linear cost. Its variables are its columns, followed by the values of its rows. All have finite limits.
type program struct {
	costs []float64
	rows  [][]term
	// essential is the number of rows, at the start, that restrict the program. The others only give the search something to branch on.
	essential int
	limits    limits
}

type term struct {
	column int
	factor float64
}

// limits has the least and the greatest value of each variable.
type limits struct{ low, high []int32 }

const unlimited = math.MaxInt32

func (l limits) clone() limits { return limits{slices.Clone(l.low), slices.Clone(l.high)} }

func (l *limits) add(low, high int) (variable int) {
	l.low = append(l.low, int32(low))
	l.high = append(l.high, int32(high))
	return len(l.low) - 1
}

// addColumn adds a variable whose cost and limits are not negative. All columns are added before the first row.
func (p *program) addColumn(cost, low, high int) (variable int) {
	p.costs = append(p.costs, float64(cost))
	return p.limits.add(low, high)
}

func (p *program) addRow(terms []term, low, high int) (variable int) {
	greatest := 0.0
	for _, t := range terms {
		greatest += max(t.factor, 0) * float64(p.limits.high[t.column])
	}
	p.rows = append(p.rows, terms)
	return p.limits.add(low, max(low, min(high, int(greatest))))
}

// boundFrom returns a lower bound on the cost within l, and the reduced cost of each variable. By weak duality the
// bound is valid for any prices of the rows, so an error in them can make it weak but never wrong.
func (p *program) boundFrom(prices []float64, l limits) (bound float64, reduced []float64) {
	reduced = slices.Concat(p.costs, prices)
	magnitude := 0.0
	for i, price := range prices {
		if price == 0 {
			continue
		}
		for _, t := range p.rows[i] {
			reduced[t.column] -= price * t.factor
			magnitude += math.Abs(price*t.factor) * float64(l.high[t.column])
		}
	}
	for v, cost := range reduced {
		least := min(cost*float64(l.low[v]), cost*float64(l.high[v]))
		bound += least
		magnitude += math.Abs(least)
	}
	// A sum of n products is off by at most n roundings of its magnitude.
	const rounding = 0x1p-52
	bound -= 1e-9 + magnitude*rounding*float64(len(reduced))
	if math.IsNaN(bound) || math.IsInf(bound, 0) {
		return 0, make([]float64, len(reduced))
	}
	return bound, reduced
}

func sortedKeys[K cmp.Ordered, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }

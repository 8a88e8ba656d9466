package repartition

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/mat"
)

// A relaxer solves a program without its demand for integers.
//
// The library's simplex method has no upper limits, and its time is cubic in the rows. So it is given only the limit
// at which each variable is, or that it breaks, and only the rows that matter. That is repeated until no limit is
// broken. Each round keeps the limits that made the last one's cost, so the cost only rises.
type relaxer struct {
	*program
	// margins widen each variable's limits, and nudges raise each column's cost, by tiny and unrelated
	// amounts. No two vertices then coincide or tie, which is what makes the simplex method cycle.
	margins, nudges []float64
	// work measures the arithmetic done so far.
	work int
}

func newRelaxer(p *program, seed uint64) *relaxer {
	random := rand.New(rand.NewPCG(seed, 0))
	r := &relaxer{program: p}
	for range p.limits.low {
		r.margins = append(r.margins, 1e-7*(1+9*random.Float64()))
	}
	for range p.costs {
		r.nudges = append(r.nudges, 1e-7*(1+9*random.Float64()))
	}
	return r
}

// A basis says of each variable whether it is at a limit, or follows from the others.
type basis []position

type position uint8

const (
	atLow position = iota
	atHigh
	basic
)

// coldBasis has each column at its cheapest.
func (p *program) coldBasis() basis {
	return slices.Concat(make(basis, len(p.costs)), slices.Repeat(basis{basic}, len(p.rows)))
}

// A relaxation is the optimum of a program in real numbers. It has only a bound if that is above the cutoff.
type relaxation struct {
	bound           float64
	values, reduced []float64
	basis           basis
}

const maxRounds = 200

// relax solves the program within l, from the basis of wider limits. It stops once the cost is proven to exceed the cutoff.
func (r *relaxer) relax(ctx context.Context, l limits, from basis, cutoff float64) (relaxation, error) {
	b := slices.Clone(from)
	for round := 0; round < maxRounds && ctx.Err() == nil; round++ {
		v, err := r.vertexOf(b)
		if err != nil {
			return relaxation{}, err
		}
		bound, reduced := r.boundFrom(v.prices(), l)
		if bound > cutoff {
			return relaxation{bound: bound}, nil
		}
		form := r.standardForm(l, b, v.values(l, 1))
		if form == nil {
			return relaxation{bound: bound, values: v.values(l, 0), reduced: reduced, basis: b}, nil
		}
		bound, err = form.solve(ctx, b, cutoff)
		if err != nil || bound > cutoff {
			return relaxation{bound: bound}, err
		}
	}
	return relaxation{}, errors.New("it takes too many rounds")
}

// limit returns one of a variable's limits, widened by that many margins.
func (r *relaxer) limit(l limits, variable int, side position, margins float64) float64 {
	if side == atHigh {
		return float64(l.high[variable]) + margins*r.margins[variable]
	}
	return float64(l.low[variable]) - margins*r.margins[variable]
}

// settled reports whether a variable has only one value, and has reached it. It then has no margin, and takes no further part.
func (l limits) settled(b basis, variable int) bool {
	return b[variable] != basic && l.low[variable] == l.high[variable]
}

// A vertex is a basis with the factors of its equations: the rows that are at a limit, in the basic columns.
type vertex struct {
	*relaxer
	basis          basis
	tight, columns []int
	factors        mat.LU
}

func (r *relaxer) vertexOf(b basis) (*vertex, error) {
	v := &vertex{relaxer: r, basis: b}
	place := make([]int, len(r.costs))
	for variable, at := range b {
		switch row := variable - len(r.costs); {
		case row < 0 && at == basic:
			place[variable] = len(v.columns)
			v.columns = append(v.columns, variable)
		case row >= 0 && at != basic:
			v.tight = append(v.tight, row)
		}
	}
	if len(v.tight) != len(v.columns) {
		return nil, errors.New("the basis is not square")
	}
	if len(v.tight) == 0 {
		return v, nil
	}
	square := mat.NewDense(len(v.tight), len(v.tight), nil)
	for i, row := range v.tight {
		for _, t := range r.rows[row] {
			if b[t.column] == basic {
				square.Set(i, place[t.column], t.factor)
			}
		}
	}
	v.factors.Factorize(square)
	if v.factors.Cond() > 1e12 {
		return nil, errors.New("the basis is singular")
	}
	return v, nil
}

func (v *vertex) solve(transposed bool, right []float64) []float64 {
	if len(right) > 0 {
		vector := mat.NewVecDense(len(right), right)
		_ = v.factors.SolveVecTo(vector, transposed, vector) // vertexOf has checked the condition number.
	}
	return right
}

// values returns each variable's value, with the limits widened by that many margins.
func (v *vertex) values(l limits, margins float64) []float64 {
	values := make([]float64, len(v.basis))
	for variable, at := range v.basis {
		switch {
		case l.settled(v.basis, variable):
			values[variable] = float64(l.low[variable])
		case at != basic:
			values[variable] = v.limit(l, variable, at, margins)
		}
	}
	rows := values[len(v.costs):]
	right := make([]float64, len(v.tight))
	for i, row := range v.tight {
		right[i] = rows[row] - total(v.rows[row], values)
	}
	for i, value := range v.solve(false, right) {
		values[v.columns[i]] = value
	}
	for row, terms := range v.rows {
		rows[row] = total(terms, values)
	}
	return values
}

func (v *vertex) prices() []float64 {
	right := make([]float64, len(v.columns))
	for i, column := range v.columns {
		right[i] = v.costs[column]
	}
	prices := make([]float64, len(v.rows))
	for i, price := range v.solve(true, right) {
		prices[v.tight[i]] = price
	}
	return prices
}

func total(terms []term, values []float64) float64 {
	value := 0.0
	for _, t := range terms {
		value += t.factor * values[t.column]
	}
	return value
}

package repartition

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/optimize/convex/lp"
)

// A standardForm is one round of a relaxation as the library takes it: equations in unknowns that are not negative. Each
// unknown is a variable's distance from one of its limits. The last is artificial, and makes up for the broken limits.
type standardForm struct {
	*relaxer
	within limits
	// equations are the program's rows that take part. variables and sides say what each unknown measures.
	equations, variables []int
	sides                []position

	matrix       *mat.Dense
	right, costs []float64
	start        []int
}

// standardForm returns the next round from a vertex with those values, or nil if it breaks no limit.
func (r *relaxer) standardForm(l limits, b basis, values []float64) *standardForm {
	sides := slices.Clone(b)
	// excess is how far each variable is beyond its nearer limit.
	excess := make([]float64, len(b))
	for v, at := range b {
		if at != basic {
			continue
		}
		below := r.limit(l, v, atLow, 1) - values[v]
		above := values[v] - r.limit(l, v, atHigh, 1)
		excess[v] = max(below, above)
		sides[v] = atLow
		if above > below {
			sides[v] = atHigh
		}
	}
	if slices.Max(excess) <= 0 {
		return nil
	}
	f := &standardForm{relaxer: r, within: l}
	columns := len(r.costs)
	used := make([]bool, len(b))
	for row, terms := range r.rows {
		if v := columns + row; b[v] != basic || excess[v] > 0 || row < r.essential {
			f.equations = append(f.equations, row)
			used[v] = true
			for _, t := range terms {
				used[t.column] = true
			}
		}
	}
	for v := range b {
		if used[v] && !l.settled(b, v) {
			f.variables = append(f.variables, v)
			f.sides = append(f.sides, sides[v])
		}
	}
	f.fill(sides)
	f.addArtificial(b, excess)
	return f
}

// direction returns the sign of a variable's change as it leaves a limit.
func (p position) direction() float64 {
	if p == atHigh {
		return -1
	}
	return 1
}

func (f *standardForm) fill(sides []position) {
	columns := len(f.program.costs)
	unknown := slices.Repeat([]int{-1}, len(sides))
	f.costs = make([]float64, len(f.variables)+1)
	for i, v := range f.variables {
		unknown[v] = i
		if v < columns {
			f.costs[i] = (f.program.costs[v] + f.nudges[v]) * sides[v].direction()
		}
	}
	f.matrix = mat.NewDense(len(f.equations), len(f.costs), nil)
	f.right = make([]float64, len(f.equations))
	for i, row := range f.equations {
		add := func(v int, factor float64) {
			if unknown[v] < 0 {
				f.right[i] -= factor * float64(f.within.low[v])
				return
			}
			f.right[i] -= factor * f.limit(f.within, v, sides[v], 1)
			f.matrix.Set(i, unknown[v], factor*sides[v].direction())
		}
		add(columns+row, -1)
		for _, t := range f.rows[row] {
			add(t.column, t.factor)
		}
	}
}

// addArtificial adds the unknown that lifts all the negative ones at once. It takes the place of the most negative, which gives a feasible start.
func (f *standardForm) addArtificial(b basis, excess []float64) {
	artificial := len(f.variables)
	worst := slices.Index(excess, slices.Max(excess))
	for i, v := range f.variables {
		switch {
		case v == worst:
			f.start = append(f.start, artificial)
		case b[v] == basic:
			f.start = append(f.start, i)
		}
		if excess[v] <= 0 {
			continue
		}
		for row := range f.equations {
			f.matrix.Set(row, artificial, f.matrix.At(row, artificial)-f.matrix.At(row, i))
		}
	}
}

// solve moves b to the round's optimum. If the round has no solution, it returns a bound above the cutoff.
func (f *standardForm) solve(ctx context.Context, b basis, cutoff float64) (bound float64, err error) {
	artificial := len(f.variables)
	for _, penalty := range []float64{1e3, 1e5, 1e7} {
		f.costs[artificial] = penalty
		if err := f.simplex(ctx, penalty*1e-13); err != nil {
			return 0, err
		}
		if !slices.Contains(f.start, artificial) {
			for i, v := range f.variables {
				b[v] = f.sides[i]
			}
			for _, i := range f.start {
				b[f.variables[i]] = basic
			}
			return 0, nil
		}
		bound, _ = f.boundFrom(f.prices(), f.within)
		if bound > cutoff {
			return bound, nil
		}
	}
	return 0, errors.New("it is neither feasible nor proven infeasible")
}

// simplex moves start to the optimum.
func (f *standardForm) simplex(ctx context.Context, tolerance float64) (err error) {
	rows, columns := f.matrix.Dims()
	// The library reads the matrix once, and then a column for each pivot.
	reads := &meteredMatrix{Matrix: f.matrix, stop: ctx.Err, allowed: rows * (3*columns + 50*rows + 100)}
	f.work += rows * (10*columns + rows*rows)
	defer func() {
		if failure := recover(); failure != nil {
			err = fmt.Errorf("the simplex method failed: %v", failure)
		}
	}()
	_, values, err := lp.Simplex(f.costs, reads, f.right, tolerance, f.start)
	if err != nil {
		return err
	}
	f.start = f.start[:0]
	for i, value := range values {
		if value != 0 {
			f.start = append(f.start, i)
		}
	}
	if len(f.start) != rows {
		return errors.New("the optimum is degenerate")
	}
	return nil
}

// prices returns the price of each of the program's rows at start.
func (f *standardForm) prices() []float64 {
	size := len(f.start)
	transposed := mat.NewDense(size, size, nil)
	costs := mat.NewVecDense(size, nil)
	for i, unknown := range f.start {
		transposed.SetRow(i, mat.Col(nil, unknown, f.matrix))
		costs.SetVec(i, f.costs[unknown])
	}
	_ = costs.SolveVec(transposed, costs) // Any prices give a valid bound.
	prices := make([]float64, len(f.rows))
	for i, row := range f.equations {
		prices[row] = costs.AtVec(i)
	}
	return prices
}

// A meteredMatrix panics once it has been read too often, or must stop. The library has no limit on its pivots, and no other way to be stopped.
type meteredMatrix struct {
	mat.Matrix
	count, allowed int
	stop           func() error
}

func (m *meteredMatrix) At(i, j int) float64 {
	m.count++
	if m.count > m.allowed {
		panic("too many pivots")
	}
	if i == 0 && m.stop() != nil {
		panic(m.stop())
	}
	return m.Matrix.At(i, j)
}

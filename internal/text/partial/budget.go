package partial

import (
	"fmt"

	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// BytesPerStep is how much text counts as one step.
const BytesPerStep = 16

// A Budget limits an evaluation. Each expression is a step, and so is each value that one builds.
type Budget struct {
	// Steps is the limit.
	Steps int

	spent, depth int
}

// Spent returns the steps so far.
func (b *Budget) Spent() int { return b.spent }

// Spend counts steps.
func (b *Budget) Spend(steps int) error {
	b.spent += min(max(steps, 0), b.Steps+1)
	if b.spent > b.Steps {
		return fmt.Errorf("evaluating this is over the limit of %d steps", b.Steps)
	}
	return nil
}

// SpendOn counts the size of trees. It stops at the limit, since a tree that repeats its parts may be vast.
func (b *Budget) SpendOn(trees ...*values.Value) error {
	for _, v := range trees {
		if err := b.Spend(1 + len(v.Text())/BytesPerStep); err != nil {
			return err
		}
		if err := b.SpendOn(v.Items()...); err != nil {
			return err
		}
		for _, f := range v.Fields() {
			b.spent += len(f.Key) / BytesPerStep
			if err := b.SpendOn(f.Value); err != nil {
				return err
			}
		}
	}
	return nil
}

// Enter counts one step, and one more level of nesting until Leave, which must follow even an error.
func (b *Budget) Enter() error {
	b.depth++
	if b.depth > input.MaxDepth {
		return fmt.Errorf("this refers to itself, or is over the limit of %d levels of nesting", input.MaxDepth)
	}
	return b.Spend(1)
}

// Leave undoes the nesting of Enter.
func (b *Budget) Leave() { b.depth-- }

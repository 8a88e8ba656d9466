package sandbox

import (
	"errors"
	"fmt"
	"reflect"
)

const (
	maxSource = 1 << 20
	// maxText limits the output and any one string. No API server stores an object of that size.
	maxText  = 4 << 20
	maxDepth = 200

	// maxWork limits the work of one Run. Work is counted in bytes handled, so one limit covers both time and memory.
	maxWork = 128 << 20
	// valueCost is the cost of one value, and stepCost is the cost of one node of a template.
	valueCost = 16
	stepCost  = 64
)

var (
	errTooMuchWork = errors.New("the element's templates go past the limit on their work")
	errTooLong     = fmt.Errorf("the text is over the limit of %d MiB", maxText>>20)
	errTooDeep     = fmt.Errorf("a value contains itself, or is nested deeper than the limit of %d levels", maxDepth)
)

// A workLimit tracks the work that a Run may still do. Costs are floats, because estimates multiply numbers that the template chooses.
type workLimit struct{ left float64 }

func (w *workLimit) spend(cost float64) error {
	w.left -= max(cost, 0)
	if w.left < 0 {
		return errTooMuchWork
	}
	return nil
}

// spendOnTree spends the cost of visiting all of a value. A part that is referenced twice is counted twice.
func (w *workLimit) spendOnTree(value any, depth int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	switch v := value.(type) {
	case nil, bool, int, int64, float64:
	case string:
		return w.spend(float64(valueCost + depth + len(v)))
	case []byte:
		return w.spend(float64(valueCost + depth + len(v)))
	case Files:
		return w.spend(float64(valueCost * len(v)))
	case map[string]any:
		for key, item := range v {
			w.left -= float64(len(key))
			if err := w.spendOnTree(item, depth+1); err != nil {
				return err
			}
		}
	default:
		if err := w.spendOnItems(reflect.ValueOf(v), depth); err != nil {
			return err
		}
	}
	return w.spend(float64(valueCost + depth))
}

func (w *workLimit) spendOnItems(v reflect.Value, depth int) error {
	if v.Kind() != reflect.Slice && v.Kind() != reflect.Map {
		return nil
	}
	for _, item := range v.Seq2() {
		if err := w.spendOnTree(item.Interface(), depth+1); err != nil {
			return err
		}
	}
	return nil
}

// spendOnResult spends the cost of the value that a function returned.
func (w *workLimit) spendOnResult(v reflect.Value) error {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	switch v.Kind() {
	case reflect.String:
		if v.Len() > maxText {
			return errTooLong
		}
		return w.spend(float64(v.Len()))
	case reflect.Slice, reflect.Map:
		return w.spend(float64(valueCost * v.Len()))
	}
	return nil
}

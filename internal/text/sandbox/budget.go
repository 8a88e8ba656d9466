package sandbox

import (
	"errors"
	"fmt"
	"reflect"
)

const (
	maxSource = 1 << 20
	// maxText bounds the output and any one string. No API server stores an object of that size.
	maxText  = 4 << 20
	maxDepth = 200

	// Work is counted in bytes handled, so that one budget bounds both time and memory.
	maxWork = 128 << 20
	// unit is the cost of a value, and stepCost that of a node of a template.
	unit     = 16
	stepCost = 64
)

var (
	errTooMuchWork = errors.New("the element's templates go past the limit on their work")
	errTooLong     = fmt.Errorf("the text is over the limit of %d MiB", maxText>>20)
	errTooDeep     = fmt.Errorf("a value contains itself, or is nested deeper than the limit of %d levels", maxDepth)
)

// Costs are floats, because estimates multiply numbers that the template chooses.
type budget struct{ left float64 }

func (b *budget) spend(cost float64) error {
	b.left -= max(cost, 0)
	if b.left < 0 {
		return errTooMuchWork
	}
	return nil
}

// weigh pays for visiting all of a value, a shared part as often as it is held.
func (b *budget) weigh(value any, depth int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	switch v := value.(type) {
	case nil, bool, int, int64, float64:
	case string:
		return b.spend(float64(unit + depth + len(v)))
	case []byte:
		return b.spend(float64(unit + depth + len(v)))
	case Files:
		return b.spend(float64(unit * len(v)))
	case map[string]any:
		for key, item := range v {
			b.left -= float64(len(key))
			if err := b.weigh(item, depth+1); err != nil {
				return err
			}
		}
	default:
		if err := b.weighItems(reflect.ValueOf(v), depth); err != nil {
			return err
		}
	}
	return b.spend(float64(unit + depth))
}

func (b *budget) weighItems(v reflect.Value, depth int) error {
	if v.Kind() != reflect.Slice && v.Kind() != reflect.Map {
		return nil
	}
	for _, item := range v.Seq2() {
		if err := b.weigh(item.Interface(), depth+1); err != nil {
			return err
		}
	}
	return nil
}

// keep pays for what a function has made.
func (b *budget) keep(v reflect.Value) error {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	switch v.Kind() {
	case reflect.String:
		if v.Len() > maxText {
			return errTooLong
		}
		return b.spend(float64(v.Len()))
	case reflect.Slice, reflect.Map:
		return b.spend(float64(unit * v.Len()))
	}
	return nil
}

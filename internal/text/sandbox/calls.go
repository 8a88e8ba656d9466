package sandbox

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"
)

// The limits of a template, for a caller that walks its parse tree itself.
const (
	MaxSource = maxSource
	MaxText   = maxText
	MaxDepth  = maxDepth
)

// ErrUnavailable is the error for a function that is not defined, or whose result the files do not settle.
var ErrUnavailable = errors.New("the function is not available")

// IsLimit reports whether an error of Calls is about a limit.
func IsLimit(err error) bool {
	return errors.Is(err, errTooMuchWork) || errors.Is(err, errTooLong) || errors.Is(err, errTooDeep)
}

// Calls calls template functions one at a time, under the limit on the work of one Run.
type Calls struct {
	workLimit
	functions map[string]reflect.Value
}

// NewCalls returns Calls that have done no work yet.
func NewCalls() *Calls {
	return &Calls{workLimit: workLimit{left: maxWork}, functions: map[string]reflect.Value{}}
}

// Spend counts work that the caller does, in bytes handled.
func (c *Calls) Spend(cost int) error { return c.spend(float64(cost)) }

// Weigh counts the work of visiting all of a value. It refuses one that contains itself.
func (c *Calls) Weigh(value any) error { return c.spendOnTree(value, 0) }

var isRefused = sync.OnceValue(func() map[string]bool {
	set := map[string]bool{}
	for _, names := range refused {
		for name := range strings.FieldsSeq(names) {
			set[name] = true
		}
	}
	return set
})

func (c *Calls) function(name string) (reflect.Value, bool) {
	if f, made := c.functions[name]; made {
		return f, true
	}
	function := pure()[name]
	if function == nil || isRefused()[name] {
		return reflect.Value{}, false
	}
	switch name {
	case "merge", "mustMerge":
		function = c.inOrder(pure()["mustMerge"].(merger))
	case "mergeOverwrite", "mustMergeOverwrite":
		function = c.inOrder(pure()["mustMergeOverwrite"].(merger))
	}
	c.functions[name] = reflect.ValueOf(c.metered(name, function))
	return c.functions[name], true
}

// Call calls one of the functions of sprig or Helm, other than include and tpl. A nil argument is its parameter's zero value.
func (c *Calls) Call(name string, args ...any) (result any, err error) {
	f, found := c.function(name)
	if !found {
		return nil, ErrUnavailable
	}
	in, err := argumentsFor(f.Type(), args)
	if err != nil {
		return nil, err
	}
	// Sprig's functions fail by panicking, and so does the meter.
	defer func() {
		r := recover()
		if cause, isError := r.(error); isError {
			err = cause
		} else if r != nil {
			err = fmt.Errorf("%v", r)
		}
	}()
	out := f.Call(in)
	if len(out) > 1 && !out[1].IsNil() {
		return nil, out[1].Interface().(error)
	}
	return out[0].Interface(), nil
}

func argumentsFor(function reflect.Type, args []any) ([]reflect.Value, error) {
	fixed := function.NumIn()
	if function.IsVariadic() {
		fixed--
	}
	if len(args) < fixed || len(args) > fixed && !function.IsVariadic() {
		return nil, fmt.Errorf("it takes %d arguments, and got %d", fixed, len(args))
	}
	in := make([]reflect.Value, len(args))
	for i, arg := range args {
		want := function.In(min(i, function.NumIn()-1))
		if i >= fixed {
			want = want.Elem()
		}
		switch v := reflect.ValueOf(arg); {
		case arg == nil:
			in[i] = reflect.Zero(want)
		case v.Type().AssignableTo(want):
			in[i] = v
		case v.CanInt() && want.Kind() != reflect.String && v.CanConvert(want):
			in[i] = v.Convert(want)
		default:
			return nil, fmt.Errorf("argument %d is of type %T, where %s is needed", i+1, arg, want)
		}
	}
	return in, nil
}

// Used returns the share of the limit that has been spent.
func (c *Calls) Used() float64 { return 1 - c.left/maxWork }

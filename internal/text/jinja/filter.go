package jinja

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/nikolalohinski/gonja/v2/builtins"
	"github.com/nikolalohinski/gonja/v2/config"
	"github.com/nikolalohinski/gonja/v2/exec"
	"github.com/nikolalohinski/gonja/v2/nodes"
)

// libraryFilters are gonja's filters whose work is bounded by the sizes of their arguments.
var libraryFilters = []string{"abs", "first", "float", "int", "join", "last", "length", "lower", "max", "min", "replace", "trim", "upper"}

func (c *compiler) filtered(subject nodes.Expression, filters []*nodes.FilterCall) expression {
	e := c.expression(subject)
	for i, f := range filters {
		if len(f.Kwargs) > 0 {
			c.refuse("a named argument to the filter %s", f.Name)
		}
		args := c.expressions(f.Args)
		switch {
		case f.Name == "default" || f.Name == "d":
			if i == 0 {
				c.markOptional(subject)
			}
			e = apply(fallback, append([]expression{maybe(e)}, args...))
		case f.Name == "string":
			e = apply(operator("~"), []expression{e, constant("")})
		case f.Name == "round":
			e = apply(round, append([]expression{e}, args...))
		case slices.Contains(libraryFilters, f.Name):
			e = apply(libraryFilter(f.Name), append([]expression{e}, args...))
		default:
			c.refuse("the filter %s", f.Name)
		}
	}
	return e
}

// markOptional records that the template handles the case in which a variable is undefined.
func (c *compiler) markOptional(subject nodes.Expression) {
	if n, isName := subject.(*nodes.Name); isName && c.names[n.Name.Val] {
		c.names[n.Name.Val] = false
	}
}

// undefined is the value that maybe gives for an undefined variable. Only the filter default and the tests see it.
type undefined struct{}

func maybe(e expression) expression {
	return func(r *run) (any, error) {
		v, err := e(r)
		if _, missing := errors.AsType[*UndefinedError](err); missing {
			return undefined{}, nil
		}
		return v, err
	}
}

// fallback implements the filter default. It replaces None, or any other false value, only if the filter's second argument is true.
func fallback(_ *run, args []any) (any, error) {
	_, missing := args[0].(undefined)
	replacesFalse := len(args) >= 3 && truth(args[2])
	switch {
	case !missing && (!replacesFalse || truth(args[0])):
		return args[0], nil
	case len(args) < 2:
		return "", nil
	}
	return args[1], nil
}

// round implements the filter round. As in Python, a half goes to the even neighbour, and an integer stays an integer.
func round(_ *run, args []any) (any, error) {
	defaults := []any{nil, 0, "common"}
	args = append(args, defaults[min(len(args), len(defaults)):]...)
	x, isNumber := number(args[0])
	digits, isWhole := whole(args[1])
	if !isNumber || !isWhole || digits < 0 || digits > 15 {
		return nil, fmt.Errorf("%s cannot be rounded to %s digits", describe(args[0]), describe(args[1]))
	}
	scale := math.Pow10(digits)
	switch Text(args[2]) {
	case "floor":
		return math.Floor(x*scale) / scale, nil
	case "ceil":
		return math.Ceil(x*scale) / scale, nil
	case "common":
		if n, isWhole := whole(args[0]); isWhole {
			return n, nil
		}
		return strconv.ParseFloat(strconv.FormatFloat(x, 'f', digits, 64), 64)
	}
	return nil, errors.New("the method of rounding is common, floor or ceil")
}

// evaluator supplies the settings that gonja's filters read. It has no variables and no loader.
var evaluator = &exec.Evaluator{Config: config.New()}

func libraryFilter(name string) function {
	filter, _ := builtins.Filters.Get(name)
	return func(r *run, args []any) (result any, err error) {
		params := exec.NewVarArgs()
		for _, arg := range args[1:] {
			// join and replace can write an argument once for each part of the subject.
			if err := r.spend(size(args[0]) * size(arg)); err != nil {
				return nil, err
			}
			params.Args = append(params.Args, exec.AsValue(arg))
		}
		defer func() {
			panicked := recover() != nil
			if panicked || is[error](result) {
				result = nil
				err = fmt.Errorf("the filter %s does not take %s", name, describe(args[0]))
			}
		}()
		return filter(evaluator, exec.AsValue(args[0]), params).ToGoSimpleType(false), nil
	}
}

package sandbox

import (
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	// instant lists the functions that take the same time whatever their arguments are.
	instant = strings.Fields(`get set unset hasKey dig default empty coalesce all any ternary required
		kindIs kindOf typeIs typeIsLike typeOf first last list tuple`)
	// shallow lists the functions that move values without looking inside them.
	shallow = strings.Fields("append push prepend rest initial reverse compact slice dict pick omit pluck keys values include tpl")
)

// metered wraps a template function so that each call spends the cost of its arguments and its result.
func (w *workLimit) metered(name string, function any) any {
	if rest, ok := strings.CutPrefix(name, "must"); ok {
		name = strings.ToLower(rest[:1]) + rest[1:]
	}
	if slices.Contains(instant, name) {
		return function
	}
	f := reflect.ValueOf(function)
	deep := !slices.Contains(shallow, name)
	estimate := estimates[name]
	call := f.Call
	if f.Type().IsVariadic() {
		call = f.CallSlice
	}
	return reflect.MakeFunc(f.Type(), func(args []reflect.Value) []reflect.Value {
		before := w.left
		for i := 0; deep && i < len(args); i++ {
			must(w.spendOnTree(args[i].Interface(), 0))
		}
		if estimate != nil {
			must(w.spend(estimate(arguments{args, before - w.left})))
		}
		results := call(args)
		must(w.spendOnResult(results[0]))
		return results
	}).Interface()
}

// must fails a template function that has no error result. text/template recovers from the panic, and reports the call.
func must(err error) {
	if err != nil {
		panic(err)
	}
}

// arguments are the arguments of one call, and the cost of visiting them.
type arguments struct {
	values []reflect.Value
	weight float64
}

func (a arguments) number(i int) float64 { return float64(a.values[i].Int()) }
func (a arguments) text(i int) string    { return a.values[i].String() }

func (a arguments) size(i int) float64 {
	switch v := reflect.ValueOf(a.values[i].Interface()); v.Kind() {
	case reflect.String, reflect.Slice, reflect.Map:
		return float64(v.Len())
	}
	return 1
}

func (a arguments) count(in int, part string) float64 {
	return float64(strings.Count(a.text(in), part) + 1)
}

// estimates give the cost of the functions whose work can far exceed the size of their arguments.
var estimates = map[string]func(a arguments) float64{
	"repeat":         func(a arguments) float64 { return a.number(0) * a.size(1) },
	"indent":         indentCost,
	"nindent":        indentCost,
	"replace":        func(a arguments) float64 { return a.count(2, a.text(0)) * a.size(1) },
	"join":           func(a arguments) float64 { return a.size(0) * a.size(1) },
	"wrapWith":       func(a arguments) float64 { return a.size(1) * a.size(2) },
	"split":          func(a arguments) float64 { return 4 * valueCost * a.count(1, a.text(0)) },
	"splitn":         func(a arguments) float64 { return 4 * valueCost * a.count(2, a.text(0)) },
	"until":          func(a arguments) float64 { return rangeCost(a.number(0), 0, 1) },
	"untilStep":      func(a arguments) float64 { return rangeCost(a.number(0), a.number(1), a.number(2)) },
	"seq":            seqCost,
	"uniq":           func(a arguments) float64 { return a.size(0) * a.weight / valueCost },
	"without":        func(a arguments) float64 { return a.size(1) * a.weight / valueCost },
	"printf":         printfCost,
	"fromYaml":       parseCost,
	"fromYamlArray":  parseCost,
	"fromJson":       parseCost,
	"fromJsonArray":  parseCost,
	"toYaml":         func(a arguments) float64 { return valueCost * a.weight },
	"derivePassword": func(arguments) float64 { return maxWork / 8 },

	"regexMatch":             regexCost,
	"regexFind":              regexCost,
	"regexFindAll":           regexCost,
	"regexSplit":             regexCost,
	"regexReplaceAll":        regexReplaceCost,
	"regexReplaceAllLiteral": regexReplaceCost,
}

func indentCost(a arguments) float64       { return a.number(0) * a.count(1, "\n") }
func parseCost(a arguments) float64        { return 2 * valueCost * a.size(0) }
func regexCost(a arguments) float64        { return a.size(0) * (a.size(1) + stepCost) }
func regexReplaceCost(a arguments) float64 { return regexCost(a) + (a.size(1)+1)*a.size(2) }

func rangeCost(from, to, step float64) float64 {
	// Near the ends of int, sprig's counter wraps around and never stops.
	if max(math.Abs(from), math.Abs(to), math.Abs(step)) > 1<<52 {
		return math.Inf(1)
	}
	return valueCost * math.Abs(to-from) / max(math.Abs(step), 1)
}

func seqCost(a arguments) float64 {
	const asText = 4
	switch n := a.values[0].Interface().([]int); len(n) {
	case 1:
		return asText * rangeCost(1, float64(n[0]), 1)
	case 2:
		return asText * rangeCost(float64(n[0]), float64(n[1]), 1)
	case 3:
		return asText * rangeCost(float64(n[0]), float64(n[2]), float64(n[1]))
	}
	return 0
}

// verb matches one verb of a printf format, with its flags, width and argument index.
var verb = regexp.MustCompile(`%([-+# 0-9.*\[\]]*)(.?)`)

func printfCost(a arguments) (cost float64) {
	const widest = 1e6 // fmt's own limit
	for _, m := range verb.FindAllStringSubmatch(a.text(0), -1) {
		if strings.Contains(m[1], "[") {
			cost += a.weight
		}
		for _, digits := range strings.FieldsFunc(m[1], func(r rune) bool { return r != '*' && (r < '0' || r > '9') }) {
			width, err := strconv.ParseFloat(digits, 64)
			if err != nil {
				width = widest
			}
			cost += width * a.weight / valueCost
		}
	}
	return cost
}

package gotemplate

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/sandbox"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// Any other function of unknown data is unknown.
var (
	// movers move values without looking inside them, and fail if given a token for a list or a map.
	movers = strings.Fields("dict list tuple append push prepend concat first last rest initial reverse set unset required fail")
	// carriers copy a token to their result, so that the rest of it stays known.
	carriers = strings.Fields("deepCopy toYaml toJson toPrettyJson toRawJson toString quote squote indent nindent print println printf cat join trim")
)

func (r *run) call(name string, args []value) (value, error) {
	if added := r.options.Functions[name]; added != nil {
		return r.callAdded(added, args)
	}
	if rest, isMust := strings.CutPrefix(name, "must"); isMust && rest != "" {
		name = strings.ToLower(rest[:1]) + rest[1:]
	}
	v, err := r.dispatch(name, args)
	if _, placed := errors.AsType[*diag.InputError](err); err != nil && !placed && !sandbox.IsLimit(err) && !IsLimit(err) {
		err = fmt.Errorf("%s: %w", name, err)
	}
	return v, err
}

func (r *run) dispatch(name string, args []value) (value, error) {
	switch n := len(args); {
	case name == "include" && n == 2:
		text, _ := args[0].data.(string)
		return r.include(text, args[1])
	case name == "tpl" && n == 2:
		return r.tpl(args[0], args[1])
	case (name == "not" || name == "empty") && n == 1:
		return choice(args[0], value{data: false}, value{data: true}), nil
	case name == "default" && n == 2:
		return firstSet(args[1], args[0]), nil
	case name == "ternary" && n == 3:
		return choice(args[2], args[0], args[1]), nil
	case name == "coalesce":
		var v value
		for _, arg := range slices.Backward(args) {
			v = firstSet(arg, v)
		}
		return v, nil
	case name == "index" && n > 0:
		return r.follow(args[0], args[1:], value{})
	case r.options.GetByPath && (name == "get" && n == 3 || (name == "get" || name == "getOrNil") && n == 2):
		return r.getByPath(args, name == "getOrNil")
	case (name == "get" || name == "sprigGet") && n == 2:
		return r.follow(args[0], args[1:], value{data: ""})
	case name == "dig" && n > 2:
		return r.follow(args[n-1], args[:n-2], args[n-2])
	case name == "hasKey" && n == 2:
		return r.hasKey(args[0], args[1])
	case name == "len" && n == 1:
		return length(args[0])
	case slices.Contains([]string{"eq", "ne", "lt", "le", "gt", "ge"}, name) && n > 1:
		return r.compare(name, args)
	case slices.Contains([]string{"kindIs", "kindOf", "typeIs", "typeIsLike", "typeOf"}, name) && n > 0:
		return r.typeTest(name, args)
	case (name == "merge" || name == "mergeOverwrite") && n > 0:
		return r.merge(name, args)
	case name == "set" && n == 3 && len(r.doubts) > 0:
		args = []value{args[0], args[1], {data: r.doubts[len(r.doubts)-1]}}
	}
	return r.callOnKnown(name, args)
}

func (r *run) callOnKnown(name string, args []value) (value, error) {
	isMover := slices.Contains(movers, name)
	doubt := ""
	for _, arg := range args {
		if isMover {
			doubt = least(doubt, tokenIn(arg.data))
			continue
		}
		if err := r.calls.Weigh(arg.data); err != nil {
			return value{}, err
		}
		doubt = least(doubt, tokenBelow(arg.data))
	}
	if doubt != "" && !isMover && !slices.Contains(carriers, name) {
		return value{data: doubt}, nil
	}
	v, err := r.callSandbox(name, args)
	text, isText := v.data.(string)
	lostToken := isText && !isMover && tokenIn(text) == ""
	refusedToken := err != nil && name != "fail" && !sandbox.IsLimit(err)
	if doubt != "" && (lostToken && err == nil || refusedToken) {
		return value{data: doubt}, nil
	}
	return v, err
}

func (r *run) callSandbox(name string, args []value) (value, error) {
	data := make([]any, len(args))
	for i, arg := range args {
		data[i] = arg.data
	}
	result, err := r.calls.Call(name, data...)
	if errors.Is(err, sandbox.ErrUnavailable) {
		return value{data: r.unknown("the result of " + name)}, nil
	}
	return value{result, originsOf(name, args)}, err
}

func (r *run) callAdded(f Function, args []value) (value, error) {
	trees := make([]*values.Value, len(args))
	for i, arg := range args {
		if err := r.calls.Weigh(arg.data); err != nil {
			return value{}, err
		}
		tree, err := values.From(r.source.pos(r.at), arg.data)
		if err != nil {
			return value{}, err
		}
		trees[i] = placer{Engine: r.Engine}.place(tree, arg.from)
	}
	if err := r.calls.Spend(stepCost*len(args) + r.takePlaced()); err != nil {
		return value{}, err
	}
	result, err := f(trees...)
	if err == nil {
		err = r.calls.Spend(byteCost * len(result.Text()))
	}
	if err != nil {
		return value{}, err
	}
	return r.valueOf(result)
}

func (r *run) include(name string, data value) (value, error) {
	t := cmp.Or(r.source.defined[name], r.defined[name])
	if t == nil {
		// It may be in a library chart that was not given.
		return value{data: r.unknown("the template " + strings.Trim(r.restore(name), "${}"))}, nil
	}
	return r.nested(t, data)
}

func (r *run) tpl(text, data value) (value, error) {
	written, _ := text.data.(string)
	if !strings.Contains(written, r.options.Left) {
		return value{written, text.from}, nil
	}
	origin := cmp.Or(text.from.scalar(r.restore(written)), values.NewString(r.source.pos(r.at), ""))
	// A fork is told by its Source, so each run must get the same one.
	key := tplKey{written, origin.Pos()}
	if r.templates[key] == nil {
		r.templates[key] = &Source{text: written, from: origin.Sliceable()}
	}
	s := r.templates[key]
	if err := r.parse(s); err != nil {
		return value{}, err
	}
	v, err := r.nested(s.main, data)
	v.from = text.from.plus(v.from)
	return v, err
}

type tplKey struct {
	text string
	pos  diag.Pos
}

func (r *run) nested(t *template, data value) (value, error) {
	out, err := r.execute(t, data)
	if err != nil {
		return value{}, err
	}
	text := r.text(out)
	return value{string(out.text), origins{text}}, r.calls.Spend(r.takePlaced())
}

// choice returns one of two values by the truth of a third.
func choice(condition, yes, no value) value {
	switch holds, doubt := truth(condition.data); {
	case doubt != "":
		return value{data: doubt}
	case holds:
		return yes
	}
	return no
}

func firstSet(v, otherwise value) value { return choice(v, v, otherwise) }

func (r *run) follow(v value, keys []value, otherwise value) (value, error) {
	for _, key := range keys {
		next, found, err := r.lookUp(v, key.data)
		if err != nil || !found {
			return otherwise, err
		}
		v = next
	}
	return v, nil
}

// getByPath takes a dotted path, perhaps a default, and a map.
func (r *run) getByPath(args []value, orNil bool) (value, error) {
	path, _ := args[0].data.(string)
	v := args[len(args)-1]
	for key := range strings.FieldsFuncSeq(path, func(c rune) bool { return c == '.' }) {
		next, found, err := r.lookUp(v, key)
		switch {
		case found || sandbox.IsLimit(err):
			v = next
		case orNil:
			return value{}, nil
		case len(args) == 3 && err == nil:
			return args[1], nil
		default:
			err = fmt.Errorf("the data has no key %q", r.restore(path))
		}
		if err != nil {
			return value{}, err
		}
	}
	return v, nil
}

func (r *run) hasKey(in, key value) (value, error) {
	entry, found, err := r.lookUp(in, key.data)
	// An entry that is unknown may also be absent.
	if doubt := tokenIn(entry.data); doubt != "" {
		return value{data: doubt}, err
	}
	return value{data: found}, err
}

// shapeDoubt returns the token that leaves a value's type or size open, or "".
func shapeDoubt(data any) string {
	m, _ := data.(map[string]any)
	return cmp.Or(tokenIn(data), openKey(m))
}

func length(of value) (value, error) {
	if doubt := shapeDoubt(of.data); doubt != "" {
		return value{data: doubt}, nil
	}
	switch v := reflect.ValueOf(of.data); v.Kind() {
	case reflect.String, reflect.Slice, reflect.Map:
		return value{data: v.Len()}, nil
	}
	return value{}, fmt.Errorf("a value of type %T has no length", of.data)
}

func (r *run) typeTest(name string, args []value) (value, error) {
	subject := args[len(args)-1].data
	if doubt := least(tokenIn(subject), tokenIn(args[0].data)); doubt != "" {
		return value{data: doubt}, nil
	}
	// Whether a whole number is an int, an int64 or a float64 depends on the tool, and on how it was set.
	if _, isNumber := number(subject); isNumber {
		asked, isTest := args[0].data.(string)
		if !isTest || strings.Contains(asked, "int") || strings.Contains(asked, "float") {
			return value{data: r.unknown("the type of a number")}, nil
		}
	}
	return r.callSandbox(name, args)
}

func number(data any) (float64, bool) {
	switch v := reflect.ValueOf(data); {
	case v.CanInt():
		return float64(v.Int()), true
	case v.CanFloat():
		return v.Float(), true
	}
	return 0, false
}

func (r *run) compare(name string, args []value) (value, error) {
	a := args[0].data
	holds := false
	for _, arg := range args[1:] {
		if doubt := least(tokenIn(a), tokenIn(arg.data)); doubt != "" {
			return value{data: doubt}, nil
		}
		order, err := r.order(a, arg.data, name == "eq" || name == "ne")
		if err != nil {
			return value{}, err
		}
		holds = holds || map[string]bool{"eq": order == 0, "ne": order != 0, "lt": order < 0, "le": order <= 0, "gt": order > 0, "ge": order >= 0}[name]
	}
	return value{data: holds}, nil
}

func (r *run) order(a, b any, equality bool) (int, error) {
	x, aIsNumber := number(a)
	y, bIsNumber := number(b)
	s, aIsText := a.(string)
	t, bIsText := b.(string)
	_, aIsBool := a.(bool)
	_, bIsBool := b.(bool)
	switch {
	case aIsNumber && bIsNumber:
		return cmp.Compare(x, y), nil
	case aIsText && bIsText:
		return strings.Compare(s, t), r.calls.Spend(len(s) + len(t))
	case !equality || a != nil && b != nil && (!aIsBool || !bIsBool):
		return 0, fmt.Errorf("values of type %T and %T cannot be compared", a, b)
	case a == b:
		return 0, nil
	}
	return 1, nil
}

// merge merges one map at a time, after spelling out which of its keys the other may override.
func (r *run) merge(name string, args []value) (value, error) {
	into := asOpenMap(args[0])
	for _, arg := range args[1:] {
		from := asOpenMap(arg)
		if err := r.calls.Weigh([]any{into.data, from.data}); err != nil {
			return value{}, err
		}
		var err error
		if from.data != nil && tokenBelow([]any{into.data, from.data}) != "" {
			// Spelling out must not change the map that is only read.
			from.data, err = r.calls.Call("deepCopy", from.data)
			if err != nil {
				return value{}, err
			}
			if name == "merge" {
				spellOut(from.data, into.data)
			} else {
				spellOut(into.data, from.data)
			}
		}
		into, err = r.callSandbox(name, []value{into, from})
		if err != nil {
			return value{}, err
		}
	}
	return into, nil
}

func asOpenMap(v value) value {
	if doubt := tokenIn(v.data); doubt != "" {
		return value{data: map[string]any{doubt: doubt}}
	}
	return v
}

func spellOut(weak, strong any) {
	under, _ := weak.(map[string]any)
	over, _ := strong.(map[string]any)
	open := openKey(over)
	for key, item := range under {
		winner, has := over[key]
		inner, isMap := winner.(map[string]any)
		switch doubt := tokenIn(item); {
		case !has && open != "":
			over[key] = open
		case isMap && inner != nil && doubt != "":
			inner[doubt] = doubt
			under[key] = map[string]any{}
		case isMap:
			spellOut(item, inner)
		}
	}
}

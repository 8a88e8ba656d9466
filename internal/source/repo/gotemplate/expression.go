package gotemplate

import (
	"fmt"
	"reflect"
	"strings"
	"text/template/parse"
)

func (r *run) pipeline(p *parse.PipeNode, dot value) (value, error) {
	if p == nil {
		return value{}, nil
	}
	v, err := r.commands(p, dot)
	for _, name := range p.Decl {
		r.bind(name.Ident[0], v, p.IsAssign)
	}
	return v, err
}

func (r *run) commands(p *parse.PipeNode, dot value) (value, error) {
	defer r.leave()
	if err := r.enter(); err != nil {
		return value{}, err
	}
	var piped []value
	for _, c := range p.Cmds {
		v, err := r.command(c.Args[0], c.Args[1:], piped, dot)
		if err != nil {
			return value{}, err
		}
		piped = []value{v}
	}
	return piped[0], nil
}

// command evaluates a word with its operands, and the value that is piped into it, if any.
func (r *run) command(word parse.Node, operands []parse.Node, piped []value, dot value) (value, error) {
	if err := r.calls.Spend(stepCost + len(r.variables)); err != nil {
		return value{}, err
	}
	if name, isName := word.(*parse.IdentifierNode); isName && (name.Ident == "and" || name.Ident == "or") {
		return r.shortCircuit(name.Ident == "or", operands, piped, dot)
	}
	var args []value
	for _, operand := range operands {
		arg, err := r.command(operand, nil, nil, dot)
		if err != nil {
			return value{}, err
		}
		args = append(args, arg)
	}
	return r.word(word, append(args, piped...), dot)
}

func (r *run) word(word parse.Node, args []value, dot value) (value, error) {
	switch n := word.(type) {
	case *parse.IdentifierNode:
		return r.call(n.Ident, args)
	case *parse.FieldNode:
		return r.fields(dot, n.Ident, args)
	case *parse.VariableNode:
		v := r.variable(n.Ident[0])
		if v == nil {
			return value{}, fmt.Errorf("%s is not defined", n.Ident[0])
		}
		return r.fields(v.value, n.Ident[1:], args)
	case *parse.ChainNode:
		v, err := r.command(n.Node, nil, nil, dot)
		if err != nil {
			return value{}, err
		}
		return r.fields(v, n.Field, args)
	case *parse.PipeNode:
		return r.pipeline(n, dot)
	case *parse.DotNode:
		return dot, nil
	case *parse.BoolNode:
		return value{data: n.True}, nil
	case *parse.StringNode:
		return value{data: n.Text}, nil
	case *parse.NumberNode:
		if n.IsInt && !strings.Contains(n.Text, ".") {
			return value{data: int(n.Int64)}, nil
		}
		return value{data: n.Float64}, nil
	}
	return value{}, nil
}

// shortCircuit evaluates or, which stops at a true operand, or and, which stops at a false one.
func (r *run) shortCircuit(stop bool, operands []parse.Node, piped []value, dot value) (value, error) {
	var v value
	doubt := ""
	for i := range len(operands) + len(piped) {
		if i < len(operands) {
			var err error
			v, err = r.command(operands[i], nil, nil, dot)
			if err != nil {
				return value{}, err
			}
		} else {
			v = piped[0]
		}
		holds, open := truth(v.data)
		doubt = least(doubt, open)
		if open == "" && holds == stop {
			break
		}
	}
	if doubt != "" {
		return value{data: doubt}, nil
	}
	return v, nil
}

// fields follows names from v. The last may be a method, which gets args.
func (r *run) fields(v value, names []string, args []value) (value, error) {
	for i, name := range names {
		m, isMap := v.data.(map[string]any)
		_, has := m[name]
		method := r.options.Methods[name]
		var err error
		switch {
		case isMap && !has && method != nil && i == len(names)-1:
			v, err = r.callAdded(method, append([]value{v}, args...))
		case r.options.Strict && !has && (v.data == nil || isMap && openKey(m) == ""):
			err = fmt.Errorf("the data has no key %q", name)
		default:
			v, _, err = r.lookUp(v, name)
		}
		if err != nil {
			return value{}, err
		}
	}
	return v, nil
}

// lookUp returns the entry of a map or a list, and whether there is or may be one.
func (r *run) lookUp(in value, key any) (entry value, found bool, err error) {
	if doubt := least(tokenIn(in.data), tokenIn(key)); doubt != "" {
		return value{data: doubt}, true, nil
	}
	name, isName := key.(string)
	v := reflect.ValueOf(in.data)
	index := reflect.ValueOf(key)
	switch {
	case in.data == nil || key == nil:
		return value{}, false, nil
	case v.Kind() == reflect.Map && isName:
		err := r.calls.Spend(v.Len() + in.from.width())
		if item := v.MapIndex(index); item.IsValid() {
			return value{item.Interface(), in.from.get(name)}, true, err
		}
		m, _ := in.data.(map[string]any)
		if doubt := openKey(m); doubt != "" {
			return value{data: doubt}, true, err
		}
		return value{}, false, err
	case v.Kind() == reflect.Slice && index.CanInt():
		i := int(index.Int())
		if i < 0 || i >= v.Len() {
			return value{}, false, fmt.Errorf("the index %d is out of range", i)
		}
		return value{v.Index(i).Interface(), in.from.item(i)}, true, nil
	case v.Kind() == reflect.Pointer && isName:
		return value{data: r.unknown("the method " + name)}, true, nil
	}
	return value{}, false, fmt.Errorf("a value of type %T has no key %q", in.data, name)
}

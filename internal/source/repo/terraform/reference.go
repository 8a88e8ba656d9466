package terraform

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/partial"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func nameAt(traversal hcl.Traversal, i int) string {
	if i < len(traversal) {
		switch step := traversal[i].(type) {
		case hcl.TraverseRoot:
			return step.Name
		case hcl.TraverseAttr:
			return step.Name
		}
	}
	return ""
}

// dotted returns the names of a reference, as far as its first index.
func dotted(traversal hcl.Traversal) string {
	var names []string
	for i := 0; nameAt(traversal, i) != ""; i++ {
		names = append(names, nameAt(traversal, i))
	}
	return strings.Join(names, ".")
}

func (s scope) reference(traversal hcl.Traversal) (*values.Value, error) {
	root := traversal.RootName()
	for b := s.bound; b != nil; b = b.outer {
		if b.name == root {
			return s.traverse(b.value, traversal[1:])
		}
	}
	pos := posOf(traversal.SourceRange())
	name := nameAt(traversal, 1)
	address := root + "." + name
	switch {
	case name == "":
		return partial.Unknown(pos, root), nil
	case address == "path.module":
		return values.NewString(pos, s.path), nil
	case root == "path":
		return values.NewString(pos, "."), nil
	case root == "var" && s.byAddress["variable."+name] != nil:
		return s.traverse(s.once(address, func() *values.Value { return s.variable(s.byAddress["variable."+name]) }), traversal[2:])
	case root == "local" && s.locals[name] != nil:
		return s.traverse(s.once(address, func() *values.Value { return scope{module: s.module}.value(s.locals[name].Expr) }), traversal[2:])
	case root == "data":
		return s.exported(address+"."+nameAt(traversal, 2), pos, traversal[min(3, len(traversal)):])
	}
	return s.exported(address, pos, traversal[2:])
}

// evaluated is a variable or a local, with the files and the defaults that were read for it.
type evaluated struct {
	value          *values.Value
	read, defaults []string
}

func (m *module) once(address string, evaluate func() *values.Value) *values.Value {
	if done, found := m.memo[address]; found {
		m.spend(len(done.read) + len(done.defaults))
		m.defaults = append(m.defaults, done.defaults...)
		m.read = append(m.read, done.read...)
		return done.value
	}
	before := len(m.read)
	defaultsBefore := len(m.defaults)
	v := evaluate()
	if m.err == nil {
		m.memo[address] = evaluated{v, distinct(m.read[before:]), distinct(m.defaults[defaultsBefore:])}
	}
	return v
}

func distinct(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

// exported follows a reference to a module or a resource. Few attributes are known before Terraform has run.
func (s scope) exported(address string, pos diag.Pos, steps hcl.Traversal) (*values.Value, error) {
	unknown := partial.Unknown(pos, address)
	block := s.byAddress[address]
	if block == nil {
		block = s.byAddress["resource."+address]
	}
	if block == nil || block.Type != "module" && block.Type != "resource" && block.Type != "data" {
		return unknown, nil
	}
	instances := s.instances(block)
	own := instances[0]
	if len(steps) > 0 && nameAt(steps, 0) == "" {
		suffix := "[" + s.keyOf(steps[0]).Text() + "]"
		i := slices.IndexFunc(instances, func(i instance) bool { return strings.HasSuffix(i.address, suffix) })
		if i < 0 && !own.unsure {
			return nil, errNoItem
		}
		own = instances[max(i, 0)]
		steps = steps[1:]
	}
	name := nameAt(steps, 0)
	v := own.export(block, name)
	if v == nil || name == "" {
		return unknown, nil
	}
	v, err := s.traverse(v, steps[1:])
	if err != nil && block.Type != "module" {
		return unknown, nil
	}
	return v, err
}

// export returns an output of a module, or an attribute of a resource that follows from its arguments. Otherwise it returns nil.
func (i instance) export(block *hclsyntax.Block, name string) *values.Value {
	if block.Type == "module" {
		source, isLocal := i.sourceOf(block)
		if !isLocal {
			return nil
		}
		child := i.child(block, source)
		if output := child.byAddress["output."+name]; output != nil {
			return scope{module: child}.output(output)
		}
		return nil
	}
	switch kind := block.Labels[0]; {
	case strings.HasPrefix(kind, "kubernetes_") && name == "metadata":
		return values.NewList(posOf(block.TypeRange), i.nested(block.Body, name)...)
	case strings.HasPrefix(kind, "kubernetes_namespace") && name == "id":
		return values.Merge(i.nested(block.Body, "metadata")...).Get("name")
	case kind == "helm_release" && (name == "name" || name == "namespace" || name == "version"):
		return i.attribute(block.Body, name)
	case kind == "template_file" && name == "rendered":
		if _, isInline := expressionOf(block.Body, "template").(*hclsyntax.TemplateExpr); !isInline {
			return i.render(i.attribute(block.Body, "template"), i.attribute(block.Body, "vars"))
		}
	case kind == "local_file" && name == "content" && block.Type == "data":
		return i.file(i.attribute(block.Body, "filename"))
	case kind == "local_file" && name == "content":
		return i.attribute(block.Body, name)
	}
	return nil
}

func (s scope) output(block *hclsyntax.Block) *values.Value {
	v := s.attribute(block.Body, "value")
	if s.attribute(block.Body, "sensitive").Text() == "true" {
		return s.conceal(v, partial.Unknown(posOf(block.TypeRange), "sensitive"))
	}
	return v
}

var errNoItem = errors.New("there is no such item")

func (s scope) keyOf(step hcl.Traverser) *values.Value {
	pos := posOf(step.SourceRange())
	if index, isIndex := step.(hcl.TraverseIndex); isIndex {
		return s.fromCty(index.Key, pos)
	}
	return values.NewString(pos, nameAt(hcl.Traversal{step}, 0))
}

func (s scope) traverse(v *values.Value, steps hcl.Traversal) (*values.Value, error) {
	for _, step := range steps {
		v = s.item(v, s.keyOf(step))
		if v == nil {
			return nil, errNoItem
		}
	}
	return v, nil
}

// item returns an item of a list or a map, or nil if it is known to have none such.
func (r *run) item(of, key *values.Value) *values.Value {
	r.spend(len(of.Fields()) / partial.BytesPerStep)
	if partial.IsOpen(key) {
		return partial.FirstUnknown(key)
	}
	if i, err := strconv.Atoi(key.Text()); err == nil && 0 <= i && i < len(of.Items()) {
		return of.Items()[i]
	}
	if found := of.Get(key.Text()); found != nil || !partial.IsOpen(of) {
		return found
	}
	return partial.FirstUnknown(of)
}

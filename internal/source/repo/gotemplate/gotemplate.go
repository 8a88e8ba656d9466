// Package gotemplate runs Go templates on data of which some is unknown, and gives YAML whose values have the line to edit.
//
// What is made from unknown data is unknown. Where a branch rests on unknown data, the template is run
// both ways, and only what the runs agree on is known. text/template can do neither, so this package walks
// its parse trees. The functions and the limits are those of the sandbox.
package gotemplate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"text/template/parse"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/sandbox"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A Function is one that a tool adds. Its arguments may be unknown.
type Function func(args ...*values.Value) (*values.Value, error)

// Options describe a tool's dialect.
type Options struct {
	// Left and Right are the delimiters, if not {{ and }}.
	Left, Right string
	// Functions add to those of sprig and Helm, or replace them. Any other function gives an unknown value.
	Functions map[string]Function
	// Methods are called where a map lacks a key of their name. The map is the first argument.
	Methods map[string]Function
	// Strict makes a missing key an error, as missingkey=error does.
	Strict bool
	// GetByPath gives get and getOrNil helmfile's meaning. As Functions they would copy the whole data at each call.
	GetByPath bool
	// NoValue is printed for a missing key.
	NoValue string
}

// An Engine runs templates. They all count against a single limit on work.
type Engine struct {
	options Options
	calls   *sandbox.Calls
	unknowns
	defined map[string]*template
	// inline has the strings that Strings has parsed.
	inline map[*values.Value]*Source
	// templates has the texts that tpl has parsed.
	templates map[tplKey]*Source
	// placed is the cost of placing values that has not been spent yet.
	placed int
}

// New returns an Engine that has done no work yet.
func New(options Options) *Engine {
	options.Left = cmp.Or(options.Left, "{{")
	return &Engine{
		options: options, calls: sandbox.NewCalls(),
		defined: map[string]*template{}, inline: map[*values.Value]*Source{}, templates: map[tplKey]*Source{},
	}
}

// A Source is the text of a template. It is for one Engine.
type Source struct {
	text string
	// from is the string that has the text's positions.
	from *values.Value

	main    *template
	defined map[string]*template
}

// File returns the template that a file is.
func File(path string, text []byte) *Source { return Inline(values.FileText(path, text)) }

// Inline returns the template that a string is.
func Inline(text *values.Value) *Source { return &Source{text: text.Text(), from: text.Sliceable()} }

// pos returns the position of the byte at offset.
func (s *Source) pos(offset int) diag.Pos { return s.from.PosAt(offset) }

func lineStarts(text string) []int {
	starts := []int{0}
	for i := range len(text) {
		if text[i] == '\n' {
			starts = append(starts, i+1)
		}
	}
	return starts
}

// A template is the main or a named template of a Source.
type template struct {
	source *Source
	root   *parse.ListNode
}

// The cost of handling a byte of a template or of YAML, one value of the data, and one node of a template.
const (
	byteCost  = 32
	valueCost = 128
	stepCost  = 256
)

var errLimit = errors.New("the template is over the limit")

// IsLimit reports whether a template was stopped by a limit.
func IsLimit(err error) bool { return errors.Is(err, errLimit) }

// limited words an error of the sandbox about a limit.
func limited(err error) error {
	if sandbox.IsLimit(err) {
		return fmt.Errorf("%w on its work, on its text (%d MiB) or on nesting (%d levels)", errLimit, sandbox.MaxText>>20, sandbox.MaxDepth)
	}
	return err
}

// located gives an error a position, unless it has one.
func located(pos diag.Pos, err error) error {
	if _, has := errors.AsType[*diag.InputError](err); has || err == nil {
		return err
	}
	return &diag.InputError{Pos: pos, Err: limited(err)}
}

func (e *Engine) parse(s *Source) error {
	if s.main != nil {
		return nil
	}
	if len(s.text) > sandbox.MaxSource {
		return diag.Errorf(s.pos(0), "%w of %d MiB", errLimit, sandbox.MaxSource>>20)
	}
	if err := e.calls.Spend(stepCost + byteCost*len(s.text)); err != nil {
		return located(s.pos(0), err)
	}
	const name = "line"
	trees := map[string]*parse.Tree{}
	tree := parse.New(name)
	tree.Mode = parse.SkipFuncCheck
	if _, err := tree.Parse(s.text, e.options.Left, e.options.Right, trees); err != nil {
		return diag.Errorf(s.pos(0), "not a valid template: %s", strings.Replace(err.Error(), "template: line:", "line ", 1))
	}
	s.defined = map[string]*template{}
	for name, tree := range trees {
		s.defined[name] = &template{s, tree.Root}
	}
	s.main = s.defined[name]
	delete(s.defined, name)
	return nil
}

// Define lets later templates include those that s defines.
func (e *Engine) Define(s *Source) error {
	err := e.parse(s)
	for name, t := range s.defined {
		e.defined[name] = t
	}
	return err
}

// A Document is one YAML document that a template wrote.
type Document struct {
	Tree *values.Value
	// Maybe is set if an unknown condition decides whether it is written.
	Maybe bool
}

// Documents runs a template, and returns the documents that are not empty.
func (e *Engine) Documents(s *Source, data *values.Value) ([]Document, error) {
	outcomes, why, err := e.outcomes(s, data)
	if err != nil {
		return nil, err
	}
	var runs [][]*values.Value
	for _, out := range outcomes {
		documents, err := e.documents(out)
		if err != nil {
			return nil, located(s.pos(0), err)
		}
		runs = append(runs, documents)
	}
	return agreement{why: why}.documents(runs), nil
}

// Values runs a template that writes values, and merges its documents. A key that only some branches set is unknown.
func (e *Engine) Values(s *Source, data *values.Value) (*values.Value, error) {
	outcomes, why, err := e.outcomes(s, data)
	if err != nil {
		return nil, err
	}
	var agreed *values.Value
	for i, out := range outcomes {
		documents, err := e.documents(out)
		if err != nil {
			return nil, located(s.pos(0), err)
		}
		merged := values.Merge(documents...)
		if i == 0 {
			agreed = merged
		}
		agreed = agreement{why: why, layer: true}.of(agreed, merged)
	}
	if agreed.IsSet() && agreed.Kind() != values.Map && !agreed.IsPlaceholder() {
		return nil, diag.Errorf(agreed.Pos(), "values must be a map, and this is %s", agreed.Kind())
	}
	return agreed, nil
}

// String runs a template, and returns its text.
func (e *Engine) String(s *Source, data *values.Value) (*values.Value, error) {
	outcomes, why, err := e.outcomes(s, data)
	if err != nil {
		return nil, err
	}
	agreed := e.text(outcomes[0])
	for _, out := range outcomes[1:] {
		agreed = agreement{why: why, layer: true}.of(agreed, e.text(out))
	}
	return agreed, nil
}

// Strings runs each key and each string of a tree as a template.
func (e *Engine) Strings(tree, data *values.Value) (*values.Value, error) {
	return MapStrings(tree, func(text *values.Value) (*values.Value, error) {
		if err := e.calls.Spend(valueCost); err != nil || !strings.Contains(text.Text(), e.options.Left) {
			return text, located(text.Pos(), err)
		}
		if e.inline[text] == nil {
			e.inline[text] = Inline(text)
		}
		return e.String(e.inline[text], data)
	})
}

// MapStrings returns a tree with each key and each string replaced.
func MapStrings(tree *values.Value, replace func(text *values.Value) (*values.Value, error)) (*values.Value, error) {
	switch tree.Kind() {
	case values.String:
		return replace(tree)
	case values.List:
		items := slices.Clone(tree.Items())
		for i, item := range items {
			var err error
			items[i], err = MapStrings(item, replace)
			if err != nil {
				return nil, err
			}
		}
		return values.NewList(tree.Pos(), items...), nil
	case values.Map:
		fields := slices.Clone(tree.Fields())
		for i, f := range fields {
			key, err := replace(values.NewString(f.Pos, f.Key))
			if err != nil {
				return nil, err
			}
			fields[i].Key = key.Text()
			fields[i].Value, err = MapStrings(f.Value, replace)
			if err != nil {
				return nil, err
			}
		}
		return values.NewMap(tree.Pos(), fields...), nil
	}
	return tree, nil
}

// Open returns a map in which, as in each map below it, a key that is not shown is unknown instead of absent.
func Open(tree *values.Value, what string) *values.Value {
	if tree.IsSet() && tree.Kind() != values.Map {
		return tree
	}
	fields := slices.Clone(tree.Fields())
	for i, f := range fields {
		if f.Value.Kind() == values.Map {
			fields[i].Value = Open(f.Value, what)
		}
	}
	return values.NewMap(tree.Pos(), append(fields, values.F(helm.UnknownText(what), helm.Unknown(tree.Pos(), what)))...)
}

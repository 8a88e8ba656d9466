package jinja

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	statements "github.com/nikolalohinski/gonja/v2/builtins/control_structures"
	"github.com/nikolalohinski/gonja/v2/config"
	"github.com/nikolalohinski/gonja/v2/nodes"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/partial"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A Session is what the evaluations of one input share.
type Session struct {
	Budget *partial.Budget
	// Err is set once the budget is spent. All results are then unknown.
	Err error

	parsed    map[string]*nodes.Template
	undefined map[*values.Value]bool
}

// Note records an error of the budget, and reports whether there has been none.
func (s *Session) Note(err error) bool {
	s.Err = cmp.Or(s.Err, err)
	return s.Err == nil
}

// Spend counts steps, and reports whether they are within the budget.
func (s *Session) Spend(steps int) bool { return s.Note(s.Budget.Spend(steps)) }

// undefine returns an unknown value that the filter default and the test defined take for undefined.
func (s *Session) undefine(pos diag.Pos, name string) *values.Value {
	if s.undefined == nil {
		s.undefined = map[*values.Value]bool{}
	}
	v := partial.Unknown(pos, name)
	s.undefined[v] = true
	return v
}

// An Environment evaluates templates with Ansible's settings. Whatever it cannot evaluate is unknown, as package partial has it.
type Environment struct {
	*Session
	// Variable returns nil for one that is undefined.
	Variable func(name string, pos diag.Pos) *values.Value
	// Call supplies more functions, filters and tests. It returns nil where it has no answer.
	Call func(Call) *values.Value
}

// A Call is that of a function, or else of a filter, a test or a method, whose subject is the first argument.
type Call struct {
	Name  string
	Pos   diag.Pos
	Args  []*values.Value
	Named map[string]*values.Value
}

// Arg returns an argument by its place or its name, or nil.
func (c Call) Arg(i int, name string) *values.Value {
	if i < len(c.Args) {
		return c.Args[i]
	}
	return c.Named[name]
}

// IsTemplate reports whether a text has a tag.
func IsTemplate(text string) bool {
	return strings.Contains(text, "{{") || strings.Contains(text, "{%") || strings.Contains(text, "{#")
}

// Render returns the text that a template makes.
func (e Environment) Render(template *values.Value) *values.Value {
	return e.join(template.Pos(), e.output(template))
}

// Evaluate is like Render, but a template that writes just one value gives that value, with its type.
func (e Environment) Evaluate(template *values.Value) *values.Value {
	parts := e.output(template)
	if len(parts) == 1 {
		return parts[0]
	}
	filled := slices.DeleteFunc(slices.Clone(parts), func(v *values.Value) bool { return v.IsScalar() && strings.TrimSpace(v.Text()) == "" })
	if len(filled) == 1 && (filled[0].Kind() > values.String || filled[0].Kind() == values.Bool || partial.IsUnknown(filled[0])) {
		return filled[0]
	}
	return e.join(template.Pos(), parts)
}

func (e Environment) join(pos diag.Pos, parts []*values.Value) *values.Value {
	if !e.Note(e.Budget.SpendOn(parts...)) {
		return partial.Unknown(pos, "limit")
	}
	texts := make([]*values.Value, len(parts))
	for i, v := range parts {
		if v.IsSet() {
			texts[i] = Printed(v)
		}
	}
	return values.Concat(pos, texts...)
}

var settingsLine = regexp.MustCompile(`^#jinja2:.*\n`)

func (s *Session) parse(source string) *nodes.Template {
	root, done := s.parsed[source]
	if done || !s.Spend(len(source)/4) {
		return root
	}
	header := strings.NewReplacer(" ", "", `"`, "", "'", "").Replace(strings.ToLower(settingsLine.FindString(source)))
	settings := config.New()
	settings.KeepTrailingNewline = true
	settings.TrimBlocks = !strings.Contains(header, "trim_blocks:false")
	settings.LeftStripBlocks = strings.Contains(header, "lstrip_blocks:true")
	if !strings.Contains(header, "_string") && !strings.Contains(source, "\r") {
		root, _ = parse(source, settings, rewrite) // A template that cannot be parsed here is unknown.
	}
	if s.parsed == nil {
		s.parsed = map[string]*nodes.Template{}
	}
	s.parsed[source] = root
	return root
}

func (e Environment) output(template *values.Value) []*values.Value {
	if !IsTemplate(template.Text()) {
		return []*values.Value{template}
	}
	root := e.parse(template.Text())
	if root == nil {
		return []*values.Value{partial.Unknown(template.Pos(), "template")}
	}
	w := &writer{Environment: e, source: template.Sliceable(), changed: map[string]bool{}}
	return w.block(root.Nodes)
}

// A writer evaluates one template.
type writer struct {
	Environment
	source *values.Value
	// pos is that of the tag in hand.
	pos    diag.Pos
	locals []values.Field
	// unsure is the unknown condition of the branch in hand, if it has one.
	unsure *values.Value
	// changed are the variables that a method such as append has changed.
	changed map[string]bool
}

func (w *writer) slice(offset, length int) *values.Value {
	from := min(offset, len(w.source.Text()))
	return w.source.Slice(from, min(from+length, len(w.source.Text())))
}

func (w *writer) block(list []nodes.Node) []*values.Value {
	var parts []*values.Value
	for _, n := range list {
		if !w.Spend(1) {
			return []*values.Value{partial.Unknown(w.pos, "limit")}
		}
		parts = append(parts, w.statement(n)...)
	}
	return parts
}

func (w *writer) statement(node nodes.Node) []*values.Value {
	switch n := node.(type) {
	case *nodes.ControlStructureBlock:
		w.pos = w.slice(n.Location.Pos, 1).Pos()
		return w.statement(n.ControlStructure)
	case *nodes.Data:
		return w.data(n)
	case *statements.RawControlStructure:
		return []*values.Value{w.slice(n.Position().Pos, len(n.Position().Val))}
	case *nodes.Output:
		w.pos = w.slice(n.Start.Pos, 1).Pos()
		return []*values.Value{w.value(n.Expression)}
	case *assignment:
		v := w.value(n.value.Expression)
		w.locals = append(w.locals, values.F(n.Name.Name.Val, cmp.Or(w.unsure, v)))
	case *statements.IfControlStructure:
		return w.branches(n.Conditions, n.Wrappers)
	case *statements.ForControlStructure:
		return w.loop(n)
	}
	return nil
}

func (w *writer) data(n *nodes.Data) []*values.Value {
	text := trimmed(n)
	start := 0
	if n.Trim.Left {
		start = len(n.Data.Val) - len(strings.TrimLeft(n.Data.Val, " \r\n\t"))
	} else if n.RemoveFirstLineReturn && strings.HasPrefix(text, "\n") {
		start = 1
		text = text[1:]
	}
	if text == "" || !w.Spend(len(text)/partial.BytesPerStep) {
		return nil
	}
	return []*values.Value{w.slice(n.Data.Pos+start, len(text))}
}

func (w *writer) branches(conditions []nodes.Expression, bodies []*nodes.Wrapper) []*values.Value {
	switch {
	case len(bodies) == 0:
		return nil
	case len(conditions) == 0:
		return w.block(bodies[0].Nodes)
	}
	then := func() []*values.Value { return w.block(bodies[0].Nodes) }
	otherwise := func() []*values.Value { return w.branches(conditions[1:], bodies[1:]) }
	holds, unknown := Truth(w.value(conditions[0]))
	switch {
	case unknown != nil:
		return w.either(unknown, then, otherwise)
	case holds:
		return then()
	}
	return otherwise()
}

func (w *writer) either(condition *values.Value, branches ...func() []*values.Value) []*values.Value {
	outer := w.unsure
	w.unsure = condition
	var texts []string
	for _, branch := range branches {
		texts = append(texts, w.join(w.pos, branch()).Text())
	}
	w.unsure = outer
	if strings.TrimSpace(strings.Join(texts, "")) == "" {
		return []*values.Value{values.NewString(w.pos, texts[0])}
	}
	return []*values.Value{partial.EitherText(condition, texts...)}
}

func (w *writer) loop(n *statements.ForControlStructure) []*values.Value {
	outside := len(w.locals)
	defer func() { w.locals = w.locals[:outside] }()
	bind := func(item, loop *values.Value) {
		w.locals = append(w.locals[:outside], values.F(n.Key, item), values.F("loop", loop))
		if n.Value != "" {
			w.locals = append(w.locals, values.F(n.Key, w.item(item, values.NewInt(w.pos, 0))), values.F(n.Value, w.item(item, values.NewInt(w.pos, 1))))
		}
	}
	items, unknown := w.itemsOf(w.value(n.ObjectEvaluator))
	if n.IfCondition != nil {
		items = slices.DeleteFunc(slices.Clone(items), func(item *values.Value) bool {
			bind(item, item)
			holds, unsettled := Truth(w.value(n.IfCondition))
			unknown = cmp.Or(unknown, unsettled)
			return !holds
		})
	}
	if unknown != nil {
		bind(unknown, unknown)
		return w.either(unknown, func() []*values.Value { return w.block(n.BodyWrapper.Nodes) })
	}
	if len(items) == 0 && n.EmptyWrapper != nil {
		return w.block(n.EmptyWrapper.Nodes)
	}
	var parts []*values.Value
	for i := 0; i < len(items) && w.Spend(5); i++ {
		bind(items[i], treeOf(w.pos, map[string]any{"index": i + 1, "index0": i, "first": i == 0, "last": i == len(items)-1, "length": len(items)}))
		parts = append(parts, w.block(n.BodyWrapper.Nodes)...)
	}
	return parts
}

package ansible

import (
	"cmp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/jinja"
	"gpufleet.dev/gpufleet/internal/text/partial"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A gate is one condition of a task, within those of the blocks and includes around it. A nil gate is open.
type gate struct {
	outer *gate
	// text is the condition as it is written.
	text     string
	evaluate func() state
	known    *state
}

// A state says whether a task runs.
type state struct {
	// off says why it does not.
	off *diag.Note
	// byDefault is set if it is off for want of a variable, which -e may give.
	byDefault bool
	// unsure is the unknown value on which it depends.
	unsure *values.Value
}

func (g *gate) state() state { return g.given(nil) }

// given returns whether a task runs where the task behind the other gate does.
func (g *gate) given(other *gate) state {
	if g == nil || other.has(func(o *gate) bool { return o == g }) {
		return state{}
	}
	s := g.outer.given(other)
	if s.off != nil && !s.byDefault {
		return s
	}
	own := g.own()
	isImplied := g.text != "" && other.has(func(o *gate) bool { return o.text == g.text })
	switch {
	case isImplied && (own.off == nil || own.byDefault):
		return s
	case own.off != nil:
		own.unsure = s.unsure
		return own
	}
	s.unsure = cmp.Or(s.unsure, own.unsure)
	return s
}

func (g *gate) has(matches func(*gate) bool) bool {
	return g != nil && (matches(g) || g.outer.has(matches))
}

func (g *gate) own() state {
	if g.known == nil {
		s := g.evaluate()
		g.known = &s
	}
	return *g.known
}

func shut(pos diag.Pos, why string) *gate {
	return &gate{known: &state{off: &diag.Note{Pos: pos, Message: why}}}
}

func (s scope) unsure(pos diag.Pos, what string) scope {
	s.gate = &gate{outer: s.gate, evaluate: func() state { return state{unsure: partial.Unknown(pos, what)} }}
	return s
}

// guarded adds the keywords of a task, a block or a role that say whether it runs.
func (s scope) guarded(task *values.Value) scope {
	if slices.ContainsFunc(listOf(task.Get("tags")), func(tag *values.Value) bool { return tag.Text() == "never" }) {
		s = s.unsure(task.Pos(), "tags")
	}
	if once, _ := task.Get("run_once").Bool(); once && !s.first && s.host.name != "" {
		s.gate = shut(task.Pos(), "the task runs on another host")
	}
	return s.when(task.Get("when"))
}

func (s scope) when(conditions *values.Value) scope {
	for _, condition := range listOf(conditions) {
		at := s.now()
		s.gate = &gate{outer: s.gate, text: condition.Text(), evaluate: func() state { return at.test(condition) }}
	}
	return s
}

func (s scope) test(condition *values.Value) state {
	undefined := s.undefined
	v := condition
	if text := strings.TrimSpace(condition.Text()); condition.Kind() == values.String {
		if !strings.HasPrefix(text, "{{") {
			text = "{{ " + text + " }}"
		}
		v = s.environment().Evaluate(values.NewString(condition.Pos(), text))
	}
	holds, unknown := jinja.Truth(v)
	if holds || unknown != nil {
		return state{unsure: unknown}
	}
	note := diag.Notef(condition.Pos(), "the condition at %s:%d is false", condition.Pos().File, condition.Pos().Line)
	return state{off: &note, byDefault: s.undefined > undefined}
}

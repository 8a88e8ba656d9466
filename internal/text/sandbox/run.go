package sandbox

import (
	"fmt"
	"sync"
	"text/template"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A Library is a set of named templates that a chart's files may include. It is safe for concurrent use.
type Library struct {
	helpers []*Template

	mu sync.Mutex
	// idle keeps closed Runs for reuse, since they are expensive to set up. A sync.Pool would drop them at each garbage collection.
	idle []*Run
}

// NewLibrary returns a Library of the templates that the helpers define. If two have the same name, the later one wins.
func NewLibrary(helpers ...*Template) *Library { return &Library{helpers: helpers} }

// Natives are named templates that are written in Go.
type Natives map[string]func(data any) (string, error)

// A Run executes templates one after another. They all count against a single limit on work.
type Run struct {
	library *Library
	natives Natives
	workLimit
	// scope contains the named templates that the running template can include.
	scope *template.Template
	depth int
	// line is the template line of the action that is about to print.
	line int
}

// Start returns a Run that has done no work yet. The caller must Close it.
func (l *Library) Start(natives Natives) *Run {
	r := l.take()
	if r == nil {
		r = &Run{library: l}
		r.scope = template.New("").Option("missingkey=zero").Funcs(r.functions())
		for _, helper := range l.helpers {
			r.define(helper)
		}
	}
	r.natives = natives
	r.workLimit = workLimit{left: maxWork}
	return r
}

func (l *Library) take() (r *Run) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if last := len(l.idle) - 1; last >= 0 {
		r = l.idle[last]
		l.idle = l.idle[:last]
	}
	return r
}

// Close gives r back to its Library.
func (r *Run) Close() {
	r.library.mu.Lock()
	defer r.library.mu.Unlock()
	r.natives = nil
	r.library.idle = append(r.library.idle, r)
}

func (r *Run) define(t *Template) {
	for name, tree := range t.defined {
		template.Must(r.scope.AddParseTree(name, tree))
	}
}

// Execute runs t on data. An error is a *diag.InputError.
func (r *Run) Execute(t *Template, data any) (*Output, error) {
	// The templates that a file defines are visible only while that file runs.
	if len(t.defined) > 0 {
		defer func(outer *template.Template) { r.scope = outer }(r.scope)
		r.scope = template.Must(r.scope.Clone())
		r.define(t)
	}
	out := &Output{run: r, source: t}
	main := template.Must(r.scope.AddParseTree(t.main.Name, t.main))
	if err := main.Execute(out, data); err != nil {
		return nil, located(err, out.Pos(len(out.text)))
	}
	return out, nil
}

func (r *Run) include(name string, data any) (string, error) {
	named := r.scope.Lookup(name)
	if native := r.natives[name]; native != nil && named == nil {
		if err := r.spendOnTree(data, 0); err != nil {
			return "", err
		}
		return native(data)
	}
	if named == nil {
		return "", fmt.Errorf("no template is named %q", name)
	}
	return r.nested(func() (*Output, error) {
		out := &Output{run: r}
		if err := named.Execute(out, data); err != nil {
			return nil, located(err, diag.Pos{})
		}
		return out, nil
	})
}

func (r *Run) tpl(text string, data any) (string, error) {
	const setUp = 4096
	if err := r.spend(setUp + valueCost*float64(len(text))); err != nil {
		return "", err
	}
	t, err := Parse("", text)
	if err != nil {
		return "", err
	}
	return r.nested(func() (*Output, error) { return r.Execute(t, data) })
}

func (r *Run) nested(execute func() (*Output, error)) (string, error) {
	if r.depth == maxDepth {
		return "", fmt.Errorf("templates include each other deeper than the limit of %d levels", maxDepth)
	}
	r.depth++
	defer func() { r.depth-- }()
	out, err := execute()
	if err != nil {
		return "", err
	}
	return out.String(), nil
}

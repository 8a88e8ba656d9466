package helmfile

import (
	"cmp"
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/source/repo/gotemplate"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A renderer runs templates with the functions of helmfile's pkg/tmpl.
type renderer struct {
	d      *repo.Deployment
	engine *gotemplate.Engine
	// dir is where the paths of the running template begin.
	dir     string
	sources map[string]*gotemplate.Source
}

func newRenderer(d *repo.Deployment) *renderer {
	r := &renderer{d: d, sources: map[string]*gotemplate.Source{}}
	r.engine = gotemplate.New(gotemplate.Options{Strict: true, GetByPath: true, NoValue: "<no value>", Functions: map[string]gotemplate.Function{
		"setValueAtPath": setValueAtPath,
		"readFile":       r.onPath(r.readFile),
		"readDir":        r.onPath(r.readDir),
		"isFile":         r.onPath(exists(d.IsFile)),
		"isDir":          r.onPath(exists(d.IsDir)),
	}})
	return r
}

// enter makes dir that of the next template, and defines its helpers.
func (r *renderer) enter(dir string) {
	if r.dir == dir {
		return
	}
	r.dir = dir
	helpers, _ := r.d.Glob(dir, "_*.tpl")
	for _, path := range helpers {
		if source, err := r.source(path); err == nil {
			_ = r.engine.Define(source) // What a broken file would define is unknown.
		}
	}
}

func (r *renderer) source(path string) (*gotemplate.Source, error) {
	if r.sources[path] == nil {
		text, err := r.d.Text(path)
		if err != nil {
			return nil, err
		}
		r.d.Take(path)
		r.sources[path] = gotemplate.File(path, text)
	}
	return r.sources[path], nil
}

// data returns what a template of a state sees.
func (r *run) data(s *state) *values.Value {
	var pos diag.Pos
	orEmpty := func(v *values.Value) *values.Value { return values.Merge(values.NewMap(pos), v) }
	visible := orEmpty(s.visible())
	context := s.spec.Get("environments", r.environment, "kubeContext").Text()
	return values.NewMap(pos,
		values.F("Values", visible), values.F("StateValues", visible),
		values.F("Namespace", values.NewString(pos, s.spec.Get("namespace").Text())),
		values.F("Environment", values.NewMap(pos,
			values.F("Name", values.NewString(pos, r.environment)),
			values.F("KubeContext", values.NewString(pos, context)),
			values.F("Values", orEmpty(mergeValues(s.environment, s.overrides))),
		)),
	)
}

// valuesFile reads a file of values, which is a template if its name says so.
func (r *run) valuesFile(path string, data *values.Value) (*values.Value, error) {
	r.spend(diag.Pos{File: path}, fileCost)
	if filepath.Ext(path) != ".gotmpl" {
		r.d.Take(path)
		documents, err := r.d.Documents(path)
		return withoutReferences(values.Merge(documents...)), err
	}
	source, err := r.source(path)
	if err != nil {
		return nil, err
	}
	r.enter(filepath.Dir(path))
	tree, err := r.engine.Values(source, data)
	return withoutReferences(tree), err
}

// expand runs the strings of a tree as templates. One that fails is unknown.
func (r *renderer) expand(tree *values.Value, dir string, data func() *values.Value) *values.Value {
	expanded, _ := gotemplate.MapStrings(tree, func(text *values.Value) (*values.Value, error) {
		if !strings.Contains(text.Text(), "{{") {
			return text, nil
		}
		r.enter(dir)
		if result, err := r.engine.String(gotemplate.Inline(text), data()); err == nil {
			return result, nil
		}
		return helm.Unknown(text.Pos(), "a template that fails"), nil
	})
	return expanded
}

// reference matches what vals fetches from a store of secrets.
var reference = regexp.MustCompile(`ref\+[a-z0-9]+://[^+\s"']*\+?`)

func withoutReferences(tree *values.Value) *values.Value {
	if tree.Kind() != values.String {
		return tree.Rewrite(withoutReferences)
	}
	if !reference.MatchString(tree.Text()) {
		return tree
	}
	return values.NewString(tree.Pos(), reference.ReplaceAllLiteralString(tree.Text(), helm.UnknownText("a secret")))
}

// listed are the lists of a state whose entries are known or unknown one by one.
var listed = []string{"releases", "helmfiles"}

// cut makes an object of each release and each helmfile of a document, and one of the rest.
func cut(document *values.Value) []*values.Value {
	piece := func(kind, name string, content *values.Value) *values.Value {
		pos := content.Pos()
		metadata := values.NewMap(pos, values.F("name", values.NewString(pos, name)))
		return values.NewMap(pos, values.F("kind", values.NewString(pos, kind)), values.F("metadata", metadata), values.F("content", content))
	}
	var pieces []*values.Value
	for _, key := range listed {
		for _, entry := range itemsOf(document.Get(key)) {
			if key == "helmfiles" && entry.Kind() == values.String {
				entry = values.NewMap(entry.Pos(), values.F("path", entry))
			}
			pieces = append(pieces, piece(key, entry.Get("name").String()+entry.Get("path").String()+entry.Get("inherit").String(), entry))
		}
		document = document.Without(key)
	}
	return append(pieces, piece("", "", document))
}

// join undoes cut. An entry that only may be there is installed on an unknown condition.
func join(pieces []gotemplate.Document) *values.Value {
	var spec *values.Value
	lists := map[string][]*values.Value{}
	for _, piece := range pieces {
		content := piece.Tree.Get("content")
		key := piece.Tree.Get("kind").Text()
		if key == "" && content.Kind() == values.Map {
			spec = mergeSpecs(spec, content, appendLists)
		}
		if piece.Maybe && content.Kind() == values.Map && content.Get("installed").Text() != "false" {
			content = content.With([]string{"installed"}, helm.Unknown(content.Pos(), "a condition of the template"))
		}
		if key == "" && content.IsPlaceholder() {
			key = "releases"
		}
		lists[key] = append(lists[key], content)
	}
	for _, key := range listed {
		if len(lists[key]) > 0 {
			spec = spec.With([]string{key}, values.NewList(lists[key][0].Pos(), lists[key]...))
		}
	}
	return spec
}

func (r *renderer) spec(source *gotemplate.Source, dir string, data *values.Value) (*values.Value, error) {
	r.enter(dir)
	pieces, err := r.engine.Pieces(source, data, cut)
	return join(pieces), err
}

func plainSpec(text *values.Value) (*values.Value, error) {
	documents, err := text.Documents()
	var pieces []gotemplate.Document
	for _, document := range documents {
		err = cmp.Or(err, document.CheckPasted())
		for _, piece := range cut(document) {
			pieces = append(pieces, gotemplate.Document{Tree: piece})
		}
	}
	return join(pieces), err
}

var errArguments = errors.New("a function has the wrong number of arguments")

func setValueAtPath(args ...*values.Value) (*values.Value, error) {
	if len(args) != 3 {
		return nil, errArguments
	}
	if args[0].IsPlaceholder() {
		return args[0], nil
	}
	keys := strings.Split(args[0].Text(), ".")
	return mergeValues(args[2].Without(keys...), values.Nest(keys, args[1])), nil
}

// onPath returns a function of one path, which is unknown outside the given files.
func (r *renderer) onPath(f func(name *values.Value, path string) (*values.Value, error)) gotemplate.Function {
	return func(args ...*values.Value) (*values.Value, error) {
		if len(args) != 1 {
			return nil, errArguments
		}
		name := args[0]
		path, given := r.d.Path(filepath.Join(r.dir, filepath.FromSlash(name.Text())))
		if name.IsPlaceholder() || filepath.IsAbs(name.Text()) || !given && !r.d.Covers(path) {
			return helm.Unknown(name.Pos(), "a file that was not given"), nil
		}
		return f(name, path)
	}
}

func exists(is func(path string) bool) func(*values.Value, string) (*values.Value, error) {
	return func(name *values.Value, path string) (*values.Value, error) {
		return values.NewBool(name.Pos(), is(path)), nil
	}
}

func (r *renderer) readFile(name *values.Value, path string) (*values.Value, error) {
	if !r.d.IsFile(path) {
		return helm.Unknown(name.Pos(), "a file that was not given"), nil
	}
	// A helmfile that bootstraps a cluster borrows the values of objects that something else goes on to apply.
	if len(r.d.Objects(path)) == 0 {
		r.d.Take(path)
	}
	text, err := r.d.Text(path)
	return values.FileText(path, text), err
}

func (r *renderer) readDir(name *values.Value, path string) (*values.Value, error) {
	var names []string
	for _, file := range slices.DeleteFunc(r.d.List(path), r.d.IsDir) {
		names = append(names, filepath.Join(name.Text(), filepath.Base(file)))
	}
	return values.NewStrings(name.Pos(), names), nil
}

package policystack

import (
	"errors"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/sandbox"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

const (
	libraryName = "policy-library"
	// declaringMajor is the version of the library as which the older ones are rendered too.
	declaringMajor = 3
	// discoveringMajor is the version that finds policies among the converters, and the newest that is understood.
	discoveringMajor = 4
)

// An Element is one chart on top of the policy library.
type Element struct {
	// name is the name of the element's directory.
	name, dir   string
	isLifecycle bool
	chart       chart
	defaults    *values.Value
	// keys are the keys under stack that the element reads. Only lifecycle has more than one.
	keys         []string
	defaultLists map[string]defaultLists

	files   sandbox.Files
	library *sandbox.Library
	// mains are the files in templates/ that do more than call the library.
	mains           []*sandbox.Template
	converters      map[string]func() (*sandbox.Template, error)
	mayChangeValues bool
	// discovered are the names of the templates that version 4 finds in converters/, by policy.
	discovered map[string][]string
	// literals are the built-in element's objects, which it has instead of converters.
	literals map[string][]Object

	// report contains the problems that apply to every cluster. A broken element is not rendered.
	report
	broken bool
}

// A chart is the part of a Chart.yaml that matters here.
type chart struct {
	name string
	tree *values.Value
	// library is the version of policy-library, whose first number is major.
	library *values.Value
	major   int
	// hasSchema is set if Helm validates the values against the library's schema.
	hasSchema bool
}

func newElement(dir string, files sandbox.Files, isLifecycle bool) (*Element, error) {
	e := &Element{name: filepath.Base(dir), dir: dir, files: files, isLifecycle: isLifecycle}
	e.fallback = e.start("Chart.yaml")
	tree, err := e.readValues("Chart.yaml")
	if err != nil {
		return nil, err
	}
	e.defaults, err = e.readValues("values.yaml")
	if err != nil {
		return nil, err
	}
	e.readChart(tree)
	if e.problems.Err() == nil {
		e.readTemplates()
		if e.discovers() {
			e.discover()
		}
		e.readDefaultLists()
		e.lintStackKey()
	}
	e.broken = e.problems.Err() != nil
	return e, nil
}

// start returns where one of the element's files begins.
func (e *Element) start(name string) diag.Pos {
	return diag.Pos{File: filepath.Join(e.dir, filepath.FromSlash(name)), Line: 1, Column: 1}
}

func (e *Element) text(name string) (string, error) {
	text, err := e.files.Get(name)
	if err != nil {
		return "", &diag.InputError{Pos: e.start(name), Err: err}
	}
	return strings.ReplaceAll(text, "\r\n", "\n"), nil
}

func (e *Element) readValues(name string) (*values.Value, error) {
	text, err := e.text(name)
	if err != nil {
		return nil, err
	}
	tree, err := values.ParseLayers(e.start(name), []byte(text))
	secret.Learn(tree)
	return tree, err
}

var firstNumber = regexp.MustCompile(`[0-9]+`)

func (e *Element) readChart(tree *values.Value) {
	c := &e.chart
	c.tree = tree
	c.name = tree.Get("name").Text()
	for _, dependency := range tree.Get("dependencies").Items() {
		if dependency.Get("name").Text() == libraryName {
			c.library = dependency.Get("version")
			c.hasSchema = dependency.Get("alias").Text() == "stack"
		}
	}
	c.major, _ = strconv.Atoi(firstNumber.FindString(c.library.Text()))
	e.keys = []string{stackKey(c.name)}
	if e.isLifecycle || c.name == "" {
		e.keys = e.defaults.Get("stack").Keys()
	}
	switch {
	case c.name == "":
		e.fatalf(RenderFailed, tree.Pos(), "element %s needs a Chart.yaml with a name", e.name)
	case c.major == 0:
		e.fatalf(RenderFailed, c.library.Pos().Or(tree.Locate("dependencies")), "element %s depends on no version of %s", e.name, libraryName).
			fixf("list %s under dependencies, with a version such as ^4.0.0", libraryName)
	case c.major > discoveringMajor:
		e.fatalf(RenderFailed, c.library.Pos(), "element %s needs %s %s; gpufleet renders versions 1 to %d",
			e.name, libraryName, c.library.Text(), discoveringMajor).
			fixf("use a release of the element that is written for version %d", discoveringMajor)
	}
}

// stackKey returns a chart's name in camel case.
func stackKey(chart string) string {
	var key []rune
	begins := true
	for _, r := range chart {
		if begins {
			r = unicode.ToUpper(r)
		}
		begins = !unicode.IsLetter(r) && !unicode.IsDigit(r)
		if r != '-' && r != '_' {
			key = append(key, r)
		}
	}
	if len(key) > 0 {
		key[0] = unicode.ToLower(key[0])
	}
	return string(key)
}

var onlyRenders = regexp.MustCompile(`^\s*\{\{-?\s*include "policy-library\.render" [.$]\s*-?\}\}\s*$`)

func (e *Element) readTemplates() {
	e.converters = map[string]func() (*sandbox.Template, error){}
	var helpers []*sandbox.Template
	renderOnly := 0
	for _, name := range slices.Sorted(maps.Keys(e.files)) {
		parse := sync.OnceValues(func() (*sandbox.Template, error) {
			text, err := e.text(name)
			if err != nil {
				return nil, err
			}
			return sandbox.Parse(e.start(name).File, text)
		})
		folder, _, _ := strings.Cut(name, "/")
		if folder == "converters" {
			e.converters[name] = parse
		}
		if folder == "converters" || folder == "templates" {
			e.mayChangeValues = e.mayChangeValues || sandbox.MayChangeData(e.files[name])
		}
		if base := path.Base(name); folder != "templates" || base == "NOTES.txt" || base[0] == '.' {
			continue
		}
		t, err := parse()
		if err != nil {
			e.failed(e.name, err)
			continue
		}
		helpers = append(helpers, t)
		if path.Base(name)[0] != '_' {
			e.mains = append(e.mains, t)
		}
		if onlyRenders.MatchString(e.files[name]) {
			renderOnly++
		}
	}
	e.library = sandbox.NewLibrary(helpers...)
	if len(e.mains) == 1 && renderOnly == 1 {
		e.mains = nil
	}
}

// failed reports an error in one of an element's templates, at the position that the error gives.
func (r *report) failed(element string, err error) {
	var pos diag.Pos
	if at := (*diag.InputError)(nil); errors.As(err, &at) {
		pos = at.Pos
		err = at.Err
	}
	r.fatalf(RenderFailed, pos, "element %s: %v", element, err)
}

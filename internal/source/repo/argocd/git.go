package argocd

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func (s *set) git(generator *values.Value) ([]*values.Value, error) {
	items := generator.Get("directories")
	isDirectories := len(listed(items)) > 0
	if !isDirectories {
		items = generator.Get("files")
	}
	top, names, complete := s.gitPaths(generator, items, isDirectories)
	var sets []*values.Value
	if !complete {
		sets = append(sets, unknownParameters(items.Pos(), "a parameter from files that were not given"))
	}
	for _, name := range names {
		if isDirectories {
			sets = append(sets, s.pathParameters(generator, name, ""))
			continue
		}
		contents, err := s.contents(s.filesAt(top, []string{name})[0])
		if err != nil {
			return nil, err
		}
		for _, content := range contents {
			sets = append(sets, values.Merge(s.inStyle(content.Without(s.pathKey(generator))), s.pathParameters(generator, path.Dir(name), path.Base(name))))
		}
	}
	return s.withValues(generator, sets)
}

// gitPaths returns the paths from the top that a generator's items match, sorted, and whether those are all.
func (s *set) gitPaths(generator, items *values.Value, isDirectories bool) (top string, names []string, complete bool) {
	for _, item := range items.Items() {
		if dir, found := s.top(generator, rootOf(item.Get("path").Text())); found && top == "" {
			top = dir
		}
	}
	if top == "" {
		return "", nil, false
	}
	complete = true
	var excluded []string
	for _, item := range items.Items() {
		pattern := item.Get("path")
		var matches []string
		switch {
		case pattern.IsPlaceholder():
			complete = false
		case isDirectories:
			matches = s.directories(top, pattern.Text())
		default:
			matches = matching(acrossSlashes(path.Clean(pattern.Text())), s.namesBelow(top, fixedPrefix(pattern.Text())))
		}
		if exclude, _ := item.Get("exclude").Bool(); exclude {
			excluded = append(excluded, matches...)
		} else {
			names = append(names, matches...)
		}
	}
	slices.Sort(names)
	return top, slices.DeleteFunc(slices.Compact(names), func(name string) bool { return slices.Contains(excluded, name) }), complete
}

// rootOf returns the first directory of a pattern, by which its repository is recognised.
func rootOf(pattern string) string {
	first, _, _ := strings.Cut(fixedPrefix(pattern), "/")
	return first
}

// contents returns the maps in a file of parameters. An empty file has one.
func (s *set) contents(file string) ([]*values.Value, error) {
	documents, err := s.Documents(file)
	if len(documents) == 0 {
		return []*values.Value{values.NewMap(diag.Pos{File: file, Line: 1})}, err
	}
	// A generator may look for Chart.yaml or kustomization.yaml only to find the folders.
	if documents[0].Get("apiVersion") == nil && !strings.HasPrefix(path.Base(file), "kustomization.") {
		s.d.Take(file)
	}
	if documents[0].Kind() == values.List {
		return documents[0].Items(), nil
	}
	return documents[:1], nil
}

// pathKey is the parameter under which a generator describes the path.
func (s *set) pathKey(generator *values.Value) string {
	if prefix := generator.Get("pathParamPrefix").Text(); prefix != "" {
		return prefix
	}
	return "path"
}

func (s *set) pathParameters(generator *values.Value, dir, filename string) *values.Value {
	// They are written nowhere, so what is made from them has the line of the template.
	text := func(value string) *values.Value { return values.NewString(diag.Pos{}, value) }
	fields := []values.Field{values.F("basename", text(path.Base(dir))), values.F("basenameNormalized", normalized(text(path.Base(dir))))}
	if filename != "" {
		fields = append(fields, values.F("filename", text(filename)), values.F("filenameNormalized", normalized(text(filename))))
	}
	keys := []string{"path"}
	if prefix := generator.Get("pathParamPrefix").Text(); prefix != "" {
		keys = []string{prefix, "path"}
	}
	segments := strings.Split(dir, "/")
	if s.isGo {
		fields = append(fields, values.F("path", text(dir)), values.F("segments", values.NewStrings(diag.Pos{}, segments)))
		return values.Nest(keys, values.NewMap(generator.Pos(), fields...))
	}
	name := strings.Join(keys, ".")
	flat := append(flattened(values.Nest(keys, values.NewMap(generator.Pos(), fields...))).Fields(), values.F(name, text(dir)))
	for i, segment := range segments {
		flat = append(flat, values.F(name+"["+strconv.Itoa(i)+"]", text(segment)))
	}
	return values.NewMap(generator.Pos(), flat...)
}

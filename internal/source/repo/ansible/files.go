package ansible

import (
	"cmp"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/partial"
	"gpufleet.dev/gpufleet/internal/text/values"
)

var unknownPart = regexp.MustCompile(`\$\{[^}]*\}`)

// find returns the file or directory that a task means by a name, looking in the folder of its kind first.
// For a pattern, or a name with an unknown part, it returns all that match.
func (s scope) find(name *values.Value, folder string) []string {
	pattern := filepath.FromSlash(unknownPart.ReplaceAllString(name.Text(), "*"))
	if pattern == "" || partial.IsUnknown(name) {
		return nil
	}
	var places []string
	for _, dir := range slices.Backward(s.dirs) {
		places = append(places, filepath.Join(dir, folder, pattern), filepath.Join(dir, pattern))
	}
	if filepath.IsAbs(pattern) {
		places = nil
	}
	s.Spend(searchSteps * len(places))
	// A path that was made from playbook_dir or role_path is already that of the file.
	for _, place := range append(places, pattern) {
		if found := s.matching(filepath.Clean(place)); len(found) > 0 {
			return found
		}
	}
	return nil
}

func (s scope) matching(pattern string) []string {
	if found, given := s.Path(pattern); given {
		return []string{found}
	}
	if !strings.Contains(pattern, "*") || pattern == filepath.Dir(pattern) {
		return nil
	}
	var found []string
	for _, dir := range s.matching(filepath.Dir(pattern)) {
		for _, path := range s.List(dir) {
			if matches, _ := filepath.Match(filepath.Base(pattern), filepath.Base(path)); matches && s.Spend(1) {
				found = append(found, path)
			}
		}
	}
	return found
}

func (s scope) firstFound(terms *values.Value) *values.Value {
	for _, term := range listOf(terms) {
		for _, name := range listOf(cmp.Or(term.Get("files"), term)) {
			if partial.IsOpen(name) {
				return name
			}
			for _, folder := range []string{"vars", "tasks", "files", "templates"} {
				if found := s.find(name, folder); len(found) > 0 {
					return values.NewString(name.Pos(), found[0])
				}
			}
		}
	}
	return partial.Unknown(terms.Pos(), "first_found")
}

// source returns the text of a file of the repository, rendered if it is a template. It is unknown if the file was not given.
func (s scope) source(name *values.Value, isTemplate bool) *values.Value {
	folder := "files"
	if isTemplate {
		folder = "templates"
	}
	found := s.find(name, folder)
	s.read = append(s.read, found...)
	if partial.IsOpen(name) || len(found) != 1 {
		return partial.Unknown(name.Pos(), strings.Trim(path.Base(name.Text()), "${}"))
	}
	content, err := s.Text(found[0])
	if err != nil || !s.Spend(len(content)/partial.BytesPerStep) || strings.HasPrefix(string(content), "$ANSIBLE_VAULT") {
		return partial.Unknown(name.Pos(), filepath.Base(found[0]))
	}
	text := partial.File(found[0], content)
	if isTemplate {
		return s.environment().Render(text)
	}
	return text
}

// A written file is one that a task has put on a host.
type written struct {
	path    string
	gate    *gate
	content func() *values.Value
}

func (s scope) write(name string, content func() *values.Value) {
	s.written = append(s.written, written{path.Clean(name), s.gate, content})
}

// onHost returns the text of a file that a module or a command reads: one that a task wrote, or else one of the repository.
func (s scope) onHost(name *values.Value) *values.Value {
	var text *values.Value
	s.Spend(len(s.written) / partial.BytesPerStep)
	for _, w := range s.written {
		isRelative := !path.IsAbs(name.Text()) && strings.HasSuffix(w.path, "/"+path.Clean(strings.TrimPrefix(name.Text(), "~/")))
		if w.path != path.Clean(name.Text()) && !isRelative {
			continue
		}
		state := w.gate.given(s.gate)
		content := w.content()
		switch {
		case state.off != nil && (text != nil || s.gate.state().off == nil):
			continue
		case text != nil && state.unsure != nil && content.Text() != text.Text():
			text = eitherDocument(state.unsure, content, text)
		default:
			text = content
		}
	}
	if text == nil {
		return s.source(name, false)
	}
	return text
}

func eitherDocument(condition, a, b *values.Value) *values.Value {
	first, _ := a.Documents()
	second, _ := b.Documents()
	if len(first) != 1 || len(second) != 1 {
		return condition
	}
	return values.Embed(partial.Either(condition, first[0], second[0]))
}

// manifestsFolder matches where K3s and RKE2 apply every file.
var manifestsFolder = regexp.MustCompile(`/server/manifests/.*\.(ya?ml|json)$|^\$\{[^}]*manifest[^}]*\}/.*\.(ya?ml|json)$`)

func (s scope) copyFile(t task) {
	dest := s.arg(t, "dest").Text()
	put := func(name string, content func() *values.Value) {
		s.write(name, content)
		if manifestsFolder.MatchString(name) {
			s.applyText(content(), nil)
		}
	}
	src := s.arg(t, "src")
	if src == nil {
		put(dest, func() *values.Value { return asText(s.arg(t, "content")) })
		return
	}
	if found := s.find(src, "files"); len(found) == 1 && s.IsDir(found[0]) {
		if !strings.HasSuffix(src.Text(), "/") {
			dest = path.Join(dest, filepath.Base(found[0]))
		}
		for _, file := range s.Below(found[0]) {
			below, _ := filepath.Rel(found[0], file)
			s.Spend(1)
			put(path.Join(dest, filepath.ToSlash(below)), func() *values.Value { return s.source(values.NewString(src.Pos(), file), false) })
		}
		return
	}
	content := func() *values.Value { return s.source(src, t.module == "template") }
	put(dest, content)
	if path.Ext(dest) == "" {
		put(path.Join(dest, path.Base(src.Text())), content)
	}
}

func asText(v *values.Value) *values.Value {
	if v.Kind() >= values.List {
		return values.Embed(v)
	}
	return cmp.Or(v, values.NewString(v.Pos(), ""))
}

// editFile records a file whose content a task changes, or fetches from elsewhere.
func (s scope) editFile(t task) {
	if name := s.arg(t, "path", "dest"); name != nil {
		s.spoil(name)
	}
}

func (s scope) spoil(name *values.Value) {
	s.write(name.Text(), func() *values.Value { return partial.Unknown(name.Pos(), path.Base(name.Text())) })
}

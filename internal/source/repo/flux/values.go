package flux

import (
	"cmp"
	"regexp"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/source/repo/kustomize"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// readValues follows ChartValuesFromReferences of fluxcd/pkg's chartutil/values.go.
func (r *release) readValues(spec *values.Value) {
	inline := spec.Get("values")
	first := len(r.Layers)
	for _, entry := range spec.Get("valuesFrom").Items() {
		text, missing := r.text(entry)
		if text == nil && missing == "" {
			continue
		}
		switch {
		case entry.Get("targetPath").Text() != "":
			earlier := (&helm.Release{Layers: r.Layers[first:]}).Merge()
			r.Layers = append(r.Layers, helm.Inline(inline))
			for _, layer := range r.assignments(entry, text) {
				r.Layers = append(r.Layers, layer)
				inline = writtenThrough(inline, earlier, layer)
			}
		case text == nil:
			r.Layers = append(r.Layers, helm.Missing(entry.Pos(), "%s", missing))
		default:
			r.Layers = append(r.Layers, r.document(entry.Get("kind").Text(), text))
		}
	}
	r.Layers = append(r.Layers, helm.Inline(inline))
}

func valuesKey(entry *values.Value) string {
	return cmp.Or(entry.Get("valuesKey").Text(), "values.yaml")
}

// text returns what an entry of valuesFrom names, or else why that is missing. It returns neither for an entry that Flux skips.
func (r *release) text(entry *values.Value) (text *values.Value, missing string) {
	ref := dataRef(entry, r.Home)
	optional := isTrue(entry.Get("optional"))
	object := r.d.Find(ref)
	if hashed := entry.Get(kustomize.GeneratedAs); object == nil && hashed != nil && !optional {
		r.refuse(entry.Locate("name"), "valuesFrom names %s, which Kustomize generates as %s; set disableNameSuffixHash, or add a nameReference to the kustomization's configurations", ref, hashed.Text())
		ref.Name = hashed.Text()
		object = r.d.Find(ref)
	}
	key := valuesKey(entry)
	entries := data(object)
	// A snapshot keeps only some keys, and an empty object is often filled in by another controller.
	showsAllKeys := !r.d.Live && len(entries.Fields()) > 0 && !helm.HasUnknownKeys(entries) && !entry.Get("valuesKey").IsPlaceholder()
	switch text := entries.Get(key); {
	case object == nil && isSkipped(r.d, entry, r.Home):
		return nil, ""
	case object == nil && r.d.MayHave(ref):
		return nil, "there are several of " + ref.String() + ", and nothing shows which the cluster has"
	case object == nil:
		return nil, ref.String() + " was not given"
	case text != nil:
		return text, ""
	case showsAllKeys && optional:
		return nil, ""
	case showsAllKeys:
		r.refuse(entry.Locate("valuesKey"), "%s has no key %s; set valuesKey to one of %s", ref, key, diag.List(entries.Keys()))
	}
	return nil, "the key " + key + " of " + ref.String() + " was not given"
}

func (r *release) refuse(pos diag.Pos, format string, args ...any) {
	r.refusals = append(r.refusals, diag.Notef(pos, format, args...))
}

// document returns the layer of a file of values. Flux decrypts one that SOPS has encrypted, whose keys may still show.
func (r *release) document(kind string, text *values.Value) helm.Layer {
	layer, err := repo.ValuesIn(kind, text)
	r.err = cmp.Or(r.err, err)
	if layer.Tree.Get("sops") == nil {
		return layer
	}
	layer.Tree = layer.Tree.Without("sops")
	if layer.Tree.Get("data").IsPlaceholder() {
		return helm.Missing(text.Pos(), "the values are encrypted")
	}
	return layer
}

var (
	// field matches the text up to the next comma that no backslash escapes.
	field   = regexp.MustCompile(`(?s)(?:\\.|[^\\,])+`)
	escaped = regexp.MustCompile(`(?s)\\(.)`)
)

// assignments returns the layers of an entry with a targetPath, whose text Flux parses as Helm's --set does.
func (r *release) assignments(entry, text *values.Value) []helm.Layer {
	a := helm.Assignment{Pos: text.Pos(), Path: entry.Get("targetPath").Text(), Text: text.Text()}
	isHidden := entry.Get("kind").Text() == "Secret" && repo.MayBeCredential(a.Path, text)
	if text == nil || isHidden || text.IsPlaceholder() && !strings.Contains(a.Text, "\n") {
		a.Pos = entry.Pos()
		a.Text = secret.Removed
		if ref := dataRef(entry, ""); ref.Kind == "Secret" {
			a.Text = values.SecretScheme + ref.Name + "/" + valuesKey(entry)
		}
		return []helm.Layer{{Set: &a}}
	}
	// The charts print such a value without quotes, so the newline at the end of a file is lost.
	if line := strings.TrimSuffix(a.Text, "\n"); !strings.Contains(line, "\n") {
		a.Text = line
	}
	a.AsString = isTrue(entry.Get("literal"))
	if a.AsString {
		return []helm.Layer{withLines(a, text)}
	}
	if len(a.Text) > 0 && a.Text[0] == a.Text[len(a.Text)-1] && strings.ContainsAny(a.Text[:1], `"'`) {
		a.Text = strings.Trim(a.Text, `"'`)
		a.AsString = true
	}
	if strings.HasPrefix(a.Text, "{") {
		return []helm.Layer{{Set: &a}}
	}
	var layers []helm.Layer
	for _, part := range field.FindAllString(a.Path+"="+a.Text, -1) {
		path, value, assigns := strings.Cut(part, "=")
		if !assigns {
			r.refuse(a.Pos, "the value for the targetPath %s has a comma, at which Flux splits it; set literal: true, or write \\,", a.Path)
			return []helm.Layer{withLines(a, text)}
		}
		set := helm.Assignment{Pos: a.Pos, Path: path, Text: escaped.ReplaceAllString(value, "$1"), AsString: a.AsString}
		layers = append(layers, withLines(set, text))
	}
	return layers
}

// withLines returns the layer of an assignment. If that is all of a text, the value keeps the text's own lines.
func withLines(a helm.Assignment, text *values.Value) helm.Layer {
	shape, err := (*values.Value)(nil).Set(a.Pos, a.Path, "", true)
	keys, end := keysOf(shape)
	isText := strings.Contains(a.Text, "\n") || a.AsString
	if err != nil || end.Kind() == values.List || !isText {
		return helm.Layer{Set: &a}
	}
	if a.Text != text.Text() {
		text = values.NewString(a.Pos, a.Text)
	}
	return helm.Layer{Tree: values.Nest(keys, text)}
}

// keysOf returns the keys that lead through the maps of one assignment, and what follows them.
func keysOf(tree *values.Value) (keys []string, end *values.Value) {
	for len(tree.Fields()) > 0 {
		keys = append(keys, tree.Fields()[0].Key)
		tree = tree.Fields()[0].Value
	}
	return keys, tree
}

// writtenThrough returns the inline values after an assignment. Flux's MergeMaps does not copy a list, or a map that only the
// inline values have, so an assignment below one changes those values themselves, and is not undone when they are merged last.
func writtenThrough(inline *values.Value, earlier helm.Merged, assignment helm.Layer) *values.Value {
	merge := func(layers ...helm.Layer) *values.Value { return (&helm.Release{Layers: layers}).Merge().All }
	keys, end := keysOf(merge(assignment))
	if len(keys) == 0 {
		return inline
	}
	written := merge(helm.Inline(inline), assignment)
	isItem := end.Kind() == values.List && assignment.Set != nil && strings.Contains(assignment.Set.Path, "[")
	if isItem && len(end.Items()) <= len(inline.Get(keys...).Items()) {
		return written
	}
	for i := 1; i < len(keys); i++ {
		if inline.Get(keys[:i]...).Kind() != values.Map || earlier.All.Get(keys[:i]...).Kind() == values.Map {
			continue
		}
		if len(earlier.Missing) > 0 && inline.Get(keys...) != nil {
			return inline.With(keys, helm.Unknown(end.Pos(), "values or targetPath"))
		}
		return written
	}
	return inline
}

package kustomize

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// PostRender makes unknown the values of a release that patches of its output can override. They are a list, as in a kustomization.
func PostRender(r *helm.Release, patches *values.Value) {
	for _, entry := range patches.Items() {
		documents, err := documentsIn(entry.Get("patch"))
		if err != nil {
			documents = []*values.Value{nil}
		}
		for _, body := range documents {
			r.Patches = append(r.Patches, patch{entry, body}.overChart())
		}
	}
}

// A patch is an entry of patches, with one of its documents: an object, a list of JSON operations, or nil if it cannot be read.
type patch struct{ entry, body *values.Value }

func (p patch) target() *values.Value { return p.entry.Get("target") }

// ref returns the patterns that select the objects to patch.
func (p patch) ref() repo.Ref {
	if !p.target().IsSet() {
		return repo.RefOf(p.body)
	}
	return selected(p.target())
}

func selected(selector *values.Value) repo.Ref {
	return repo.Ref{Group: selector.Get("group").Text(), Kind: selector.Get("kind").Text(), Name: selector.Get("name").Text()}
}

// source returns what a patch writes, in the shape of an object.
func (p patch) source() *values.Value {
	if p.body.Kind() != values.List {
		return p.body
	}
	var source *values.Value
	for _, operation := range p.body.Items() {
		source = join(source, nest(pointer(operation.Get("path")), operation.Get("value")))
	}
	return source
}

// join is like values.Merge, and appends lists.
func join(a, b *values.Value) *values.Value {
	switch {
	case a.Kind() == values.List && b.Kind() == values.List:
		return values.NewList(a.Pos(), slices.Concat(a.Items(), b.Items())...)
	case a.Kind() == values.Map && b.Kind() == values.Map:
		for _, f := range b.Fields() {
			a = a.With([]string{f.Key}, join(a.Get(f.Key), f.Value))
		}
		return a
	}
	return cmp.Or(b, a)
}

var unescapePointer = strings.NewReplacer("~1", "/", "~0", "~")

// pointer splits a JSON pointer.
func pointer(path *values.Value) []string {
	elements := strings.Split(path.Text(), "/")[1:]
	for i, element := range elements {
		elements[i] = unescapePointer.Replace(element)
	}
	return elements
}

// isItem reports whether an element of a JSON pointer or of a field path selects items of a list.
func isItem(element string) bool {
	_, err := strconv.Atoi(element)
	return err == nil || element == "-" || element == "*" || strings.HasPrefix(element, "[")
}

// nest returns v inside the maps and lists of a path.
func nest(path []string, v *values.Value) *values.Value {
	if v == nil {
		return nil
	}
	for _, element := range slices.Backward(path) {
		if isItem(element) {
			v = values.NewList(v.Pos(), v)
		} else {
			v = values.Nest([]string{element}, v)
		}
	}
	return v
}

// editAt returns the edit that sets v at a path, up to the path's first list.
func editAt(path []string, v *values.Value) helm.Edit {
	i := slices.IndexFunc(path, isItem)
	if i < 0 {
		return helm.Edit{Path: path, Value: v}
	}
	if i == len(path)-1 && !v.IsSet() {
		return helm.Edit{Path: path[:i]}
	}
	return helm.Edit{Path: path[:i], Value: nest(path[i:], v)}
}

// overChart describes the patch to a release whose output it changes.
func (p patch) overChart() helm.Patch {
	ref := p.ref()
	described := helm.Patch{Pos: p.entry.Pos(), Kind: ref.Kind, Name: ref.Name}
	if p.body.Kind() != values.List {
		described.Edits = mergeEdits(nil, p.body)
	}
	for _, operation := range p.body.Items() {
		path := operation.Get("path")
		switch removed := values.NewNull(path.Pos()); operation.Get("op").Text() {
		case "test":
		case "remove":
			described.Edits = append(described.Edits, editAt(pointer(path), removed))
		case "move":
			described.Edits = append(described.Edits, editAt(pointer(operation.Get("from")), removed), editAt(pointer(path), nil))
		default:
			described.Edits = append(described.Edits, editAt(pointer(path), operation.Get("value")))
		}
	}
	return described
}

func mergeEdits(path []string, v *values.Value) []helm.Edit {
	if v.Kind() != values.Map || v.Get("$patch") != nil {
		return []helm.Edit{{Path: path, Value: v}}
	}
	var edits []helm.Edit
	for _, f := range v.Fields() {
		if len(path) > 0 || !slices.Contains([]string{"apiVersion", "kind", "metadata"}, f.Key) {
			edits = append(edits, mergeEdits(append(slices.Clip(path), f.Key), f.Value)...)
		}
	}
	return edits
}

// pathOrPatch turns an entry of patchesStrategicMerge into one of patches.
func pathOrPatch(entry *values.Value) *values.Value {
	if strings.ContainsAny(entry.Text(), "\n{") {
		return values.Nest([]string{"patch"}, entry)
	}
	return values.Nest([]string{"path"}, entry)
}

func (c *cursor) patch(entry *values.Value) {
	documents, err := documentsIn(entry.Get("patch"))
	if path := entry.Get("path"); path.Text() != "" {
		documents, err = c.documents(path)
	}
	var unreadable *diag.InputError
	if err != nil && (entry.Get("target").IsSet() || !errors.As(err, &unreadable)) {
		c.unseenPatch(entry, err)
	}
	for _, body := range documents {
		if body.Kind() == values.Map {
			body = asKustomizeReads(body)
		}
		if body.Kind() == values.Map || entry.Get("target").IsSet() {
			c.patchWith(patch{entry, body})
		}
	}
}

func (c *cursor) patchWith(p patch) {
	c.overCharts(p.overChart(), func(c *cursor) { c.patchWith(p) })
	ref := p.ref()
	source := p.source()
	byName := !p.target().IsSet()
	pos := p.body.Pos()
	if !c.reaches(ref, byName) {
		if mustMatch := c.aimsAtNothing(ref, source, pos) && byName; !mustMatch {
			return
		}
	}
	_, concerns := chartOf(ref, source)
	s := c.add(&step{pos: pos, key: "patches", ref: ref, source: source, concerns: concerns || c.namesMentioned(ref)})
	if p.body.Kind() == values.List {
		s.entry = s.jsonPatch(p.target(), p.body.Items())
		c.countOperations(ref, p.body.Items())
	} else {
		// A patch with a target needs a kind and a name, whichever they are.
		body := values.Merge(anyObject, p.body)
		s.source = source.Without("apiVersion").Without("kind").Without("metadata", "name").Without("metadata", "namespace")
		s.entry = pick(p.entry, "target", "options").With([]string{"patch"}, values.Embed(s.mark(body, "metadata")))
	}
	changesName := p.body.Kind() == values.List && source.Get("metadata", "name") != nil
	c.renamed = c.renamed || changesName || p.entry.Get("options").IsSet()
}

var anyObject = values.MustParse("{kind: Any, metadata: {name: any}}")

// jsonPatch returns an entry of patches that adds the step's marker, and then does the operations.
func (s *step) jsonPatch(target *values.Value, operations []*values.Value) *values.Value {
	text := func(text string) *values.Value { return values.NewString(s.pos, text) }
	path := "/metadata/annotations/" + strings.ReplaceAll(s.marker(), "/", "~1")
	marking := values.NewMap(s.pos, values.F("op", text("add")), values.F("path", text(path)), values.F("value", text("x")))
	list := values.NewList(s.pos, append([]*values.Value{marking}, operations...)...)
	return values.NewMap(s.pos, values.F("target", target), values.F("patch", values.Embed(list)))
}

// unseenPatch plans a patch, a component or a plugin that cannot be read. It marks the objects of its target, or else all.
func (c *cursor) unseenPatch(entry *values.Value, why error) {
	target := entry.Get("target")
	if why == nil {
		return
	}
	if errors.Is(why, errAbsent) && !target.IsSet() {
		// The build fails, unless the file is made before it.
		if slices.ContainsFunc(c.objects, (*step).isComponent) {
			c.unread = append(c.unread, site.Sighting{Note: diag.Notef(entry.Pos(), "it lacks a patch, since %v", why)})
		}
		return
	}
	if !target.IsSet() {
		target = values.NewMap(entry.Pos())
		c.unseen = cmp.Or(c.unseen, diag.Notef(entry.Pos(), "%v", why))
	}
	ref := selected(target)
	anyEdit := helm.Patch{Pos: entry.Pos(), Kind: ref.Kind, Name: ref.Name, Edits: []helm.Edit{{}}}
	c.overCharts(anyEdit, func(c *cursor) { c.unseenPatch(entry, why) })
	if c.reaches(ref, false) {
		s := c.add(&step{pos: entry.Pos(), key: "patches", ref: ref, unseen: why.Error()})
		s.entry = s.jsonPatch(target, nil)
	} else if chart, named := chartAt(entry.Text()); named {
		c.unread = append(c.unread, site.Sighting{Chart: chart, Note: diag.Notef(entry.Pos(), "%v", why)})
	}
}

// reaches reports whether ref may select an object that has been gathered, whatever prefixes and suffixes that has got.
func (s *scope) reaches(ref repo.Ref, byName bool) bool {
	isPattern := !byName && strings.ContainsAny(ref.Name, `*+?|[(\.^$`)
	return slices.ContainsFunc(s.objects, func(object *step) bool {
		mayBeNamed := s.renamed || ref.Name == "" || isPattern || strings.Contains(ref.Name, object.ref.Name)
		return mayBeNamed && helm.Matches(ref.Kind, object.ref.Kind)
	})
}

// namesMentioned reports whether ref selects an object from a file about NVIDIA's components.
func (c *cursor) namesMentioned(ref repo.Ref) bool {
	return slices.ContainsFunc(c.objects, func(object *step) bool {
		mentioned := object.concerns || c.repo.Mentions(object.pos.File)
		return mentioned && helm.Matches(ref.Kind, object.ref.Kind) && helm.Matches(ref.Name, object.ref.Name)
	})
}

// mayRedirect reports whether a patch may make an object deploy one of NVIDIA's components, of which the object's own file has no word.
func mayRedirect(ref repo.Ref, source *values.Value) bool {
	deploys := slices.Contains([]string{"HelmRelease", "OCIRepository", "HelmChart", "Kustomization", "Application", "ApplicationSet"}, ref.Kind)
	return deploys && (repo.IsAboutNVIDIA(source) || source.Get("spec", "path") != nil)
}

// aimsAtNothing deals with a change of an object that has not been gathered. It reports whether that is one of NVIDIA's,
// and cannot come from anything unseen.
func (c *cursor) aimsAtNothing(ref repo.Ref, source *values.Value, pos diag.Pos) bool {
	chart, concerns := chartOf(ref, source)
	fromChart := slices.ContainsFunc(c.charts, func(e *chartEntry) bool { return e.isRelevant })
	if fromChart {
		return false
	}
	if concerns || mayRedirect(ref, source) {
		c.need(ref)
	}
	if !concerns {
		return false
	}
	if c.unseen.Message == "" {
		return len(c.charts) == 0
	}
	object := strings.TrimSpace(ref.String())
	c.unread = append(c.unread, site.Sighting{Chart: chart, Note: diag.Notef(pos, "this patches %s, whose base cannot be read: %s", object, c.unseen.Message)})
	return false
}

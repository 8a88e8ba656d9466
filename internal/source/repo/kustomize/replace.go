package kustomize

import (
	"cmp"
	"slices"
	"strings"

	kyaml "sigs.k8s.io/kustomize/kyaml/utils"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// replacements plans an entry of replacements, which is one or names a file of them.
func (c *cursor) replacements(entry *values.Value) {
	documents := []*values.Value{entry}
	if path := entry.Get("path"); path.IsSet() {
		var err error
		documents, err = c.documents(path)
		c.unseenPatch(path, err)
	}
	for _, doc := range documents {
		list := doc.Items()
		if doc.Kind() == values.Map {
			list = []*values.Value{doc}
		}
		for _, replacement := range list {
			for _, target := range replacement.Get("targets").Items() {
				c.replace(replacement, target)
			}
		}
	}
}

func fieldPath(text string) []string {
	return kyaml.SmarterPathSplitter(cmp.Or(text, "metadata.name"), ".")
}

func (c *cursor) replace(replacement, target *values.Value) {
	ref := selected(target.Get("select"))
	paths := [][]string{fieldPath("")}
	if written := target.Get("fieldPaths").Items(); len(written) > 0 {
		paths = nil
		for _, path := range written {
			paths = append(paths, fieldPath(path.Text()))
		}
	}
	unknown := helm.Unknown(target.Pos(), "replaced")
	overChart := helm.Patch{Pos: target.Pos(), Kind: ref.Kind, Name: ref.Name}
	for _, path := range paths {
		overChart.Edits = append(overChart.Edits, editAt(path, unknown))
	}
	c.overCharts(overChart, func(c *cursor) {
		for _, edit := range overChart.Edits {
			body := values.Nest(edit.Path, unknown)
			c.patchWith(patch{values.Nest([]string{"target"}, target.Get("select")), body})
		}
	})
	if !c.reaches(ref, false) {
		return
	}
	from := selected(replacement.Get("source"))
	fromPath := fieldPath(replacement.At("source.fieldPath").Text())
	if replacement.Get("source") != nil && !c.reaches(from, true) {
		c.need(from)
	}
	s := c.add(&step{pos: target.Pos(), key: "replacements", ref: ref, unmarked: true, concerns: c.namesMentioned(ref)})
	s.reads = from
	s.entry = pick(replacement, "source", "sourceValue").With([]string{"targets"}, values.NewList(s.pos, target))
	copied := cmp.Or(replacement.Get("sourceValue"), c.written(from, fromPath))
	for _, path := range paths {
		s.source = join(s.source, nest(path, copied))
		c.countCopy(s.pos, field{from.Kind, fromPath}, field{ref.Kind, path})
		c.renamed = c.renamed || slices.Equal(path, fieldPath(""))
	}
}

// written returns the last value that a step has written to a field of an object, or nil.
func (p *plan) written(ref repo.Ref, path []string) *values.Value {
	for _, s := range slices.Backward(p.steps) {
		if !helm.Matches(ref.Kind, s.ref.Kind) || ref.Name != "" && !strings.Contains(ref.Name, s.ref.Name) {
			continue
		}
		if v := s.source.Get(path...); v != nil {
			return v
		}
	}
	return nil
}

// A field is a path in the objects of a kind, or of any if that is empty.
type field struct {
	kind string
	path []string
}

func (f field) overlaps(other field) bool {
	a := editAt(f.path, nil).Path
	b := editAt(other.path, nil).Path
	shared := min(len(a), len(b))
	return (f.kind == "" || other.kind == "" || f.kind == other.kind) && slices.Equal(a[:shared], b[:shared])
}

// A copied field may hold that many copies of what was written in the files.
type copied struct {
	field
	count int
}

func (p *plan) countOperations(ref repo.Ref, operations []*values.Value) {
	for _, operation := range operations {
		if from := operation.Get("from"); from != nil {
			p.countCopy(from.Pos(), field{ref.Kind, pointer(from)}, field{ref.Kind, pointer(operation.Get("path"))})
		}
	}
}

// countCopy refuses copies that may each double the last.
func (p *plan) countCopy(pos diag.Pos, from, to field) {
	if p.err != nil {
		return
	}
	count := 1
	total := 1
	for _, earlier := range p.copies {
		total += earlier.count
		if earlier.overlaps(from) {
			count += earlier.count
		}
	}
	p.copies = append(p.copies, copied{to, count})
	if total > maxCopies {
		p.fail(diag.Errorf(pos, "patches and replacements are over the limit of %d copies in one build", maxCopies))
	}
}

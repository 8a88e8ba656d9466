package repo

import (
	"path/filepath"
	"slices"
	"strings"
)

// relevance says which files lead to one of NVIDIA's components, so that nothing else needs to be built.
type relevance struct {
	// definers has the files that define or generate an object, by its Ref in any namespace, and by its kind alone.
	definers map[Ref][]*entry
	// grown is set when a file becomes relevant.
	grown bool
}

// sourceExtensions are those of the files in which a release may be declared.
var sourceExtensions = strings.Fields(".yaml .yml .json .tf .tofu .tfvars .hcl .gotmpl .tpl .tftpl .tmpl .j2 .sh .py .ts .jsonnet .libsonnet .cue .nix")

// Relevant reports whether a file, or anything below a directory, is about NVIDIA's components, leads to such
// a file by the readers' Links, or defines an object that Find has looked for.
func (r *Repo) Relevant(path string) bool {
	e := r.entry(path)
	return e != nil && e.relevant
}

// Mentions reports whether a file's own text is about NVIDIA's components.
func (r *Repo) Mentions(path string) bool {
	e := r.entry(path)
	return e != nil && e.mentions
}

func (r *Repo) survey(readers []Reader, given []Given) {
	r.definers = map[Ref][]*entry{}
	for _, g := range given {
		if e := r.entry(g.Path); e != nil && !g.Live {
			e.objects = g.Objects
			e.mentions = g.Relevant
			for _, object := range g.Objects {
				r.define(RefOf(object), e)
			}
		}
	}
	uses := map[*entry][]Ref{}
	files := r.sortedFiles()
	for _, e := range files {
		e.mentions = e.mentions || r.hasWords(e.path)
		for _, reader := range readers {
			if reader.Links != nil {
				links := reader.Links(r, e.path)
				r.link(e, links)
				uses[e] = append(uses[e], links.Uses...)
			}
		}
	}
	mentions := func(e *entry) bool { return e.mentions }
	for _, e := range files {
		if e.mentions || slices.ContainsFunc(uses[e], func(ref Ref) bool { return slices.ContainsFunc(r.definers[ref.anywhere()], mentions) }) {
			r.markRelevant(e)
		}
	}
	r.settle()
}

func (r *Repo) sortedFiles() []*entry {
	var files []*entry
	for _, e := range r.entries {
		if !e.isDir {
			files = append(files, e)
		}
	}
	slices.SortFunc(files, func(a, b *entry) int { return strings.Compare(a.path, b.path) })
	return files
}

func (r *Repo) hasWords(path string) bool {
	if !slices.Contains(sourceExtensions, strings.ToLower(filepath.Ext(path))) {
		return false
	}
	text, _ := r.Text(path) // Whatever needs the file reports why it cannot be read.
	return HasWords(string(text))
}

func (r *Repo) link(from *entry, links Links) {
	for _, path := range links.Paths {
		if target := r.entry(path); target != nil {
			target.referrers = append(target.referrers, from)
		}
	}
	for _, ref := range links.Generates {
		r.define(ref, from)
	}
}

func (r *Repo) define(ref Ref, e *entry) {
	for _, key := range []Ref{ref.anywhere(), ref.anyName()} {
		r.definers[key] = append(r.definers[key], e)
	}
}

func (r *Repo) markRelevant(e *entry) {
	if e == nil || e.relevant {
		return
	}
	e.relevant = true
	r.grown = true
	r.markRelevant(e.parent)
	for _, referrer := range e.referrers {
		r.markRelevant(referrer)
	}
}

// want makes the files that define an object relevant.
func (r *Repo) want(ref Ref) {
	for _, e := range r.definers[ref.anywhere()] {
		r.markRelevant(e)
	}
}

// settle reports whether more files are relevant than at the last call, and then forgets all that rested on that.
func (r *Repo) settle() (grown bool) {
	grown = r.grown
	if grown {
		clear(r.memo)
	}
	r.grown = false
	return grown
}

package loader

import (
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// withDeclarations adds the releases that files declare for a tool that no reader knows. That is
// the weakest of evidence, so it counts only for a chart of which the pieces say nothing.
func (l *Loaded) withDeclarations(pieces []*piece) ([]*piece, error) {
	seen := map[site.Chart]bool{}
	for _, p := range pieces {
		l.markRead(p)
		for _, s := range slices.Concat(p.Components(), p.sightings) {
			seen[s.Chart] = true
		}
	}
	for _, path := range l.outcome.Files() {
		found := slices.DeleteFunc(l.declarationsIn(path), func(d helm.Declaration) bool { return seen[d.Chart] || len(d.Layers) == 0 })
		for _, d := range found {
			if d.Off {
				l.leave([]site.Sighting{{Chart: d.Chart, Note: diag.Note{Pos: d.Pos}}}, "enabled is false")
				continue
			}
			d.Object = fmt.Sprintf("%s:%d", path, d.Pos.Line)
			d.Files = []string{path}
			part := &repo.Part{Releases: []*helm.Release{d.Release}}
			if slices.ContainsFunc(found, func(other helm.Declaration) bool { return other != d && other.Chart == d.Chart }) {
				part.Cluster = d.Object
			}
			p := &piece{File: &manifest.File{Path: path, Input: &manifest.Input{Walked: !slices.Contains(l.named, path)}}}
			if err := p.add(part, false); err != nil {
				return nil, err
			}
			pieces = append(pieces, p)
		}
	}
	return pieces, nil
}

// declarationsIn returns those of a file that nothing else has accounted for.
func (l *Loaded) declarationsIn(path string) []helm.Declaration {
	if !input.IsDocument(path) || !l.outcome.Mentions(path) || l.read[path] || l.isSighted(path) || l.isRendered(path) || l.isPutAside(path) {
		return nil
	}
	if f := l.byPath[path]; f == nil || f.HasDump() {
		return nil
	}
	documents, _ := l.outcome.Documents(path) // One that does not parse is accounted for as such.
	isUnknown := func(doc *values.Value) bool {
		return !repo.IsForControllers(repo.RefOf(doc)) && !manifest.CameFromServer(doc) && doc.Get("items") == nil
	}
	var found []helm.Declaration
	for _, doc := range documents {
		if isUnknown(doc) {
			found = append(found, helm.Declarations(doc)...)
		}
	}
	return found
}

func (l *Loaded) isPutAside(path string) bool {
	return l.shelf(path) != "" || l.commentedOutBy(path) != ""
}

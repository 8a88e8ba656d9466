package loader

import (
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/source/repo/argocd"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// subjects names what a cluster has only one of. Each Argo CD calls its own cluster the same, so that is no name.
func (p *piece) subjects() []string {
	return p.Subjects(p.cluster != "" && p.cluster != argocd.InCluster)
}

// hasConflicts reports whether two of the files found in a directory belong to different clusters:
// both describe the same subject, or they are in sibling folders such as clusters/a and clusters/b.
func hasConflicts(files []*piece) bool {
	owner := map[string]string{}
	// setOwner makes by the owner of subject, and reports whether the subject had a different owner.
	setOwner := func(subject, by string) (conflict bool) {
		other, found := owner[subject]
		owner[subject] = by
		return found && other != by
	}
	for _, f := range files {
		subjects := f.subjects()
		if !f.Walked || len(subjects) == 0 {
			continue
		}
		if slices.ContainsFunc(subjects, func(subject string) bool { return setOwner(subject, f.Path) }) {
			return true
		}
		absolute, _ := filepath.Abs(f.Path)
		if slices.ContainsFunc(repo.ClusterFolders(absolute), func(dir string) bool { return setOwner(filepath.Dir(dir), dir) }) {
			return true
		}
	}
	return false
}

// markLayers records an unseen layer for each file of bare values that looks like a layer of another,
// such as values.yaml and values-prod.yaml. They are not merged, since nothing proves that they
// are layers, but neither can be assumed to be all of a cluster's values.
func markLayers(pieces []*piece) {
	bare := slices.DeleteFunc(slices.Clone(pieces), func(p *piece) bool { return !p.HasBareValues() })
	bySubject := map[string][]*piece{}
	for _, p := range bare {
		bySubject[p.subjects()[0]] = append(bySubject[p.subjects()[0]], p)
	}
	for _, p := range bare {
		for _, other := range bySubject[p.subjects()[0]] {
			if other != p && (isBase(other, p) || isBase(p, other)) {
				why := diag.Notef(diag.Pos{File: other.Path}, "this may be another layer of the same values; name both files to have them merged")
				p.AddUnseenLayer(why, isBase(p, other))
				break
			}
		}
	}
}

// isBase reports whether the path of f suggests that it has base values, which over overrides.
func isBase(f, over *piece) bool {
	stem := strings.TrimSuffix(filepath.Base(f.Path), filepath.Ext(f.Path))
	if stem == "values" && filepath.Dir(f.Path) == filepath.Dir(over.Path) {
		return true
	}
	dir := filepath.Dir(f.Path)
	names := []string{filepath.Base(dir), filepath.Base(filepath.Dir(dir)), strings.TrimPrefix(stem, "values-")}
	return slices.ContainsFunc(names, func(name string) bool {
		return slices.Contains([]string{"base", "common", "default", "defaults", "shared"}, name)
	})
}

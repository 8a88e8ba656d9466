package loader

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// hasConflicts reports whether two of the files found in a directory belong to different clusters:
// both describe the same subject, or they are in sibling folders such as clusters/a and clusters/b.
func hasConflicts(files []*manifest.File) bool {
	owner := map[string]string{}
	// setOwner makes by the owner of subject, and reports whether the subject had a different owner.
	setOwner := func(subject, by string) (conflict bool) {
		other, found := owner[subject]
		owner[subject] = by
		return found && other != by
	}
	for _, f := range files {
		subjects := f.Subjects()
		if !f.Walked || len(subjects) == 0 {
			continue
		}
		if slices.ContainsFunc(subjects, func(subject string) bool { return setOwner(subject, f.Path) }) {
			return true
		}
		dirs := split(filepath.Dir(f.Path))
		for i := 0; i+1 < len(dirs); i++ {
			isClusterParent := slices.Contains([]string{"clusters", "environments", "envs", "overlays"}, dirs[i])
			if isClusterParent && setOwner(filepath.Join(dirs[:i+1]...), dirs[i+1]) {
				return true
			}
		}
	}
	return false
}

// markLayersIncomplete marks conflicting values files as incomplete input if they look like layers
// of each other, such as values.yaml and values-prod.yaml. They are not merged, since nothing
// proves that they are layers, but neither can be assumed to be all of a cluster's values.
func markLayersIncomplete(files []*manifest.File) {
	bySubject := map[string][]*manifest.File{}
	for _, f := range files {
		for _, subject := range slices.Compact(f.Subjects()) {
			subject, _, _ = strings.Cut(subject, " by ")
			bySubject[subject] = append(bySubject[subject], f)
		}
	}
	for _, f := range files {
		for _, subject := range f.Subjects() {
			subject, _, _ = strings.Cut(subject, " by ")
			others := bySubject[subject]
			i := slices.IndexFunc(others, func(other *manifest.File) bool { return other.Path != f.Path && (isBase(other, f) || isBase(f, other)) })
			if i >= 0 {
				why := diag.Notef(diag.Pos{File: others[i].Path}, "this may be another layer of the same values; name both files to have them merged")
				f.Incomplete = cmp.Or(f.Incomplete, why)
			}
		}
	}
}

// isBase reports whether the path of f suggests that it has base values, which over overrides.
func isBase(f, over *manifest.File) bool {
	if !f.HasBareValues() {
		return false
	}
	stem := strings.TrimSuffix(filepath.Base(f.Path), filepath.Ext(f.Path))
	if stem == "values" && (filepath.Dir(f.Path) == filepath.Dir(over.Path) || !over.HasBareValues()) {
		return true
	}
	dir := filepath.Dir(f.Path)
	names := []string{filepath.Base(dir), filepath.Base(filepath.Dir(dir)), strings.TrimPrefix(stem, "values-")}
	return slices.ContainsFunc(names, func(name string) bool {
		return slices.Contains([]string{"base", "common", "default", "defaults", "shared"}, name)
	})
}

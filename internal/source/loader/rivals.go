package loader

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// hasConflicts reports whether two of the files that were found in a walk are of
// different clusters: they describe the same thing, or their folders say so.
func hasConflicts(files []*manifest.File) bool {
	owner := map[string]string{}
	taken := func(subject, by string) bool {
		other, found := owner[subject]
		owner[subject] = by
		return found && other != by
	}
	for _, f := range files {
		subjects := f.Subjects()
		if !f.Walked || len(subjects) == 0 {
			continue
		}
		if slices.ContainsFunc(subjects, func(subject string) bool { return taken(subject, f.Path) }) {
			return true
		}
		dirs := split(filepath.Dir(f.Path))
		for i := 0; i+1 < len(dirs); i++ {
			if slices.Contains([]string{"clusters", "environments", "envs", "overlays"}, dirs[i]) && taken(filepath.Join(dirs[:i+1]...), dirs[i+1]) {
				return true
			}
		}
	}
	return false
}

// markLayersIncomplete marks rival values that look like layers of each other, as
// values.yaml and values-prod.yaml do. Nothing says that they are, so they are
// not merged, and nothing says that either is all that a cluster gets.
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
			rivals := bySubject[subject]
			if i := slices.IndexFunc(rivals, func(other *manifest.File) bool { return other.Path != f.Path && (isBase(other, f) || isBase(f, other)) }); i >= 0 {
				f.Incomplete = cmp.Or(f.Incomplete, diag.Notef(diag.Pos{File: rivals[i].Path}, "this may be another layer of the same values; name both files to have them merged"))
			}
		}
	}
}

func isBase(f, over *manifest.File) bool {
	if !f.HasBareValues() {
		return false
	}
	stem := strings.TrimSuffix(filepath.Base(f.Path), filepath.Ext(f.Path))
	if stem == "values" && (filepath.Dir(f.Path) == filepath.Dir(over.Path) || !over.HasBareValues()) {
		return true
	}
	return slices.ContainsFunc([]string{filepath.Base(filepath.Dir(f.Path)), filepath.Base(filepath.Dir(filepath.Dir(f.Path))), strings.TrimPrefix(stem, "values-")}, func(name string) bool {
		return slices.Contains([]string{"base", "common", "default", "defaults", "shared"}, name)
	})
}

package loader

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

// countFiles counts the used and the skipped files, and warns of each path given that adds nothing to the result.
func (l *Loaded) countFiles(ctx context.Context) error {
	for _, f := range l.Files {
		if f.Walked || l.read[f.Path] {
			continue
		}
		switch {
		case f.Contributes() || l.inFleet(f.Path) || l.taken[f.Path]:
			l.read[f.Path] = true
		case l.empty[f.Path]:
			return &diag.InputError{Pos: diag.Pos{File: f.Path}, Err: input.ErrEmpty}
		case f.IsBlank():
			l.skip(f.Path, "it has no values")
		default:
			l.skipUnrecognised(ctx, f.Path)
		}
	}
	l.FilesSkipped = len(l.Skipped)
	for _, isRead := range l.read {
		if isRead {
			l.Read++
		}
	}
	for _, folder := range l.folders {
		l.FilesSkipped += folder.Entries() - len(folder.Files)
		for _, path := range folder.Files {
			if !l.read[path] && !l.isSighted(path) {
				l.FilesSkipped++
			}
		}
		if !l.usesAnyIn(folder) {
			l.skip(folder.Dir, unrecognised)
		}
	}
	return nil
}

const unrecognised = "nothing in it is recognised as a part of a GPU set-up or a dump of a cluster"

func (l *Loaded) skipUnrecognised(ctx context.Context, path string) {
	why := unrecognised
	if flag := cloud.FlagFor(ctx, path); flag != "" {
		why = "it lists a cloud's node pools, so give it with --" + flag
		l.poolFile = diag.Errorf(diag.Pos{File: path}, "%s, beside a fleet, Helm values or a dump", why)
	}
	l.skip(path, why)
}

func (l *Loaded) skip(path, why string) {
	l.Skipped = append(l.Skipped, path)
	l.Warnings = append(l.Warnings, fmt.Sprintf("skipped %s: %s", path, why))
}

// onlyBlank reports whether the whole input is the empty values of Helm releases.
func (l *Loaded) onlyBlank() bool {
	return !l.Walked && !slices.ContainsFunc(l.Files, func(f *manifest.File) bool { return !f.IsBlank() })
}

func (l *Loaded) inFleet(path string) bool { return l.Repo != nil && l.Repo.Contains(path) }

func (l *Loaded) usesAnyIn(folder *input.Folder) bool {
	hasFleet := slices.ContainsFunc(l.nested, func(r *fleet.Repo) bool { return repo.Within(folder.Dir, r.Dir()) })
	return hasFleet || slices.ContainsFunc(folder.Files, func(path string) bool {
		return l.read[path] || l.isSighted(path) || l.byPath[path] != nil && l.byPath[path].Contributes()
	})
}

// CheckOneCluster rejects dumps of different clusters among the files that the user named, or
// within any one file. Merging their objects would describe a cluster that does not exist.
func CheckOneCluster(files []*manifest.File) error {
	var first *manifest.File
	for _, f := range files {
		if f.MixesClusters() {
			return fmt.Errorf("%s has dumps of different clusters, as the UIDs of kube-system show; save each in a file of its own", f.Path)
		}
		if f.Walked || f.ClusterUID() == "" {
			continue
		}
		first = cmp.Or(first, f)
		if f.ClusterUID() != first.ClusterUID() {
			return fmt.Errorf("%s and %s are dumps of different clusters, as the UIDs of kube-system show; give one at a time", first.Path, f.Path)
		}
	}
	return nil
}

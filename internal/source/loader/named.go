package loader

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

// countFiles counts the used and the skipped files, and warns of each path given that adds nothing to the result.
func (l *Loaded) countFiles(ctx context.Context) error {
	for _, f := range l.Files {
		named := !f.Walked
		switch {
		case f.Used || f.Recognised() || len(f.Submitted())+len(f.Workflows) > 0:
			l.Read++
		case named && (f.Contributes() || l.inFleet(f.Path)):
			l.Read++
		case named && l.empty[f.Path]:
			return &diag.InputError{Pos: diag.Pos{File: f.Path}, Err: input.ErrEmpty}
		case named && f.IsBlank():
			l.FilesSkipped++
			l.skip(f.Path, "it has no values")
		case named:
			l.FilesSkipped++
			l.skip(f.Path, whyUnrecognised(ctx, f.Path))
		default:
			l.FilesSkipped++
		}
	}
	for _, dir := range l.walked {
		if !l.usesAnyIn(dir) {
			l.skip(dir, unrecognised)
		}
	}
	return nil
}

const unrecognised = "nothing in it is recognised as a part of a GPU set-up or a dump of a cluster"

func whyUnrecognised(ctx context.Context, path string) string {
	if flag := cloud.FlagFor(ctx, path); flag != "" {
		return "it lists a cloud's node pools, so give it with --" + flag
	}
	return unrecognised
}

func (l *Loaded) skip(path, why string) {
	l.Skipped = append(l.Skipped, path)
	l.Warnings = append(l.Warnings, fmt.Sprintf("skipped %s: %s", path, why))
}

// onlyBlank reports whether the whole input is the empty values of Helm releases.
func (l *Loaded) onlyBlank() bool {
	return len(l.walked) == 0 && !slices.ContainsFunc(l.Files, func(f *manifest.File) bool { return !f.IsBlank() })
}

func (l *Loaded) inFleet(path string) bool { return l.Repo != nil && l.Repo.Contains(path) }

func (l *Loaded) usesAnyIn(dir string) bool {
	within := func(path string) bool {
		below, err := filepath.Rel(dir, path)
		return err == nil && below != ".." && !strings.HasPrefix(below, ".."+separator)
	}
	for _, repo := range l.nested {
		if within(repo.Dir()) {
			return true
		}
	}
	return slices.ContainsFunc(l.Files, func(f *manifest.File) bool { return within(f.Path) && (f.Used || f.Contributes()) })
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

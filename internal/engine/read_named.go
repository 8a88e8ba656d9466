package engine

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
)

// account counts the files, and names each path of the request that adds nothing to the result.
func (g *given) account() error {
	for _, f := range g.files {
		named := !f.Walked
		switch {
		case f.Used || f.Recognised() || len(f.Submitted())+len(f.Workflows) > 0:
			g.read++
		case named && (f.Contributes() || g.inFleet(f.Path)):
			g.read++
		case named && g.empty[f.Path]:
			return &diag.InputError{Pos: diag.Pos{File: f.Path}, Err: input.ErrEmpty}
		case named && f.IsBlank():
			g.passedOver++
			g.skip(f.Path, "it has no values")
		case named:
			g.passedOver++
			g.skip(f.Path, unrecognised)
		default:
			g.passedOver++
		}
	}
	for _, dir := range g.walked {
		if !g.usesAnyIn(dir) {
			g.skip(dir, unrecognised)
		}
	}
	return nil
}

const unrecognised = "nothing in it is recognised as a part of a GPU set-up or a dump of a cluster"

func (g *given) skip(path, why string) {
	g.skipped = append(g.skipped, path)
	g.warnings = append(g.warnings, fmt.Sprintf("skipped %s: %s", path, why))
}

// onlyBlank reports whether all that was given is the values of releases that have none.
func (g *given) onlyBlank() bool {
	return len(g.walked) == 0 && !slices.ContainsFunc(g.files, func(f *manifest.File) bool { return !f.IsBlank() })
}

func (g *given) inFleet(path string) bool { return g.repo != nil && g.repo.Holds(path) }

func (g *given) usesAnyIn(dir string) bool {
	within := func(path string) bool {
		below, err := filepath.Rel(dir, path)
		return err == nil && below != ".." && !strings.HasPrefix(below, ".."+separator)
	}
	for _, repo := range g.nested {
		if within(repo.Dir()) {
			return true
		}
	}
	return slices.ContainsFunc(g.files, func(f *manifest.File) bool { return within(f.Path) && (f.Used || f.Contributes()) })
}

// checkOneCluster refuses named dumps of two clusters, whose objects would be mixed into a third.
func checkOneCluster(files []*manifest.File) error {
	var first *manifest.File
	for _, f := range files {
		switch {
		case f.MixesClusters():
			return fmt.Errorf("%s has dumps of different clusters, as the UIDs of kube-system show; save each in a file of its own", f.Path)
		case f.Walked || f.ClusterUID() == "":
		case first == nil:
			first = f
		case f.ClusterUID() != first.ClusterUID():
			return fmt.Errorf("%s and %s are dumps of different clusters, as the UIDs of kube-system show; give one at a time", first.Path, f.Path)
		}
	}
	return nil
}

package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/progress"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// StdinName stands for standard input in positions.
const StdinName = "<stdin>"

// given is all that the paths of one request hold.
type given struct {
	// repo is the fleet that was named, and nested are those that a walk found.
	repo             *fleet.Repo
	nested           []*fleet.Repo
	files            []*manifest.File
	seen             map[string]bool
	read, passedOver int
	warnings         []string
	// walked are the directories that were named, and skipped the named paths that add nothing.
	walked, skipped []string
	empty           map[string]bool
}

func readPaths(ctx context.Context, req Request) (*given, error) {
	g := &given{seen: map[string]bool{}, empty: map[string]bool{}}
	for _, path := range req.Paths {
		if err := g.add(ctx, path, req); err != nil {
			return nil, err
		}
	}
	if err := manifest.Link(g.files, readValues); err != nil {
		return nil, err
	}
	g.settleWorkloads(req.Use)
	if err := cmp.Or(g.account(), checkOneCluster(g.files), join(g.files).CheckPages()); err != nil {
		return nil, err
	}
	return g, nil
}

func (g *given) hasDump() bool {
	return slices.ContainsFunc(g.files, func(f *manifest.File) bool { return f.HasDump() })
}

func (g *given) add(ctx context.Context, path string, req Request) error {
	if path == "-" {
		return g.addStream(ctx, StdinName, req.Stdin, false)
	}
	if snapshot.InConfigMap(path) {
		r, err := openDump(ctx, path, req.Kube)
		if err != nil {
			return err
		}
		return g.addStream(ctx, path, r, false)
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		if err := input.CheckComplete(filepath.Dir(path)); err != nil {
			return err
		}
		return g.addFile(ctx, path, false)
	}
	if err := cmp.Or(input.CheckComplete(path), input.CheckComplete(filepath.Join(path, "fleet"))); err != nil {
		return err
	}
	repo, err := fleet.Open(path)
	switch {
	case err != nil:
		return err
	case repo == nil:
		return g.walk(ctx, path)
	case g.repo != nil:
		return fmt.Errorf("%s and %s are both fleets; give one at a time", g.repo.Dir(), path)
	}
	g.repo = repo
	return nil
}

func (g *given) walk(ctx context.Context, dir string) error {
	task := progress.BeginCounted(ctx, "reading "+dir, progress.Amount{Unit: "files"})
	defer task.End()
	paths, others, err := input.Walk(dir)
	if err != nil {
		return err
	}
	g.walked = append(g.walked, dir)
	g.passedOver += others
	if err := g.findFleets(paths); err != nil {
		return err
	}
	for _, path := range paths {
		if task.Add(1); slices.ContainsFunc(g.nested, func(r *fleet.Repo) bool { return r.Holds(path) }) {
			continue
		}
		if hidden(dir, path) {
			g.passedOver++
		} else if err := g.addFile(ctx, path, true); err != nil {
			if err := g.unreadable(path, err); err != nil {
				return err
			}
		}
	}
	return nil
}

// hidden reports whether a path leads through a directory such as .archive.
func hidden(dir, path string) bool {
	below, _ := filepath.Rel(dir, filepath.Dir(path))
	return slices.ContainsFunc(split(below), func(name string) bool { return len(name) > 1 && name[0] == '.' })
}

func (g *given) findFleets(paths []string) error {
	for _, path := range paths {
		dir := filepath.Dir(path)
		if filepath.Base(dir) != "fleet" || g.seen[dir] {
			continue
		}
		g.seen[dir] = true
		repo, err := fleet.Open(filepath.Dir(dir))
		if err != nil {
			return err
		}
		if repo != nil {
			g.nested = append(g.nested, repo)
		}
	}
	return nil
}

// reads reports whether a path is a part of the input.
func (g *given) reads(path string) bool {
	target, err := os.Stat(path)
	if err != nil {
		return false
	}
	return slices.ContainsFunc(append(slices.Clone(g.nested), g.repo), func(r *fleet.Repo) bool { return r != nil && r.Holds(path) }) ||
		slices.ContainsFunc(g.files, func(f *manifest.File) bool {
			info, err := os.Stat(f.Path)
			return err == nil && os.SameFile(info, target) && (f.Used || f.Recognised() || !f.Walked)
		})
}

// unreadable decides what becomes of a file in a walk that cannot be read. A
// repository is full of templates and of other people's files, so only one that
// would have been recognised stops the run.
func (g *given) unreadable(path string, cause error) error {
	f, err := os.Open(path)
	if err != nil {
		return cause
	}
	defer func() { _ = f.Close() }()
	data, _ := io.ReadAll(io.LimitReader(f, input.MaxDocument))
	data = bytes.ReplaceAll(data, []byte{0}, nil) // UTF-16
	switch g.passedOver++; {
	case template.Match(data):
	case ours.Match(data):
		return cause
	case bytes.Contains(data, []byte("nvidia")):
		g.warnings = append(g.warnings, "passed over "+cause.Error())
	}
	return nil
}

var (
	template = regexp.MustCompile(`\{\{|%\{|\{%|(?m)^\$\{`)
	ours     = regexp.MustCompile(`(?m)(devicePlugin|migManager|^mig|mig-configs|timeSlicing|gpuResourcesEnabledOverride|nvidiaDriverRoot)"?:|` +
		`chart"?: "?(gpu-operator|\S*dra-driver|nvidia-device-plugin)|kind"?: "?(Node|Snapshot)\b|apiVersion"?: "?(nvidia\.com|gpufleet\.dev)/`)
)

func (g *given) addFile(ctx context.Context, path string, walked bool) error {
	if g.seen[filepath.Clean(path)] {
		return nil
	}
	g.seen[filepath.Clean(path)] = true
	r, err := input.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()
	if filepath.Ext(path) == ".sh" { // As among rendered/prod/*.
		g.files = append(g.files, &manifest.File{Path: path, Input: &manifest.Input{}})
		return nil
	}
	return g.addStream(ctx, path, r, walked)
}

func (g *given) addStream(ctx context.Context, name string, r io.Reader, walked bool) error {
	in := &manifest.Input{Walked: walked}
	err := readStream(ctx, in, name, r)
	// An Application may turn out to list an empty file among its values.
	g.empty[name] = errors.Is(err, input.ErrEmpty)
	if err != nil && !g.empty[name] {
		return err
	}
	g.files = append(g.files, &manifest.File{Path: name, Input: in})
	return nil
}

// readValues reads a file that is known to hold a chart's values.
func readValues(path string) (*values.Value, error) {
	data, err := input.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return values.ParseLayers(diag.Pos{File: path, Line: 1, Column: 1}, data)
}

// join lays the files over each other, in their order.
func join(files []*manifest.File) *manifest.Input {
	all := &manifest.Input{Walked: len(files) > 0}
	for _, f := range files {
		all.Append(f.Input)
		all.Walked = all.Walked && f.Walked
	}
	all.DropRepeats()
	return all
}

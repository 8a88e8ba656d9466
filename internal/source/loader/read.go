package loader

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

// Loaded is all that the paths contain.
type Loaded struct {
	// Clusters are those that the input describes, or the one that was asked for.
	Clusters []Cluster
	// Repo is the fleet that was named, or nil.
	Repo *fleet.Repo
	// Files are all that were parsed, apart from a fleet's.
	Files []*manifest.File
	// Read counts the files that were used, and PassedOver the others.
	Read, FilesSkipped int
	// Skipped are the paths that were named, and add nothing.
	Skipped  []string
	Warnings []string

	// nested are the fleets that were found in the walked directories.
	nested      []*fleet.Repo
	walked      []string
	seen, empty map[string]bool
}

// Load reads the paths, and divides their documents among the clusters that they describe.
func Load(ctx context.Context, opts Options) (*Loaded, error) {
	l := &Loaded{seen: map[string]bool{}, empty: map[string]bool{}}
	for _, path := range opts.Paths {
		if err := l.add(ctx, path, opts); err != nil {
			return nil, err
		}
	}
	if err := manifest.Link(l.Files, ReadValues); err != nil {
		return nil, err
	}
	l.settleWorkloads(opts)
	if err := cmp.Or(l.account(), CheckOneCluster(l.Files), join(l.Files).CheckPages()); err != nil {
		return nil, err
	}
	var err error
	l.Clusters, err = l.clusters(opts)
	return l, err
}

// HasDump reports whether any file says what exists in a cluster.
func (l *Loaded) HasDump() bool {
	return slices.ContainsFunc(l.Files, func(f *manifest.File) bool { return f.HasDump() })
}

func (l *Loaded) add(ctx context.Context, path string, opts Options) error {
	if path == "-" {
		return l.addStream(ctx, StdinName, opts.Stdin, false)
	}
	if snapshot.InConfigMap(path) {
		r, err := opts.OpenConfigMap(ctx, path)
		if err != nil {
			return err
		}
		return l.addStream(ctx, path, r, false)
	}
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		if err := input.CheckComplete(filepath.Dir(path)); err != nil {
			return err
		}
		return l.addFile(ctx, path, false)
	}
	if err := cmp.Or(input.CheckComplete(path), input.CheckComplete(filepath.Join(path, "fleet"))); err != nil {
		return err
	}
	repo, err := fleet.Open(path)
	switch {
	case err != nil:
		return err
	case repo == nil:
		return l.walk(ctx, path)
	case l.Repo != nil:
		return fmt.Errorf("%s and %s are both fleets; give one at a time", l.Repo.Dir(), path)
	}
	l.Repo = repo
	return nil
}

func (l *Loaded) walk(ctx context.Context, dir string) error {
	task := progress.BeginCounted(ctx, "reading "+dir, progress.Amount{Unit: "files"})
	defer task.End()
	paths, others, err := input.Walk(dir)
	if err != nil {
		return err
	}
	l.walked = append(l.walked, dir)
	l.FilesSkipped += others
	if err := l.findFleets(paths); err != nil {
		return err
	}
	for _, path := range paths {
		task.Add(1)
		if slices.ContainsFunc(l.nested, func(r *fleet.Repo) bool { return r.Contains(path) }) {
			continue
		}
		if hidden(dir, path) {
			l.FilesSkipped++
		} else if err := l.addFile(ctx, path, true); err != nil {
			if err := l.unreadable(path, err); err != nil {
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

func (l *Loaded) findFleets(paths []string) error {
	for _, path := range paths {
		dir := filepath.Dir(path)
		if filepath.Base(dir) != "fleet" || l.seen[dir] {
			continue
		}
		l.seen[dir] = true
		repo, err := fleet.Open(filepath.Dir(dir))
		if err != nil {
			return err
		}
		if repo != nil {
			l.nested = append(l.nested, repo)
		}
	}
	return nil
}

// reads reports whether a path is a part of the input.
func (l *Loaded) reads(path string) bool {
	target, err := os.Stat(path)
	if err != nil {
		return false
	}
	return slices.ContainsFunc(append(slices.Clone(l.nested), l.Repo), func(r *fleet.Repo) bool { return r != nil && r.Contains(path) }) ||
		slices.ContainsFunc(l.Files, func(f *manifest.File) bool {
			info, err := os.Stat(f.Path)
			return err == nil && os.SameFile(info, target) && (f.Used || f.Recognised() || !f.Walked)
		})
}

// unreadable decides what becomes of a file in a walk that cannot be read. A
// repository is full of templates and of other people's files, so only one that
// would have been recognised stops the run.
func (l *Loaded) unreadable(path string, cause error) error {
	f, err := os.Open(path)
	if err != nil {
		return cause
	}
	defer func() { _ = f.Close() }()
	data, _ := io.ReadAll(io.LimitReader(f, input.MaxDocument))
	data = bytes.ReplaceAll(data, []byte{0}, nil) // UTF-16
	l.FilesSkipped++
	switch {
	case template.Match(data):
	case ours.Match(data):
		return cause
	case bytes.Contains(data, []byte("nvidia")):
		l.Warnings = append(l.Warnings, "skipped "+cause.Error())
	}
	return nil
}

var (
	template = regexp.MustCompile(`\{\{|%\{|\{%|(?m)^\$\{`)
	ours     = regexp.MustCompile(`(?m)(devicePlugin|migManager|^mig|mig-configs|timeSlicing|gpuResourcesEnabledOverride|nvidiaDriverRoot)"?:|` +
		`chart"?: "?(gpu-operator|\S*dra-driver|nvidia-device-plugin)|kind"?: "?(Node|Snapshot)\b|apiVersion"?: "?(nvidia\.com|gpufleet\.dev)/`)
)

func (l *Loaded) addFile(ctx context.Context, path string, walked bool) error {
	if l.seen[filepath.Clean(path)] {
		return nil
	}
	l.seen[filepath.Clean(path)] = true
	r, err := input.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()
	if filepath.Ext(path) == ".sh" { // As among rendered/prod/*.
		l.Files = append(l.Files, &manifest.File{Path: path, Input: &manifest.Input{}})
		return nil
	}
	return l.addStream(ctx, path, r, walked)
}

func (l *Loaded) addStream(ctx context.Context, name string, r io.Reader, walked bool) error {
	in := &manifest.Input{Walked: walked}
	err := readStream(ctx, in, name, r)
	// An Application may turn out to list an empty file among its values.
	l.empty[name] = errors.Is(err, input.ErrEmpty)
	if err != nil && !l.empty[name] {
		return err
	}
	l.Files = append(l.Files, &manifest.File{Path: name, Input: in})
	return nil
}

// ReadValues reads a file that is known to hold a chart's values.
func ReadValues(path string) (*values.Value, error) {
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

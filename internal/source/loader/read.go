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

// StdinName is the file name that positions use for standard input.
const StdinName = "<stdin>"

// Loaded is the result of reading the input paths.
type Loaded struct {
	// Clusters are the clusters that the input describes, or only the one that Options.Cluster selects.
	Clusters []Cluster
	// Repo is the fleet that was named, or nil.
	Repo *fleet.Repo
	// Files are the parsed files, apart from those of a fleet.
	Files []*manifest.File
	// Read counts the files that were used, and FilesSkipped the others.
	Read, FilesSkipped int
	// Skipped are the paths that the user named and that add nothing to the result.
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
	if err := cmp.Or(l.countFiles(ctx), CheckOneCluster(l.Files), join(l.Files).CheckPages()); err != nil {
		return nil, err
	}
	var err error
	l.Clusters, err = l.clusters(opts)
	return l, err
}

// HasDump reports whether any file is a dump or a snapshot of a cluster.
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
			continue
		}
		if err := l.addFile(ctx, path, true); err != nil {
			if err := l.skipUnreadable(path, err); err != nil {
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

// isInput reports whether a path is a part of the input.
func (l *Loaded) isInput(path string) bool {
	target, err := os.Stat(path)
	if err != nil {
		return false
	}
	if l.inFleet(path) || slices.ContainsFunc(l.nested, func(r *fleet.Repo) bool { return r.Contains(path) }) {
		return true
	}
	return slices.ContainsFunc(l.Files, func(f *manifest.File) bool {
		info, err := os.Stat(f.Path)
		return err == nil && os.SameFile(info, target) && (f.Used || f.Recognised() || !f.Walked)
	})
}

// skipUnreadable handles a file that was found in a directory and could not be read. A repository is full of
// templates and unrelated files, so it returns cause only if the file looks like one that gpufleet would use.
func (l *Loaded) skipUnreadable(path string, cause error) error {
	f, err := os.Open(path)
	if err != nil {
		return cause
	}
	defer func() { _ = f.Close() }()
	data, _ := io.ReadAll(io.LimitReader(f, input.MaxDocument))
	data = bytes.ReplaceAll(data, []byte{0}, nil) // Dropping the zero bytes lets UTF-16 text match too.
	l.FilesSkipped++
	if templateSyntax.Match(data) {
		return nil
	}
	if gpuContent.Match(data) {
		return cause
	}
	if bytes.Contains(data, []byte("nvidia")) {
		l.Warnings = append(l.Warnings, "skipped "+cause.Error())
	}
	return nil
}

var (
	templateSyntax = regexp.MustCompile(`\{\{|%\{|\{%|(?m)^\$\{`)
	gpuContent     = regexp.MustCompile(`(?m)(devicePlugin|migManager|^mig|mig-configs|timeSlicing|gpuResourcesEnabledOverride|nvidiaDriverRoot)"?:|` +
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
	if filepath.Ext(path) == ".sh" { // A shell glob such as rendered/prod/* includes scripts.
		l.Files = append(l.Files, &manifest.File{Path: path, Input: &manifest.Input{}})
		return nil
	}
	return l.addStream(ctx, path, r, walked)
}

func (l *Loaded) addStream(ctx context.Context, name string, r io.Reader, walked bool) error {
	in := &manifest.Input{Walked: walked}
	err := readStream(ctx, in, name, r)
	// An empty file is not an error yet: an Application may list it among its values files.
	l.empty[name] = errors.Is(err, input.ErrEmpty)
	if err != nil && !l.empty[name] {
		return err
	}
	l.Files = append(l.Files, &manifest.File{Path: name, Input: in})
	return nil
}

// ReadValues reads a file that is known to contain a chart's values.
func ReadValues(path string) (*values.Value, error) {
	data, err := input.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return values.ParseLayers(diag.Pos{File: path, Line: 1, Column: 1}, data)
}

// join merges the files into one Input. Later files override earlier ones.
func join(files []*manifest.File) *manifest.Input {
	all := &manifest.Input{Walked: len(files) > 0}
	for _, f := range files {
		all.Append(f.Input)
		all.Walked = all.Walked && f.Walked
	}
	all.DropRepeats()
	return all
}

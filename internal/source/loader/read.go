package loader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/source/repo"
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
	Account

	// nested are the fleets that were found in the walked directories.
	nested  []*fleet.Repo
	folders []*input.Folder
	// named are the regular files that the user named.
	named    []string
	unparsed []unparsed
	byPath   map[string]*manifest.File
	outcome  *repo.Outcome
	// poolFile explains a cloud's list of node pools that was given without its flag, or is nil.
	poolFile error
	// pieces are what is deployed.
	pieces []*piece
	// taken are the files that some tool takes in, read those that a result rests on, and sighted those of NotJudged.
	seen, empty, rendered, taken, read, sighted map[string]bool
}

// An Account says what became of the input.
type Account struct {
	// Read counts the files that were used, and FilesSkipped the others.
	Read, FilesSkipped int
	// Skipped are the paths that the user named and that add nothing to the result.
	Skipped []string
	// Warnings say what could not be read from a directory or a live cluster.
	Warnings []string
	// NotJudged are the releases that were seen, and are in no cluster.
	NotJudged []site.Sighting
	// Walked is set if a directory was searched.
	Walked bool
}

// Load reads the paths, and divides their documents among the clusters that they describe.
func Load(ctx context.Context, opts Options) (*Loaded, error) {
	l := &Loaded{
		byPath: map[string]*manifest.File{}, seen: map[string]bool{}, empty: map[string]bool{},
		rendered: map[string]bool{}, taken: map[string]bool{}, read: map[string]bool{}, sighted: map[string]bool{},
	}
	for _, path := range opts.Paths {
		if err := l.add(ctx, path, opts); err != nil {
			return nil, err
		}
	}
	l.dropNodeManifests()
	pieces, err := l.deploy(ctx, opts)
	if err != nil {
		return nil, err
	}
	l.pieces, err = l.withDeclarations(l.withoutLeftovers(pieces))
	if err != nil {
		return nil, err
	}
	l.settleWorkloads(opts)
	if err := l.account(l.pieces); err != nil {
		return nil, err
	}
	if err := cmp.Or(l.countFiles(ctx), CheckOneCluster(l.Files), join(l.Files).CheckPages()); err != nil {
		return nil, err
	}
	l.Clusters, err = l.clusters(opts)
	return l, err
}

var observedOrGPU = regexp.MustCompile(`(?i)status|resourceVersion|nvidia|gpu`)

// dropNodeManifests drops the Nodes that a repository applies only to label them. They are no dump of a cluster.
func (l *Loaded) dropNodeManifests() {
	l.Files = slices.DeleteFunc(l.Files, func(f *manifest.File) bool {
		if !f.Walked || !f.HasDump() || f.Proposes() {
			return false
		}
		text, err := head(f.Path)
		if err != nil || observedOrGPU.Match(text) {
			return false
		}
		delete(l.byPath, f.Path)
		return true
	})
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
		if err == nil && info.Mode().IsRegular() {
			return l.addNamed(ctx, path)
		}
		return l.addFile(ctx, path, false)
	}
	if err := cmp.Or(input.CheckComplete(path), input.CheckComplete(filepath.Join(path, "fleet"))); err != nil {
		return err
	}
	found, err := fleet.Open(path)
	switch {
	case err != nil:
		return err
	case found == nil:
		return l.walk(ctx, path)
	case l.Repo != nil:
		return fmt.Errorf("%s and %s are both fleets; give one at a time", l.Repo.Dir(), path)
	}
	l.Repo = found
	return nil
}

// addNamed adds a regular file. If it does not parse, that is an error only once no tool has taken it for its own.
func (l *Loaded) addNamed(ctx context.Context, path string) error {
	l.named = append(l.named, path)
	if err := l.addFile(ctx, path, false); err != nil {
		l.unparsed = append(l.unparsed, unparsed{path: path, err: err})
	}
	return ctx.Err()
}

func (l *Loaded) walk(ctx context.Context, dir string) error {
	task := progress.BeginCounted(ctx, "reading "+dir, progress.Amount{Unit: "files"})
	defer task.End()
	folder, err := input.List(dir)
	if err != nil {
		return err
	}
	l.Walked = true
	if err := l.findFleets(folder.Documents()); err != nil {
		return err
	}
	folder.Files = slices.DeleteFunc(folder.Files, l.inNestedFleet)
	l.folders = append(l.folders, folder)
	for _, path := range folder.Documents() {
		task.Add(1)
		if repo.Hidden(dir, path) {
			continue
		}
		if err := l.addFile(ctx, path, true); err != nil {
			l.unparsed = append(l.unparsed, unparsed{path: path, walked: true, err: err})
		}
	}
	return nil
}

func (l *Loaded) inNestedFleet(path string) bool {
	return slices.ContainsFunc(l.nested, func(r *fleet.Repo) bool { return r.Contains(path) })
}

func (l *Loaded) findFleets(paths []string) error {
	for _, path := range paths {
		dir := filepath.Dir(path)
		if filepath.Base(dir) != "fleet" || l.seen[dir] {
			continue
		}
		l.seen[dir] = true
		found, err := fleet.Open(filepath.Dir(dir))
		if err != nil {
			return err
		}
		if found != nil {
			l.nested = append(l.nested, found)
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
	if l.inFleet(path) || l.inNestedFleet(path) {
		return true
	}
	return slices.ContainsFunc(l.outcome.Files(), func(file string) bool {
		if !l.read[file] && !l.taken[file] && !l.isSighted(file) && !slices.Contains(l.named, file) {
			return false
		}
		info, err := os.Stat(file)
		return err == nil && os.SameFile(info, target)
	})
}

func (l *Loaded) addFile(ctx context.Context, path string, walked bool) error {
	absolute, _ := filepath.Abs(path)
	if l.seen[absolute] {
		return nil
	}
	l.seen[absolute] = true
	r, err := input.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()
	if filepath.Ext(path) == ".sh" { // A shell glob such as rendered/prod/* includes scripts.
		l.keep(&manifest.File{Path: path, Input: &manifest.Input{}})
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
	l.keep(&manifest.File{Path: name, Input: in})
	return nil
}

func (l *Loaded) keep(f *manifest.File) {
	l.Files = append(l.Files, f)
	l.byPath[f.Path] = f
	if f.ClusterName() != "" {
		l.rendered[filepath.Dir(f.Path)] = true
	}
}

// isRendered reports whether a file is in a folder that gpufleet rendered.
func (l *Loaded) isRendered(path string) bool { return l.rendered[filepath.Dir(path)] }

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

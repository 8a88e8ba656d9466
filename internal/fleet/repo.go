// Package fleet reads a fleet, the directory in which people declare who owns
// each GPU, and compiles it to what they would otherwise write by hand: chart
// values, DeviceClasses, quotas and node labels.
package fleet

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/diag"
	"gpufleet.dev/gpufleet/internal/input"
	"gpufleet.dev/gpufleet/internal/values"
)

// A Repo is a fleet directory.
type Repo struct {
	dir string
	// files maps each cluster to its file under fleet/.
	files map[string]string
	// layers holds each file that has been read, since clusters share them.
	layers map[string]*values.Value
	// ownFiles is what clusterFiles has found.
	ownFiles []string
}

// Open returns the fleet in dir, or nil where dir is not one.
func Open(dir string) (*Repo, error) {
	entries, err := os.ReadDir(filepath.Join(dir, "fleet"))
	if err != nil {
		return nil, nil //nolint:nilerr // any other directory is walked
	}
	r := &Repo{dir: dir, files: map[string]string{}, layers: map[string]*values.Value{}}
	for _, entry := range entries {
		ext := filepath.Ext(entry.Name())
		if ext != ".yaml" && ext != ".yml" || entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		name, file := strings.TrimSuffix(entry.Name(), ext), filepath.Join(dir, "fleet", entry.Name())
		if other, twice := r.files[name]; twice {
			return nil, diag.Errorf(diag.Pos{File: file}, "cluster %s is also declared by %s", name, other)
		}
		r.files[name] = file
	}
	if !r.hasLayout() {
		return nil, nil
	}
	return r, nil
}

// hasLayout tells a fleet from a repository that merely has a folder of that name.
func (r *Repo) hasLayout() bool {
	if len(r.files) == 0 {
		return false
	}
	objects := 0
	for _, file := range r.files {
		if entry, _ := r.read(file); entry.Get("apiVersion") != nil {
			objects++
		} else if entry.Get("valueFiles") != nil {
			return true
		}
	}
	return objects == 0 && (exists(filepath.Join(r.dir, "values.yaml")) || exists(filepath.Join(r.dir, "values")))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// Dir returns the fleet's directory as it was given.
func (r *Repo) Dir() string { return r.dir }

// Holds reports whether a path is in the part of the directory that is the fleet.
func (r *Repo) Holds(path string) bool {
	dir, _ := filepath.Abs(r.dir)
	path, _ = filepath.Abs(path)
	rel, err := filepath.Rel(dir, path)
	top, _, _ := strings.Cut(filepath.ToSlash(rel), "/")
	return err == nil && slices.Contains([]string{"fleet", "values", "values.yaml", "values.yml", "stack"}, top)
}

// Clusters returns the names of the fleet's clusters, sorted.
func (r *Repo) Clusters() []string {
	names := make([]string, 0, len(r.files))
	for name := range r.files {
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}

// Cluster reads one cluster's layers, and lays the arguments of --set over them. An
// error means that they cannot be read; what is wrong in them is in the Cluster's Problems.
func (r *Repo) Cluster(name string, sets ...string) (*Cluster, error) {
	file, found := r.files[name]
	if !found {
		return nil, fmt.Errorf("%s has no cluster %q; it has %s", r.dir, name, diag.List(r.Clusters()))
	}
	entry, err := r.read(file)
	if err != nil {
		return nil, err
	}
	paths, err := r.layerPaths(name, entry)
	if err != nil {
		return nil, err
	}
	layers := make([]*values.Value, len(paths))
	for i, path := range paths {
		if layers[i], err = r.read(path); err != nil {
			return nil, err
		}
	}
	if layers, err = withSets(layers, sets); err != nil {
		return nil, err
	}
	c, err := New(name, layers...)
	if err != nil {
		return nil, err
	}
	c.Files = len(paths) + 1
	r.findMisnamedFile(c, paths)
	c.Context = entry.Get("context").Text()
	for _, f := range entry.Fields() {
		// Other tools keep their own keys here, so only a slip is a problem.
		if nearest, slip := diag.Nearest(f.Key, []string{"valueFiles", "context"}); f.Key == "gpu" || slip && nearest != f.Key {
			c.Problems = append(c.Problems, values.Problem{Pos: f.Pos, Message: "unknown key " + f.Key, Key: f.Key, Valid: []string{"valueFiles", "context"}})
		}
	}
	return c, nil
}

// layerPaths returns a cluster's files from the weakest to the strongest.
func (r *Repo) layerPaths(cluster string, entry *values.Value) ([]string, error) {
	listed := entry.Get("valueFiles")
	if listed.IsSet() && listed.Kind() != values.List {
		return nil, diag.Errorf(listed.Pos(), "valueFiles must be a list, and is %s", listed)
	}
	paths := optional(filepath.Join(r.dir, "values"))
	for _, item := range listed.Items() {
		if item.Kind() != values.String || !filepath.IsLocal(item.Text()) {
			return nil, diag.Errorf(item.Pos(), "a layer must be the path of a file below values/, and is %s", item)
		}
		path := filepath.Join(r.dir, "values", filepath.FromSlash(item.Text()))
		if !exists(path) {
			return nil, diag.Errorf(item.Pos(), "the layer %s does not exist", path)
		}
		paths = append(paths, path)
	}
	return append(paths, optional(filepath.Join(r.dir, "values", "clusters", cluster))...), nil
}

// optional returns the YAML files with that stem that exist.
func optional(stem string) []string {
	return slices.DeleteFunc([]string{stem + ".yml", stem + ".yaml"}, func(path string) bool { return !exists(path) })
}

// read returns the documents of a file, merged.
func (r *Repo) read(path string) (*values.Value, error) {
	if tree, done := r.layers[path]; done {
		return tree, nil
	}
	data, err := input.ReadFile(path)
	if err != nil {
		return nil, err
	}
	tree, err := values.ParseLayers(diag.Pos{File: path, Line: 1, Column: 1}, data)
	if err == nil {
		r.layers[path] = tree
	}
	return tree, err
}

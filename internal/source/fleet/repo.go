// Package fleet reads a fleet, the directory in which people declare how each GPU is used, and compiles it into
// the things that they would otherwise write by hand: chart values, DeviceClasses, quotas and node labels.
package fleet

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// KeyUID is the key in fleet/<cluster>.yaml that ties the file to one real
// cluster, by the UID of its kube-system namespace.
const KeyUID = "kubeSystemUID"

// KeyImport is the key in fleet/<cluster>.yaml that distinguishes one import of a
// cluster from another, whose fleet may have had more values.
const KeyImport = "importID"

// entryKeys are the keys of fleet/<cluster>.yaml that gpufleet reads.
var entryKeys = []string{"valueFiles", "context", KeyUID, KeyImport}

// A Repo is a fleet directory. It is safe for concurrent use.
type Repo struct {
	dir string
	// files maps each cluster to its file under fleet/.
	files map[string]string
	// hubs are the clusters whose file is under fleet/hubs/.
	hubs []string
	// unreadFiles returns the files below values/ that no cluster reads.
	unreadFiles func() []string
	// unreadLayers returns the content of the unreadFiles that are YAML.
	unreadLayers func() []*values.Value
	// readLayers returns the layers that any cluster reads.
	readLayers func() []*values.Value

	mu sync.Mutex
	// layers caches each file's content by path, since clusters share layers.
	layers map[string]func() (*values.Value, error)
}

// Open returns the fleet in dir, or nil if dir is not a fleet.
func Open(dir string) (*Repo, error) {
	r := &Repo{dir: dir, files: map[string]string{}, layers: map[string]func() (*values.Value, error){}}
	r.unreadFiles = sync.OnceValue(r.findUnreadFiles)
	r.unreadLayers = sync.OnceValue(r.parseUnreadFiles)
	r.readLayers = sync.OnceValue(func() []*values.Value {
		read, _ := r.AllLayers()
		return read
	})
	_, err := r.addClusters(filepath.Join(dir, "fleet"))
	if err == nil {
		r.hubs, err = r.addClusters(filepath.Join(dir, "fleet", "hubs"))
	}
	if err != nil || !r.isFleet() {
		return nil, err
	}
	return r, nil
}

// addClusters adds a cluster for each YAML file in a folder, which need not exist.
func (r *Repo) addClusters(folder string) (names []string, err error) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if entry.IsDir() || !isYAML(entry.Name()) {
			continue
		}
		name := strings.TrimSuffix(entry.Name(), filepath.Ext(entry.Name()))
		file := filepath.Join(folder, entry.Name())
		if other, twice := r.files[name]; twice {
			return nil, diag.Errorf(diag.Pos{File: file}, "cluster %s is also declared by %s", name, other)
		}
		r.files[name] = file
		names = append(names, name)
	}
	return names, nil
}

func isYAML(name string) bool {
	ext := filepath.Ext(name)
	return (ext == ".yaml" || ext == ".yml") && !strings.HasPrefix(name, ".")
}

// isFleet distinguishes a fleet from a repository that merely has a folder named "fleet".
func (r *Repo) isFleet() bool {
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

// Contains reports whether a path belongs to the fleet. Its directory may contain other files too.
func (r *Repo) Contains(path string) bool {
	dir, _ := filepath.Abs(r.dir)
	path, _ = filepath.Abs(path)
	rel, err := filepath.Rel(dir, path)
	top, _, _ := strings.Cut(filepath.ToSlash(rel), "/")
	return err == nil && slices.Contains([]string{"fleet", "values", "values.yaml", "values.yml", "stack"}, top) ||
		top == "lifecycle" && exists(filepath.Join(r.dir, top, "Chart.yaml"))
}

// Hubs returns the names of the clusters that are ACM hubs.
func (r *Repo) Hubs() []string { return r.hubs }

// Clusters returns the names of the fleet's clusters, sorted.
func (r *Repo) Clusters() []string { return slices.Sorted(maps.Keys(r.files)) }

// Cluster reads one cluster's layers, and applies the --set arguments on top. It returns an error only
// if the layers cannot be read or applied; invalid settings are listed in the Cluster's Problems.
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
		layers[i], err = r.read(path)
		if err != nil {
			return nil, err
		}
	}
	empty := slices.IndexFunc(paths, isEmptyFile)
	layers, err = withSets(layers, sets)
	if err != nil {
		return nil, err
	}
	c, err := New(name, layers...)
	if err != nil {
		return nil, err
	}
	c.Files = len(paths) + 1
	c.Entry = entry
	c.File = file
	c.unreadLayers = r.unreadLayers
	c.fleetLayers = r.readLayers
	if empty >= 0 {
		c.EmptyLayer = paths[empty]
	}
	r.findUnreadLayers(c, paths)
	r.findMisplacedList(c)
	c.Context = entry.Get("context").Text()
	c.UID = entry.Get(KeyUID).Text()
	c.ImportID = entry.Get(KeyImport).Text()
	for _, f := range entry.Fields() {
		// Other tools keep their own keys here, so only a typo is a problem.
		nearest, typo := diag.Nearest(f.Key, entryKeys)
		if f.Key == "gpu" || typo && nearest != f.Key {
			c.Problems = append(c.Problems, values.Problem{Pos: f.Pos, Message: "unknown key " + f.Key, Key: f.Key, Valid: entryKeys})
		}
	}
	return c, nil
}

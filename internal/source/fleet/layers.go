package fleet

import (
	"io/fs"
	"path/filepath"
	"slices"
	"sync"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// layerPaths returns a cluster's files from the weakest to the strongest.
func (r *Repo) layerPaths(cluster string, entry *values.Value) ([]string, error) {
	listed := entry.Get("valueFiles")
	if listed.IsSet() && listed.Kind() != values.List {
		return nil, diag.Errorf(listed.Pos(), "valueFiles must be a list, and is %s (POLICY050)", listed)
	}
	paths := existingYAML(filepath.Join(r.dir, "values"))
	for _, item := range listed.Items() {
		if item.Kind() != values.String || !filepath.IsLocal(item.Text()) {
			return nil, diag.Errorf(item.Pos(), "a layer must be the path of a file below values/, and is %s (POLICY050)", item)
		}
		path := filepath.Join(r.dir, "values", filepath.FromSlash(item.Text()))
		if !exists(path) {
			return nil, diag.Errorf(item.Pos(), "the layer %s does not exist (POLICY050)", path)
		}
		paths = append(paths, path)
	}
	return append(paths, existingYAML(filepath.Join(r.dir, "values", "clusters", cluster))...), nil
}

// existingYAML returns whichever of stem.yml and stem.yaml exist.
func existingYAML(stem string) []string {
	return slices.DeleteFunc([]string{stem + ".yml", stem + ".yaml"}, func(path string) bool { return !exists(path) })
}

// read returns the documents of a file, merged.
func (r *Repo) read(path string) (*values.Value, error) {
	r.mu.Lock()
	read := r.layers[path]
	if read == nil {
		read = sync.OnceValues(func() (*values.Value, error) {
			data, err := input.ReadFile(path)
			if err != nil {
				return nil, err
			}
			layer, err := values.ParseLayers(diag.Pos{File: path, Line: 1, Column: 1}, data)
			secret.Learn(layer)
			return layer, err
		})
		r.layers[path] = read
	}
	r.mu.Unlock()
	return read()
}

// AllLayers returns the layers that some cluster reads, and the other YAML files below
// values/. It skips unreadable files; Repo.Cluster reports those that a cluster needs.
func (r *Repo) AllLayers() (read, unread []*values.Value) {
	seen := map[string]bool{}
	add := func(to *[]*values.Value, path string) {
		if layer, _ := r.read(path); layer != nil && !seen[path] {
			seen[path] = true
			*to = append(*to, layer)
		}
	}
	for _, name := range r.Clusters() {
		entry, _ := r.read(r.files[name])
		paths, _ := r.layerPaths(name, entry)
		for _, path := range paths {
			add(&read, path)
		}
	}
	_ = filepath.WalkDir(filepath.Join(r.dir, "values"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && isYAML(entry.Name()) {
			add(&unread, path)
		}
		return nil
	})
	return read, unread
}

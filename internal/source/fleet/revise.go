package fleet

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/edit"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A Revision is a cluster after a change to one of its files. Nothing has been written.
type Revision struct {
	*Cluster
	// Path is that of the file, relative to the fleet's directory. Before is nil if the file is new.
	Path          string
	Before, After []byte
}

// With returns the cluster with the changes as its strongest layer.
func (c *Cluster) With(changes ...edit.Change) (*Cluster, error) {
	var layer *values.Value
	for _, change := range changes {
		layer = values.Merge(layer, values.Nest(change.Keys, orNull(change.Value)))
	}
	return c.withLayers(append(slices.Clip(c.Layers), layer))
}

func orNull(v *values.Value) *values.Value {
	if v == nil {
		return values.NewNull(diag.Pos{})
	}
	return v
}

// withLayers returns the same cluster of the same fleet, with other layers.
func (c *Cluster) withLayers(layers []*values.Value) (*Cluster, error) {
	other, err := New(c.Name, layers...)
	if err != nil {
		return nil, err
	}
	other.Context = c.Context
	other.UID = c.UID
	other.ImportID = c.ImportID
	other.Ties = c.Ties
	other.Entry = c.Entry
	other.File = c.File
	other.unreadLayers = c.unreadLayers
	return other, nil
}

// Revise makes changes to a cluster's settings in the text of one of its files, so that no other cluster changes. That is
// the layer which has its pools if no other cluster reads it, and otherwise the cluster's own under values/clusters.
func (r *Repo) Revise(c *Cluster, sets []string, changes ...edit.Change) (*Revision, error) {
	wanted, err := c.With(changes...)
	if err != nil {
		return nil, err
	}
	paths, err := r.layerPaths(c.Name, c.Entry)
	if err != nil {
		return nil, err
	}
	own := filepath.Join(r.dir, "values", "clusters", c.Name)
	if len(existingYAML(own)) == 0 {
		paths = append(paths, own+".yaml")
	}
	v := reviser{repo: r, cluster: c, paths: paths, sets: sets, changes: changes}
	last := len(paths) - 1
	if v.isShared(paths[last]) {
		return nil, fmt.Errorf("another cluster lists %s under valueFiles, and would change too", paths[last])
	}
	// Anchors can defeat an edit in place. A further document in the strongest file overrides anything.
	for _, attempt := range []struct {
		layer    int
		appended bool
	}{{v.home(), false}, {last, false}, {last, true}} {
		revision, err := v.try(attempt.layer, attempt.appended)
		if errors.Is(err, edit.ErrLineBreaks) {
			return nil, fmt.Errorf("%s: %w", paths[attempt.layer], err)
		}
		if err == nil && values.Equal(cascade(revision.Layers), cascade(wanted.Layers)) {
			return revision, nil
		}
	}
	return nil, errors.New("the change cannot be made in the fleet's files; a --set of its pools or classes would override it")
}

type reviser struct {
	repo        *Repo
	cluster     *Cluster
	paths, sets []string
	changes     []edit.Change
}

// layers returns the content of each of the paths, which is nil for a file that is yet to be written.
func (v reviser) layers() []*values.Value {
	layers := make([]*values.Value, len(v.paths))
	for i, path := range v.paths {
		layers[i], _ = v.repo.read(path)
	}
	return layers
}

// home returns the strongest layer that has pools if only this cluster reads it, and otherwise the last.
func (v reviser) home() int {
	for i, layer := range slices.Backward(v.layers()) {
		if layer.Get("gpu", "pools") == nil {
			continue
		}
		if !v.isShared(v.paths[i]) {
			return i
		}
		break
	}
	return len(v.paths) - 1
}

func (v reviser) isShared(path string) bool {
	for name, file := range v.repo.files {
		entry, _ := v.repo.read(file)
		paths, _ := v.repo.layerPaths(name, entry)
		if name != v.cluster.Name && slices.Contains(paths, path) {
			return true
		}
	}
	return false
}

func (v reviser) try(layer int, appended bool) (revision *Revision, err error) {
	path := v.paths[layer]
	revision = &Revision{}
	revision.Path, err = filepath.Rel(v.repo.dir, path)
	if err == nil && exists(path) {
		revision.Before, err = input.ReadFile(path)
	}
	if err != nil {
		return nil, err
	}
	layers := v.layers()
	text := revision.Before
	weaker := cascade(layers[:layer])
	if appended {
		text = slices.Concat(text, []byte("\n---\n"))
		weaker = cascade(layers)
	}
	changes := slices.Clone(v.changes)
	for i, c := range changes {
		if weaker.Get(c.Keys...) != nil {
			changes[i].Value = orNull(c.Value)
		}
	}
	revision.After, err = edit.Apply(text, changes...)
	if err != nil {
		return nil, err
	}
	layers[layer], err = values.ParseLayers(diag.Pos{File: path, Line: 1, Column: 1}, revision.After)
	if err != nil {
		return nil, err
	}
	layers, err = withSets(layers, v.sets)
	if err != nil {
		return nil, err
	}
	revision.Cluster, err = v.cluster.withLayers(layers)
	return revision, err
}

package fleet

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/diag"
	"gpufleet.dev/gpufleet/internal/values"
)

// A pool that gets lost returns its nodes to the device plugin, and drains them
// to do so. So it is worth looking for pools in the places that are not read.

// findMisplacedKeys looks beside "gpu", where other tools keep their keys.
func (c *Cluster) findMisplacedKeys(merged *values.Value) {
	for _, f := range merged.Fields() {
		_, slip := diag.Nearest(f.Key, []string{"gpu"})
		switch {
		case f.Key == "gpu":
		case c.sharesPools(f):
		case strings.EqualFold(f.Key, "gpu") || f.Key == "gpus" || holdsPools(f.Value.Get("pools")) || slip && f.Value.Get("components") != nil:
			c.Problems = append(c.Problems, values.Problem{Pos: f.Pos, Message: "unknown key " + f.Key, Key: f.Key, Valid: []string{"gpu"}})
		case holdsPools(f.Value.At("gpu.pools")):
			c.problem(f.Value.Locate("gpu"), "gpu must stand at the top, and is under %s", f.Key)
		case isPool(f.Value):
			c.problem(f.Pos, "the pool %s must stand under gpu.pools", f.Key)
		case holdsPools(f.Value) || merged.Get("gpu") != nil && slices.Contains([]string{"classes", "quotas", "migStrategy", "waivers"}, f.Key):
			c.problem(f.Pos, "%s must stand under gpu", f.Key)
		}
	}
}

// sharesPools reports whether f holds settings that a layer's pools take by a YAML
// alias. Those keep the positions that they have at their anchor, so what f
// itself takes by an alias stands above it.
func (c *Cluster) sharesPools(f values.Field) bool {
	if !isPool(f.Value) && !holdsPools(f.Value) {
		return false
	}
	anchored := map[diag.Pos]bool{}
	for _, leaf := range leaves(f.Value) {
		at := leaf.Pos()
		anchored[at] = at.File == f.Pos.File && at.Line >= max(f.Pos.Line, 1)
	}
	return slices.ContainsFunc(c.Layers, func(layer *values.Value) bool {
		for _, leaf := range leaves(layer.Get("gpu", "pools")) {
			if anchored[leaf.Pos()] {
				return true
			}
		}
		return false
	})
}

func isPool(v *values.Value) bool { return v.Get("gpus") != nil && v.Get("model") != nil }

func holdsPools(v *values.Value) bool {
	return slices.ContainsFunc(v.Fields(), func(f values.Field) bool { return isPool(f.Value) })
}

// findMisnamedFile looks for a cluster's own file under a name that is not read.
func (r *Repo) findMisnamedFile(c *Cluster, read []string) {
	own := filepath.Join(r.dir, "values", "clusters", c.Name)
	if len(optional(own)) > 0 {
		return
	}
	for _, path := range r.clusterFiles() {
		dir, name := filepath.Base(filepath.Dir(path)), strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
		_, slip := diag.Nearest(name, []string{c.Name})
		if !slices.Contains(read, path) && (dir != "clusters" && name == c.Name || dir == "clusters" && slip) {
			c.problem(diag.Pos{File: path, Line: 1}, "this file is not read: that of cluster %s is %s.yaml", c.Name, own)
		}
	}
}

// findClusterFiles returns the files in values/clusters that are of no cluster,
// and those in directories with nearly that name.
func (r *Repo) findClusterFiles() []string {
	var paths []string
	dirs, _ := os.ReadDir(filepath.Join(r.dir, "values"))
	for _, dir := range dirs {
		if _, slip := diag.Nearest(dir.Name(), []string{"clusters"}); !slip {
			continue
		}
		files, _ := os.ReadDir(filepath.Join(r.dir, "values", dir.Name()))
		for _, f := range files {
			if _, ofOne := r.files[strings.TrimSuffix(f.Name(), filepath.Ext(f.Name()))]; !ofOne || dir.Name() != "clusters" {
				paths = append(paths, filepath.Join(r.dir, "values", dir.Name(), f.Name()))
			}
		}
	}
	return paths
}

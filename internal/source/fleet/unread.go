package fleet

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// UnreadPool finds the node's current pool in a layer that no cluster reads, and returns its position. It finds
// nothing if the cluster declares that pool, or if the unread pool does not select the node. c may be nil.
func (c *Cluster) UnreadPool(n *site.Node) (pos diag.Pos, found bool) {
	if c == nil || c.unreadLayers == nil {
		return diag.Pos{}, false
	}
	name := n.Labels[site.LabelPool]
	if _, declared := c.Spec.Pools[name]; declared {
		return diag.Pos{}, false
	}
	for _, layer := range c.unreadLayers() {
		tree := layer.Get("gpu", "pools", name)
		pool := site.Pool{Selector: map[string]string{}}
		for _, item := range tree.Get("nodes").Items() {
			pool.Nodes = append(pool.Nodes, item.Text())
		}
		for _, f := range tree.Get("selector").Fields() {
			pool.Selector[f.Key] = f.Value.Text()
		}
		if pool.Selects(n) {
			return tree.Pos(), true
		}
	}
	return diag.Pos{}, false
}

func (r *Repo) parseUnreadFiles() []*values.Value {
	var layers []*values.Value
	for _, path := range r.unreadFiles() {
		if isYAML(filepath.Base(path)) {
			layer, _ := r.read(path) // A file that cannot be parsed is not a layer.
			layers = append(layers, layer)
		}
	}
	return layers
}

// findUnreadLayers records a problem for each file that seems to be meant for c,
// but that no cluster reads. read lists the paths of c's layers.
func (r *Repo) findUnreadLayers(c *Cluster, read []string) {
	own := filepath.Join(r.dir, "values", "clusters", c.Name)
	lacksOwn := len(existingYAML(own)) == 0
	for _, path := range r.unreadFiles() {
		stem := strings.TrimSuffix(path, filepath.Ext(path))
		sameStem := slices.IndexFunc(read, func(layer string) bool { return layer == stem+".yaml" || layer == stem+".yml" })
		at := diag.Pos{File: path, Line: 1}
		switch {
		case lacksOwn && r.mayBeOwnLayer(c.Name, path):
			c.problem(at, "this file is not read: that of cluster %s is %s.yaml; rename it, or remove it if it is of no cluster", c.Name, own)
		case sameStem >= 0 && isYAML(filepath.Base(path)) && r.setsGPU(path):
			c.problem(at, "this file is not read: cluster %s reads %s; make one file of the two", c.Name, read[sameStem])
		}
	}
}

// mayBeOwnLayer reports whether an unread file is at or near the path of the
// cluster's own layer, values/clusters/<cluster>.yaml.
func (r *Repo) mayBeOwnLayer(cluster, path string) bool {
	rel, _ := filepath.Rel(filepath.Join(r.dir, "values"), path)
	dir, file, nested := strings.Cut(filepath.ToSlash(rel), "/")
	if !nested {
		dir = ""
		file = rel
	}
	name := strings.TrimSuffix(file, filepath.Ext(file))
	_, nearDir := diag.Nearest(dir, []string{"clusters"})
	_, nearName := diag.Nearest(name, []string{cluster})
	switch {
	case dir != "clusters":
		return name == cluster && (nearDir || dir == "" && r.setsGPU(path))
	case strings.Contains(file, "/") || !isYAML(file):
		// Backups and notes that are not named after this cluster do not count.
		return (file == cluster || strings.HasPrefix(file, cluster+".") || strings.HasPrefix(file, cluster+"/")) && r.setsGPU(path)
	}
	return nearName || r.setsGPU(path)
}

func (r *Repo) setsGPU(path string) bool {
	layer, _ := r.read(path) // A file that cannot be parsed is not a layer.
	return layer.Get("gpu").IsSet()
}

// findUnreadFiles returns the files below values/ that no cluster lists or has as its own.
func (r *Repo) findUnreadFiles() []string {
	dir := filepath.Join(r.dir, "values")
	used := map[string]bool{}
	for name, file := range r.files {
		used[resolved(filepath.Join(dir, "clusters", name+".yaml"))] = true
		used[resolved(filepath.Join(dir, "clusters", name+".yml"))] = true
		entry, _ := r.read(file) // Repo.Cluster reports the error.
		for _, item := range entry.Get("valueFiles").Items() {
			used[resolved(filepath.Join(dir, filepath.FromSlash(item.Text())))] = true
		}
	}
	var paths []string
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		path := filepath.Join(dir, filepath.FromSlash(name))
		if err == nil && !entry.IsDir() && !used[resolved(path)] && !strings.HasPrefix(entry.Name(), ".") {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

func isEmptyFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Size() == 0
}

// resolved follows symbolic links, since several clusters may link to one layer.
func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

// findMisplacedList records a problem if the cluster's file lists its layers under a key other than valueFiles.
func (r *Repo) findMisplacedList(c *Cluster) {
	if len(c.Entry.Get("valueFiles").Items()) > 0 {
		return
	}
	for path, f := range c.Entry.Walk() {
		_, reported := diag.Nearest(path[0], entryKeys)
		listsLayer := slices.ContainsFunc(f.Value.Items(), func(item *values.Value) bool {
			return filepath.IsLocal(item.Text()) && isYAML(item.Text()) && r.setsGPU(filepath.Join(r.dir, "values", filepath.FromSlash(item.Text())))
		})
		if listsLayer && !reported {
			c.problem(f.Pos, "the layers under %s are not read: list them under valueFiles, at the top", strings.Join(path, "."))
		}
	}
}

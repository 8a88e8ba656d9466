package render

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/output"
)

// listAutoscaler divides the names in a cluster's AutoscalerFolder into those that render wrote and the others.
func listAutoscaler(path string) (ours, others []string, err error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return nil, nil, nil //nolint:nilerr // If the path is unusable, writing to it will report that.
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, nil, err
	}
	for _, entry := range entries {
		if !entry.Type().IsRegular() {
			others = append(others, entry.Name())
			continue
		}
		data, err := os.ReadFile(filepath.Join(path, entry.Name()))
		if err != nil {
			return nil, nil, err
		}
		if bytes.HasPrefix(bytes.TrimPrefix(withLineFeeds(data), []byte(shebang)), []byte(mark)) {
			ours = append(ours, entry.Name())
		} else if len(data) > 0 {
			others = append(others, entry.Name())
		}
	}
	return ours, others, nil
}

// withAutoscaler adds the changes to the AutoscalerFolder in dir. A file that is no longer rendered is
// removed at once, since no node's devices depend on it.
func (c change) withAutoscaler(dir string, folder *Folder) change {
	if c.err != nil || !folder.Target.Installs {
		return c
	}
	path := filepath.Join(dir, folder.Cluster, AutoscalerFolder)
	earlier, others, err := listAutoscaler(path)
	if err != nil {
		return change{err: err}
	}
	for _, f := range folder.Autoscaler {
		file := filepath.Join(path, f.Name)
		if slices.Contains(others, f.Name) {
			return change{err: diag.Errorf(diag.Pos{File: file}, "gpufleet did not write this file, and will not overwrite it; move it, or choose another --out")}
		}
		if !output.Contains(file, f.Data) {
			c.write = append(c.write, output.File{Path: file, Data: f.Data, Mode: 0o666})
		}
		earlier = slices.DeleteFunc(earlier, func(name string) bool { return name == f.Name })
	}
	for _, name := range earlier {
		c.remove = append(c.remove, filepath.Join(path, name))
	}
	return c
}

// compareAutoscaler returns how the AutoscalerFolder in dir differs from what Write would make of it.
func compareAutoscaler(dir string, folder *Folder) ([]Mismatch, error) {
	if !folder.Target.Installs {
		return nil, nil
	}
	c := change{}.withAutoscaler(dir, folder)
	if c.err != nil {
		return nil, c.err
	}
	path := filepath.Join(dir, folder.Cluster, AutoscalerFolder)
	earlier, others, err := listAutoscaler(path)
	var all []Mismatch
	for _, f := range c.write {
		if slices.Contains(earlier, filepath.Base(f.Path)) {
			all = append(all, Mismatch{f.Path, "is out of date"})
		} else {
			all = append(all, Mismatch{f.Path, "is missing"})
		}
	}
	for _, removed := range c.remove {
		all = append(all, Mismatch{removed, "is no longer rendered"})
	}
	for _, name := range others {
		all = append(all, Mismatch{filepath.Join(path, name), "was not written by render"})
	}
	return all, err
}

// AfterRemoval says what stays in force once Write has removed the file at path, or returns "".
func (t *Target) AfterRemoval(dir, path string) string {
	name := filepath.Base(path)
	if filepath.Dir(filepath.Dir(path)) == filepath.Clean(dir) {
		return t.File(name).AfterRemoval
	}
	if pool, _, found := strings.Cut(name, overlaysSuffix); found {
		return "If they were applied: kubectl delete nodeoverlays.karpenter.sh --selector " + Quote(site.LabelPool+"="+pool)
	}
	return ""
}

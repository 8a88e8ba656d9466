package render

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"gpufleet.dev/gpufleet/internal/diag"
	"gpufleet.dev/gpufleet/internal/output"
)

// Write puts the folders in dir, all or none. It overwrites only what gpufleet
// wrote. With narrow it also removes those of its own files that are no longer
// rendered, and returns their paths. The file of an element that is no longer
// rendered goes in any case: no node's devices depend on it.
func Write(dir string, folders []*Folder, narrow bool) (removed []string, err error) {
	changes := make([]change, len(folders))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, folder := range folders {
		group.Go(func() error {
			changes[i] = changeTo(dir, folder, narrow)
			return nil
		})
	}
	_ = group.Wait() // each change has its own error, so that the first in order is told
	var files []output.File
	for _, c := range changes {
		if c.err != nil {
			return nil, c.err
		}
		files, removed = append(files, c.write...), append(removed, c.remove...)
	}
	if err := output.Write(files...); err != nil {
		return nil, err
	}
	for _, path := range removed {
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("remove what is no longer rendered: %w", err)
		}
	}
	return removed, nil
}

// A change is what brings one folder up to date.
type change struct {
	write  []output.File
	remove []string
	err    error
}

func changeTo(dir string, folder *Folder, narrow bool) change {
	earlier, others, err := list(dir, folder.Cluster, folder.Target)
	if err != nil {
		return change{err: err}
	}
	var c change
	for _, f := range folder.Files {
		path := filepath.Join(dir, folder.Cluster, f.Name)
		if slices.Contains(others, f.Name) {
			return change{err: diag.Errorf(diag.Pos{File: path}, "gpufleet did not write this file for the target %s, and will not overwrite it; move it, or choose another --out", folder.Target)}
		}
		if !slices.Contains(earlier, f.Name) || !holds(path, f.Data) {
			c.write = append(c.write, output.File{Path: path, Data: f.Data, Mode: mode(f)})
		}
	}
	for _, name := range earlier {
		if folder.File(name) == nil && (narrow || folder.Target == TargetACM) {
			c.remove = append(c.remove, filepath.Join(dir, folder.Cluster, name))
		}
	}
	return c
}

func holds(path string, data []byte) bool {
	info, err := os.Stat(path)
	if err != nil || info.Size() != int64(len(data)) {
		return false
	}
	have, err := os.ReadFile(path)
	return err == nil && bytes.Equal(have, data)
}

func mode(f File) fs.FileMode {
	if f.Name == InstallFile {
		return 0o755
	}
	return 0o644
}

package render

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"gpufleet.dev/gpufleet/internal/diag"
	"gpufleet.dev/gpufleet/internal/input"
	"gpufleet.dev/gpufleet/internal/output"
)

// Earlier returns the paths of the files that an earlier render left in a
// cluster's folder, by name.
func Earlier(dir, cluster string) (map[string]string, error) {
	found := map[string]string{}
	for _, name := range []string{OperatorFile, DRAFile, ManifestsFile, PoolsFile, OfferingFile, InstallFile} {
		path := filepath.Join(dir, cluster, name)
		if ours, err := isOurs(path); err != nil {
			return nil, err
		} else if ours {
			found[name] = path
		}
	}
	return found, nil
}

func isOurs(path string) (bool, error) {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return false, nil //nolint:nilerr // writing there will say what is wrong
	}
	data, err := input.ReadFile(path)
	return bytes.HasPrefix(bytes.TrimPrefix(data, []byte(shebang)), []byte(mark)), err
}

// Write puts the folders in dir, all or none. It overwrites only what gpufleet
// wrote. With narrow it also removes those of its own files that are no longer
// rendered, and returns their paths.
func Write(dir string, folders []*Folder, narrow bool) (removed []string, err error) {
	var files []output.File
	for _, folder := range folders {
		earlier, err := Earlier(dir, folder.Cluster)
		if err != nil {
			return nil, err
		}
		for _, f := range folder.Files {
			path := filepath.Join(dir, folder.Cluster, f.Name)
			ours, err := isOurs(path)
			if err != nil {
				return nil, err
			}
			if _, err := os.Lstat(path); err == nil && !ours {
				return nil, diag.Errorf(diag.Pos{File: path}, "gpufleet did not write this file, and will not overwrite it; move it, or choose another --out")
			}
			files = append(files, output.File{Path: path, Data: f.Data, Mode: mode(f)})
			delete(earlier, f.Name)
		}
		if narrow {
			removed = append(removed, slices.Sorted(maps.Values(earlier))...)
		}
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

func mode(f File) fs.FileMode {
	if f.Name == InstallFile {
		return 0o755
	}
	return 0o644
}

package render

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// A Mismatch is a path in the output directory that is not as render would leave it.
type Mismatch struct {
	Path string
	// What completes a sentence about the path.
	What string
}

// Compare returns how dir differs from what Write would make of it, and the files in the clusters' folders that
// are not gpufleet's. If wholeFleet is set, anything else in dir is a mismatch too.
func Compare(dir string, folders []*Folder, wholeFleet bool) ([]Mismatch, error) {
	var all []Mismatch
	for _, folder := range folders {
		found, err := compareFolder(dir, folder)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	if !wholeFleet {
		return all, nil
	}
	names, err := namesIn(dir)
	for _, name := range names {
		if !slices.ContainsFunc(folders, func(f *Folder) bool { return f.Cluster == name }) {
			all = append(all, Mismatch{filepath.Join(dir, name), "belongs to no cluster of the fleet"})
		}
	}
	return all, err
}

func compareFolder(dir string, folder *Folder) ([]Mismatch, error) {
	c := changeTo(dir, folder)
	if c.err != nil {
		return nil, c.err
	}
	path := filepath.Join(dir, folder.Cluster)
	names, err := namesIn(path)
	if err != nil {
		return nil, err
	}
	all, err := compareAutoscaler(dir, folder)
	if err != nil {
		return nil, err
	}
	for _, f := range c.write {
		switch name := filepath.Base(f.Path); {
		case filepath.Dir(f.Path) != path:
			continue // Git ignores the credentials.
		case slices.Contains(names, name):
			all = append(all, Mismatch{f.Path, "is out of date"})
		default:
			all = append(all, Mismatch{f.Path, "is missing"})
		}
	}
	for _, removed := range c.remove {
		all = append(all, Mismatch{removed, "is no longer rendered"})
	}
	for _, name := range names {
		if folder.File(name) == nil && !folder.Target.tolerates(filepath.Join(path, name)) {
			all = append(all, Mismatch{filepath.Join(path, name), "was not written by render"})
		}
	}
	return all, nil
}

// tolerates reports whether a render, for this target or one that shares its folder, wrote the file at path.
func (t *Target) tolerates(path string) bool {
	switch filepath.Base(path) {
	case checksumsFile, AutoscalerFolder:
		return true
	case secretsFolder:
		return t == Helm || !t.Installs
	}
	writer, _ := targetOf(path) // What cannot be read is not known to be gpufleet's.
	// A target that has files of any name installs all that is in its folder.
	return writer == t || writer != nil && t.Others == nil
}

// namesIn lists a directory, which may not exist.
func namesIn(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}

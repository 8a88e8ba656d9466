package repo

import (
	"path/filepath"
	"strings"
)

// Glob returns the files and directories that a path from dir names, which may be a pattern
// of filepath.Match. isAbsent is set if there are none, and none can be among what was not given.
func (r *Repo) Glob(dir, pattern string) (paths []string, isAbsent bool) {
	reached := []string{dir}
	for _, element := range elements(pattern) {
		reached = r.follow(reached, element)
	}
	for _, path := range reached {
		if path, given := r.Path(path); given {
			paths = append(paths, path)
		}
	}
	return paths, len(paths) == 0 && r.Covers(filepath.Join(dir, pattern))
}

// follow follows one element of a pattern from each directory.
func (r *Repo) follow(dirs []string, element string) []string {
	var paths []string
	for _, dir := range dirs {
		if !strings.ContainsAny(element, "*?[") {
			paths = append(paths, filepath.Join(dir, element))
			continue
		}
		for _, path := range r.List(dir) {
			if matches, _ := filepath.Match(element, filepath.Base(path)); matches {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

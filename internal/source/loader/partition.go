package loader

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/manifest"
)

// partition divides files among the clusters that they describe. Files that the user named
// describe one cluster. So do files found in a directory, unless two of them conflict.
// Conflicting files are never merged, since the result would be a cluster that does not exist.
func partition(files []*piece, each string) ([]Cluster, error) {
	var named, walked []*piece
	destinations := map[string][]*piece{}
	for _, f := range files {
		if f.Walked && !f.Contributes() {
			continue
		}
		switch {
		case f.cluster != "" && each == "":
			destinations[f.cluster] = append(destinations[f.cluster], f)
		case f.Walked:
			walked = append(walked, f)
		default:
			named = append(named, f)
		}
	}
	groups, err := byPattern(walked, each)
	if err != nil {
		return nil, err
	}
	if each == "" {
		markLayers(walked)
		groups = byDestination(destinations, walked)
	}
	var parts []Cluster
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		// A directory that has only workloads or queues is for the cluster that is named beside it, or is live.
		isOnlyGroup := len(groups) == 1 && each == ""
		if isOnlyGroup || slices.ContainsFunc(groups[name], func(f *piece) bool { return f.Recognised() }) {
			pieces := slices.Concat(groups[name], named)
			parts = append(parts, Cluster{Name: name, Documents: joinPieces(pieces), pieces: pieces})
		}
	}
	switch {
	case len(parts) == 0:
		parts = []Cluster{{Documents: joinPieces(named), pieces: named}}
		fallthrough
	case len(parts) == 1 && each == "":
		parts[0].Name = parts[0].Documents.ClusterName()
	case each == "":
		useRenderedNames(parts)
	}
	return parts, nil
}

func joinPieces(pieces []*piece) *manifest.Input {
	files := make([]*manifest.File, len(pieces))
	for i, p := range pieces {
		files[i] = p.File
	}
	return join(files)
}

// useRenderedNames names each rendered folder after its cluster, unless two would get the same name.
func useRenderedNames(parts []Cluster) {
	names := make([]string, len(parts))
	for i, p := range parts {
		names[i] = cmp.Or(p.Documents.ClusterName(), p.Name)
	}
	if len(slices.Compact(slices.Sorted(slices.Values(names)))) == len(parts) {
		for i := range parts {
			parts[i].Name = names[i]
		}
	}
}

// byPattern makes a group of the files at or below each match of the pattern, and groups the other files by folder.
func byPattern(files []*piece, pattern string) (map[string][]*piece, error) {
	groups := map[string][]*piece{}
	if pattern == "" {
		return groups, nil
	}
	var rest []*piece
	for _, f := range files {
		match, err := matchAbove(f.Path, pattern)
		if err != nil {
			return nil, fmt.Errorf("--each %s: %w", pattern, err)
		}
		if match == "" {
			rest = append(rest, f)
		} else {
			groups[match] = append(groups[match], f)
		}
	}
	if len(groups) == 0 {
		return nil, fmt.Errorf("--each %s matches nothing in the directories given", pattern)
	}
	byFolder(rest, groups)
	return groups, nil
}

// matchAbove returns the path, or the directory above it, whose last elements match the pattern.
func matchAbove(path, pattern string) (string, error) {
	pattern = filepath.Clean(pattern)
	elements := split(path)
	depth := len(split(pattern))
	for end := depth; end <= len(elements); end++ {
		if ok, err := filepath.Match(pattern, strings.Join(elements[end-depth:end], separator)); ok || err != nil {
			return strings.Join(elements[:end], separator), err
		}
	}
	return "", nil
}

const separator = string(filepath.Separator)

func split(path string) []string { return strings.Split(filepath.Clean(path), separator) }

// byDestination groups the pieces by the cluster that their tool names. Any other piece joins
// such a cluster if the nearest directory above it that contains their roots has only that one.
func byDestination(destinations map[string][]*piece, others []*piece) map[string][]*piece {
	groups := map[string][]*piece{}
	if len(destinations) < 2 {
		for _, files := range destinations {
			others = slices.Concat(files, others)
		}
		byFolder(others, groups)
		return groups
	}
	below := map[string]map[string]bool{}
	for name, files := range destinations {
		for _, f := range files {
			for _, dir := range ancestors(f.Path) {
				if below[dir] == nil {
					below[dir] = map[string]bool{}
				}
				below[dir][name] = true
			}
		}
	}
	var rest []*piece
	for _, f := range others {
		dirs := ancestors(f.Path)
		i := slices.IndexFunc(dirs, func(dir string) bool { return below[dir] != nil })
		if i >= 0 && len(below[dirs[i]]) == 1 {
			name := slices.Collect(maps.Keys(below[dirs[i]]))[0]
			destinations[name] = append(destinations[name], f)
		} else {
			rest = append(rest, f)
		}
	}
	for name, files := range destinations {
		if !hasConflicts(files) {
			groups[name] = files
			continue
		}
		folders := map[string][]*piece{}
		byFolder(files, folders)
		for folder, files := range folders {
			groups[name+" in "+folder] = files
		}
	}
	byFolder(rest, groups)
	return groups
}

// ancestors returns the directories above a file, the nearest first.
func ancestors(path string) []string {
	dirs := []string{filepath.Dir(path)}
	for up := filepath.Dir(dirs[0]); up != dirs[len(dirs)-1]; up = filepath.Dir(up) {
		dirs = append(dirs, up)
	}
	return dirs
}

// byFolder adds the files to groups as one group. If some of them conflict, it
// instead splits them by the subdirectories of their common directory, recursively.
func byFolder(files []*piece, groups map[string][]*piece) {
	if len(files) == 0 {
		return
	}
	shared := split(filepath.Dir(files[0].Path))
	for _, f := range files {
		elements := split(filepath.Dir(f.Path))
		for len(shared) > len(elements) || !slices.Equal(shared, elements[:len(shared)]) {
			shared = shared[:len(shared)-1]
		}
	}
	dir := cmp.Or(strings.Join(shared, separator), ".")
	if !hasConflicts(files) {
		groups[dir] = append(groups[dir], files...)
		return
	}
	children := map[string][]*piece{}
	var here []*piece
	for _, f := range files {
		if elements := split(filepath.Dir(f.Path)); filepath.Dir(f.Path) == dir || len(elements) == len(shared) {
			here = append(here, f)
		} else {
			children[elements[len(shared)]] = append(children[elements[len(shared)]], f)
		}
	}
	for _, child := range children {
		byFolder(child, groups)
	}
	byFile(dir, here, groups)
}

// byFile adds the files of one directory to groups. If they conflict, each file that has a subject
// becomes its own cluster, and every such cluster also gets the files that have none, such as ConfigMaps.
func byFile(dir string, files []*piece, groups map[string][]*piece) {
	if !hasConflicts(files) {
		groups[dir] = append(groups[dir], files...)
		return
	}
	shared := slices.DeleteFunc(slices.Clone(files), func(f *piece) bool { return len(f.subjects()) > 0 })
	for _, f := range files {
		if len(f.subjects()) > 0 {
			if groups[f.Path] == nil {
				groups[f.Path] = slices.Clone(shared)
			}
			groups[f.Path] = append(groups[f.Path], f)
		}
	}
}

package repo

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Top returns the likeliest top of the repository that a file is in: that of its Git checkout, or else
// the directory that was given. It may be above all that was given.
func (r *Repo) Top(file string) string {
	dir := filepath.Dir(r.absolute(file))
	if top := r.checkout(dir); top != "" {
		return top
	}
	for _, folder := range r.folders {
		if Within(folder, dir) {
			return folder
		}
	}
	return dir
}

// checkout returns the top of the Git checkout that an absolute directory is in, or "".
func (r *Repo) checkout(dir string) string {
	top, done := r.tops[dir]
	if done {
		return top
	}
	if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
		top = dir
	} else if dir != filepath.Dir(dir) {
		top = r.checkout(filepath.Dir(dir))
	}
	r.tops[dir] = top
	return top
}

// Tops returns every directory that may be the top of a file's repository, the likeliest first.
func (r *Repo) Tops(file string) []string {
	var above []string
	for dir := filepath.Dir(r.absolute(file)); !slices.Contains(above, dir); dir = filepath.Dir(dir) {
		above = append(above, dir)
	}
	slices.Reverse(above)
	top := r.Top(file)
	return append([]string{top}, slices.DeleteFunc(above, func(dir string) bool { return dir == top })...)
}

// FromTop returns the file or directory that one file names by its path from the top of the repository. Of the
// files that the user named, which may have been copied anywhere, it also takes one whose path ends so.
func (r *Repo) FromTop(from, path string) (string, bool) {
	path = filepath.Join(".", filepath.FromSlash(path))
	tops := r.Tops(from)
	if path == "." && r.entry(tops[0]) == nil {
		return path, false
	}
	for _, top := range tops {
		if e := r.entry(filepath.Join(top, path)); e != nil {
			return e.path, true
		}
	}
	suffix := string(filepath.Separator) + strings.TrimLeft(path, "."+string(filepath.Separator))
	for _, name := range r.named {
		if strings.HasSuffix(r.absolute(name), suffix) {
			return name, true
		}
	}
	return path, false
}

// ClusterFolders returns each directory above a file that is named as clusters/prod is, the outermost first.
func ClusterFolders(path string) []string {
	var folders []string
	dirs := elements(filepath.Dir(path))
	for i := 0; i+1 < len(dirs); i++ {
		if slices.Contains([]string{"clusters", "environments", "envs", "overlays", "sites"}, dirs[i]) {
			folders = append(folders, strings.Join(dirs[:i+2], string(filepath.Separator)))
		}
	}
	return folders
}

// ClusterFolder returns the innermost of ClusterFolders that is within the file's repository, or "".
func (r *Repo) ClusterFolder(path string) string {
	folders := ClusterFolders(path)
	if len(folders) == 0 || !Within(r.Top(path), r.absolute(folders[len(folders)-1])) {
		return ""
	}
	return folders[len(folders)-1]
}

// InRivalFolders reports whether two paths, however they are spelled, are in sibling folders such as clusters/a and clusters/b.
func (r *Repo) InRivalFolders(a, b string) bool {
	parent := func(dir string) string { return dir[:strings.LastIndexByte(dir, filepath.Separator)] }
	others := r.absoluteClusterFolders(b)
	return slices.ContainsFunc(r.absoluteClusterFolders(a), func(dir string) bool {
		return slices.ContainsFunc(others, func(other string) bool { return dir != other && parent(dir) == parent(other) })
	})
}

func (r *Repo) absoluteClusterFolders(path string) []string {
	folders, done := r.clusterFolders[path]
	if !done {
		folders = ClusterFolders(r.absolute(path))
		r.clusterFolders[path] = folders
	}
	return folders
}

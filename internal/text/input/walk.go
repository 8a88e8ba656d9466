package input

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// toolDirs are directories that contain the state of tools, or copies of third-party files.
var toolDirs = []string{".git", ".hg", ".svn", ".jj", ".terraform", ".terragrunt-cache", ".venv", "node_modules"}

// A Folder is what is under a directory. Every path begins with Dir.
type Folder struct {
	Dir string
	// Files are the regular files, sorted, with the links to regular files within the folder.
	Files []string
	// Links has the target of each link to a directory within the folder. They are not followed, so a walk cannot loop.
	Links map[string]string
	// Outside are the links that lead out of the folder, which are never read.
	Outside []string
	// Others counts the remaining entries, such as sockets and broken links.
	Others int

	// resolved is Dir as an absolute path without links.
	resolved string
}

// List returns what is under dir. It refuses a folder that is incomplete.
func List(dir string) (*Folder, error) {
	resolved, err := resolve(dir)
	if err != nil {
		return nil, fileError(dir, err)
	}
	f := &Folder{Dir: dir, Links: map[string]string{}, resolved: resolved}
	if err := f.visit(dir, false); err != nil {
		return nil, err
	}
	slices.Sort(f.Files)
	return f, nil
}

// ErrOutside is the reason for which a link is not followed.
var ErrOutside = errors.New("is a link that leads out of the folder; name the file, or give a folder that holds both")

// Walk returns the sorted paths of the YAML and JSON files under dir, and counts the
// other entries. It refuses a folder in which such a file is a link that leads out of it.
func Walk(dir string) (files []string, skipped int, err error) {
	f, err := List(dir)
	if err != nil {
		return nil, 0, err
	}
	if i := slices.IndexFunc(f.Outside, IsDocument); i >= 0 {
		return nil, 0, fileError(f.Outside[i], ErrOutside)
	}
	files = f.Documents()
	return files, f.Entries() - len(files), nil
}

// Documents returns the YAML and JSON files.
func (f *Folder) Documents() []string {
	return slices.DeleteFunc(slices.Clone(f.Files), func(path string) bool { return !IsDocument(path) })
}

// Entries counts all that is not a directory.
func (f *Folder) Entries() int { return len(f.Files) + len(f.Links) + len(f.Outside) + f.Others }

func (f *Folder) visit(dir string, hidden bool) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return fileError(dir, err)
	}
	for _, e := range entries {
		if isToolState(e.Name()) {
			continue
		}
		switch path := filepath.Join(dir, e.Name()); {
		case e.Name() == IncompleteMarker && !hidden:
			return incomplete(dir)
		case e.IsDir():
			if err := f.visit(path, hidden || e.Name()[0] == '.'); err != nil {
				return err
			}
		case e.Type().IsRegular():
			f.Files = append(f.Files, path)
		default:
			f.addLink(path)
		}
	}
	return nil
}

func (f *Folder) addLink(path string) {
	target, err := resolve(path)
	if err != nil {
		f.Others++
		return
	}
	below, _ := filepath.Rel(f.resolved, target)
	switch err := regular(os.Stat(target)); {
	case !filepath.IsLocal(below):
		f.Outside = append(f.Outside, path)
	case err == nil:
		f.Files = append(f.Files, path)
	case errors.Is(err, errDirectory):
		f.Links[path] = filepath.Join(f.Dir, below)
	default:
		f.Others++
	}
}

func resolve(path string) (string, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}

// isToolState reports whether List ignores an entry. A mounted ConfigMap keeps a second copy
// of each file under names that begin with two dots.
func isToolState(name string) bool {
	return slices.Contains(toolDirs, name) || strings.HasPrefix(name, "..")
}

// IsDocument reports whether path is that of a YAML or JSON file, and not the binary "._" copy that macOS archives add.
func IsDocument(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))) && !strings.HasPrefix(filepath.Base(path), "._")
}

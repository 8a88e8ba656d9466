package input

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// toolDirs are directories that contain the state of tools, or copies of third-party files.
var toolDirs = []string{".git", ".hg", ".svn", ".jj", ".terraform", ".terragrunt-cache", ".venv", "node_modules"}

// Walk returns the sorted paths of the YAML and JSON files under dir, and counts
// the other entries. It follows a link to a regular file. It follows no link to a
// directory below dir, so it cannot loop. It refuses a folder that is incomplete.
func Walk(dir string) (files []string, skipped int, err error) {
	var w walk
	if err := w.visit(dir, false); err != nil {
		return nil, 0, err
	}
	slices.Sort(w.files)
	return w.files, w.skipped, nil
}

type walk struct {
	files   []string
	skipped int
}

func (w *walk) visit(dir string, hidden bool) error {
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
			if err := w.visit(path, hidden || e.Name()[0] == '.'); err != nil {
				return err
			}
		case hasDocumentName(e.Name()) && leadsToRegularFile(path, e):
			w.files = append(w.files, path)
		default:
			w.skipped++
		}
	}
	return nil
}

// isToolState reports whether Walk ignores an entry. A mounted ConfigMap keeps a second copy
// of each file under names that begin with two dots.
func isToolState(name string) bool {
	return slices.Contains(toolDirs, name) || strings.HasPrefix(name, "..")
}

// hasDocumentName reports whether name is that of a YAML or JSON file, and not the binary "._" copy that macOS archives add.
func hasDocumentName(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name))) && !strings.HasPrefix(name, "._")
}

func leadsToRegularFile(path string, e fs.DirEntry) bool {
	return e.Type().IsRegular() || regular(os.Stat(path)) == nil
}

package policystack

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/sandbox"
)

// lifecycleDir contains the element that a hub runs for each cluster that it builds.
const lifecycleDir = "lifecycle"

// A Stack is the elements of a fleet. It is safe for concurrent use.
type Stack struct {
	dir string
	// clusters are the sorted names of all clusters. Any may be a hub: a hub that another hub
	// manages has an ordinary fleet file.
	clusters []string
	elements []*Element
}

// Open reads the elements of the fleet in dir, which has those clusters. An error
// means that they cannot be read; Check says what is wrong in them.
func Open(dir string, clusters []string) (*Stack, error) {
	s := &Stack{dir: dir, clusters: slices.Sorted(slices.Values(clusters))}
	entries, _ := os.ReadDir(filepath.Join(dir, "stack"))
	var folders []string
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			folders = append(folders, path.Join("stack", entry.Name()))
		}
	}
	for _, folder := range append(folders, lifecycleDir) {
		if !isElement(filepath.Join(dir, folder), folder == lifecycleDir) {
			continue
		}
		files, err := readFiles(dir, folder)
		if err != nil {
			return nil, diag.Errorf(diag.Pos{File: filepath.Join(dir, folder)}, "the element cannot be read: %w", err)
		}
		e, err := newElement(filepath.Join(dir, folder), files, folder == lifecycleDir)
		if err != nil {
			return nil, err
		}
		s.elements = append(s.elements, e)
	}
	s.lintLibraries()
	return s, nil
}

func isElement(dir string, needsChart bool) bool {
	has := func(name string) bool {
		_, err := os.Lstat(filepath.Join(dir, name))
		return err == nil
	}
	return has("Chart.yaml") || !needsChart && (has("values.yaml") || has("converters"))
}

// readFiles reads an element's folder. No link may lead out of the folder, and the folder
// may not be a link out of the fleet.
func readFiles(fleet, folder string) (sandbox.Files, error) {
	outer, err := os.OpenRoot(fleet)
	if err != nil {
		return nil, err
	}
	defer func() { _ = outer.Close() }()
	root, err := outer.OpenRoot(filepath.FromSlash(folder))
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	r := &folderReader{root: root.FS(), files: sandbox.Files{}, bytesLeft: input.MaxDocument}
	return r.files, fs.WalkDir(r.root, ".", r.visit)
}

type folderReader struct {
	root      fs.FS
	files     sandbox.Files
	bytesLeft int64
}

func (r *folderReader) visit(name string, entry fs.DirEntry, err error) error {
	switch {
	case err != nil:
		return err
	case entry.IsDir() && (name == "charts" || entry.Name() == ".git"):
		return fs.SkipDir
	case entry.IsDir():
		return nil
	}
	// A bad link or a special file is an error only if the element uses it.
	info, err := fs.Stat(r.root, name)
	switch {
	case err != nil:
		r.files[name] = sandbox.Withhold("is a link to something that is not in the element")
	case !info.Mode().IsRegular():
		r.files[name] = sandbox.Withhold("is not a regular file")
	case info.Size() > r.bytesLeft:
		return errors.New("its files are over the limit of 16 MiB")
	default:
		r.bytesLeft -= info.Size()
		data, err := fs.ReadFile(r.root, name)
		r.files[name] = strings.TrimPrefix(string(data), "\ufeff")
		return err
	}
	return nil
}

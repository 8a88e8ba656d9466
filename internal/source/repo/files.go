package repo

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A Repo is the files that were given. Its methods take any path, and know nothing of the files that were not given.
// They return paths as the user would write them, which is how positions name them.
type Repo struct {
	cwd string
	// entries has each file and directory by its absolute path, and links the target of each link to a directory.
	entries map[string]*entry
	links   map[string]string
	// folders are the absolute paths of the directories that were given.
	folders []string
	visible []string
	named   []string

	relevance
	documents map[string]parsedFile
	tops      map[string]string
	// clusterFolders has the ClusterFolders of each file that was asked about, as absolute paths.
	clusterFolders map[string][]string
	memo           map[any]any
}

type entry struct {
	path     string
	isDir    bool
	children []*entry
	parent   *entry
	// objects are those of the file's objects that a controller may act on or look for.
	objects []*values.Value
	// mentions is set if the file's own text is about NVIDIA's components, and relevant if it leads to such a file.
	mentions, relevant bool
	referrers          []*entry
}

type parsedFile struct {
	documents []*values.Value
	err       error
}

func newRepo(folders []*input.Folder, named []string) *Repo {
	cwd, _ := os.Getwd()
	r := &Repo{
		cwd: cwd, entries: map[string]*entry{}, links: map[string]string{}, named: named,
		documents: map[string]parsedFile{}, tops: map[string]string{}, clusterFolders: map[string][]string{}, memo: map[any]any{},
	}
	for _, f := range folders {
		top := r.absolute(f.Dir)
		r.folders = append(r.folders, top)
		r.add(filepath.Clean(f.Dir), true, top)
		for _, path := range f.Files {
			if r.entry(path) == nil && !Hidden(f.Dir, path) {
				r.visible = append(r.visible, path)
			}
			r.add(path, false, top)
		}
		for link, target := range f.Links {
			r.links[r.absolute(link)] = r.absolute(target)
		}
	}
	for _, path := range named {
		if r.entry(path) == nil {
			r.visible = append(r.visible, path)
		}
		r.add(path, false, r.absolute(filepath.Dir(path)))
	}
	return r
}

// Hidden reports whether a path in dir leads through a directory such as .archive. Such a file counts only if another refers to it.
func Hidden(dir, path string) bool {
	below, _ := filepath.Rel(dir, filepath.Dir(path))
	return slices.ContainsFunc(elements(below), func(name string) bool { return len(name) > 1 && name[0] == '.' })
}

func elements(path string) []string {
	return strings.Split(filepath.Clean(path), string(filepath.Separator))
}

// add adds an entry, and the directories above it up to top.
func (r *Repo) add(path string, isDir bool, top string) *entry {
	absolute := r.absolute(path)
	if e := r.entries[absolute]; e != nil {
		return e
	}
	e := &entry{path: path, isDir: isDir}
	r.entries[absolute] = e
	if absolute != top && absolute != filepath.Dir(absolute) {
		e.parent = r.add(filepath.Dir(path), true, top)
		e.parent.children = append(e.parent.children, e)
	}
	return e
}

func (r *Repo) absolute(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(r.cwd, path)
}

func (r *Repo) entry(path string) *entry {
	absolute := r.absolute(path)
	if e := r.entries[absolute]; e != nil || len(r.links) == 0 || absolute == filepath.Dir(absolute) {
		return e
	}
	if parent := r.entry(filepath.Dir(absolute)); parent != nil {
		absolute = filepath.Join(r.absolute(parent.path), filepath.Base(absolute))
	}
	if target, isLink := r.links[absolute]; isLink {
		absolute = target
	}
	return r.entries[absolute]
}

// Files returns the files in which to look for roots: all but those in hidden directories.
func (r *Repo) Files() []string { return r.visible }

// Path returns the name under which a file or a directory was given, and whether it was.
func (r *Repo) Path(path string) (string, bool) {
	if e := r.entry(path); e != nil {
		return e.path, true
	}
	return path, false
}

// IsFile reports whether path is a file that was given.
func (r *Repo) IsFile(path string) bool {
	e := r.entry(path)
	return e != nil && !e.isDir
}

// IsDir reports whether path is a directory with a file that was given.
func (r *Repo) IsDir(path string) bool {
	e := r.entry(path)
	return e != nil && e.isDir
}

// Covers reports whether path is within a directory that was given, so that it does not exist unless IsFile or IsDir says so.
func (r *Repo) Covers(path string) bool {
	return slices.ContainsFunc(r.folders, func(folder string) bool { return Within(folder, r.absolute(path)) })
}

// Within reports whether path is dir or is below it.
func Within(dir, path string) bool {
	below, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(below)
}

// List returns the paths of the files and directories in dir, sorted.
func (r *Repo) List(dir string) []string {
	var paths []string
	if e := r.entry(dir); e != nil {
		for _, child := range e.children {
			paths = append(paths, child.path)
		}
	}
	slices.Sort(paths)
	return paths
}

// Below returns the files in dir and in all its directories, sorted.
func (r *Repo) Below(dir string) []string {
	var files []string
	for _, path := range r.List(dir) {
		if r.IsDir(path) {
			files = append(files, r.Below(path)...)
		} else {
			files = append(files, path)
		}
	}
	return files
}

// Text returns the content of a file as UTF-8. For one that was not given, the error is fs.ErrNotExist.
func (r *Repo) Text(path string) ([]byte, error) {
	e := r.entry(path)
	if e == nil {
		return nil, &diag.InputError{Pos: diag.Pos{File: path}, Err: fs.ErrNotExist}
	}
	return input.ReadFile(e.path)
}

// Documents returns the documents of a YAML or JSON file, less the empty ones.
func (r *Repo) Documents(path string) ([]*values.Value, error) {
	path, _ = r.Path(path)
	parsed, done := r.documents[path]
	if !done {
		var text []byte
		text, parsed.err = r.Text(path)
		if parsed.err == nil {
			parsed.documents, parsed.err = ParseDocuments(path, text)
		}
		r.documents[path] = parsed
	}
	return parsed.documents, parsed.err
}

// ParseDocuments is Documents for a text whose lines are those of the file at path.
func ParseDocuments(path string, text []byte) ([]*values.Value, error) {
	var documents []*values.Value
	for doc, err := range input.Documents(path, bytes.NewReader(text)) {
		if errors.Is(err, input.ErrEmpty) {
			break
		}
		if err != nil {
			return nil, err
		}
		tree, err := values.Parse(doc)
		if err == nil {
			err = tree.CheckPasted()
		}
		if err != nil {
			return nil, err
		}
		if tree.IsSet() {
			secret.Learn(tree)
			documents = append(documents, tree)
		}
	}
	return documents, nil
}

// Objects returns those of a file's objects that a controller may act on or look for. They are already parsed.
func (r *Repo) Objects(path string) []*values.Value {
	if e := r.entry(path); e != nil {
		return e.objects
	}
	return nil
}

// Memo returns what compute returned for the same key, for as long as Relevant gives the same answers. The key
// should have a type of the caller's own. compute must not use a Deployment, since it is not called for each.
func Memo[K comparable, V any](r *Repo, key K, compute func() V) V {
	if v, done := r.memo[key]; done {
		return v.(V)
	}
	v := compute()
	r.memo[key] = v
	return v
}

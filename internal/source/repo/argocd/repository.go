package argocd

import (
	"cmp"
	"maps"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/sandbox"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A checkout finds what an object names in a Git repository, if that is this one.
type checkout struct {
	*repo.Repo
	// from is the file of the object.
	from string
}

func checkoutOf(d *repo.Deployment, object *values.Value) checkout {
	return checkout{d.Repo, cmp.Or(object.Pos().File, d.Root)}
}

// locate returns the file or directory at a path from the top of a source's repository.
func (c checkout) locate(source *values.Value, name string) (string, bool) {
	if c.isForeign(source, path.Clean(name)) {
		return name, false
	}
	return c.FromTop(c.from, name)
}

// top returns the top of a source's repository, given a directory that it has.
func (c checkout) top(source *values.Value, dir string) (string, bool) {
	found, given := c.locate(source, dir)
	if !given || !c.Covers(found) {
		return "", false
	}
	for name := path.Clean(dir); name != "." && name != "/"; name = path.Dir(name) {
		found = filepath.Join(found, "..")
	}
	return found, true
}

// A vote counts the paths that objects name in one repository, by whether this checkout has them.
type vote struct{ found, lacking int }

// isForeign reports whether a source is plainly another repository. No file says which URL is this one's, and it may
// have several. A URL is another's if this checkout lacks most of what is named there, and has more from some other URL.
func (c checkout) isForeign(source *values.Value, name string) bool {
	votes := votesOf(c.Repo)
	own := votes[repositoryKey(source)]
	if source.Get("repoURL").Text() == "" || source.Get("repoURL").IsPlaceholder() || own.found > own.lacking || own == (vote{}) && name != "." {
		return false
	}
	for _, other := range votes {
		if other.found > own.found {
			return true
		}
	}
	return false
}

var urlDecoration = regexp.MustCompile(`^([a-z+]+://)?([^/@]*@)?|(\.git)?/*$`)

// repositoryKey is the same for the HTTPS and the SSH address of a source's repository.
func repositoryKey(source *values.Value) string {
	return strings.Replace(urlDecoration.ReplaceAllString(strings.ToLower(source.Get("repoURL").Text()), ""), ":", "/", 1)
}

type votesKey struct{}

func votesOf(r *repo.Repo) map[string]vote {
	return repo.Memo(r, votesKey{}, func() map[string]vote {
		votes := map[string]vote{}
		for _, file := range r.Files() {
			for _, object := range r.Objects(file) {
				for _, use := range usesOf(object) {
					dir := fixedPrefix(use.name)
					if dir == "." || use.in.Get("repoURL").IsPlaceholder() {
						continue
					}
					v := votes[repositoryKey(use.in)]
					if _, found := r.FromTop(file, dir); found {
						v.found++
					} else if !use.optional {
						v.lacking++
					}
					votes[repositoryKey(use.in)] = v
				}
			}
		}
		return votes
	})
}

var (
	versionTag = regexp.MustCompile(`^(refs/tags/)?v?[0-9]+\.[0-9]+`)
	commit     = regexp.MustCompile(`^[0-9a-f]{7,64}$`)
)

// otherRevision says why a source's files may not be those of this checkout. A branch is
// taken to be the one that is being edited, but editing changes no commit and no tag.
func otherRevision(source *values.Value) diag.Note {
	revision := source.Get("targetRevision")
	if source.Get("chart") != nil || !versionTag.MatchString(revision.Text()) && !commit.MatchString(revision.Text()) {
		return diag.Note{}
	}
	return diag.Notef(revision.Pos(), "Argo CD reads the files of revision %s, which may differ from these", revision.Text())
}

var unknownPart = regexp.MustCompile(`\$\{[^}]*\}|\{\{.*?\}\}`)

// fixedPrefix returns a path up to the first element that has a pattern or a variable.
func fixedPrefix(name string) string {
	if i := strings.IndexAny(name, "*?[{$"); i >= 0 {
		name = name[:strings.LastIndex(name[:i], "/")+1]
	}
	return path.Join(".", name)
}

// relativeTo returns paths below dir, with slashes.
func relativeTo(dir string, paths []string) []string {
	var names []string
	for _, p := range paths {
		if name, err := filepath.Rel(dir, p); err == nil {
			names = append(names, filepath.ToSlash(name))
		}
	}
	return names
}

// namesBelow returns the paths from the top of the files below a directory.
func (c checkout) namesBelow(top, dir string) []string {
	found, _ := c.Path(filepath.Join(top, filepath.FromSlash(dir)))
	if c.IsFile(found) {
		return []string{dir}
	}
	names := relativeTo(found, c.Below(found))
	for i, name := range names {
		names[i] = path.Join(dir, name)
	}
	return names
}

// directories returns the paths from the top of the directories that match a pattern, other than hidden ones.
func (c checkout) directories(top, pattern string) []string {
	names := []string{"."}
	for element := range strings.SplitSeq(path.Clean(pattern), "/") {
		var next []string
		for _, name := range names {
			for _, child := range c.List(filepath.Join(top, filepath.FromSlash(name))) {
				base := filepath.Base(child)
				if matches, _ := path.Match(element, base); matches && c.IsDir(child) && base[0] != '.' {
					next = append(next, path.Join(name, base))
				}
			}
		}
		names = next
	}
	return names
}

// filesAt turns paths from the top into those of the files.
func (c checkout) filesAt(top string, names []string) []string {
	files := make([]string, len(names))
	for i, name := range names {
		files[i], _ = c.Path(filepath.Join(top, filepath.FromSlash(name)))
	}
	return files
}

var stars = regexp.MustCompile(`\*+`)

// acrossSlashes rewrites a pattern in which * matches slashes too, as in Git's and in a source's include and exclude.
func acrossSlashes(pattern string) string { return stars.ReplaceAllString(pattern, "**") }

// matching returns, sorted, the names that match a pattern in which only ** matches slashes.
func matching(pattern string, names []string) []string {
	all := sandbox.Files{}
	for _, name := range names {
		all[name] = ""
	}
	matches, _ := all.Glob(pattern) // A pattern that is not valid matches nothing.
	return slices.Sorted(maps.Keys(matches))
}

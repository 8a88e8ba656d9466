package flux

import (
	"cmp"
	"path"
	"path/filepath"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// inSource returns the directory at a path of the source that an object names. Otherwise it describes the path, and why it cannot be read.
func inSource(d *repo.Deployment, object, ref *values.Value, name string) (dir, why string) {
	source := sourceRef(ref, repo.RefOf(object).Namespace)
	file := object.Pos().File
	dir, found := d.FromTop(file, name)
	name = cmp.Or(name, "./")
	// Many repositories have a folder such as kubernetes at their top, so a path that leads to the object itself shows nothing.
	below, err := filepath.Rel(dir, file)
	isCommon := isTop(name) || err == nil && filepath.IsLocal(below)
	switch {
	case strings.Contains(name, "${"):
		return "", name + ", whose variable has no known value"
	case isElsewhere(d, source, isCommon):
		return "", name + " of " + source.String() + ", which is another repository; check that one"
	case !found || !d.IsDir(dir):
		return "", name + ", which was not given; give the whole repository"
	}
	return dir, ""
}

func isTop(name string) bool { return path.Join("/", name) == "/" }

// isElsewhere reports whether a source is another repository. It returns assumed if the input does not show that.
func isElsewhere(d *repo.Deployment, source repo.Ref, assumed bool) bool {
	usual := usualSource(d.Repo)
	if source.Name == bootstrap || source.Name == usual.Name {
		return false
	}
	if source.Kind != "GitRepository" || usual.Kind != source.Kind {
		return assumed
	}
	own := d.Find(usual).Get("spec", "url")
	url := d.Find(source).Get("spec", "url")
	if own == nil || url == nil || own.IsPlaceholder() || url.IsPlaceholder() {
		return assumed
	}
	// One repository has several URLs, and may have a mirror under another owner.
	name := func(url *values.Value) string { return strings.TrimSuffix(path.Base(url.Text()), ".git") }
	return !strings.EqualFold(name(own), name(url))
}

// usualSource returns the source that this repository is: the one of which most Kustomizations name a directory that it has.
func usualSource(r *repo.Repo) repo.Ref {
	type key struct{}
	return repo.Memo(r, key{}, func() repo.Ref {
		usual := repo.Ref{Group: sourceGroup, Kind: "GitRepository", Name: bootstrap}
		counts := map[repo.Ref]int{}
		for _, file := range r.Files() {
			for _, object := range r.Objects(file) {
				name := object.At("spec.path").Text()
				if repo.RefOf(object).Group != kustomizeGroup || isTop(name) {
					continue
				}
				source := sourceRef(object.At("spec.sourceRef"), "")
				source.Namespace = ""
				if _, found := r.FromTop(file, name); found {
					counts[source]++
				}
				if counts[source] > counts[usual] || counts[source] == counts[usual] && source.Name == bootstrap {
					usual = source
				}
			}
		}
		return usual
	})
}

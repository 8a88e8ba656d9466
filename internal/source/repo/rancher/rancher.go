// Package rancher reads the bundles of Rancher Fleet, in the order of its internal/bundlereader,
// internal/cmd/controller/{options,target} and internal/helmdeployer.
package rancher

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/values"
)

const group = "fleet.cattle.io"

// Reader deploys the bundles of each GitRepo, and those that no GitRepo names. The
// objects of a dump are not for the cluster that was dumped, and are left out.
var Reader = repo.Reader{
	Tool:  "Rancher Fleet",
	Roots: roots,
	Read:  func(d *repo.Deployment) { deployFolder(d, filepath.Dir(d.Root), d.Root, nil) },
	Controllers: []repo.Controller{
		{Group: group, Kind: "GitRepo", Reconcile: reconcileGitRepo},
		{Group: group, Kind: "HelmOp", Reconcile: reconcileHelmOp},
	},
	Links: links,
}

var fileNames = []string{"fleet.yaml", "fleet.yml"}

// bundleKeys tell a bundle from the other files of that name.
var bundleKeys = strings.Fields(`helm kustomize yaml defaultNamespace namespace targetCustomizations targets overrideTargets dependsOn diff
	paused rolloutStrategy namespaceLabels namespaceAnnotations keepResources correctDrift labels name`)

// isBundleFile reports whether a file makes its directory a bundle.
func isBundleFile(r *repo.Repo, path string) bool {
	if !slices.Contains(fileNames, filepath.Base(path)) || !r.IsFile(path) {
		return false
	}
	options, err := optionsIn(r, path)
	if err != nil {
		text, _ := r.Text(path)
		return strings.Contains("\n"+string(text), "\nhelm:")
	}
	isOther := options.Get("kind") != nil || options.Get("pools") != nil
	return len(options.Keys()) == 0 || !isOther && slices.ContainsFunc(options.Keys(), func(key string) bool { return slices.Contains(bundleKeys, key) })
}

func optionsIn(r *repo.Repo, path string) (*values.Value, error) {
	documents, err := r.Documents(path)
	if len(documents) == 0 {
		return nil, err
	}
	return documents[0], nil
}

// bundleFile returns the fleet.yaml of a directory, or "".
func bundleFile(r *repo.Repo, dir string) string {
	for _, name := range fileNames {
		if path, _ := r.Path(filepath.Join(dir, name)); isBundleFile(r, path) {
			return path
		}
	}
	return ""
}

type rootsKey struct{}

func roots(r *repo.Repo) []string {
	return repo.Memo(r, rootsKey{}, func() []string {
		return slices.DeleteFunc(slices.Clone(r.Files()), func(path string) bool { return !r.Relevant(path) || !isBundleFile(r, path) })
	})
}

func isGitRepo(object *values.Value) bool {
	ref := repo.RefOf(object)
	return ref.Group == group && ref.Kind == "GitRepo"
}

func links(r *repo.Repo, path string) repo.Links {
	var found repo.Links
	for _, object := range r.Objects(path) {
		if isGitRepo(object) {
			found.Paths = append(found.Paths, foldersOf(r, path, object)...)
			for _, entry := range object.At("spec.bundles").Items() {
				dir, _ := r.FromTop(path, entry.Get("base").Text())
				found.Paths = append(found.Paths, dir)
			}
		}
	}
	if isBundleFile(r, path) {
		dir := filepath.Dir(path)
		options, _ := optionsIn(r, path) // Read reports why it does not parse.
		found.Paths = append(found.Paths, dir)
		for _, o := range append(customizationsOf(options), options) {
			for _, name := range append(slices.Clone(o.At("helm.valuesFiles").Items()), o.At("helm.chart")) {
				found.Paths = append(found.Paths, filepath.Join(dir, filepath.FromSlash(name.Text())))
			}
		}
	}
	return found
}

type gitReposKey struct{}

// gitRepos returns the GitRepos that are written out in the repository.
func gitRepos(r *repo.Repo) []*values.Value {
	return repo.Memo(r, gitReposKey{}, func() []*values.Value {
		var found []*values.Value
		for _, path := range r.Files() {
			for _, object := range r.Objects(path) {
				if isGitRepo(object) {
					found = append(found, object)
				}
			}
		}
		return found
	})
}

// foldersOf returns those of a GitRepo's paths that this repository has. No
// path says whether the whole of a repository is this one, so that takes agreement on its URL.
func foldersOf(r *repo.Repo, from string, gitRepo *values.Value) []string {
	spec := gitRepo.Get("spec")
	if spec.Get("bundles").IsSet() {
		return nil
	}
	names := spec.Get("paths").Items()
	if len(names) == 0 {
		names = []*values.Value{nil}
	}
	isElsewhere := func(other *values.Value) bool { return other.At("spec.repo").Text() != spec.Get("repo").Text() }
	var dirs []string
	for _, name := range names {
		pattern := filepath.Join(".", filepath.FromSlash(name.Text()))
		if pattern == "." && slices.ContainsFunc(gitRepos(r), isElsewhere) {
			continue
		}
		start := pattern
		for strings.ContainsAny(start, "*?[") {
			start = filepath.Dir(start)
		}
		if top, found := r.FromTop(from, start); found {
			rest, _ := filepath.Rel(start, pattern)
			matches, _ := r.Glob(top, rest)
			dirs = append(dirs, slices.DeleteFunc(matches, r.IsFile)...)
		}
	}
	return dirs
}

func reconcileGitRepo(d *repo.Deployment, gitRepo *values.Value) {
	if d.Live {
		return
	}
	from := cmp.Or(gitRepo.Pos().File, d.Root)
	for _, entry := range gitRepo.At("spec.bundles").Items() {
		if dir, found := d.FromTop(from, entry.Get("base").Text()); found {
			file := bundleFile(d.Repo, dir)
			if options := entry.Get("options").Text(); options != "" {
				file = filepath.Join(dir, filepath.FromSlash(options))
			}
			deployFolder(d, dir, file, gitRepo)
		}
	}
	for _, dir := range foldersOf(d.Repo, from, gitRepo) {
		for _, path := range d.Below(dir) {
			if d.Relevant(path) && isBundleFile(d.Repo, path) {
				deployFolder(d, filepath.Dir(path), path, gitRepo)
			}
		}
		// The top of a repository has all manner of files, and may be another repository's.
		isTop := slices.Contains(d.Below(dir), from) && !gitRepo.At("spec.paths").IsSet()
		if bundleFile(d.Repo, dir) == "" && d.Relevant(dir) && !isTop {
			deployFolder(d, dir, "", gitRepo)
		}
	}
	for _, name := range gitRepo.At("spec.paths").Items() {
		chart, named := helm.ChartNamed(name.Text())
		if _, found := d.FromTop(from, name.Text()); named && !found {
			d.Unread(chart, name.Pos(), "the path %s of %s was not given", name.Text(), repo.RefOf(gitRepo))
		}
	}
}

// deployFolder deploys a bundle. file has its options, and gitRepo names it. Either may be absent.
func deployFolder(d *repo.Deployment, dir, file string, gitRepo *values.Value) {
	b := bundle{dir: dir, file: file, owner: gitRepo}
	if file != "" {
		d.Take(file)
		options, err := optionsIn(d.Repo, file)
		if d.Relevant(file) {
			d.Fail(err)
		}
		if err != nil {
			return
		}
		b.options = options
	}
	b.deploy(d)
}

// reconcileHelmOp deploys a bundle that is written in an object, and has no files.
func reconcileHelmOp(d *repo.Deployment, object *values.Value) {
	if !d.Live && repo.IsAboutNVIDIA(object) {
		bundle{options: object.Get("spec"), owner: object}.deploy(d)
	}
}

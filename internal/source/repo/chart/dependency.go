package chart

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A dependency is a subchart.
type dependency struct {
	name string
	// entry is its entry in Chart.yaml, or nil for one that only stands in charts/.
	entry   *values.Value
	pos     diag.Pos
	under   []string
	version site.Fact[string]
	// local is nil if its files are not in the repository, or are in an archive.
	local *local
}

func (b *build) dependencies(c *local) []dependency {
	// Charts of apiVersion v1 have their dependencies in files of their own.
	entries := cmp.Or(b.document(filepath.Join(c.dir, "requirements.yaml")), c.meta).Get("dependencies").Items()
	lock := cmp.Or(b.document(filepath.Join(c.dir, "Chart.lock")), b.document(filepath.Join(c.dir, "requirements.lock")))
	vendored := b.vendored(c)
	var found []dependency
	listed := map[string]bool{}
	for _, entry := range entries {
		dep := dependency{name: entry.Get("name").Text(), entry: entry, pos: entry.Locate("name")}
		dep.under = append(slices.Clip(c.under), cmp.Or(entry.Get("alias").Text(), dep.name))
		listed[dep.name] = true
		path := ""
		if i := slices.IndexFunc(vendored, func(v subchart) bool { return v.name == dep.name }); i >= 0 {
			path = vendored[i].path
		}
		dep.version = resolvedVersion(entry, lock, path)
		if relative, isFile := strings.CutPrefix(entry.Get("repository").Text(), "file://"); isFile && !Is(b.d.Repo, path) {
			path = filepath.Join(c.dir, filepath.FromSlash(relative))
		}
		found = append(found, b.withFiles(dep, path))
	}
	for _, v := range vendored {
		if !listed[v.name] {
			dep := dependency{name: v.name, pos: diag.Pos{File: v.path}, under: append(slices.Clip(c.under), v.name)}
			dep.version = resolvedVersion(nil, nil, v.path)
			found = append(found, b.withFiles(dep, v.path))
		}
	}
	return found
}

func (b *build) withFiles(dep dependency, path string) dependency {
	if dir, given := b.d.Path(path); given && path != "" && Is(b.d.Repo, dir) {
		dep.local = b.load(dir, dep.under)
	}
	return dep
}

// A subchart is a directory or an archive in charts/.
type subchart struct{ name, path string }

func (b *build) vendored(c *local) []subchart {
	var found []subchart
	for _, path := range b.d.List(filepath.Join(c.dir, "charts")) {
		base := filepath.Base(path)
		if strings.HasPrefix(base, "_") || strings.HasPrefix(base, ".") {
			continue
		}
		switch version := helm.VersionIn(base); {
		case Is(b.d.Repo, path):
			found = append(found, subchart{cmp.Or(b.document(filepath.Join(path, chartFile)).Get("name").Text(), base), path})
		case version != "":
			found = append(found, subchart{strings.TrimSuffix(base, "-"+version+".tgz"), path})
		}
	}
	return found
}

func isExact(version string) bool {
	_, err := semver.StrictNewVersion(strings.TrimPrefix(version, "v"))
	return err == nil
}

// resolvedVersion returns a dependency's version or, for a range, the one in it that is in charts/ or is locked.
func resolvedVersion(entry, lock *values.Value, archive string) site.Fact[string] {
	asked := helm.TextFact(entry, "version")
	allowed, err := semver.NewConstraint(cmp.Or(asked.Value, "*"))
	if isExact(asked.Value) || err != nil {
		return asked
	}
	candidates := []site.Fact[string]{site.Given(helm.VersionIn(filepath.Base(archive)), "version", diag.Pos{File: archive})}
	for _, locked := range lock.Get("dependencies").Items() {
		if locked.Get("name").Text() == entry.Get("name").Text() {
			candidates = append(candidates, helm.TextFact(locked, "version"))
		}
	}
	for _, candidate := range candidates {
		if version, err := semver.NewVersion(candidate.Value); err == nil && allowed.Check(version) {
			return candidate
		}
	}
	return asked
}

func (b *build) installDependency(parent *local, dep dependency) {
	chart, named := helm.ChartNamed(dep.name)
	on, decider := b.isEnabled(parent, dep)
	switch {
	case !on && (named || dep.local != nil && b.d.Relevant(dep.local.dir)):
		if decider.certain {
			b.d.Unused(chart, decider.pos, "%s turns off the subchart %s", decider.path, dep.name)
		} else {
			b.d.Unread(chart, decider.pos, "whether the subchart %s is installed rests on %s, which the input does not settle", dep.name, decider.path)
		}
		if dep.local != nil {
			b.d.Take(b.d.Below(dep.local.dir)...)
		}
	case !on:
		return
	case dep.local != nil:
		b.install(dep.local)
	default:
		r := b.releaseAt(dep.under)
		r.Chart = chart
		r.Pos = dep.pos
		r.Version = dep.version
		r.Repository = helm.TextFact(dep.entry, "repository")
		b.installRemote(dep.name, r)
	}
}

func (b *build) installRemote(name string, r *helm.Release) {
	if r.Chart != "" {
		b.d.Install(r)
		return
	}
	b.objects = append(b.objects, Published(name, r)...)
	for _, nested := range helm.Recognise(r, true) {
		nested.Under = slices.Concat(r.Under, nested.Under)
		nested.Repository = site.Fact[string]{}
		b.d.Install(nested)
	}
}

// A setting is the value that turns a subchart on or off.
type setting struct {
	path    string
	pos     diag.Pos
	certain bool
}

// isEnabled follows Helm: the first path of the condition that is a boolean decides, and otherwise any
// tag that is true, or else any that is false. An unknown value counts as false, and is not certain.
func (b *build) isEnabled(parent *local, dep dependency) (bool, setting) {
	read := func(keys []string) (on, decides bool, s setting) {
		v := b.merged.All
		for _, key := range keys {
			if !v.IsPlaceholder() {
				v = v.Get(key)
			}
		}
		on, isBool := v.Bool()
		s = setting{strings.Join(keys, "."), v.Pos(), isBool && b.merged.Certain.Get(keys...) != nil}
		return on, isBool || v.IsPlaceholder(), s
	}
	for path := range strings.SplitSeq(strings.TrimSpace(dep.entry.Get("condition").Text()), ",") {
		keys := strings.Split(path, ".") // Helm keeps a space that follows a comma.
		if keys[0] != "global" {
			keys = slices.Concat(parent.under, keys)
		}
		if on, decides, s := read(keys); decides {
			return on, s
		}
	}
	var off *setting
	for _, tag := range dep.entry.Get("tags").Items() {
		on, decides, s := read([]string{"tags", tag.Text()})
		if on {
			return true, s
		}
		if decides && (off == nil || !s.certain) {
			off = &s
		}
	}
	if off != nil {
		return false, *off
	}
	return true, setting{}
}

package rancher

import (
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/source/repo/chart"
	"gpufleet.dev/gpufleet/internal/source/repo/kustomize"
	"gpufleet.dev/gpufleet/internal/text/values"
)

const overlaysDir = "overlays"

// kustomization returns the bundle's kustomization, or "". Fleet knows it by one name only.
func (in install) kustomization() string {
	path := filepath.Join(in.path(in.option("kustomize.dir")), "kustomization.yaml")
	if in.dir == "" || !in.d.IsFile(path) {
		return ""
	}
	return path
}

// postRender runs the bundle's kustomization on a release, and returns the objects that it adds.
func (in install) postRender(r *helm.Release) []*values.Value {
	path := in.kustomization()
	if path == "" {
		return nil
	}
	dir := filepath.Dir(path)
	k, _ := optionsIn(in.d.Repo, path) // Build reports why it does not parse.
	entries := slices.Concat(k.Get("patches").Items(), k.Get("patchesJson6902").Items(), k.Get("patchesStrategicMerge").Items())
	for i, entry := range entries {
		name := entry.Get("path")
		if entry.Kind() == values.String {
			name = entry
			entries[i] = values.NewMap(entry.Pos(), values.F("patch", entry))
		}
		file := filepath.Join(dir, filepath.FromSlash(name.Text()))
		if text, err := in.d.Text(file); name != nil && err == nil {
			in.d.Take(file)
			entries[i] = entries[i].With([]string{"patch"}, values.FileText(file, text))
		}
	}
	kustomize.PostRender(r, values.NewList(k.Pos(), entries...))
	return in.added(dir, r.Patches)
}

// added returns the objects of a kustomization that patches a chart. It can be built with its patches only
// if none is for an object that only the chart has. Otherwise, what they may change is left out.
func (in install) added(dir string, patches []helm.Patch) []*values.Value {
	none := values.NewNull(in.pos())
	unpatched := values.NewMap(in.pos(), values.F("patches", none), values.F("patchesJson6902", none), values.F("patchesStrategicMerge", none))
	objects := slices.Clone(kustomize.Build(in.d, dir, kustomize.Options{Pos: in.pos(), Edits: unpatched}))
	isForChart := func(p helm.Patch) bool {
		return !slices.ContainsFunc(objects, func(object *values.Value) bool { return mayChange(p, object) })
	}
	if len(patches) > 0 && !slices.ContainsFunc(patches, isForChart) {
		return kustomize.Build(in.d, dir, kustomize.Options{Pos: in.pos()})
	}
	return slices.DeleteFunc(objects, func(object *values.Value) bool {
		return slices.ContainsFunc(patches, func(p helm.Patch) bool { return mayChange(p, object) })
	})
}

// mayChange allows for a prefix, a suffix or a hash that the object's name got later.
func mayChange(p helm.Patch, object *values.Value) bool {
	ref := repo.RefOf(object)
	return helm.Matches(p.Kind, ref.Kind) && (helm.Matches(p.Name, ref.Name) || strings.Contains(ref.Name, p.Name))
}

// documents takes in a file, and returns its objects if they may matter.
func (in install) documents(path string) []*values.Value {
	in.d.Take(path)
	if !in.d.Relevant(path) {
		return nil
	}
	documents, err := in.d.Documents(path)
	if in.d.Mentions(path) {
		in.d.Fail(err)
	}
	return documents
}

// manifests returns the objects of a bundle of plain files. A file of an overlay replaces the one of its name, or patches it if it ends in _patch.
func (in install) manifests() []*values.Value {
	overlays := filepath.Join(in.dir, overlaysDir)
	var names []string
	content := map[string][]*values.Value{}
	add := func(dir string) {
		for _, path := range in.files(dir, nil) {
			name, _ := filepath.Rel(dir, path)
			if dir == in.dir && strings.HasPrefix(name, overlaysDir+string(filepath.Separator)) {
				continue
			}
			if base := strings.Replace(name, "_patch.", ".", 1); base != name && dir != in.dir {
				content[base] = in.patched(content[base], path)
				continue
			}
			if _, seen := content[name]; !seen {
				names = append(names, name)
			}
			content[name] = in.documents(path)
		}
	}
	add(in.dir)
	in.d.Take(in.files(overlays, nil)...)
	for _, o := range in.applied {
		for _, name := range o.At("yaml.overlays").Items() {
			add(filepath.Join(overlays, filepath.FromSlash(name.Text())))
		}
	}
	var objects []*values.Value
	for _, name := range names {
		objects = append(objects, content[name]...)
	}
	return objects
}

// patched returns the object of a file after a merge patch.
func (in install) patched(objects []*values.Value, path string) []*values.Value {
	if len(objects) == 0 {
		return nil
	}
	patch, err := optionsIn(in.d.Repo, path)
	in.d.Fail(err)
	if patch.Kind() == values.List {
		in.d.Unread("", patch.Pos(), "an overlay's JSON patch is not applied; a merge patch would be")
		return nil
	}
	return []*values.Value{values.Merge(objects[0], patch).WithoutNulls()}
}

// files returns the manifests below dir that are this bundle's, and that no .fleetignore names.
func (in install) files(dir string, ignored []string) []string {
	text, _ := in.d.Text(filepath.Join(dir, ".fleetignore")) // Most directories have none.
	for line := range strings.Lines(string(text)) {
		pattern, _, _ := strings.Cut(line, "#")
		ignored = append(slices.Clip(ignored), strings.TrimSuffix(strings.TrimSpace(pattern), "/*"))
	}
	var files []string
	for _, path := range in.d.List(dir) {
		name := filepath.Base(path)
		isIgnored := slices.ContainsFunc(ignored, func(pattern string) bool {
			matches, _ := filepath.Match(pattern, name)
			return matches
		})
		switch {
		case isIgnored, strings.HasPrefix(name, "."), slices.Contains(fileNames, name), path == in.file:
			continue
		case in.d.IsDir(path) && bundleFile(in.d.Repo, path) == "" && !chart.Is(in.d.Repo, path):
			files = append(files, in.files(path, ignored)...)
		case slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(name)):
			files = append(files, path)
		}
	}
	return files
}

package argocd

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A use is a path from the top of a repository that an object names. It may have patterns and variables.
type use struct {
	// in is the source or generator whose repoURL it is in.
	in   *values.Value
	name string
	// optional is set if it need not exist, and values if it is a file of values.
	optional, values bool
}

func usesOf(object *values.Value) []use {
	ref := repo.RefOf(object)
	if ref.Group != group {
		return nil
	}
	spec := object.Get("spec")
	if ref.Kind == "Application" {
		return usesOfSpec(spec)
	}
	uses := usesOfSpec(spec.At("template.spec"))
	for _, f := range spec.Get("generators").Walk() {
		switch f.Key {
		case "template":
			uses = append(uses, usesOfSpec(f.Value.Get("spec"))...)
		case "git":
			for _, item := range slices.Concat(f.Value.Get("directories").Items(), f.Value.Get("files").Items()) {
				excluded, _ := item.Get("exclude").Bool()
				uses = append(uses, use{in: f.Value, name: item.Get("path").Text(), optional: excluded})
			}
		}
	}
	if patch := spec.Get("templatePatch").Text(); strings.Contains(patch, "source") {
		uses = append(uses, use{name: "{{templatePatch}}"})
	}
	return uses
}

func usesOfSpec(spec *values.Value) []use {
	var uses []use
	sources := sourcesOf(spec)
	for _, source := range sources {
		dir := source.Get("path")
		if dir != nil {
			uses = append(uses, use{in: source, name: dir.Text()})
		}
		for _, component := range source.At("kustomize.components").Items() {
			uses = append(uses, use{in: source, name: path.Join(dir.Text(), component.Text()), optional: true})
		}
		optional, _ := source.At("helm.ignoreMissingValueFiles").Bool()
		for _, file := range source.At("helm.valueFiles").Items() {
			u := use{in: source, name: file.Text(), optional: optional, values: true}
			first, rest, _ := strings.Cut(u.name, "/")
			if i := slices.IndexFunc(sources, func(s *values.Value) bool { return "$"+s.Get("ref").Text() == first }); i >= 0 {
				u.in = sources[i]
				u.name = rest
			} else if dir == nil {
				continue
			} else if first != "" {
				u.name = path.Join(dir.Text(), u.name)
			}
			uses = append(uses, u)
		}
	}
	return uses
}

func links(r *repo.Repo, file string) repo.Links {
	var found repo.Links
	for _, object := range r.Objects(file) {
		for _, u := range usesOf(object) {
			prefix := fixedPrefix(u.name)
			if u.values && prefix == "." {
				continue
			}
			if target, given := r.FromTop(file, prefix); given {
				found.Paths = append(found.Paths, target, filepath.Join(target, "Chart.yaml"))
			} else if prefix == "." {
				found.Paths = append(found.Paths, r.Tops(file)...)
			}
		}
	}
	return found
}

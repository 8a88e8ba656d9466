package flux

import (
	"cmp"
	"path"
	"path/filepath"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/source/repo/kustomize"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// bootstrap is the name of the namespace, the folder and the source that flux bootstrap makes.
const bootstrap = "flux-system"

func reconcileKustomization(d *repo.Deployment, object *values.Value) {
	if d.Live {
		return
	}
	if d.Cluster == "" {
		d = d.To(clusterOf(d))
	}
	spec := object.Get("spec")
	ref := repo.RefOf(object)
	target := destination(d, object)
	pos := spec.Locate("path")
	name := spec.Get("path").Text()
	dir, why := inSource(d, object, spec.Get("sourceRef"), name)
	if why != "" {
		if chart, named := chartAmong(path.Base(name), ref.Name); named {
			target.Unread(chart, pos, "%s deploys %s", ref, why)
		}
		return
	}
	objects := kustomize.Build(target, dir, kustomize.Options{Pos: pos, Edits: edits(d, dir, spec), Generate: true})
	target.Apply(substitute(d, object, objects)...)
}

func clusterOf(d *repo.Deployment) string {
	dir := filepath.Dir(d.Root)
	if filepath.Base(dir) == bootstrap {
		dir = filepath.Dir(dir)
	}
	return cmp.Or(d.ClusterFolder(filepath.Join(dir, filepath.Base(d.Root))), dir)
}

func chartAmong(names ...string) (site.Chart, bool) {
	for _, name := range names {
		if chart, named := helm.ChartNamed(name); named {
			return chart, true
		}
	}
	return "", false
}

// edits returns what the controller adds to the kustomization in dir.
func edits(d *repo.Deployment, dir string, spec *values.Value) *values.Value {
	fields := []values.Field{values.F("namespace", spec.Get("targetNamespace"))}
	for _, key := range []string{"namePrefix", "nameSuffix", "patches", "images"} {
		fields = append(fields, spec.Field(key))
	}
	components := slices.DeleteFunc(slices.Clone(spec.Get("components").Items()), func(name *values.Value) bool {
		return isTrue(spec.Get("ignoreMissingComponents")) && !d.IsDir(filepath.Join(dir, name.Text()))
	})
	fields = append(fields, values.F("components", values.NewList(spec.Pos(), components...)))
	merges, operations := olderPatches(spec)
	fields = append(fields, values.F("patchesStrategicMerge", merges), values.F("patchesJson6902", operations))
	return values.NewMap(spec.Pos(), slices.DeleteFunc(fields, func(f values.Field) bool { return !f.Value.IsSet() })...)
}

// olderPatches returns the patches of the beta APIs as a kustomization has them: as text, where Flux has trees.
func olderPatches(spec *values.Value) (merges, operations *values.Value) {
	merges = spec.Get("patchesStrategicMerge").Rewrite(values.Embed)
	operations = spec.Get("patchesJson6902").Rewrite(func(entry *values.Value) *values.Value {
		return entry.With([]string{"patch"}, values.Embed(entry.Get("patch")))
	})
	return merges, operations
}

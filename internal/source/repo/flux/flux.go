// Package flux reads Flux's Kustomizations and HelmReleases, in the order of fluxcd/pkg's kustomize and chartutil.
//
// A suspended object is read like any other: what it has installed keeps running, and what it declares is applied when it is resumed.
package flux

import (
	"cmp"
	"path"
	"path/filepath"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/values"
)

const (
	kustomizeGroup = "kustomize.toolkit.fluxcd.io"
	helmGroup      = "helm.toolkit.fluxcd.io"
	sourceGroup    = "source.toolkit.fluxcd.io"
)

// Reader reads what kustomize-controller and helm-controller deploy.
var Reader = repo.Reader{
	Tool: "Flux",
	Controllers: []repo.Controller{
		{Group: kustomizeGroup, Kind: "Kustomization", Reconcile: reconcileKustomization},
		{Group: helmGroup, Kind: "HelmRelease", Leaf: true, Reconcile: reconcileRelease},
	},
	Links: links,
}

func links(r *repo.Repo, file string) repo.Links {
	var l repo.Links
	for _, object := range r.Objects(file) {
		spec := object.Get("spec")
		switch ref := repo.RefOf(object); {
		case ref.Group == kustomizeGroup:
			// A variable may stand for any directory in its place.
			fixed, _, varies := strings.Cut(spec.Get("path").Text(), "${")
			if varies {
				fixed = filepath.Dir(fixed + "x")
			}
			dir, found := r.FromTop(file, fixed)
			if !found {
				continue
			}
			l.Paths = append(l.Paths, dir)
			for _, component := range spec.Get("components").Items() {
				l.Paths = append(l.Paths, filepath.Join(dir, component.Text()))
			}
		case ref.Group == helmGroup:
			l.Paths = append(l.Paths, chartPaths(r, file, spec.Get("chart", "spec"))...)
			l.Uses = append(l.Uses, sourceRef(spec.Get("chartRef"), ""))
			for _, from := range spec.Get("valuesFrom").Items() {
				l.Uses = append(l.Uses, dataRef(from, ""))
			}
		case ref.Group == sourceGroup && ref.Kind == "HelmChart":
			l.Paths = append(l.Paths, chartPaths(r, file, spec)...)
		}
	}
	return l
}

// chartPaths returns the directory and the values files of a chart in Git.
func chartPaths(r *repo.Repo, file string, chart *values.Value) []string {
	if !isInTree(chart) {
		return nil
	}
	var paths []string
	for _, name := range append(valuesFiles(chart), chart.Get("chart")) {
		if path, found := r.FromTop(file, name.Text()); found {
			paths = append(paths, path)
		}
	}
	return paths
}

// sourceRef returns the source that a sourceRef or a chartRef names, from an object in that namespace.
func sourceRef(ref *values.Value, namespace string) repo.Ref {
	return repo.Ref{Group: sourceGroup, Kind: ref.Get("kind").Text(), Namespace: cmp.Or(ref.Get("namespace").Text(), namespace), Name: ref.Get("name").Text()}
}

// dataRef returns the ConfigMap or the Secret that an entry of valuesFrom or substituteFrom names.
func dataRef(entry *values.Value, namespace string) repo.Ref {
	return repo.Ref{Kind: entry.Get("kind").Text(), Namespace: namespace, Name: entry.Get("name").Text()}
}

// data returns the entries of a ConfigMap or a Secret. A Secret that Flux only creates is a stand-in, which something else fills in.
func data(object *values.Value) *values.Value {
	policy := object.Get("metadata", "annotations", kustomizeGroup+"/ssa").Text()
	if object.Get("kind").Text() != "Secret" || !strings.EqualFold(policy, "IfNotPresent") {
		return repo.Data(object)
	}
	unknown := helm.Unknown(object.Pos(), "filled in later")
	return values.NewMap(object.Pos(), values.F(helm.UnknownText("other keys"), unknown))
}

// isSkipped reports whether such an entry counts for nothing if its object is not found. That takes a whole folder to show.
func isSkipped(d *repo.Deployment, entry *values.Value, namespace string) bool {
	return isTrue(entry.Get("optional")) && d.Covers(entry.Pos().File) && !entry.Get("name").IsPlaceholder() && !d.MayHave(dataRef(entry, namespace))
}

func isTrue(v *values.Value) bool {
	on, _ := v.Bool()
	return on
}

// destination returns the Deployment to the cluster of an object's kubeConfig, or else d.
func destination(d *repo.Deployment, object *values.Value) *repo.Deployment {
	name := cmp.Or(object.At("spec.kubeConfig.secretRef.name").Text(), object.At("spec.kubeConfig.configMapRef.name").Text())
	if namespace := repo.RefOf(object).Namespace; name != "" && namespace != bootstrap {
		name = path.Join(namespace, name)
	}
	return d.To(cmp.Or(name, d.Cluster))
}

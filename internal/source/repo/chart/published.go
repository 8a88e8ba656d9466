package chart

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// AppsChart is the chart of argoproj/argo-helm whose values are Applications and ApplicationSets.
const AppsChart = "argocd-apps"

// Published returns the objects that a release makes, if its chart is AppsChart.
func Published(name string, r *helm.Release) []*values.Value {
	if name != AppsChart {
		return nil
	}
	all := r.Merge().All
	return slices.Concat(argoObjects("Application", all.Get("applications")), argoObjects("ApplicationSet", all.Get("applicationsets")))
}

func argoObjects(kind string, entries *values.Value) []*values.Value {
	// Before version 2 of the chart the entries are a list.
	specs := slices.Clone(entries.Items())
	for _, f := range entries.Fields() {
		if len(f.Value.Fields()) > 0 {
			specs = append(specs, f.Value.With([]string{"name"}, values.NewString(f.Pos, f.Key)))
		}
	}
	var objects []*values.Value
	for _, spec := range specs {
		pos := spec.Locate("name")
		objects = append(objects, values.NewMap(pos,
			values.F("apiVersion", values.NewString(pos, "argoproj.io/v1alpha1")),
			values.F("kind", values.NewString(pos, kind)),
			values.F("metadata", values.NewMap(pos, values.F("name", spec.Get("name")), values.F("namespace", spec.Get("namespace")))),
			values.F("spec", spec.Without("name").Without("namespace")),
		))
	}
	return objects
}

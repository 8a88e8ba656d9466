package render

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// NamespacesFile contains the namespaces that Argo CD and Flux install into.
const NamespacesFile = "namespaces.yaml"

// An object is a manifest whose spec is of type S.
type object[S any] struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   metadata `json:"metadata"`
	Spec       *S       `json:"spec,omitempty"`
}

type metadata struct {
	Name        string            `json:"name,omitempty"`
	Namespace   string            `json:"namespace,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

func manifestOf[S any](apiVersion, kind string, meta metadata, spec *S) *values.Value {
	return treeOf(object[S]{APIVersion: apiVersion, Kind: kind, Metadata: meta, Spec: spec})
}

// treeOf converts data to a tree. It panics on an error, so use it only for types that always encode.
func treeOf[T any](data T) *values.Value {
	tree, err := values.From(diag.Pos{}, data)
	if err != nil {
		panic(err)
	}
	return tree
}

func namespace(meta metadata) *values.Value {
	return manifestOf[struct{}]("v1", "Namespace", meta, nil)
}

// privileged returns the namespace labels that let NVIDIA's pods pass Pod Security admission.
func privileged() map[string]string {
	return map[string]string{"pod-security.kubernetes.io/enforce": "privileged"}
}

// namespacesOf returns the namespaces of the charts, and the other namespaces that have a quota or the controller.
func namespacesOf(out *fleet.Output) (ofCharts, ofUsers []string) {
	for _, r := range out.Releases {
		ofCharts = append(ofCharts, r.Namespace)
	}
	for _, o := range out.Objects {
		if name := o.Get("metadata", "namespace").Text(); needsNamespace(o) && !slices.Contains(ofCharts, name) && !slices.Contains(ofUsers, name) {
			ofUsers = append(ofUsers, name)
		}
	}
	return slices.Compact(ofCharts), ofUsers
}

// skipsCRDs reports whether a release must leave its CRDs to the operator, since an
// object can have only one owner.
func skipsCRDs(out *fleet.Output, r *fleet.Release) bool {
	operator := out.Release(site.OperatorChart)
	return r.Chart == site.DRAChart && operator != nil && operator.Upstream().ShipsDRACRDs
}

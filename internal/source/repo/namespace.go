package repo

import (
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// clusterScoped are the kinds without a namespace that matter here, other than those whose name begins with Cluster.
var clusterScoped = strings.Fields(`NVIDIADriver GPUCluster DeviceClass ResourceSlice Namespace Node RuntimeClass PriorityClass PersistentVolume
	CustomResourceDefinition NodeFeatureRule NodePool ResourceFlavor ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding`)

// WithDefaultNamespace returns the objects, with a namespace in each that needs one and names none. Argo CD's
// own are left as they are, so that one which is applied by hand and by Argo CD too stays the same object.
func WithDefaultNamespace(objects []*values.Value, namespace string) []*values.Value {
	objects = slices.Clone(objects)
	for i, object := range objects {
		ref := RefOf(object)
		isGlobal := slices.Contains(clusterScoped, ref.Kind) || strings.HasPrefix(ref.Kind, "Cluster") && ref.Kind != "Cluster"
		if items := object.Get("items"); items.Kind() == values.List {
			objects[i] = object.With([]string{"items"}, values.NewList(items.Pos(), WithDefaultNamespace(items.Items(), namespace)...))
		} else if namespace != "" && ref.Namespace == "" && !isGlobal && ref.Group != "argoproj.io" && object.Get("metadata").Kind() == values.Map {
			objects[i] = object.With([]string{"metadata", "namespace"}, values.NewString(object.Locate("metadata"), namespace))
		}
	}
	return objects
}

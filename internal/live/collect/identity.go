package collect

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/trust/accept"
)

// recordIdentities adds the UIDs that only accept --baseline needs. The snapshot is usable without
// them, so failing to read them is a warning.
func recordIdentities(ctx context.Context, cluster *kube.Cluster, s *snapshot.Snapshot) (warnings []string, err error) {
	in := &manifest.Input{}
	if err := in.AddLive(slices.DeleteFunc(slices.Clone(s.Objects), isNumerous), s.Kinds); err != nil {
		return nil, err
	}
	namespaces := chartNamespaces(in)
	identities, err := cluster.Identities(ctx, namespaces)
	if err != nil {
		return []string{fmt.Sprintf("the UIDs for accept --baseline are unknown: %v", err)}, ctx.Err()
	}
	s.Kinds = slices.Sorted(slices.Values(append(s.Kinds, accept.KindRuntimeClass)))
	s.Objects = append(s.Objects, identityObjects(identities, namespaces)...)
	return nil, nil
}

// isNumerous reports whether o is of a kind that grows with the cluster. No such kind shows where a chart is installed.
func isNumerous(o runtime.Object) bool {
	switch o.(type) {
	case *corev1.Pod, *corev1.Node, *resourcev1.ResourceSlice:
		return true
	}
	return false
}

// chartNamespaces returns the namespaces of NVIDIA's charts, without kube-system, which every inventory has.
func chartNamespaces(in *manifest.Input) []string {
	_, s := in.Dump().Sites("")
	return accept.Namespaces(s)[1:]
}

// identityObjects returns the RuntimeClasses and the named namespaces, with nothing but their names and UIDs.
func identityObjects(identities accept.Identities, namespaces []string) []runtime.Object {
	var objects []runtime.Object
	byName := func(a, b accept.Object) int { return strings.Compare(a.Kind+a.Name, b.Kind+b.Name) }
	for _, o := range slices.SortedFunc(maps.Keys(identities), byName) {
		object := &metav1.PartialObjectMetadata{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: o.Kind},
			ObjectMeta: metav1.ObjectMeta{Name: o.Name, UID: identities[o]},
		}
		if o.Kind == accept.KindRuntimeClass {
			object.APIVersion = "node.k8s.io/v1"
		} else if o.Kind != accept.KindNamespace || !slices.Contains(namespaces, o.Name) {
			continue
		}
		objects = append(objects, object)
	}
	return objects
}

// Identify adds to identities the UID of each Namespace, RuntimeClass and ClusterPolicy in a document.
func Identify(identities accept.Identities, doc *values.Value) {
	for _, item := range slices.Concat(doc.Items(), doc.Get("items").Items(), doc.Get("objects").Items()) {
		Identify(identities, item)
	}
	switch kind := doc.Get("kind").Text(); kind + " " + doc.Get("apiVersion").Text() {
	case accept.KindNamespace + " v1", accept.KindRuntimeClass + " node.k8s.io/v1", site.KindClusterPolicy + " nvidia.com/v1":
		identities[accept.Object{Kind: kind, Name: doc.At("metadata.name").Text()}] = types.UID(doc.At("metadata.uid").Text())
	}
}

package manifest

import (
	"path"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// AddLive adds the objects of a live cluster. kinds are the kinds for which objects is
// complete. Since there is no file, messages cite each object by its kind and name.
func (in *Input) AddLive(objects []runtime.Object, kinds []string) error {
	for _, object := range objects {
		if err := in.dump.addLive(object); err != nil {
			return err
		}
	}
	in.dump.onlyNamed = true
	in.dump.cluster.Live = true
	listed := map[string]bool{}
	for _, kind := range kinds {
		listed[kind] = true
	}
	in.dump.addKinds(listed, nil)
	return nil
}

func (o *objects) addLive(object runtime.Object) error {
	pos := livePos(object)
	switch object.(type) {
	case *unstructured.Unstructured:
		doc, err := values.From(pos, object)
		if err != nil {
			return err
		}
		secret.Learn(doc)
		return o.add(doc, true)
	case *corev1.ConfigMap:
		doc, err := values.From(pos, object)
		if err != nil {
			return err
		}
		secret.Learn(doc)
		return o.addAs(doc, site.KindConfigMap, true)
	}
	o.addTyped(object, values.NewMap(pos))
	return nil
}

// livePos names an object as kubectl does, such as "daemonset/kube-system/proxy".
func livePos(object runtime.Object) diag.Pos {
	kind := object.GetObjectKind().GroupVersionKind().Kind
	if kind == "" {
		kind = reflect.TypeOf(object).Elem().Name()
	}
	meta, _ := object.(metav1.Object)
	return diag.Pos{File: path.Join(strings.ToLower(kind), meta.GetNamespace(), meta.GetName())}
}

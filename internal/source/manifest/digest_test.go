package manifest

import (
	"reflect"
	"testing"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// holdsTree reports whether any part of a tree can be reached from v. A function may have captured one.
func holdsTree(v reflect.Value) bool {
	var parts []reflect.Value
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface, reflect.Func:
		return !v.IsNil() && (v.Kind() == reflect.Func || v.Type() == reflect.TypeFor[*values.Value]() || holdsTree(v.Elem()))
	case reflect.Struct:
		for _, field := range v.Fields() {
			parts = append(parts, field)
		}
	case reflect.Slice, reflect.Map:
		for _, element := range v.Seq2() {
			parts = append(parts, element)
		}
	}
	for _, part := range parts {
		if holdsTree(part) {
			return true
		}
	}
	return false
}

func TestNoTreeIsHeldOfAnItemThatIsDigested(t *testing.T) {
	const meta = "metadata: {name: a, uid: u, labels: {nvidia.com/mig.config: all-disabled}, annotations: {b: c}}"
	for text, digested := range map[string]bool{
		"apiVersion: v1, kind: Node, spec: {taints: [{key: k}]}, status: {capacity: {cpu: 1}}":                                  true,
		"apiVersion: v1, kind: Pod, spec: {containers: [{resources: {limits: {nvidia.com/gpu: 1}}}]}, status: {phase: Pending}": true,
		"apiVersion: resource.k8s.io/v1, kind: ResourceSlice, spec: {driver: gpu.nvidia.com, devices: [{name: d}]}":             true,
		"apiVersion: nvidia.com/v1, kind: ClusterPolicy":                                                                        false,
		"apiVersion: v1": false,
	} {
		item, err := values.ParseYAML(diag.Pos{File: "f", Line: 1}, []byte("{"+text+", "+meta+"}"))
		if err != nil {
			t.Fatal(err)
		}
		var in Input
		if err := in.AddItem(item); err != nil || Digests(item) != digested || holdsTree(reflect.ValueOf(in)) == digested {
			t.Errorf("%s: %v; Digests says %t, and a tree is held: %t", text, err, Digests(item), holdsTree(reflect.ValueOf(in)))
		}
	}
}

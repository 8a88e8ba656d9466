package kube

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"gpufleet.dev/gpufleet/internal/site"
	"gpufleet.dev/gpufleet/internal/snapshot"
)

// Snapshot returns the inventory as a record that can be handed to others. It
// takes the inventory's objects for its own.
func (in *Inventory) Snapshot() *snapshot.Snapshot {
	s := &snapshot.Snapshot{Kinds: slices.Sorted(slices.Values(in.Kinds)), Objects: in.Objects}
	if in.Version != "" {
		s.Measurements = snapshot.Server(in.Version)
	}
	for _, k := range slices.Concat(inventoryKinds, []kind{configMaps}) {
		if !slices.Contains(in.Kinds, k.name) {
			s.Unknown = append(s.Unknown, k.name)
		}
	}
	slices.Sort(s.Unknown)
	for _, object := range s.Objects {
		redact(object)
	}
	return s
}

// longestAnnotation is more than any that gpufleet reads, off a node. Longer
// ones are the copies of the whole object that tools such as kapp keep.
const longestAnnotation = 320

// redact goes further than trim, which spares all that may be part of the GPU stack.
func redact(object runtime.Object) {
	if o, ok := object.(metav1.Object); ok && object.GetObjectKind().GroupVersionKind().Kind != site.KindNode {
		annotations := o.GetAnnotations()
		maps.DeleteFunc(annotations, func(_, value string) bool { return len(value) > longestAnnotation || strings.HasPrefix(value, "{") })
		o.SetAnnotations(annotations)
	}
	switch o := object.(type) {
	case *batchv1.CronJob:
		o.Spec.JobTemplate.Annotations = nil
	case *appsv1.DaemonSet:
		redactDaemonSet(o)
	case *unstructured.Unstructured:
		redactTree(o.Object)
	}
}

// credential matches the names of the variables that no advertiser is configured by, and that often hold a password.
var credential = regexp.MustCompile(`(?i)proxy|token|secret|passw|credential|(api|access|license)_?key`)

// redactDaemonSet keeps settings only for an advertiser. An image from NVIDIA's
// registry may as well be somebody's inference server.
func redactDaemonSet(ds *appsv1.DaemonSet) {
	advertiser, template := mentions(ds, "device-plugin", "dra-driver"), &ds.Spec.Template
	template.Annotations = drainAnnotations(template.Annotations)
	for _, containers := range [][]corev1.Container{template.Spec.InitContainers, template.Spec.Containers} {
		for i, c := range containers {
			containers[i] = corev1.Container{Name: c.Name, Image: c.Image, Resources: c.Resources, RestartPolicy: c.RestartPolicy, VolumeMounts: c.VolumeMounts}
			if advertiser {
				containers[i].Command, containers[i].Args, containers[i].EnvFrom = c.Command, c.Args, c.EnvFrom
				containers[i].Env = only(c.Env, func(v corev1.EnvVar) bool { return !credential.MatchString(v.Name) })
			}
		}
	}
}

// redactTree drops such variables from a custom resource, wherever it lists them.
func redactTree(tree any) {
	switch t := tree.(type) {
	case map[string]any:
		if env, isList := t["env"].([]any); isList {
			t["env"] = slices.DeleteFunc(env, func(item any) bool {
				variable, _ := item.(map[string]any)
				name, _ := variable["name"].(string)
				return credential.MatchString(name)
			})
		}
		for _, branch := range t {
			redactTree(branch)
		}
	case []any:
		for _, item := range t {
			redactTree(item)
		}
	}
}

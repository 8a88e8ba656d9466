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
	case *appsv1.StatefulSet:
		for i := range o.Spec.VolumeClaimTemplates {
			o.Spec.VolumeClaimTemplates[i].Annotations = nil
		}
	case *corev1.ConfigMap:
		for key, content := range o.Data {
			o.Data[key] = redactText(content)
		}
	case *appsv1.DaemonSet:
		redactDaemonSet(o)
	case *unstructured.Unstructured:
		redactTree(o.Object)
	}
}

// redactDaemonSet keeps settings only for an advertiser. An image from NVIDIA's
// registry may as well be somebody's inference server.
func redactDaemonSet(ds *appsv1.DaemonSet) {
	advertiser, template := mentions(ds, "device-plugin", "dra-driver"), &ds.Spec.Template
	template.Annotations = drainAnnotations(template.Annotations)
	spec := &template.Spec
	// Other volumes have options for their drivers, which may be anything.
	spec.Volumes = only(spec.Volumes, func(v corev1.Volume) bool { return v.ConfigMap != nil || v.HostPath != nil || v.EmptyDir != nil })
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i, c := range containers {
			containers[i] = corev1.Container{Name: c.Name, Image: c.Image, Resources: c.Resources, RestartPolicy: c.RestartPolicy, VolumeMounts: c.VolumeMounts}
			if advertiser && !isSidecar(c, spec) {
				copySettings(&containers[i], c)
			}
		}
	}
}

var advertiserContainer = regexp.MustCompile(`nvidia|device-plugin|dra-driver|config-manager|^(gpus|compute-domains) `)

// isSidecar reports whether a container of an advertiser's pod is somebody else's, such as a log shipper.
func isSidecar(c corev1.Container, spec *corev1.PodSpec) bool {
	return len(spec.Containers) > 0 && c.Image != spec.Containers[0].Image && !advertiserContainer.MatchString(c.Name+" "+c.Image)
}

func copySettings(to *corev1.Container, from corev1.Container) {
	to.EnvFrom = from.EnvFrom
	for _, word := range from.Command {
		to.Command = append(to.Command, withoutURLUsers(word))
	}
	for _, word := range from.Args {
		to.Args = append(to.Args, withoutURLUsers(word))
	}
	for _, v := range from.Env {
		if v.Value = withoutURLUsers(v.Value); !credential.MatchString(v.Name) {
			to.Env = append(to.Env, v)
		}
	}
}

package kube

import (
	"maps"
	"slices"
	"strings"
	"unique"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
	"gpufleet.dev/gpufleet/internal/upstream/queue"
)

// trim drops the fields that gpufleet never reads. They are most of an object's size, and include every place where a
// workload may keep a credential.
func trim(object runtime.Object) runtime.Object {
	if o, ok := object.(metav1.Object); ok {
		o.SetManagedFields(nil)
		annotations := o.GetAnnotations()
		delete(annotations, corev1.LastAppliedConfigAnnotation)
		o.SetAnnotations(annotations)
	}
	switch o := object.(type) {
	case *corev1.Node:
		trimNode(o)
	case *corev1.Pod:
		if linkOf(o) == "" {
			trimOtherPod(o)
		} else {
			trimStackPod(o)
		}
	case *appsv1.Deployment:
		trimWorkload(&o.ObjectMeta, &o.Spec.Template)
	case *appsv1.StatefulSet:
		trimWorkload(&o.ObjectMeta, &o.Spec.Template)
	case *batchv1.Job:
		trimWorkload(&o.ObjectMeta, &o.Spec.Template)
	case *batchv1.CronJob:
		trimWorkload(&o.ObjectMeta, &o.Spec.JobTemplate.Spec.Template)
	case *appsv1.DaemonSet:
		if !inGPUStack(o) {
			trimWorkload(&o.ObjectMeta, &o.Spec.Template)
		}
		if template := &o.Spec.Template; nvidia.IsOperatorDriver(&template.Spec) {
			key, config := nvidia.DriverConfigOf(template.Annotations, &template.Spec).Record()
			metav1.SetMetaDataAnnotation(&template.ObjectMeta, key, config)
		}
	case *corev1.PersistentVolume:
		trimVolume(o)
	case *corev1.PersistentVolumeClaim:
		trimVolumeClaim(o)
	case *resourcev1.ResourceClaim:
		o.Status.Devices = nil
	case *corev1.ResourceQuota:
		o.Status = corev1.ResourceQuotaStatus{Used: o.Status.Used}
	}
	return object
}

// inGPUStack reports whether a DaemonSet's settings may decide which GPUs are advertised.
func inGPUStack(ds *appsv1.DaemonSet) bool {
	return nvidia.ComponentOf(ds.Spec.Template.Labels, &ds.Spec.Template.Spec) != "" || nvidia.IsOperatorDriver(&ds.Spec.Template.Spec) ||
		mentions(ds, "nvidia", "gpu-feature-discovery")
}

// mentions reports whether a DaemonSet's name or one of its images has one of the words.
func mentions(ds *appsv1.DaemonSet, words ...string) bool {
	names := ds.Name
	for _, c := range slices.Concat(ds.Spec.Template.Spec.InitContainers, ds.Spec.Template.Spec.Containers) {
		names += " " + c.Image
	}
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(names, word) })
}

func trimNode(n *corev1.Node) {
	n.Labels = interned(n.Labels)
	// Node Feature Discovery lists the name of each of its labels again.
	maps.DeleteFunc(n.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, "nfd.node.kubernetes.io/") })
	n.Status = corev1.NodeStatus{
		Capacity: n.Status.Capacity, Allocatable: n.Status.Allocatable, NodeInfo: n.Status.NodeInfo,
		Conditions: only(n.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady }),
	}
}

func trimPod(p *corev1.Pod) {
	p.Labels = interned(p.Labels)
	p.Annotations = readOnPods(p.Annotations)
	trimSpec(&p.Spec)
	if owner := metav1.GetControllerOfNoCopy(p); owner != nil && owner.Kind == "DaemonSet" && p.Spec.NodeName != "" {
		// A DaemonSet's pod never moves to another node, so its placement does not matter.
		p.Spec.Affinity = nil
		p.Spec.Tolerations = nil
		p.Spec.NodeSelector = nil
	}
	if autoscaler.KeepPodFor(p.Annotations) == 0 {
		p.Status.StartTime = nil
	}
	p.Status = corev1.PodStatus{
		Phase: p.Status.Phase, StartTime: p.Status.StartTime, ResourceClaimStatuses: p.Status.ResourceClaimStatuses,
		ExtendedResourceClaimStatus: p.Status.ExtendedResourceClaimStatus, NominatedNodeName: p.Status.NominatedNodeName,
		Conditions: only(p.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady || c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse
		}),
	}
}

func trimWorkload(meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec) {
	maps.DeleteFunc(meta.Annotations, func(key, _ string) bool { return !queue.IsReadAnnotation(key) })
	if len(meta.Annotations) == 0 {
		meta.Annotations = nil
	}
	template.Annotations = readOnPods(template.Annotations)
	trimSpec(&template.Spec)
}

// trimSpec keeps the fields that decide where a pod can run and which data its eviction would lose.
func trimSpec(spec *corev1.PodSpec) {
	spec.EphemeralContainers = nil
	spec.ImagePullSecrets = nil
	spec.SecurityContext = nil
	spec.Volumes = dataVolumes(spec.Volumes)
	for _, containers := range []*[]corev1.Container{&spec.InitContainers, &spec.Containers} {
		*containers = slices.Clone(*containers) // The decoder leaves spare capacity.
		for i, c := range *containers {
			(*containers)[i] = corev1.Container{
				Name: intern(c.Name), Image: intern(c.Image), Resources: c.Resources, RestartPolicy: c.RestartPolicy,
				Ports: only(c.Ports, func(port corev1.ContainerPort) bool { return port.HostPort != 0 }),
			}
		}
	}
}

// readOnPods returns the annotations that decide a drain, or what a queue does.
func readOnPods(all map[string]string) map[string]string {
	var kept map[string]string
	for key, value := range all {
		if rollout.DecidesDrain(key) || queue.IsReadAnnotation(key) {
			if kept == nil {
				kept = map[string]string{}
			}
			kept[key] = value
		}
	}
	return kept
}

// only returns the wanted elements in a new slice, so that the old one can be garbage collected.
func only[T any](all []T, wanted func(T) bool) []T {
	var kept []T
	for _, v := range all {
		if wanted(v) {
			kept = append(kept, v)
		}
	}
	return kept
}

// interned returns a copy of labels with interned strings, since thousands of objects repeat them.
func interned(labels map[string]string) map[string]string {
	if labels == nil {
		return nil
	}
	shared := make(map[string]string, len(labels))
	for key, value := range labels {
		shared[intern(key)] = intern(value)
	}
	return shared
}

func intern(s string) string { return unique.Make(s).Value() }

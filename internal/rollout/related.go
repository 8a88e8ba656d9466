package rollout

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// Related contains the Jobs, volumes and PersistentVolumeClaims that decide what is lost when a pod is evicted.
type Related struct {
	jobs    map[types.NamespacedName]*batchv1.Job
	jobPods map[types.NamespacedName][]*corev1.Pod
	Claims  map[types.NamespacedName]*corev1.PersistentVolumeClaim
	// Volumes are keyed by the claim that they are bound to.
	Volumes map[types.NamespacedName]*corev1.PersistentVolume
	// jobsDenied is set if the API server refused to list Jobs, and VolumesDenied if it refused volumes or their claims.
	jobsDenied, VolumesDenied bool
}

// NewRelated indexes the Jobs, their pods, the volumes and their claims. If two objects share a name, the last wins.
func NewRelated(c site.Cluster) *Related {
	r := &Related{
		jobs:          map[types.NamespacedName]*batchv1.Job{},
		jobPods:       map[types.NamespacedName][]*corev1.Pod{},
		Claims:        map[types.NamespacedName]*corev1.PersistentVolumeClaim{},
		Volumes:       map[types.NamespacedName]*corev1.PersistentVolume{},
		jobsDenied:    c.Live && !c.Kinds[site.KindJob],
		VolumesDenied: c.Live && (!c.Kinds[site.KindPersistentVolume] || !c.Kinds[site.KindPersistentVolumeClaim]),
	}
	for _, job := range c.Jobs {
		r.jobs[InNamespace(job, job.Name)] = job
	}
	for _, p := range c.Pods {
		if owner := JobOf(p); owner != nil {
			job := InNamespace(p, owner.Name)
			r.jobPods[job] = append(r.jobPods[job], p)
		}
	}
	named := map[string]*corev1.PersistentVolume{}
	for _, v := range c.Volumes {
		named[v.Name] = v
		if claim := v.Spec.ClaimRef; claim != nil && v.Status.Phase == corev1.VolumeBound {
			r.Volumes[types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}] = v
		}
	}
	for _, claim := range c.VolumeClaims {
		name := InNamespace(claim, claim.Name)
		r.Claims[name] = claim
		if v := named[claim.Spec.VolumeName]; v != nil {
			r.Volumes[name] = v
		}
	}
	return r
}

// InNamespace qualifies name with the namespace of another object.
func InNamespace(of metav1.Object, name string) types.NamespacedName {
	return types.NamespacedName{Namespace: of.GetNamespace(), Name: name}
}

// JobOf returns the pod's controller if that is a Job of the batch group, or nil. Volcano also has a kind named Job.
func JobOf(p *corev1.Pod) *metav1.OwnerReference {
	owner := metav1.GetControllerOfNoCopy(p)
	if owner == nil || schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind() != jobKind {
		return nil
	}
	return owner
}

var jobKind = schema.GroupKind{Group: batchv1.GroupName, Kind: site.KindJob}

// VolumeClaimNames returns the PersistentVolumeClaims that the pod's replacement will use too.
func VolumeClaimNames(p *corev1.Pod) []string {
	var names []string
	for _, v := range p.Spec.Volumes {
		if claim := v.PersistentVolumeClaim; claim != nil && !slices.Contains(names, claim.ClaimName) {
			names = append(names, claim.ClaimName)
		}
	}
	return names
}

// NeedsRelated reports whether the pod's Job or volumes must be read to know what its eviction would lose.
func NeedsRelated(p *corev1.Pod) bool {
	return !ignoredByDrain(p) && p.DeletionTimestamp == nil && (JobOf(p) != nil || len(VolumeClaimNames(p)) > 0)
}

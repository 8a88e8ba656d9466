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

// Related are the objects besides a pod that decide what its eviction loses.
type Related struct {
	jobs    map[types.NamespacedName]*batchv1.Job
	jobPods map[types.NamespacedName][]*corev1.Pod
	Claims  map[types.NamespacedName]*corev1.PersistentVolumeClaim
	// Volumes are by the claim that they are bound to.
	Volumes map[types.NamespacedName]*corev1.PersistentVolume
	// These are set where the API server would not list Jobs, and volumes or their claims.
	jobsDenied, VolumesDenied bool
}

// NewRelated indexes the Jobs, their pods, the volumes and their claims. Of two
// objects of one name, the last counts.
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

func InNamespace(of metav1.Object, name string) types.NamespacedName {
	return types.NamespacedName{Namespace: of.GetNamespace(), Name: name}
}

// JobOf returns the pod's controller if that is a Job of Kubernetes' own, or nil. Volcano has a Job too.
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

// NeedsRelated reports whether the pod alone does not show what a drain would lose of it.
func NeedsRelated(p *corev1.Pod) bool {
	return !stays(p) && p.DeletionTimestamp == nil && (JobOf(p) != nil || len(VolumeClaimNames(p)) > 0)
}

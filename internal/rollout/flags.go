package rollout

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A FlagNeeded is a flag that the user must give before a pod may be evicted.
type FlagNeeded struct {
	Pod *corev1.Pod
	// Why completes the sentence "the pod ...". Flag is --force or --delete-emptydir-data.
	Why, Flag string
}

func (f FlagNeeded) String() string {
	return fmt.Sprintf("pod %s %s, and needs %s", PodName(f.Pod), f.Why, f.Flag)
}

// MissingFlags returns the flags that evicting the pod needs and opts lacks.
func (o Observed) MissingFlags(p *corev1.Pod, opts Options) []FlagNeeded {
	var missing []FlagNeeded
	if why := o.lostRun(p); why != "" && !opts.Force {
		missing = append(missing, FlagNeeded{p, why, "--force"})
	}
	if why := o.lostData(p); why != "" && !opts.DeleteEmptyDirData {
		missing = append(missing, FlagNeeded{p, why, "--delete-emptydir-data"})
	}
	return missing
}

// replicaKinds are the controllers that replace a pod however it ended.
var replicaKinds = []string{"ReplicaSet", "StatefulSet", "ReplicationController"}

// lostRun says why the pod's work may not run again after an eviction, or returns "".
func (o Observed) lostRun(p *corev1.Pod) string {
	owner := metav1.GetControllerOfNoCopy(p)
	switch {
	case owner == nil:
		return "has no controller to replace it"
	case JobOf(p) != nil:
		return o.lostJob(p)
	case p.Spec.RestartPolicy == corev1.RestartPolicyNever && !slices.Contains(replicaKinds, owner.Kind):
		// A workflow step is one example. Its retry policy is in a resource that gpufleet cannot read.
		return fmt.Sprintf("may not be retried by its %s (it has restartPolicy Never)", owner.Kind)
	}
	return ""
}

// lostData says what data is deleted with the pod, or returns "".
func (o Observed) lostData(p *corev1.Pod) string {
	switch {
	case slices.ContainsFunc(p.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil }):
		return "would lose its emptyDir data"
	case slices.ContainsFunc(p.Spec.Volumes, func(v corev1.Volume) bool { return v.Ephemeral != nil }):
		return "would lose the data of its ephemeral volume"
	case o.Related != nil && slices.ContainsFunc(VolumeClaimNames(p), func(name string) bool { return o.Related.deletedWith(p, name) }):
		return "would lose a PersistentVolumeClaim that is deleted with it"
	}
	return ""
}

// deletedWith reports whether the PersistentVolumeClaim goes when the pod does, because the
// claim is already terminating or the pod is its only owner.
func (r *Related) deletedWith(p *corev1.Pod, name string) bool {
	claim := r.Claims[InNamespace(p, name)]
	if claim == nil {
		return false
	}
	owners := claim.OwnerReferences
	ownedByPodAlone := len(owners) == 1 && owners[0].Kind == "Pod" && owners[0].Name == p.Name
	return claim.DeletionTimestamp != nil || ownedByPodAlone
}

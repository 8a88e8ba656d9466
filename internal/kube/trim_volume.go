package kube

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// dataVolumes returns the volumes that an eviction deletes, or that may tie a pod to a node.
func dataVolumes(all []corev1.Volume) []corev1.Volume {
	var kept []corev1.Volume
	for _, v := range all {
		switch {
		case v.EmptyDir != nil, v.PersistentVolumeClaim != nil:
			kept = append(kept, v)
		case v.Ephemeral != nil:
			v.Ephemeral = &corev1.EphemeralVolumeSource{}
			kept = append(kept, v)
		}
	}
	return kept
}

// trimVolume keeps where a volume can be used, and by which claim. It drops the source, since a CSI driver's attributes
// and mount options may contain credentials.
func trimVolume(v *corev1.PersistentVolume) {
	meta := metav1.ObjectMeta{Name: v.Name, UID: v.UID}
	for _, key := range []string{corev1.LabelTopologyZone, corev1.LabelFailureDomainBetaZone} {
		if zones, has := v.Labels[key]; has {
			metav1.SetMetaDataLabel(&meta, key, intern(zones))
		}
	}
	spec := corev1.PersistentVolumeSpec{NodeAffinity: v.Spec.NodeAffinity}
	if claim := v.Spec.ClaimRef; claim != nil {
		spec.ClaimRef = &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name}
	}
	*v = corev1.PersistentVolume{TypeMeta: v.TypeMeta, ObjectMeta: meta, Spec: spec, Status: corev1.PersistentVolumeStatus{Phase: v.Status.Phase}}
}

// trimVolumeClaim keeps the name of a claim's volume, and the fields that show whether the claim outlives its pod.
func trimVolumeClaim(c *corev1.PersistentVolumeClaim) {
	*c = corev1.PersistentVolumeClaim{
		TypeMeta: c.TypeMeta,
		ObjectMeta: metav1.ObjectMeta{
			Namespace: c.Namespace, Name: c.Name, UID: c.UID, OwnerReferences: c.OwnerReferences, DeletionTimestamp: c.DeletionTimestamp,
		},
		Spec: corev1.PersistentVolumeClaimSpec{VolumeName: c.Spec.VolumeName},
	}
}

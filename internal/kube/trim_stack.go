package kube

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

func linkOf(p *corev1.Pod) nvidia.Link { return nvidia.LinkOf(p.Labels, &p.Spec) }

// explainsNode reports whether a pod can show why its node does not advertise. The pods of
// feature discovery do so only while they are not Ready, and its workers run on every node.
func explainsNode(p *corev1.Pod) bool {
	link := linkOf(p)
	if link == nvidia.DiscoveryWorkerLink || link == nvidia.GPUDiscoveryLink {
		return !site.PodReady(p)
	}
	return link != "" || nvidia.AuxiliaryAils(p)
}

// trimStackPod is trimPod for a pod of the GPU stack, which keeps the fields that say why it is not Ready,
// and which driver it loads.
func trimStackPod(p *corev1.Pod) {
	status := p.Status
	if nvidia.IsOperatorDriver(&p.Spec) {
		key, config := nvidia.DriverConfigOf(p.Annotations, &p.Spec).Record()
		trimPod(p)
		metav1.SetMetaDataAnnotation(&p.ObjectMeta, key, config)
	} else {
		trimPod(p)
	}
	p.Status.ContainerStatuses = trimStatuses(status.ContainerStatuses)
	if site.PodReady(p) || status.Phase == corev1.PodSucceeded {
		return
	}
	p.Status.Reason = status.Reason
	p.Status.Message = status.Message
	p.Status.InitContainerStatuses = trimStatuses(status.InitContainerStatuses)
	p.Status.Conditions = only(status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady || c.Status == corev1.ConditionFalse && (c.Type == corev1.PodScheduled || c.Type == corev1.PodReadyToStartContainers)
	})
}

// trimOtherPod is trimPod for a pod outside the GPU stack, which keeps the status of a container that NVIDIA's
// runtime refused and, until the pod starts, the word for why each other container waits.
func trimOtherPod(p *corev1.Pod) {
	if nvidia.AuxiliaryAils(p) {
		trimStackPod(p)
		return
	}
	status := p.Status
	trimPod(p)
	p.Status.InitContainerStatuses = unstarted(status.InitContainerStatuses, status.Phase)
	p.Status.ContainerStatuses = unstarted(status.ContainerStatuses, status.Phase)
}

func unstarted(all []corev1.ContainerStatus, phase corev1.PodPhase) []corev1.ContainerStatus {
	var kept []corev1.ContainerStatus
	for _, c := range all {
		if nvidia.StartFailure(c).Phrase != "" {
			kept = append(kept, c)
		} else if c.State.Waiting != nil && phase == corev1.PodPending {
			why := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: c.State.Waiting.Reason}}
			kept = append(kept, corev1.ContainerStatus{Name: c.Name, State: why})
		}
	}
	return trimStatuses(kept)
}

func trimStatuses(all []corev1.ContainerStatus) []corev1.ContainerStatus {
	kept := slices.Clone(all)
	for i, c := range kept {
		kept[i] = corev1.ContainerStatus{Name: intern(c.Name), Ready: c.Ready, RestartCount: c.RestartCount}
		if !c.Ready || nvidia.OutgrowsMemory(c) {
			kept[i].State = c.State
			kept[i].LastTerminationState = c.LastTerminationState
		}
	}
	return kept
}

// recordStatus removes the free text from a pod's status. A container can write anything in
// its termination message, so only a phrase that gpufleet knows is kept of it.
func recordStatus(status *corev1.PodStatus) {
	status.Message = ""
	for i := range status.Conditions {
		status.Conditions[i].Message = ""
	}
	for _, c := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		for _, state := range []corev1.ContainerState{c.State, c.LastTerminationState} {
			if waiting := state.Waiting; waiting != nil {
				waiting.Message = nvidia.SymptomIn(waiting.Message).Phrase
			}
			if ended := state.Terminated; ended != nil {
				ended.Message = nvidia.SymptomIn(ended.Message).Phrase
				ended.ContainerID = ""
			}
		}
	}
}

package accept

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/trust/evidence"
)

// An Attempt follows a probe's Job to its end.
type Attempt struct {
	Probe
	// pod is the pod as it was last seen before its deletion. Later states would mislead: a Job's deadline deletes the
	// pod, and a program that is told to stop may well exit with 0.
	pod *corev1.Pod
}

// Observe takes the current Job and its pod, each nil if it does not exist, and whether the deadline has passed. It returns
// how the attempt ended, or nil if it has not ended yet.
func (a *Attempt) Observe(job *batchv1.Job, pod *corev1.Pod, late bool) *evidence.Observation {
	present := pod != nil && pod.DeletionTimestamp == nil
	if present {
		a.pod = pod
	}
	jobEnd := endOf(job)
	switch {
	case job == nil:
		return a.observed(evidence.NotTested, "somebody else removed its Job")
	case jobEnd == batchv1.JobReasonPodFailurePolicy || condition(pod, corev1.DisruptionTarget).Status == corev1.ConditionTrue:
		return a.observed(evidence.NotTested, "its pod was preempted or evicted")
	case present && site.Finished(pod):
		return a.ended()
	case present && slices.Contains([]string{"ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"}, a.waiting().Reason):
		return a.observed(evidence.Failed, "the image could not be pulled")
	case late || jobEnd == batchv1.JobReasonDeadlineExceeded:
		return a.overdue()
	case jobEnd != "":
		return a.observed(evidence.NotTested, "somebody else removed its pod")
	}
	return nil
}

// Unschedulable reports whether the scheduler has tried the pod, and found it no node.
func (a *Attempt) Unschedulable() bool {
	return condition(a.pod, corev1.PodScheduled).Reason == corev1.PodReasonUnschedulable
}

func (a *Attempt) ended() *evidence.Observation {
	switch exit := a.state().Terminated; {
	case exit == nil:
		return a.observed(evidence.Failed, "the kubelet refused or ended its pod")
	case exit.ExitCode != 0:
		return a.observed(evidence.Failed, fmt.Sprintf("the sample exited with status %d", exit.ExitCode))
	case a.pod.Status.Phase != corev1.PodSucceeded:
		return a.observed(evidence.Failed, "its pod failed, so the sample may have been stopped before its end")
	case a.altered() != "":
		return a.observed(evidence.Failed, "admission gave its pod "+a.altered())
	}
	return a.observed(evidence.Passed, "")
}

// altered says how admission changed the pod so that it no longer tests the probe, or returns "". The sample could pass
// even without its request for a device, because NVIDIA's runtime can give a CUDA image every GPU.
func (a *Attempt) altered() string {
	spec := a.pod.Spec
	i := slices.IndexFunc(spec.Containers, func(c corev1.Container) bool { return c.Name == containerName })
	switch {
	case i < 0 || !sameDigest(spec.Containers[i].Image, a.Image):
		return "another image"
	case len(spec.Containers[i].Command)+len(spec.Containers[i].Args) > 0:
		return "another command"
	case spec.NodeSelector[site.LabelPool] != a.Pool || spec.NodeSelector[corev1.LabelArchStable] != a.Arch:
		return "other nodes"
	case !a.asksForDevice(spec.Containers[i].Resources):
		return "another request for a device"
	}
	return ""
}

func (a *Attempt) asksForDevice(r corev1.ResourceRequirements) bool {
	if a.Resource == "" {
		return slices.ContainsFunc(r.Claims, func(c corev1.ResourceClaim) bool { return c.Name == claimName })
	}
	return r.Limits.Name(corev1.ResourceName(a.Resource), resource.DecimalSI).Value() == 1
}

func (a *Attempt) overdue() *evidence.Observation {
	crowded := slices.ContainsFunc([]string{"Insufficient cpu", "Insufficient memory", "Too many pods"}, func(words string) bool {
		return strings.Contains(condition(a.pod, corev1.PodScheduled).Message, words)
	})
	state := "the sample had not ended"
	switch {
	case a.pod == nil:
		state = "its Job had created no pod, which a quota or an admission rule may forbid"
	case crowded:
		return a.observed(evidence.NotTested, "no node has both a free device and room for the pod")
	case a.pod.Spec.NodeName == "":
		state = "the scheduler had not placed its pod, though a device was free"
	case a.pod.Status.Phase == corev1.PodPending:
		state = "its container had not started"
	}
	return a.observed(evidence.Failed, fmt.Sprintf("after %v, %s", a.Deadline, state))
}

// observed returns an Observation with the pod's node and, unless it passed, the most specific message about the pod.
func (a *Attempt) observed(status evidence.Status, reason string) *evidence.Observation {
	o := &evidence.Observation{Status: status, Reason: reason}
	if a.pod == nil {
		return o
	}
	if a.pod.Spec.NodeName != "" {
		o.Nodes = []string{a.pod.Spec.NodeName}
	}
	if status != evidence.Passed {
		exit := cmp.Or(a.state().Terminated, &corev1.ContainerStateTerminated{})
		o.Detail = strings.TrimSpace(cmp.Or(exit.Message, exit.Reason, a.waiting().Message, a.waiting().Reason,
			a.pod.Status.Message, condition(a.pod, corev1.PodScheduled).Message))
	}
	return o
}

func (a *Attempt) state() corev1.ContainerState {
	for _, c := range a.pod.Status.ContainerStatuses {
		if c.Name == containerName {
			return c.State
		}
	}
	return corev1.ContainerState{}
}

func (a *Attempt) waiting() *corev1.ContainerStateWaiting {
	return cmp.Or(a.state().Waiting, &corev1.ContainerStateWaiting{})
}

func condition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	if pod != nil {
		for _, c := range pod.Status.Conditions {
			if c.Type == kind {
				return c
			}
		}
	}
	return corev1.PodCondition{}
}

// endOf returns why a Job has ended or is about to, or "".
func endOf(job *batchv1.Job) string {
	if job != nil {
		for _, c := range job.Status.Conditions {
			if c.Status == corev1.ConditionTrue && c.Type != batchv1.JobSuspended {
				return cmp.Or(c.Reason, string(c.Type))
			}
		}
	}
	return ""
}

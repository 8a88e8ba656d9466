package rollout

import (
	"math"
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// This file follows Kubernetes' Job controller, whose code cannot be imported.
// That controller counts an evicted pod as failed, under either restartPolicy.

// lostJob says why the pod's Job would not run its work again, or returns "".
func (o Observed) lostJob(p *corev1.Pod) string {
	if o.Related == nil {
		return ""
	}
	job := o.Related.JobOf(p)
	if job == nil && o.Related.jobsDenied {
		return "may be the last try of its Job (jobs may not be listed)"
	}
	if job == nil || stopsItsPods(job) {
		return ""
	}
	actions := evictionActions(job, p)
	switch {
	case slices.Contains(actions, batchv1.PodFailurePolicyActionFailJob):
		return "would fail its Job by a rule of podFailurePolicy"
	case slices.Contains(actions, batchv1.PodFailurePolicyActionFailIndex):
		return "would fail its index of a Job by a rule of podFailurePolicy"
	case job.Spec.Completions == nil && job.Status.Succeeded > 0:
		return "would not be replaced (its Job sets no completions, and another pod has succeeded)"
	case !slices.Contains(actions, batchv1.PodFailurePolicyActionCount):
		return ""
	case job.Spec.BackoffLimitPerIndex != nil && indexFailures(p) >= int(*job.Spec.BackoffLimitPerIndex):
		// maxFailedIndexes only decides whether the other indexes stop at once. The Job fails either way.
		return "would fail its index of a Job (no retry left under backoffLimitPerIndex)"
	case o.failuresAfterDrain(p, job, o.Related.jobPods[InNamespace(job, job.Name)]) > backoffLimit(job):
		return "would fail its Job (too few retries left under backoffLimit)"
	}
	return ""
}

// JobOf returns the Job of a pod that a Job controls, or nil if the Job was deleted or was not read.
func (r *Related) JobOf(p *corev1.Pod) *batchv1.Job {
	job := r.jobs[InNamespace(p, JobOf(p).Name)]
	if job == nil || !ownedBy(p, job) {
		return nil
	}
	return job
}

// ownedBy reports whether the pod belongs to this Job and not to an earlier one of the same
// name. It assumes so if the input lacks a UID.
func ownedBy(p *corev1.Pod, job *batchv1.Job) bool {
	uid := JobOf(p).UID
	return uid == job.UID || uid == "" || job.UID == ""
}

// stopsItsPods reports whether the Job deletes its running pods in any case.
func stopsItsPods(job *batchv1.Job) bool {
	endings := []batchv1.JobConditionType{batchv1.JobComplete, batchv1.JobFailed, batchv1.JobFailureTarget, batchv1.JobSuccessCriteriaMet}
	return ptr.Deref(job.Spec.Suspend, false) || slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Status == corev1.ConditionTrue && slices.Contains(endings, c.Type)
	})
}

// evictionExitCodes are the exit codes of a container that SIGTERM ends, and of one that is killed after its grace period.
var evictionExitCodes = []int32{143, 137}

// evictionActions returns what the Job does with the evicted pod, for each code that it may exit with.
func evictionActions(job *batchv1.Job, p *corev1.Pod) []batchv1.PodFailurePolicyAction {
	rules := ptr.Deref(job.Spec.PodFailurePolicy, batchv1.PodFailurePolicy{}).Rules
	var actions []batchv1.PodFailurePolicyAction
	for _, code := range evictionExitCodes {
		action := batchv1.PodFailurePolicyActionCount
		first := slices.IndexFunc(rules, func(rule batchv1.PodFailurePolicyRule) bool { return matchesEviction(rule, p, code) })
		if first >= 0 {
			action = rules[first].Action
		}
		actions = append(actions, action)
	}
	return actions
}

func matchesEviction(rule batchv1.PodFailurePolicyRule, p *corev1.Pod, code int32) bool {
	if codes := rule.OnExitCodes; codes != nil {
		if codes.ContainerName != nil && !stillRuns(p, *codes.ContainerName) {
			return false
		}
		return slices.Contains(codes.Values, code) == (codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn)
	}
	return slices.ContainsFunc(rule.OnPodConditions, func(c batchv1.PodFailurePolicyOnPodConditionsPattern) bool {
		return c.Type == corev1.DisruptionTarget && (c.Status == corev1.ConditionTrue || c.Status == "")
	})
}

// stillRuns reports whether the container may be running. Only an init container that has finished is not.
func stillRuns(p *corev1.Pod, container string) bool {
	return p.Status.Phase == corev1.PodPending || !slices.ContainsFunc(p.Spec.InitContainers, func(c corev1.Container) bool {
		return c.Name == container && ptr.Deref(c.RestartPolicy, "") != corev1.ContainerRestartPolicyAlways
	})
}

// indexFailures returns how often the pod's index has failed. Like the Job controller, it reads a malformed annotation as 0.
func indexFailures(p *corev1.Pod) int {
	count, _ := strconv.Atoi(p.Annotations[batchv1.JobIndexFailureCountAnnotation])
	return max(count, 0)
}

// backoffLimit returns the Job's limit, or the API server's default if the Job has none.
func backoffLimit(job *batchv1.Job) int {
	switch {
	case job.Spec.BackoffLimit != nil:
		return int(*job.Spec.BackoffLimit)
	case job.Spec.BackoffLimitPerIndex != nil:
		return math.MaxInt32
	}
	return 6
}

// failuresAfterDrain counts the Job's failures once p and its siblings on draining nodes are evicted.
func (o Observed) failuresAfterDrain(p *corev1.Pod, job *batchv1.Job, siblings []*corev1.Pod) int {
	uncounted := ptr.Deref(job.Status.UncountedTerminatedPods, batchv1.UncountedTerminatedPods{}).Failed
	failures := int(job.Status.Failed) + len(uncounted) + 1
	for _, other := range siblings {
		if other.Name == p.Name || !ownedBy(other, job) || slices.Contains(uncounted, other.UID) {
			continue
		}
		node := other.Spec.NodeName
		running := other.DeletionTimestamp == nil && !site.Finished(other)
		evicted := running && !o.protected(other) && (node == p.Spec.NodeName || o.Draining.Has(node))
		// The controller removes its finalizer before it adds a pod to status.failed.
		failing := !running && other.Status.Phase != corev1.PodSucceeded && slices.Contains(other.Finalizers, batchv1.JobTrackingFinalizer)
		if evicted || failing {
			failures++
		}
	}
	return failures
}

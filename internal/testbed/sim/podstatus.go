package sim

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func (m *machine) reportPods(ctx context.Context) error {
	var errs []error
	for _, p := range m.pods {
		errs = append(errs, m.reportPod(ctx, p))
	}
	return errors.Join(errs...)
}

func (m *machine) reportPod(ctx context.Context, p *pod) error {
	// A real kubelet reports a terminal phase before every deletion. That is visible only if a
	// finalizer keeps the pod, so the simulator writes it only then.
	if p.stopped && (finished(p.object) || len(p.object.Finalizers) == 0) {
		if grace := p.object.DeletionGracePeriodSeconds; grace != nil && *grace == 0 {
			return nil
		}
		return m.deletePod(ctx, p.object, new(int64(0)))
	}
	if finished(p.object) || p.program == nil && p.rejected == nil && !p.stopped && p.health.message == "" {
		return nil
	}
	next := p.object.DeepCopy()
	p.describe(&next.Status)
	if equality.Semantic.DeepEqual(next.Status, p.object.Status) {
		return nil
	}
	_, err := m.sim.client.CoreV1().Pods(next.Namespace).UpdateStatus(ctx, next, metav1.UpdateOptions{})
	return ignoreStale(err)
}

func (p *pod) describe(status *corev1.PodStatus) {
	ready := p.program != nil && p.exit == nil && p.health == health{}
	switch {
	case p.rejected != nil:
		status.Phase, status.Reason, status.Message = corev1.PodFailed, "UnexpectedAdmissionError", p.rejected.Error()
		return
	case p.exit != nil && p.exit.ExitCode != 0:
		status.Phase = corev1.PodFailed
	case p.exit != nil || p.stopped:
		status.Phase = corev1.PodSucceeded
	case ready || p.health.started:
		status.Phase = corev1.PodRunning
	}
	if status.StartTime == nil {
		status.StartTime = new(metav1.Now())
	}
	setPodCondition(status, corev1.PodInitialized, status.Phase != corev1.PodPending)
	setPodCondition(status, corev1.ContainersReady, ready)
	setPodCondition(status, corev1.PodReady, ready)

	status.ContainerStatuses = nil
	for _, container := range p.object.Spec.Containers {
		var state corev1.ContainerState
		switch {
		case ready:
			state.Running = &corev1.ContainerStateRunning{StartedAt: *status.StartTime}
		case p.exit != nil:
			state.Terminated = p.exit
		case p.stopped:
			state.Terminated = &corev1.ContainerStateTerminated{Reason: "Completed"}
		default:
			state.Waiting = &corev1.ContainerStateWaiting{Reason: p.health.reason, Message: p.health.message}
		}
		status.ContainerStatuses = append(status.ContainerStatuses,
			corev1.ContainerStatus{Name: container.Name, Image: container.Image, Ready: ready, State: state})
	}
	p.describeRestarts(status)
}

func (p *pod) describeRestarts(status *corev1.PodStatus) {
	status.InitContainerStatuses = nil
	if p.health.restarts == 0 {
		return
	}
	first := &status.ContainerStatuses[0]
	if p.health.started {
		first.RestartCount = p.health.restarts
		return
	}
	container := p.object.Spec.InitContainers[0]
	status.InitContainerStatuses = []corev1.ContainerStatus{
		{Name: container.Name, Image: container.Image, State: first.State, RestartCount: p.health.restarts},
	}
}

func setPodCondition(status *corev1.PodStatus, kind corev1.PodConditionType, isTrue bool) {
	condition := corev1.PodCondition{Type: kind, Status: conditionStatus(isTrue), LastTransitionTime: metav1.Now()}
	switch i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); {
	case i < 0:
		status.Conditions = append(status.Conditions, condition)
	case status.Conditions[i].Status != condition.Status:
		status.Conditions[i] = condition
	}
}

func conditionStatus(isTrue bool) corev1.ConditionStatus {
	if isTrue {
		return corev1.ConditionTrue
	}
	return corev1.ConditionFalse
}

func (m *machine) deletePod(ctx context.Context, p *corev1.Pod, grace *int64) error {
	return ignoreStale(m.sim.client.CoreV1().Pods(p.Namespace).Delete(ctx, p.Name, metav1.DeleteOptions{
		GracePeriodSeconds: grace,
		Preconditions:      &metav1.Preconditions{UID: &p.UID},
	}))
}

// ignoreStale ignores the errors of a write that was based on a stale cache. The event
// that the cache has not yet seen will trigger another pass.
func ignoreStale(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

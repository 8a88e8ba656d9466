package acceptance

import (
	"context"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"

	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/model/site"
)

// scratchPoll is the interval at which a Job is polled.
const scratchPoll = 250 * time.Millisecond

// A scratchJob is a Job that a Scratch has created.
type scratchJob struct {
	scratch *scratchSpace
	*scratchObject
}

// Look returns the Job and its pod, each nil if it does not exist. The pod is read last, so it is
// never older than the Job's status.
func (j *scratchJob) Look(ctx context.Context) (*batchv1.Job, *corev1.Pod, error) {
	current, err := j.scratch.get(ctx, j.scratchObject)
	if current == nil {
		return nil, nil, err
	}
	var job batchv1.Job
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(current.Object, &job); err != nil {
		return nil, nil, err
	}
	pod, err := j.pod(ctx)
	return &job, pod, err
}

func (j *scratchJob) pod(ctx context.Context) (own *corev1.Pod, err error) {
	err = eachPod(ctx, j.scratch.cluster, j.namespace, func(p *corev1.Pod) {
		if j.controls(p) {
			own = p
		}
	})
	return own, err
}

// Remove deletes the Job and waits for its pod to end, so that the device is free for the next Job. The wait is
// bounded, because a pod on a dead node never ends.
func (j *scratchJob) Remove(ctx context.Context) error {
	if err := j.scratch.remove(ctx, j.scratchObject); err != nil {
		return err
	}
	err := wait.PollUntilContextTimeout(ctx, scratchPoll, kube.RequestTimeout, true, func(ctx context.Context) (bool, error) {
		p, err := j.pod(ctx)
		return p == nil || site.Finished(p), err
	})
	if wait.Interrupted(err) {
		return context.Cause(ctx)
	}
	return err
}

func (o *scratchObject) controls(p *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(p)
	return owner != nil && owner.UID == o.uid
}

// eachPod visits the pods of a namespace, or of all namespaces with "". Unlike package kube's lists, it skips no pod.
func eachPod(ctx context.Context, c *kube.Cluster, namespace string, visit func(*corev1.Pod)) error {
	for options := (metav1.ListOptions{Limit: kube.PageSize}); ; {
		var page corev1.PodList
		err := kube.Retry(func() error {
			return c.Core().Get().Namespace(namespace).Resource(kube.Pods.Resource).VersionedParams(&options, c.Params).
				Timeout(kube.PageTimeout).Do(ctx).Into(&page)
		})
		if err != nil {
			return fmt.Errorf("listing pods: %w", err)
		}
		for i := range page.Items {
			visit(&page.Items[i])
		}
		options.Continue = page.Continue
		if page.Continue == "" {
			return nil
		}
	}
}

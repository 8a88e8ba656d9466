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

// ScratchPoll is how often it makes sense to look at a Job.
const ScratchPoll = 250 * time.Millisecond

// A ScratchJob is a Job that a Scratch has made.
type ScratchJob struct {
	scratch *Scratch
	*made
}

// Look returns the Job and its pod, each nil where there is none. The pod is read
// last, so it is never behind what the Job says of it.
func (j *ScratchJob) Look(ctx context.Context) (*batchv1.Job, *corev1.Pod, error) {
	current, err := j.scratch.get(ctx, j.made)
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

func (j *ScratchJob) pod(ctx context.Context) (own *corev1.Pod, err error) {
	err = eachPod(ctx, j.scratch.cluster, j.namespace, func(p *corev1.Pod) {
		if j.controls(p) {
			own = p
		}
	})
	return own, err
}

// Remove deletes the Job, and gives its pod a while to go, so that it holds no
// device beside the next. A pod on a node that has died never goes.
func (j *ScratchJob) Remove(ctx context.Context) error {
	if err := j.scratch.remove(ctx, j.made); err != nil {
		return err
	}
	err := wait.PollUntilContextTimeout(ctx, ScratchPoll, kube.RequestTimeout, true, func(ctx context.Context) (bool, error) {
		p, err := j.pod(ctx)
		return p == nil || site.Finished(p), err
	})
	if wait.Interrupted(err) {
		return context.Cause(ctx)
	}
	return err
}

func (m *made) controls(p *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(p)
	return owner != nil && owner.UID == m.uid
}

// eachPod visits the pods of a namespace, or of all with "". Unlike list it passes over none.
func eachPod(ctx context.Context, c *kube.Cluster, namespace string, visit func(*corev1.Pod)) error {
	for options := (metav1.ListOptions{Limit: kube.PageSize}); ; {
		var page corev1.PodList
		err := kube.Patiently(func() error {
			return c.Core().Get().Namespace(namespace).Resource(kube.Pods.Resource).VersionedParams(&options, c.Params).Timeout(kube.PageTimeout).Do(ctx).Into(&page)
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

package kube

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
)

// related reads the Jobs and volumes of pods from the API server. A kind that gpufleet may not list is marked unknown.
func (c *Cluster) related(ctx context.Context, pods []*corev1.Pod) (*rollout.Related, error) {
	jobNames := sets.New[types.NamespacedName]()
	claimNames := sets.New[types.NamespacedName]()
	for _, p := range only(pods, rollout.NeedsRelated) {
		if owner := rollout.JobOf(p); owner != nil {
			jobNames.Insert(types.NamespacedName{Namespace: p.Namespace, Name: owner.Name})
		}
		for _, name := range rollout.VolumeClaimNames(p) {
			claimNames.Insert(types.NamespacedName{Namespace: p.Namespace, Name: name})
		}
	}
	kinds := map[string]bool{jobs.Name: true, volumes.Name: true, volumeClaims.Name: true}
	r := &relatedReader{cluster: c, found: site.Cluster{Live: true, Kinds: kinds}}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	for name := range jobNames {
		group.Go(func() error { return r.readJob(ctx, name) })
	}
	for name := range claimNames {
		group.Go(func() error { return r.readClaim(ctx, name) })
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return rollout.NewRelated(r.found), nil
}

type relatedReader struct {
	cluster *Cluster

	mu    sync.Mutex
	found site.Cluster
}

// readJob reads a Job and its pods. The Job controller moves a failure from a pod to the Job's status in steps, so the
// two agree only if the Job's count did not change while the pods were listed. For a Job that keeps failing, the latest
// count is used.
func (r *relatedReader) readJob(ctx context.Context, name types.NamespacedName) error {
	const tries = 3
	var siblings []*corev1.Pod
	found, err := readAllowed[*batchv1.Job](ctx, r, jobs.named(name))
	for try := 0; try < tries && err == nil && len(found) > 0; try++ {
		earlier := found[0].Status
		siblings, err = readAllowed[*corev1.Pod](ctx, r, podsOfJob(found[0]))
		if err != nil {
			return err
		}
		found, err = readAllowed[*batchv1.Job](ctx, r, jobs.named(name))
		if len(found) > 0 && sameFailures(earlier, found[0].Status) {
			break
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.found.Jobs = append(r.found.Jobs, found...)
	r.found.Pods = append(r.found.Pods, siblings...)
	return err
}

func sameFailures(a, b batchv1.JobStatus) bool {
	return a.Failed == b.Failed && equality.Semantic.DeepEqual(a.UncountedTerminatedPods, b.UncountedTerminatedPods)
}

func podsOfJob(job *batchv1.Job) Kind {
	k := Pods.where("status.phase!=" + string(corev1.PodSucceeded))
	k.namespace = job.Namespace
	k.labels = metav1.FormatLabelSelector(job.Spec.Selector)
	return k
}

func (r *relatedReader) readClaim(ctx context.Context, name types.NamespacedName) error {
	var bound []*corev1.PersistentVolume
	found, err := readAllowed[*corev1.PersistentVolumeClaim](ctx, r, volumeClaims.named(name))
	if len(found) > 0 && found[0].Spec.VolumeName != "" {
		bound, err = readAllowed[*corev1.PersistentVolume](ctx, r, volumes.named(types.NamespacedName{Name: found[0].Spec.VolumeName}))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.found.VolumeClaims = append(r.found.VolumeClaims, found...)
	r.found.Volumes = append(r.found.Volumes, bound...)
	return err
}

// named selects one object with a field selector, so that the verb list is enough and get is not needed.
func (k Kind) named(name types.NamespacedName) Kind {
	k.namespace = name.Namespace
	return k.where(fields.OneTermEqualSelector(metav1.ObjectNameField, name.Name).String())
}

// readAllowed lists a kind. If that is forbidden, it marks the kind unknown and returns no error.
func readAllowed[T runtime.Object](ctx context.Context, r *relatedReader, k Kind) ([]T, error) {
	objects, err := listOf[T](ctx, r.cluster, k)
	if apierrors.IsForbidden(err) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.found.Kinds[k.Name] = false
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", k.Resource, err)
	}
	return objects, nil
}

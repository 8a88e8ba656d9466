package kube

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/site"
)

// related reads the Jobs and the volumes of pods as they are now. A kind that
// may not be listed is left unknown.
func (c *Cluster) related(ctx context.Context, of []*corev1.Pod) (*rollout.Related, error) {
	jobNames := sets.New[types.NamespacedName]()
	claimNames := sets.New[types.NamespacedName]()
	for _, p := range only(of, rollout.NeedsRelated) {
		if owner := rollout.JobOf(p); owner != nil {
			jobNames.Insert(types.NamespacedName{Namespace: p.Namespace, Name: owner.Name})
		}
		for _, name := range rollout.VolumeClaimNames(p) {
			claimNames.Insert(types.NamespacedName{Namespace: p.Namespace, Name: name})
		}
	}
	r := &relatedReader{cluster: c}
	r.found.Live = true
	r.found.Kinds = map[string]bool{jobs.name: true, volumes.name: true, volumeClaims.name: true}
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

// readJob reads a Job before its pods, so that no failure shows in both.
func (r *relatedReader) readJob(ctx context.Context, name types.NamespacedName) error {
	found, err := readInto(ctx, r, jobs.named(name), &r.found.Jobs)
	if err != nil || len(found) == 0 {
		return err
	}
	_, err = readInto(ctx, r, podsOfJob(found[0]), &r.found.Pods)
	return err
}

func podsOfJob(job *batchv1.Job) kind {
	k := pods.where("status.phase!=" + string(corev1.PodSucceeded))
	k.namespace = job.Namespace
	k.labels = metav1.FormatLabelSelector(job.Spec.Selector)
	return k
}

func (r *relatedReader) readClaim(ctx context.Context, name types.NamespacedName) error {
	found, err := readInto(ctx, r, volumeClaims.named(name), &r.found.VolumeClaims)
	if err != nil || len(found) == 0 || found[0].Spec.VolumeName == "" {
		return err
	}
	_, err = readInto(ctx, r, volumes.named(types.NamespacedName{Name: found[0].Spec.VolumeName}), &r.found.Volumes)
	return err
}

// named picks one object by a list, so that no right to get it is needed.
func (k kind) named(name types.NamespacedName) kind {
	k.namespace = name.Namespace
	return k.where(fields.OneTermEqualSelector(metav1.ObjectNameField, name.Name).String())
}

func readInto[T runtime.Object](ctx context.Context, r *relatedReader, k kind, into *[]T) ([]T, error) {
	objects, err := listOf[T](ctx, r.cluster, k)
	r.mu.Lock()
	defer r.mu.Unlock()
	if apierrors.IsForbidden(err) {
		r.found.Kinds[k.name] = false
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", k.Resource, err)
	}
	*into = append(*into, objects...)
	return objects, nil
}

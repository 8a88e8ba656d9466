package acceptance

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// Close removes the objects that the Scratch created, even if ctx has ended. It leaves any that somebody else's pod
// uses, and returns a warning for each.
func (s *scratchSpace) Close(ctx context.Context) (warnings []string, err error) {
	ctx = context.WithoutCancel(ctx)
	// The Jobs and the pull secret are removed first, whatever else fails, as they occupy devices and contain passwords.
	var shared []*scratchObject
	for _, o := range slices.Backward(s.objects) {
		if o.kind == scratchJobs || o.kind == scratchSecrets {
			err = errors.Join(err, s.remove(ctx, o))
		} else if current, getErr := s.get(ctx, o); current != nil {
			shared = append(shared, o)
		} else {
			err = errors.Join(err, getErr)
		}
	}
	users, listErr := s.otherUsers(ctx, shared)
	if listErr != nil {
		err = errors.Join(err, listErr)
		shared = nil
	}
	for _, o := range shared {
		if len(users[o]) > 0 {
			warnings = append(warnings, fmt.Sprintf("the %s stays, as it is in use by %s", o, diag.List(users[o])))
		} else {
			err = errors.Join(err, s.remove(ctx, o))
		}
	}
	if err != nil {
		err = fmt.Errorf("%w\nremove what is left with: kubectl delete namespace,priorityclass -l %s=%s", err, labelAcceptRun, s.mark)
	}
	return warnings, err
}

// otherUsers returns, for each object, the pods that use it and do not belong to this run's Jobs.
func (s *scratchSpace) otherUsers(ctx context.Context, objects []*scratchObject) (map[*scratchObject][]string, error) {
	users := map[*scratchObject][]string{}
	if len(objects) == 0 {
		return users, nil
	}
	return users, eachPod(ctx, s.cluster, metav1.NamespaceAll, func(p *corev1.Pod) {
		for _, o := range objects {
			if o.usedBy(p) && !slices.ContainsFunc(s.objects, func(job *scratchObject) bool { return job.kind == scratchJobs && job.controls(p) }) {
				users[o] = append(users[o], "pod "+p.Namespace+"/"+p.Name)
			}
		}
	})
}

func (o *scratchObject) usedBy(p *corev1.Pod) bool {
	switch o.kind {
	case kube.Namespaces:
		return p.Namespace == o.name
	case priorityClasses:
		return p.Spec.PriorityClassName == o.name
	}
	return p.Namespace == o.namespace && slices.ContainsFunc(p.Spec.ResourceClaims, func(c corev1.PodResourceClaim) bool {
		return c.ResourceClaimTemplateName != nil && *c.ResourceClaimTemplateName == o.name
	})
}

// remove deletes on condition of the UID, so that it cannot hit another object of the same name.
func (s *scratchSpace) remove(ctx context.Context, o *scratchObject) error {
	if o.uid == "" && o.kind == scratchSecrets {
		return nil // It is deleted with the namespace.
	}
	if o.uid == "" {
		if current, err := s.get(ctx, o); current == nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	err := kube.Retry(func() error {
		err := s.client(o).Delete(ctx, o.name, metav1.DeleteOptions{
			Preconditions: &metav1.Preconditions{UID: &o.uid}, PropagationPolicy: new(metav1.DeletePropagationBackground),
		})
		if apierrors.IsNotFound(err) || apierrors.IsConflict(err) && (o.kind == scratchSecrets || s.departed(ctx, o)) {
			return nil
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("removing the %s: %w", o, err)
	}
	return nil
}

// departed reports whether the object is gone, replaced or terminating.
func (s *scratchSpace) departed(ctx context.Context, o *scratchObject) bool {
	current, err := s.get(ctx, o)
	return err == nil && (current == nil || current.GetDeletionTimestamp() != nil)
}

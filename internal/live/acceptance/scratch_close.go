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

// Close removes what the Scratch has made, also when ctx has ended. It leaves
// what somebody else's pod uses, and returns a warning for each such object.
func (s *Scratch) Close(ctx context.Context) (warnings []string, err error) {
	ctx = context.WithoutCancel(ctx)
	// The Jobs and the pull secret go first and whatever else fails, as they hold devices and passwords.
	var shared []*made
	for _, m := range slices.Backward(s.made) {
		if m.kind == scratchJobs || m.kind == scratchSecrets {
			err = errors.Join(err, s.remove(ctx, m))
		} else if current, getErr := s.get(ctx, m); current != nil {
			shared = append(shared, m)
		} else {
			err = errors.Join(err, getErr)
		}
	}
	users, listErr := s.otherUsers(ctx, shared)
	if err = errors.Join(err, listErr); listErr != nil {
		shared = nil
	}
	for _, m := range shared {
		if len(users[m]) > 0 {
			warnings = append(warnings, fmt.Sprintf("the %s stays, as it is in use by %s", m, diag.List(users[m])))
		} else {
			err = errors.Join(err, s.remove(ctx, m))
		}
	}
	if err != nil {
		err = fmt.Errorf("%w\nremove what is left with: kubectl delete namespace,priorityclass -l %s=%s", err, labelAcceptRun, s.mark)
	}
	return warnings, err
}

// otherUsers returns, for each object, the pods that use it and are not of this run's Jobs.
func (s *Scratch) otherUsers(ctx context.Context, objects []*made) (map[*made][]string, error) {
	users := map[*made][]string{}
	if len(objects) == 0 {
		return users, nil
	}
	return users, eachPod(ctx, s.cluster, metav1.NamespaceAll, func(p *corev1.Pod) {
		for _, m := range objects {
			if m.usedBy(p) && !slices.ContainsFunc(s.made, func(job *made) bool { return job.kind == scratchJobs && job.controls(p) }) {
				users[m] = append(users[m], "pod "+p.Namespace+"/"+p.Name)
			}
		}
	})
}

func (m *made) usedBy(p *corev1.Pod) bool {
	switch m.kind {
	case kube.Namespaces:
		return p.Namespace == m.name
	case priorityClasses:
		return p.Spec.PriorityClassName == m.name
	}
	return p.Namespace == m.namespace && slices.ContainsFunc(p.Spec.ResourceClaims, func(c corev1.PodResourceClaim) bool {
		return c.ResourceClaimTemplateName != nil && *c.ResourceClaimTemplateName == m.name
	})
}

// remove deletes on condition of the UID, so that it cannot hit another object of the same name.
func (s *Scratch) remove(ctx context.Context, m *made) error {
	if m.uid == "" && m.kind == scratchSecrets {
		return nil // It goes with the namespace.
	} else if m.uid == "" {
		if current, err := s.get(ctx, m); current == nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	err := kube.Patiently(func() error {
		err := s.client(m).Delete(ctx, m.name, metav1.DeleteOptions{
			Preconditions: &metav1.Preconditions{UID: &m.uid}, PropagationPolicy: new(metav1.DeletePropagationBackground),
		})
		if apierrors.IsNotFound(err) || apierrors.IsConflict(err) && (m.kind == scratchSecrets || s.departed(ctx, m)) {
			return nil
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("removing the %s: %w", m, err)
	}
	return nil
}

// departed reports whether the object is gone, replaced or on its way out.
func (s *Scratch) departed(ctx context.Context, m *made) bool {
	current, err := s.get(ctx, m)
	return err == nil && (current == nil || current.GetDeletionTimestamp() != nil)
}

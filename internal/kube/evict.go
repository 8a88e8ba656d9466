package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"gpufleet.dev/gpufleet/internal/rollout"
)

// A PDBError is an eviction that a PodDisruptionBudget does not allow now.
type PDBError struct {
	Pod string
	// Detail is the API server's message, which names the PodDisruptionBudget.
	Detail string
}

func (e *PDBError) Error() string {
	return fmt.Sprintf("a PodDisruptionBudget allows no eviction of %s (%s)", e.Pod, e.Detail)
}

// Evict asks the Eviction API to remove exactly the pod that was read: not a new pod of the same name, and not one that
// has since been annotated against eviction. It calls mayWrite just before the eviction.
//
// The API server counts a disruption against a PodDisruptionBudget before it tests the preconditions, and if they fail
// the disruption stays counted for two minutes. So where a PodDisruptionBudget applies, a dry run tests the
// resourceVersion, and the eviction itself tests only the UID.
func (c *Cluster) Evict(ctx context.Context, p *corev1.Pod, mayWrite func() error) error {
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &p.UID, ResourceVersion: &p.ResourceVersion}}
	underPDB, err := c.hasPDB(ctx, p)
	if err == nil && underPDB {
		err = c.dryRun(ctx, p, options)
		options.Preconditions = &metav1.Preconditions{UID: &p.UID}
	}
	if err == nil {
		err = mayWrite()
	}
	if err == nil {
		err = c.postEviction(ctx, p, options)
	}
	if cause, blocked := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); blocked {
		return &PDBError{Pod: rollout.PodName(p), Detail: cause.Message}
	}
	// A terminating namespace refuses evictions, and deletes the pod anyway.
	if apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return nil
	}
	return err
}

// hasPDB reports whether a PodDisruptionBudget selects the pod. It assumes so if listing them is forbidden.
func (c *Cluster) hasPDB(ctx context.Context, p *corev1.Pod) (bool, error) {
	var pdbs policyv1.PodDisruptionBudgetList
	err := c.clients[policyv1.SchemeGroupVersion].Get().Namespace(p.Namespace).Resource("poddisruptionbudgets").
		Timeout(RequestTimeout).Do(ctx).Into(&pdbs)
	if apierrors.IsForbidden(err) {
		return true, nil
	}
	return slices.ContainsFunc(pdbs.Items, func(b policyv1.PodDisruptionBudget) bool {
		selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector)
		return err == nil && selector.Matches(labels.Set(p.Labels))
	}), err
}

// dryRun tries the eviction without effect. It ignores a conflict if the pod's changes do not matter to a drain.
func (c *Cluster) dryRun(ctx context.Context, p *corev1.Pod, options metav1.DeleteOptions) error {
	options.DryRun = []string{metav1.DryRunAll}
	refusal := c.postEviction(ctx, p, options)
	if !apierrors.IsConflict(refusal) {
		return refusal
	}
	// A list, because gpufleet is not granted "get" on pods.
	var found corev1.PodList
	err := c.Core().Get().Namespace(p.Namespace).Resource(Pods.Resource).Param("fieldSelector", "metadata.name="+p.Name).
		Timeout(RequestTimeout).Do(ctx).Into(&found)
	if err != nil {
		return err
	}
	if len(found.Items) == 1 && sameForDrain(p, &found.Items[0]) {
		return nil
	}
	return refusal
}

func sameForDrain(a, b *corev1.Pod) bool {
	controlled := func(p *corev1.Pod) bool { return metav1.GetControllerOfNoCopy(p) != nil }
	return a.UID == b.UID && a.Status.Phase == b.Status.Phase && controlled(a) == controlled(b) &&
		maps.Equal(readOnPods(a.Annotations), readOnPods(b.Annotations))
}

func (c *Cluster) postEviction(ctx context.Context, p *corev1.Pod, options metav1.DeleteOptions) error {
	body, err := json.Marshal(policyv1.Eviction{
		TypeMeta:      metav1.TypeMeta{APIVersion: policyv1.SchemeGroupVersion.String(), Kind: "Eviction"},
		ObjectMeta:    metav1.ObjectMeta{Namespace: p.Namespace, Name: p.Name},
		DeleteOptions: &options,
	})
	if err != nil {
		return err
	}
	request := c.Core().Post().Namespace(p.Namespace).Resource(Pods.Resource).Name(p.Name).SubResource("eviction")
	for _, mode := range options.DryRun {
		request.Param("dryRun", mode) // Admission webhooks see this parameter, and not the option in the body.
	}
	return request.SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body).MaxRetries(0).Timeout(RequestTimeout).Do(ctx).Error()
}

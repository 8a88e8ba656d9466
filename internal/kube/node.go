package kube

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/rollout"
)

// Observe reads one node, its ResourceSlices, its pods and their Jobs and volumes from the API server, bypassing any cache. The
// node is read first, so a write that is conditional on it fails if the node changed while the rest was read.
func (c *Cluster) Observe(ctx context.Context, name string) (rollout.Observed, error) {
	var node corev1.Node
	err := c.Core().Get().Resource(nodes.Resource).Name(name).Timeout(RequestTimeout).Do(ctx).Into(&node)
	if apierrors.IsNotFound(err) {
		return rollout.Observed{}, nil
	}
	if err != nil {
		return rollout.Observed{}, err
	}
	trimNode(&node)
	node.ManagedFields = nil
	o := rollout.Observed{Node: &node, Now: time.Now()}
	o.Pods, err = c.PodsOn(ctx, name)
	if err != nil {
		return o, err
	}
	o.Related, err = c.related(ctx, o.Pods)
	if err != nil {
		return o, err
	}
	// A turn brings whatever the driver's template is at that moment, so a cached one will not do.
	if name, due := o.DriverSetToRead(); due {
		o.DaemonSets, err = listOf[*appsv1.DaemonSet](ctx, c, daemonSets.named(name))
	}
	if err != nil {
		return o, err
	}
	o.Slices, err = c.SlicesOn(ctx, name)
	return o, err
}

func listOf[T runtime.Object](ctx context.Context, c *Cluster, k Kind) ([]T, error) {
	objects, _, err := c.list(ctx, k, trim)
	var typed []T
	for _, object := range objects {
		if o, ok := object.(T); ok {
			typed = append(typed, o)
		}
	}
	return typed, err
}

// A nodePatch is a JSON merge patch, in which null removes a key.
type nodePatch struct {
	Metadata struct {
		UID             types.UID          `json:"uid"`
		ResourceVersion string             `json:"resourceVersion"`
		Labels          map[string]*string `json:"labels,omitempty"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Unschedulable *bool           `json:"unschedulable,omitempty"`
		Taints        *[]corev1.Taint `json:"taints,omitempty"`
	} `json:"spec,omitzero"`
}

// WriteNode patches a node's labels, annotations, taints and cordon to those of to, in one write. It fails with a
// conflict unless the node still has the UID and resourceVersion of from.
func (c *Cluster) WriteNode(ctx context.Context, from, to *corev1.Node) (*corev1.Node, error) {
	var patch nodePatch
	patch.Metadata.UID = from.UID
	patch.Metadata.ResourceVersion = from.ResourceVersion
	patch.Metadata.Labels = changes(from.Labels, to.Labels)
	patch.Metadata.Annotations = changes(from.Annotations, to.Annotations)
	if from.Spec.Unschedulable != to.Spec.Unschedulable {
		patch.Spec.Unschedulable = &to.Spec.Unschedulable
	}
	if !slices.EqualFunc(from.Spec.Taints, to.Spec.Taints, func(a, b corev1.Taint) bool { return a.MatchTaint(&b) && a.Value == b.Value }) {
		patch.Spec.Taints = &to.Spec.Taints
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	var written corev1.Node
	// The client must not retry: before another try, the caller reads the node again and checks its Lease.
	err = c.Core().Patch(types.MergePatchType).Resource(nodes.Resource).Name(from.Name).Param("fieldManager", "gpufleet").
		Body(body).MaxRetries(0).Timeout(RequestTimeout).Do(ctx).Into(&written)
	if err != nil {
		return nil, err
	}
	trimForRollout(&written, nil)
	return &written, nil
}

func changes(from, to map[string]string) map[string]*string {
	changed := map[string]*string{}
	for key := range from {
		if _, kept := to[key]; !kept {
			changed[key] = nil
		}
	}
	for key, value := range to {
		if earlier, had := from[key]; !had || earlier != value {
			changed[key] = &value
		}
	}
	return changed
}

// Record creates a Kubernetes Event on a node, for kubectl describe.
func (c *Cluster) Record(ctx context.Context, node *corev1.Node, eventType, reason, message string) error {
	return c.record(ctx, metav1.ObjectMeta{GenerateName: "gpufleet-"}, node, eventType, reason, message)
}

// RecordOnce is Record for something that several tries may report. Those with the same key make one Event between them.
func (c *Cluster) RecordOnce(ctx context.Context, key string, node *corev1.Node, eventType, reason, message string) error {
	digest := sha256.Sum256(fmt.Appendln(nil, node.UID, key, reason, message))
	err := c.record(ctx, metav1.ObjectMeta{Name: fmt.Sprintf("gpufleet-%x", digest[:10])}, node, eventType, reason, message)
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func (c *Cluster) record(ctx context.Context, meta metav1.ObjectMeta, node *corev1.Node, eventType, reason, message string) error {
	now := metav1.Now()
	return c.Core().Post().Namespace(metav1.NamespaceDefault).Resource("events").Body(&corev1.Event{
		ObjectMeta:     meta,
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: nodes.Name, Name: node.Name, UID: node.UID},
		Type:           eventType, Reason: reason, Message: message,
		Source:         corev1.EventSource{Component: "gpufleet"},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}).MaxRetries(0).Timeout(5 * time.Second).Do(ctx).Error()
}

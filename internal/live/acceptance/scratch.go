package acceptance

import (
	"context"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/dynamic"

	"gpufleet.dev/gpufleet/internal/kube"
)

const (
	// scratchPrefix begins the names to which deploy/accept.yaml confines its group.
	scratchPrefix = "gpufleet-accept-"
	// labelAcceptRun is on all that one Scratch makes.
	labelAcceptRun = "gpufleet.dev/accept-run"
	// scratchPriority is below the -10 under which the cluster autoscaler adds no node for a pod.
	scratchPriority = -1000
)

var (
	priorityClasses = kube.KindOf("PriorityClass", schedulingv1.SchemeGroupVersion, "priorityclasses")
	scratchJobs     = kube.KindOf("Job", batchv1.SchemeGroupVersion, "jobs")
	// Nobody is granted to read these, so they are never looked at once they are made.
	scratchSecrets   = kube.KindOf("Secret", corev1.SchemeGroupVersion, "secrets")
	scratchTemplates = kube.KindOf("ResourceClaimTemplate", resourcev1.SchemeGroupVersion, "resourceclaimtemplates")
)

// A Scratch is a temporary namespace and a PriorityClass of the same name, for
// Jobs that must disturb nobody. It remembers what it makes, for Close to remove.
type Scratch struct {
	Name    string
	cluster *kube.Cluster
	// mark is the value of labelAcceptRun.
	mark string
	// made begins with the namespace.
	made []*made
}

// made is an object that a Scratch has asked for. It has no uid while no reply has confirmed it.
type made struct {
	kind            kube.Kind
	namespace, name string
	uid             types.UID
}

func (m *made) String() string { return m.kind.Name + " " + m.name }

// newScratch sends no request.
func newScratch(c *kube.Cluster) *Scratch {
	return &Scratch{Name: scratchPrefix + rand.String(8), cluster: c, mark: rand.String(16)}
}

// Open makes the namespace, the PriorityClass, and the pull secret unless that is
// nil. Close must follow, even if it fails.
func (s *Scratch) Open(ctx context.Context, pullSecret *corev1.Secret) error {
	meta := metav1.ObjectMeta{Name: s.Name, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}}
	if err := s.create(ctx, kube.Namespaces, "", &corev1.Namespace{ObjectMeta: meta}); err != nil {
		return err
	}
	err := s.create(ctx, priorityClasses, "", &schedulingv1.PriorityClass{
		ObjectMeta: metav1.ObjectMeta{Name: s.Name}, Value: scratchPriority, PreemptionPolicy: new(corev1.PreemptNever),
		Description: "For the Jobs of one run of gpufleet accept, which removes it.",
	})
	if err != nil || pullSecret == nil {
		return err
	}
	return s.create(ctx, scratchSecrets, s.Name, pullSecret)
}

// Start makes a Job, and first the template of its claim unless that is nil.
func (s *Scratch) Start(ctx context.Context, job *batchv1.Job, template *resourcev1.ResourceClaimTemplate) (*ScratchJob, error) {
	// Somebody else's PriorityClass of the same name could let the pod preempt.
	for _, m := range s.made[:2] {
		if current, err := s.get(ctx, m); err != nil {
			return nil, err
		} else if current == nil {
			return nil, fmt.Errorf("somebody else has removed or replaced the %s", m)
		}
	}
	if template != nil {
		if err := s.create(ctx, scratchTemplates, s.Name, template); err != nil {
			return nil, err
		}
	}
	if err := s.create(ctx, scratchJobs, s.Name, job); err != nil {
		return nil, err
	}
	return &ScratchJob{s, s.made[len(s.made)-1]}, nil
}

func (s *Scratch) client(m *made) dynamic.ResourceInterface {
	return s.cluster.Custom.Resource(m.kind.GroupVersionResource).Namespace(m.namespace)
}

// create is not cut short once it has begun, or the object could appear after Close has looked.
func (s *Scratch) create(ctx context.Context, k kube.Kind, namespace string, object runtime.Object) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return err
	}
	request := &unstructured.Unstructured{Object: fields}
	request.SetGroupVersionKind(k.GroupVersion().WithKind(k.Name))
	request.SetLabels(labels.Merge(request.GetLabels(), labels.Set{labelAcceptRun: s.mark}))
	m := &made{kind: k, namespace: namespace, name: request.GetName()}
	s.made = append(s.made, m)

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), kube.RequestTimeout)
	defer cancel()
	tries := 0
	err = kube.Patiently(func() error {
		tries++
		reply, err := s.client(m).Create(ctx, request, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) { // The reply to an earlier try may have been lost.
			if k == scratchSecrets && tries > 1 {
				return nil
			}
			if own, _ := s.get(ctx, m); own != nil {
				return nil
			}
		} else if err == nil {
			m.uid = reply.GetUID()
		}
		return err
	})
	if err == nil {
		return nil
	}
	if tries == 1 && !kube.Transient(err) { // It was refused outright, so there is nothing to look for.
		s.made = s.made[:len(s.made)-1]
	}
	return fmt.Errorf("making the %s: %w", m, err)
}

// get returns nil where the object is gone, or another has its name. The first
// sight of an unconfirmed object with this run's mark settles its UID.
func (s *Scratch) get(ctx context.Context, m *made) (current *unstructured.Unstructured, err error) {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	err = kube.Patiently(func() error {
		current, err = s.client(m).Get(ctx, m.name, metav1.GetOptions{})
		return err
	})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading the %s: %w", m, err)
	case m.uid == "" && current.GetLabels()[labelAcceptRun] == s.mark:
		m.uid = current.GetUID()
	case m.uid != current.GetUID():
		return nil, nil
	}
	return current, nil
}

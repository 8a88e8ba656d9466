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
	// scratchPrefix begins every Scratch's name. deploy/accept.yaml restricts its group to such names.
	scratchPrefix = "gpufleet-accept-"
	// labelAcceptRun is on every object that a Scratch creates.
	labelAcceptRun = "gpufleet.dev/accept-run"
	// scratchPriority is below -10, so that the cluster autoscaler adds no node for the pod.
	scratchPriority = -1000
)

var (
	priorityClasses = kube.KindOf("PriorityClass", schedulingv1.SchemeGroupVersion, "priorityclasses")
	scratchJobs     = kube.KindOf("Job", batchv1.SchemeGroupVersion, "jobs")
	// deploy/accept.yaml grants no right to read Secrets, so the pull secret is never read back.
	scratchSecrets   = kube.KindOf("Secret", corev1.SchemeGroupVersion, "secrets")
	scratchTemplates = kube.KindOf("ResourceClaimTemplate", resourcev1.SchemeGroupVersion, "resourceclaimtemplates")
)

// A scratchSpace is a temporary namespace and a PriorityClass of the same name, for Jobs that must not disturb other
// workloads. It tracks the objects that it creates, for Close to remove.
type scratchSpace struct {
	Name    string
	cluster *kube.Cluster
	// mark is the value of labelAcceptRun.
	mark string
	// objects are in the order of their creation, so the namespace and the PriorityClass come first.
	objects []*scratchObject
}

// A scratchObject is an object that a Scratch has asked to create. Its uid is empty until a reply confirms it.
type scratchObject struct {
	kind            kube.Kind
	namespace, name string
	uid             types.UID
}

func (o *scratchObject) String() string { return o.kind.Name + " " + o.name }

// newScratch sends no request.
func newScratch(c *kube.Cluster) *scratchSpace {
	return &scratchSpace{Name: scratchPrefix + rand.String(8), cluster: c, mark: rand.String(16)}
}

// Open creates the namespace, the PriorityClass, and the pull secret unless that is nil. Call Close even if Open fails.
func (s *scratchSpace) Open(ctx context.Context, pullSecret *corev1.Secret) error {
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

// Start creates a Job, and first its ResourceClaimTemplate unless that is nil.
func (s *scratchSpace) Start(ctx context.Context, job *batchv1.Job, template *resourcev1.ResourceClaimTemplate) (*scratchJob, error) {
	// Somebody else's PriorityClass of the same name could let the pod preempt.
	for _, o := range s.objects[:2] {
		current, err := s.get(ctx, o)
		if err != nil {
			return nil, err
		}
		if current == nil {
			return nil, fmt.Errorf("somebody else has removed or replaced the %s", o)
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
	return &scratchJob{s, s.objects[len(s.objects)-1]}, nil
}

func (s *scratchSpace) client(o *scratchObject) dynamic.ResourceInterface {
	return s.cluster.Custom.Resource(o.kind.GroupVersionResource).Namespace(o.namespace)
}

// create ignores the end of ctx once it has begun. Otherwise the object could appear after Close has looked for it.
func (s *scratchSpace) create(ctx context.Context, k kube.Kind, namespace string, object runtime.Object) error {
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
	o := &scratchObject{kind: k, namespace: namespace, name: request.GetName()}
	s.objects = append(s.objects, o)

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), kube.RequestTimeout)
	defer cancel()
	tries := 0
	err = kube.Retry(func() error {
		tries++
		reply, err := s.client(o).Create(ctx, request, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) { // The reply to an earlier try may have been lost.
			if k == scratchSecrets && tries > 1 {
				return nil
			}
			if own, _ := s.get(ctx, o); own != nil {
				return nil
			}
		} else if err == nil {
			o.uid = reply.GetUID()
		}
		return err
	})
	if err == nil {
		return nil
	}
	if tries == 1 && !kube.Transient(err) { // It was refused outright, so there is nothing to look for.
		s.objects = s.objects[:len(s.objects)-1]
	}
	return fmt.Errorf("creating the %s: %w", o, err)
}

// get returns nil if the object is gone or another has replaced it. If the object's creation was never confirmed, get
// recognises it by this run's label and records its UID.
func (s *scratchSpace) get(ctx context.Context, o *scratchObject) (current *unstructured.Unstructured, err error) {
	ctx, cancel := context.WithTimeout(ctx, kube.RequestTimeout)
	defer cancel()
	err = kube.Retry(func() error {
		current, err = s.client(o).Get(ctx, o.name, metav1.GetOptions{})
		return err
	})
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil
	case err != nil:
		return nil, fmt.Errorf("reading the %s: %w", o, err)
	case o.uid == "" && current.GetLabels()[labelAcceptRun] == s.mark:
		o.uid = current.GetUID()
	case o.uid != current.GetUID():
		return nil, nil
	}
	return current, nil
}

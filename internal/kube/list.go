package kube

import (
	"context"
	"errors"
	"net/http"
	"syscall"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// A Kind is one type of object, optionally restricted by a namespace and selectors.
type Kind struct {
	Name string
	schema.GroupVersionResource
	namespace, fields, labels string
}

func (k Kind) where(fields string) Kind {
	k.fields = fields
	return k
}

// KindOf returns the Kind that covers all objects of one resource.
func KindOf(name string, gv schema.GroupVersion, resource string) Kind {
	return Kind{Name: name, GroupVersionResource: gv.WithResource(resource)}
}

// Kinds that are used in more than one place.
var (
	Namespaces = KindOf("Namespace", corev1.SchemeGroupVersion, "namespaces")
	nodes      = KindOf(site.KindNode, corev1.SchemeGroupVersion, "nodes")
	Pods       = KindOf(site.KindPod, corev1.SchemeGroupVersion, "pods")
	daemonSets = KindOf(site.KindDaemonSet, appsv1.SchemeGroupVersion, "daemonsets")
	gpuSlices  = KindOf(site.KindResourceSlice, resourcev1.SchemeGroupVersion, "resourceslices")
	claims     = KindOf("ResourceClaim", resourcev1.SchemeGroupVersion, "resourceclaims")

	jobs         = KindOf(site.KindJob, batchv1.SchemeGroupVersion, "jobs")
	volumes      = KindOf(site.KindPersistentVolume, corev1.SchemeGroupVersion, "persistentvolumes")
	volumeClaims = KindOf(site.KindPersistentVolumeClaim, corev1.SchemeGroupVersion, "persistentvolumeclaims")

	// fences are read where that is allowed. Most clusters have none, so a refusal is no reason for a warning.
	fences = Kind{
		Name: site.KindPolicyBinding, labels: site.LabelFence,
		GroupVersionResource: schema.GroupVersionResource{Group: "admissionregistration.k8s.io", Version: "v1", Resource: "validatingadmissionpolicybindings"},
	}

	// inventoryKinds are what Read lists, besides the fences and the custom kinds.
	inventoryKinds = []Kind{
		nodes,
		systemNamespace,
		Pods,
		KindOf("Deployment", appsv1.SchemeGroupVersion, "deployments"),
		KindOf("StatefulSet", appsv1.SchemeGroupVersion, "statefulsets"),
		jobs,
		KindOf("CronJob", batchv1.SchemeGroupVersion, "cronjobs"),
		KindOf("PodDisruptionBudget", policyv1.SchemeGroupVersion, "poddisruptionbudgets"),
		volumes,
		volumeClaims,
		daemonSets,
		KindOf(site.KindDeviceClass, resourcev1.SchemeGroupVersion, "deviceclasses"),
		gpuSlices,
		claims,
		KindOf("ResourceClaimTemplate", resourcev1.SchemeGroupVersion, "resourceclaimtemplates"),
		KindOf(site.KindResourceQuota, corev1.SchemeGroupVersion, "resourcequotas"),
		KindOf(site.KindClusterPolicy, schema.GroupVersion{Group: nvidiaGroup, Version: "v1"}, "clusterpolicies"),
		KindOf("NVIDIADriver", schema.GroupVersion{Group: nvidiaGroup, Version: "v1alpha1"}, "nvidiadrivers"),
		KindOf("GPUCluster", schema.GroupVersion{Group: nvidiaGroup, Version: "v1alpha1"}, "gpuclusters"),
	}
)

const (
	nvidiaGroup = "nvidia.com"
	// PageSize is how many objects one list request asks for.
	PageSize = 500
	// PageTimeout bounds one list request, so that a silent server cannot block a command forever.
	PageTimeout = 2 * time.Minute
)

// A filter trims an object to the fields that are needed, or returns nil to drop it.
type filter func(runtime.Object) runtime.Object

// list reads a kind page by page, so that only one untrimmed page is in memory at a time. It returns the resource
// version at which to start a watch.
func (c *Cluster) list(ctx context.Context, k Kind, keep filter) (objects []runtime.Object, version string, err error) {
	// A server answers 410 to a later page once it has compacted the list's version.
	// The last try asks for everything at once, which cannot expire.
	for _, limit := range []int64{PageSize, PageSize, 0} {
		objects, version, err = c.listPages(ctx, k, compacting(keep), limit)
		if !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) {
			break
		}
	}
	return objects, version, err
}

func (c *Cluster) listPages(ctx context.Context, k Kind, keep filter, limit int64) ([]runtime.Object, string, error) {
	var objects []runtime.Object
	options := metav1.ListOptions{FieldSelector: k.fields, LabelSelector: k.labels, Limit: limit}
	for {
		var page runtime.Object
		err := Retry(func() (err error) {
			page, err = c.page(ctx, k, options)
			return err
		})
		if err != nil {
			return nil, "", err
		}
		err = meta.EachListItemWithAlloc(page, func(o runtime.Object) error {
			o = keep(o)
			if o != nil {
				objects = append(objects, o)
			}
			return nil
		})
		if err != nil {
			return nil, "", err
		}
		listed, err := meta.ListAccessor(page)
		if err != nil {
			return nil, "", err
		}
		options.Continue = listed.GetContinue()
		if options.Continue == "" {
			return objects, listed.GetResourceVersion(), nil
		}
	}
}

func (c *Cluster) page(ctx context.Context, k Kind, options metav1.ListOptions) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(unlogged(ctx), PageTimeout)
	defer cancel()
	if _, typed := c.clients[k.GroupVersion()]; !typed {
		return c.Custom.Resource(k.GroupVersionResource).List(ctx, options)
	}
	return inServedVersion(c, k, func(client *rest.RESTClient) (runtime.Object, error) {
		request := client.Get().NamespaceIfScoped(k.namespace, k.namespace != "").Resource(k.Resource)
		return request.VersionedParams(&options, c.Params).Do(ctx).Get()
	})
}

// unlogged keeps client-go from logging an error that it also returns.
func unlogged(ctx context.Context) context.Context { return klog.NewContext(ctx, klog.Logger{}) }

// Retry retries a request for a few seconds while it fails with transient errors. A refused connection, a 401, a
// timeout and a cancellation are returned at once.
func Retry(read func() error) error {
	return retry.OnError(wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Steps: 6}, func(err error) bool {
		return Transient(err) && !apierrors.IsUnauthorized(err) && !errors.Is(err, syscall.ECONNREFUSED) &&
			!errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded)
	}, read)
}

// Transient reports whether a failed request may succeed if it is retried. Only an outright refusal by the server is
// final. A 401 is not, because it makes the client renew an expired token.
func Transient(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return true
	}
	code := status.Status().Code
	return code >= http.StatusInternalServerError || code == http.StatusConflict || code == http.StatusUnauthorized ||
		code == http.StatusTooManyRequests || code == http.StatusRequestTimeout
}

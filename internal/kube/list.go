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
	"k8s.io/client-go/util/retry"
	"k8s.io/klog/v2"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// A kind is one type of object, or the part of it that a namespace and selectors pick.
type kind struct {
	name string
	schema.GroupVersionResource
	namespace, fields, labels string
}

func (k kind) where(fields string) kind {
	k.fields = fields
	return k
}

func kindOf(name string, gv schema.GroupVersion, resource string) kind {
	return kind{name: name, GroupVersionResource: gv.WithResource(resource)}
}

var (
	nodes      = kindOf(site.KindNode, corev1.SchemeGroupVersion, "nodes")
	pods       = kindOf(site.KindPod, corev1.SchemeGroupVersion, "pods")
	daemonSets = kindOf(site.KindDaemonSet, appsv1.SchemeGroupVersion, "daemonsets")
	gpuSlices  = kindOf(site.KindResourceSlice, resourcev1.SchemeGroupVersion, "resourceslices")
	claims     = kindOf("ResourceClaim", resourcev1.SchemeGroupVersion, "resourceclaims")

	jobs         = kindOf(site.KindJob, batchv1.SchemeGroupVersion, "jobs")
	volumes      = kindOf(site.KindPersistentVolume, corev1.SchemeGroupVersion, "persistentvolumes")
	volumeClaims = kindOf(site.KindPersistentVolumeClaim, corev1.SchemeGroupVersion, "persistentvolumeclaims")

	// inventoryKinds are what Read lists.
	inventoryKinds = []kind{
		nodes,
		kindOf("Namespace", corev1.SchemeGroupVersion, "namespaces").where("metadata.name=" + metav1.NamespaceSystem),
		pods,
		kindOf("Deployment", appsv1.SchemeGroupVersion, "deployments"),
		kindOf("StatefulSet", appsv1.SchemeGroupVersion, "statefulsets"),
		jobs,
		kindOf("CronJob", batchv1.SchemeGroupVersion, "cronjobs"),
		kindOf("PodDisruptionBudget", policyv1.SchemeGroupVersion, "poddisruptionbudgets"),
		volumes,
		volumeClaims,
		daemonSets,
		kindOf(site.KindDeviceClass, resourcev1.SchemeGroupVersion, "deviceclasses"),
		gpuSlices,
		claims,
		kindOf("ResourceClaimTemplate", resourcev1.SchemeGroupVersion, "resourceclaimtemplates"),
		kindOf(site.KindResourceQuota, corev1.SchemeGroupVersion, "resourcequotas"),
		kindOf(site.KindClusterPolicy, schema.GroupVersion{Group: nvidiaGroup, Version: "v1"}, "clusterpolicies"),
		kindOf("NVIDIADriver", schema.GroupVersion{Group: nvidiaGroup, Version: "v1alpha1"}, "nvidiadrivers"),
		kindOf("GPUCluster", schema.GroupVersion{Group: nvidiaGroup, Version: "v1alpha1"}, "gpuclusters"),
		kindOf("NodePool", schema.GroupVersion{Group: "karpenter.sh", Version: "v1"}, "nodepools"),
	}
)

const (
	nvidiaGroup = "nvidia.com"
	pageSize    = 500
	// pageTimeout keeps a server that has gone silent from holding a command for ever.
	pageTimeout = 2 * time.Minute
)

// A filter cuts an object down to what is needed of it, or returns nil to drop it.
type filter func(runtime.Object) runtime.Object

// list reads a kind page by page, so that only one page is ever held untrimmed.
// It returns the resource version from which a watch carries on.
func (c *Cluster) list(ctx context.Context, k kind, keep filter) (objects []runtime.Object, version string, err error) {
	// A server answers 410 to a later page once it has compacted the list's version.
	// The last try asks for everything at once, which cannot expire.
	for _, limit := range []int64{pageSize, pageSize, 0} {
		objects, version, err = c.listPages(ctx, k, lean(keep), limit)
		if !apierrors.IsResourceExpired(err) && !apierrors.IsGone(err) {
			break
		}
	}
	return objects, version, err
}

func (c *Cluster) listPages(ctx context.Context, k kind, keep filter, limit int64) ([]runtime.Object, string, error) {
	var objects []runtime.Object
	options := metav1.ListOptions{FieldSelector: k.fields, LabelSelector: k.labels, Limit: limit}
	for {
		var page runtime.Object
		err := patiently(func() (err error) {
			page, err = c.page(ctx, k, options)
			return err
		})
		if err != nil {
			return nil, "", err
		}
		err = meta.EachListItemWithAlloc(page, func(o runtime.Object) error {
			if o = keep(o); o != nil {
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
		if options.Continue = listed.GetContinue(); options.Continue == "" {
			return objects, listed.GetResourceVersion(), nil
		}
	}
}

func (c *Cluster) page(ctx context.Context, k kind, options metav1.ListOptions) (runtime.Object, error) {
	ctx, cancel := context.WithTimeout(unlogged(ctx), pageTimeout)
	defer cancel()
	if client, typed := c.clients[k.GroupVersion()]; typed {
		return client.Get().NamespaceIfScoped(k.namespace, k.namespace != "").Resource(k.Resource).VersionedParams(&options, c.params).Do(ctx).Get()
	}
	return c.custom.Resource(k.GroupVersionResource).List(ctx, options)
}

// unlogged keeps client-go from logging an error that it also returns.
func unlogged(ctx context.Context) context.Context { return klog.NewContext(ctx, klog.Logger{}) }

// patiently repeats a read through a few seconds of a server's trouble. A server
// that is not there at all is reported at once.
func patiently(read func() error) error {
	return retry.OnError(wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Steps: 6}, func(err error) bool {
		return Transient(err) && !apierrors.IsUnauthorized(err) && !errors.Is(err, syscall.ECONNREFUSED) &&
			!errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded)
	}, read)
}

// Transient reports whether a request may fare better when it is made again.
// Only a server's outright refusal is final, and not that of an expired token,
// which the client renews on hearing of it.
func Transient(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return true
	}
	code := status.Status().Code
	return code >= http.StatusInternalServerError || code == http.StatusConflict || code == http.StatusUnauthorized ||
		code == http.StatusTooManyRequests || code == http.StatusRequestTimeout
}

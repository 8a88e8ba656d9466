package rollout

import (
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// DrainList are the pods that must be gone before a node changes. Each list is
// sorted by name.
type DrainList struct {
	// Evict are evicted, once there is nothing in Await or Consent.
	Evict []*corev1.Pod
	// FlagsNeeded are those of Evict that the options do not allow to be evicted.
	FlagsNeeded []FlagNeeded
	// Await are left to finish, however long that takes.
	Await []*corev1.Pod
	// Leaving are terminating already.
	Leaving []*corev1.Pod
}

// Empty reports whether the node is drained.
func (o DrainList) Empty() bool { return len(o.Evict)+len(o.Await)+len(o.Leaving) == 0 }

// DrainList sorts the node's pods by what a drain on the way to want does with them.
func (o Observed) DrainList(want Target, opts Options) DrainList {
	in := o.Leavers(want, opts)
	for _, p := range in.Evict {
		in.FlagsNeeded = append(in.FlagsNeeded, o.MissingFlags(p, opts)...)
	}
	return in
}

// Leavers is Occupants with Consent left empty.
func (o Observed) Leavers(want Target, opts Options) DrainList {
	var in DrainList
	expelling := o.ExpellingTaints(want)
	for _, p := range o.Pods {
		inTheWay := opts.Evict == EvictAll || Protected(p) || UsesGPU(p, o.Claims) || !outlasts(p, expelling)
		switch {
		case stays(p) || !inTheWay:
		case p.DeletionTimestamp != nil:
			in.Leaving = append(in.Leaving, p)
		case opts.Evict == EvictNone || Protected(p):
			in.Await = append(in.Await, p)
		default:
			in.Evict = append(in.Evict, p)
		}
	}
	for _, pods := range [][]*corev1.Pod{in.Evict, in.Await, in.Leaving} {
		slices.SortFunc(pods, func(a, b *corev1.Pod) int { return strings.Compare(PodName(a), PodName(b)) })
	}
	return in
}

// stays reports whether no drain touches the pod.
func stays(p *corev1.Pod) bool {
	_, mirror := p.Annotations[corev1.MirrorPodAnnotationKey]
	return mirror || ofDaemonSet(p) || site.Finished(p)
}

func ofDaemonSet(p *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(p)
	return owner != nil && owner.Kind == "DaemonSet"
}

// outlasts reports whether the pod tolerates each of the taints for good. A pod
// that does not would be deleted by the taint, past its disruption budget.
func outlasts(p *corev1.Pod, taints []corev1.Taint) bool {
	for _, taint := range taints {
		if !slices.ContainsFunc(p.Spec.Tolerations, func(t corev1.Toleration) bool {
			return t.TolerationSeconds == nil && t.ToleratesTaint(klog.Logger{}, &taint, true)
		}) {
			return false
		}
	}
	return true
}

const annotationDoNotEvict = "gpufleet.dev/do-not-evict"

// Protected reports whether the pod asks never to be evicted.
func Protected(p *corev1.Pod) bool {
	for key, value := range autoscaler.KeepPodAnnotations {
		if p.Annotations[key] == value {
			return true
		}
	}
	return p.Annotations[annotationDoNotEvict] == "true"
}

// DecidesDrain reports whether an annotation of a pod bears on what a drain does with it.
func DecidesDrain(annotation string) bool {
	return autoscaler.KeepPodAnnotations[annotation] != "" || annotation == annotationDoNotEvict ||
		annotation == corev1.MirrorPodAnnotationKey || annotation == batchv1.JobIndexFailureCountAnnotation
}

// UsesGPU reports whether the pod holds a GPU, by a resource name or through a
// claim. A claim that is not among claims is taken to be for a GPU.
func UsesGPU(p *corev1.Pod, claims []*resourcev1.ResourceClaim) bool {
	for _, c := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
		if namesGPU(c.Resources.Limits) || namesGPU(c.Resources.Requests) {
			return true
		}
	}
	return slices.ContainsFunc(ClaimNames(p), func(name string) bool {
		i := slices.IndexFunc(claims, func(c *resourcev1.ResourceClaim) bool {
			return c.Namespace == p.Namespace && c.Name == name
		})
		return i < 0 || mayBeForGPU(claims[i])
	})
}

func namesGPU(resources corev1.ResourceList) bool {
	for name, quantity := range resources {
		if strings.HasPrefix(string(name), "nvidia.com/") && !quantity.IsZero() {
			return true
		}
	}
	return false
}

func mayBeForGPU(c *resourcev1.ResourceClaim) bool {
	// ComputeDomain channels count too: one kubelet plugin serves both drivers.
	return c.Status.Allocation == nil || slices.ContainsFunc(c.Status.Allocation.Devices.Results,
		func(r resourcev1.DeviceRequestAllocationResult) bool {
			return strings.HasSuffix(r.Driver, ".nvidia.com")
		})
}

// ClaimNames returns the pod's ResourceClaims, with "" for one that is yet to be made.
func ClaimNames(p *corev1.Pod) []string {
	var names []string
	for _, c := range p.Spec.ResourceClaims {
		name := c.ResourceClaimName
		for _, made := range p.Status.ResourceClaimStatuses {
			if name == nil && made.Name == c.Name {
				name = made.ResourceClaimName
			}
		}
		if name == nil {
			name = new("")
		}
		names = append(names, *name)
	}
	if extended := p.Status.ExtendedResourceClaimStatus; extended != nil {
		names = append(names, extended.ResourceClaimName)
	}
	return names
}

// PodName returns "namespace/name".
func PodName(p *corev1.Pod) string { return p.Namespace + "/" + p.Name }

func podList(pods []*corev1.Pod) string {
	names := make([]string, len(pods))
	for i, p := range pods {
		names[i] = PodName(p)
	}
	return diag.List(names)
}

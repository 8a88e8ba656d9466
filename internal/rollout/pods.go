package rollout

import (
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// A DrainList lists the pods that must be gone before a node changes. Each list is sorted by name.
type DrainList struct {
	// Evict are the pods to evict once Await and FlagsNeeded are empty.
	Evict []*corev1.Pod
	// FlagsNeeded are the flags that pods in Evict need and the options lack.
	FlagsNeeded []FlagNeeded
	// Await are the pods that are left to finish, however long that takes.
	Await []*corev1.Pod
	// Leaving are the pods that are already terminating.
	Leaving []*corev1.Pod
}

// Empty reports whether the node is drained.
func (l DrainList) Empty() bool { return len(l.Evict)+len(l.Await)+len(l.Leaving) == 0 }

// DrainList groups the node's pods by what a drain for the target want does with them.
func (o Observed) DrainList(want Target, opts Options) DrainList {
	list := o.PodsToDrain(want, opts)
	for _, p := range list.Evict {
		list.FlagsNeeded = append(list.FlagsNeeded, o.MissingFlags(p, opts)...)
	}
	return list
}

// PodsToDrain is DrainList without FlagsNeeded.
func (o Observed) PodsToDrain(want Target, opts Options) DrainList {
	var list DrainList
	expelling := o.NewNoExecuteTaints(want)
	for _, p := range o.Pods {
		upgradeEvicts := want.Turn != NoTurn && nvidia.UpgradeEvicts(&p.Spec)
		inTheWay := opts.Evict == EvictAll || o.protected(p) || UsesGPU(p, o.Claims) || upgradeEvicts || !toleratesForever(p, expelling)
		if ignoredByDrain(p) || !inTheWay {
			continue
		}
		switch {
		case p.DeletionTimestamp != nil:
			list.Leaving = append(list.Leaving, p)
		case opts.Evict == EvictNone || o.protected(p):
			list.Await = append(list.Await, p)
		default:
			list.Evict = append(list.Evict, p)
		}
	}
	for _, pods := range [][]*corev1.Pod{list.Evict, list.Await, list.Leaving} {
		slices.SortFunc(pods, byName)
	}
	return list
}

// ignoredByDrain reports whether the pod is a mirror, DaemonSet or finished pod, which no drain evicts. The operator
// orphans its driver pods when NVIDIADrivers take over from the ClusterPolicy, and replaces them itself.
func ignoredByDrain(p *corev1.Pod) bool {
	_, isMirrorPod := p.Annotations[corev1.MirrorPodAnnotationKey]
	return isMirrorPod || ofDaemonSet(p) || site.Finished(p) || nvidia.IsOperatorDriver(&p.Spec)
}

func ofDaemonSet(p *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(p)
	return owner != nil && owner.Kind == "DaemonSet"
}

// toleratesForever reports whether the pod tolerates each of the taints with no time limit.
// Otherwise the taint would delete the pod, regardless of its PodDisruptionBudget.
func toleratesForever(p *corev1.Pod, taints []corev1.Taint) bool {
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

// protected reports whether the pod asks not to be evicted at the time of the observation.
func (o Observed) protected(p *corev1.Pod) bool {
	if end, limited := protectionEnd(p); limited && (end.IsZero() || o.Now.Before(end)) {
		return true
	}
	for key, value := range autoscaler.KeepPodAnnotations {
		if p.Annotations[key] == value {
			return true
		}
	}
	return p.Annotations[annotationDoNotEvict] == "true"
}

// protectionEnd reports whether the pod asks to be kept for a limited time. end is zero until the pod has started.
func protectionEnd(p *corev1.Pod) (end time.Time, limited bool) {
	duration := autoscaler.KeepPodFor(p.Annotations)
	if duration > 0 && p.Status.StartTime != nil {
		end = p.Status.StartTime.Add(duration)
	}
	return end, duration > 0
}

// NextProtectionEnd returns when the next step may change without any change to an object, because a pod's
// protection runs out. It returns the zero time if none will.
func (o Observed) NextProtectionEnd() time.Time {
	var next time.Time
	for _, p := range o.Pods {
		end, _ := protectionEnd(p)
		if end.After(o.Now) && (next.IsZero() || end.Before(next)) {
			next = end
		}
	}
	return next
}

// DecidesDrain reports whether a pod's annotation affects what a drain does with the pod.
func DecidesDrain(annotation string) bool {
	return autoscaler.KeepPodAnnotations[annotation] != "" || annotation == annotationDoNotEvict ||
		annotation == corev1.MirrorPodAnnotationKey || annotation == batchv1.JobIndexFailureCountAnnotation
}

// UsesGPU reports whether the pod uses a GPU, by a resource name, through a ResourceClaim, or as a share that KAI gives it.
// A claim that is not among claims is assumed to be for a GPU.
func UsesGPU(p *corev1.Pod, claims []*resourcev1.ResourceClaim) bool {
	if site.SharesGPU(&corev1.PodTemplateSpec{ObjectMeta: p.ObjectMeta, Spec: p.Spec}) {
		return true
	}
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

// ClaimNames returns the names of the pod's ResourceClaims, with "" for one that is not created yet.
func ClaimNames(p *corev1.Pod) []string {
	var names []string
	for _, c := range p.Spec.ResourceClaims {
		name := c.ResourceClaimName
		for _, status := range p.Status.ResourceClaimStatuses {
			if name == nil && status.Name == c.Name {
				name = status.ResourceClaimName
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

func byName(a, b *corev1.Pod) int { return strings.Compare(PodName(a), PodName(b)) }

func podList(pods []*corev1.Pod) string {
	names := make([]string, len(pods))
	for i, p := range pods {
		names[i] = PodName(p)
	}
	return diag.List(names)
}

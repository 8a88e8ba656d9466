package plan

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
)

// A footprint is what a pod needs from a node.
type footprint struct {
	pod  *corev1.Pod
	asks []ask
	// antiAffinity selects the pods that this pod will not share a node with.
	antiAffinity []antiAffinityTerm
}

// An ask is an amount of a resource, or of the devices that a claim selects.
type ask struct {
	// names are resource names, or the implicit resource names of DeviceClasses. Any of them will do.
	names     []string
	selectors []string
	amount    int64
}

type antiAffinityTerm struct {
	namespaces []string
	selector   labels.Selector
}

// footprint returns a pod's footprint. It skips the ResourceClaims that are in counted, and adds the others to counted.
func (f *Forecast) footprint(p *corev1.Pod, claims []podClaim, counted sets.Set[types.NamespacedName]) footprint {
	t := footprint{pod: p, antiAffinity: antiAffinityTerms(p)}
	for name, quantity := range fit.Requests(&p.Spec) {
		if amount := amountOf(name, quantity); amount > 0 {
			t.asks = append(t.asks, ask{names: []string{string(name)}, amount: amount})
		}
	}
	for _, c := range claims {
		name := rollout.InNamespace(p, c.name)
		if c.next == nil || f.sharedByDRA || c.kind == site.KindResourceClaim && counted.Has(name) {
			continue
		}
		if c.kind == site.KindResourceClaim {
			counted.Insert(name)
		}
		for _, request := range c.next.Devices.Requests {
			if a := askOf(request); a.amount > 0 {
				t.asks = append(t.asks, a)
			}
		}
	}
	slices.SortStableFunc(t.asks, func(a, b ask) int { return cmp.Compare(a.names[0], b.names[0]) })
	return t
}

func amountOf(name corev1.ResourceName, q resource.Quantity) int64 {
	if name == corev1.ResourceCPU {
		return q.MilliValue()
	}
	return q.Value()
}

// askOf returns the least that a device request makes unavailable to other pods.
func askOf(r resourcev1.DeviceRequest) ask {
	var a ask
	if e := r.Exactly; e != nil {
		if ptr.Deref(e.AdminAccess, false) || e.Capacity != nil {
			return ask{}
		}
		a.names = []string{resourcev1.ResourceDeviceClassPrefix + e.DeviceClassName}
		a.amount = max(e.Count, 1)
		for _, s := range e.Selectors {
			if s.CEL != nil {
				a.selectors = append(a.selectors, s.CEL.Expression)
			}
		}
	}
	for _, option := range r.FirstAvailable {
		a.names = append(a.names, resourcev1.ResourceDeviceClassPrefix+option.DeviceClassName)
		if count := max(option.Count, 1); a.amount == 0 || count < a.amount {
			a.amount = count
		}
	}
	return a
}

// antiAffinityTerms returns the pod's required anti-affinity by hostname. It ignores
// other topology keys, and namespaces that only a namespaceSelector picks.
func antiAffinityTerms(p *corev1.Pod) []antiAffinityTerm {
	if p.Spec.Affinity == nil || p.Spec.Affinity.PodAntiAffinity == nil {
		return nil
	}
	var all []antiAffinityTerm
	for _, term := range p.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		if err != nil || term.TopologyKey != corev1.LabelHostname {
			continue
		}
		a := antiAffinityTerm{namespaces: term.Namespaces, selector: selector}
		if len(term.Namespaces) == 0 && term.NamespaceSelector == nil {
			a.namespaces = []string{p.Namespace}
		}
		all = append(all, a)
	}
	return all
}

func (t *footprint) avoids(other *footprint) bool {
	return slices.ContainsFunc(t.antiAffinity, func(a antiAffinityTerm) bool {
		return slices.Contains(a.namespaces, other.pod.Namespace) && a.selector.Matches(labels.Set(other.pod.Labels))
	})
}

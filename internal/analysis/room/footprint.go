package room

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

// A Footprint is what a pod needs from a node.
type Footprint struct {
	Pod  *corev1.Pod
	Asks []Ask
	// antiAffinity selects the pods that this pod will not share a node with.
	antiAffinity []antiAffinityTerm
}

// An Ask is an amount of a resource, or of the devices that a claim selects.
type Ask struct {
	// Names are resource names, or the implicit resource names of DeviceClasses. Any of them will do.
	Names     []string
	selectors []string
	Amount    int64
}

type antiAffinityTerm struct {
	namespaces []string
	selector   labels.Selector
}

// FootprintOf returns the Footprint of a pod with those requests, as the scheduler sums them, and those claims.
func FootprintOf(p *corev1.Pod, requests corev1.ResourceList, claims []*resourcev1.ResourceClaimSpec) *Footprint {
	f := &Footprint{Pod: p, Asks: []Ask{onePod}, antiAffinity: antiAffinityTerms(p)}
	for name, quantity := range requests {
		if amount := Amount(name, quantity); amount > 0 {
			f.Asks = append(f.Asks, Ask{Names: []string{string(name)}, Amount: amount})
		}
	}
	for _, claim := range claims {
		for _, request := range claim.Devices.Requests {
			if a := askOf(request); a.Amount > 0 {
				f.Asks = append(f.Asks, a)
			}
		}
	}
	slices.SortStableFunc(f.Asks, func(a, b Ask) int { return cmp.Compare(a.Names[0], b.Names[0]) })
	return f
}

var onePod = Ask{Names: []string{string(corev1.ResourcePods)}, Amount: 1}

// MaxAmount caps every amount, so that none overflows.
const MaxAmount = 1 << 60

// Amount returns a quantity in the scheduler's unit for that resource.
func Amount(name corev1.ResourceName, q resource.Quantity) int64 {
	rough := q.AsApproximateFloat64()
	switch {
	case rough >= MaxAmount, name == corev1.ResourceCPU && rough*1000 >= MaxAmount:
		return MaxAmount
	case name == corev1.ResourceCPU:
		return q.MilliValue()
	}
	return q.Value()
}

// askOf returns the least that a device request makes unavailable to other pods.
func askOf(r resourcev1.DeviceRequest) Ask {
	var a Ask
	if e := r.Exactly; e != nil {
		if ptr.Deref(e.AdminAccess, false) || e.Capacity != nil {
			return Ask{}
		}
		a.Names = []string{resourcev1.ResourceDeviceClassPrefix + e.DeviceClassName}
		a.Amount = max(e.Count, 1)
		for _, s := range e.Selectors {
			if s.CEL != nil {
				a.selectors = append(a.selectors, s.CEL.Expression)
			}
		}
	}
	for _, option := range r.FirstAvailable {
		a.Names = append(a.Names, resourcev1.ResourceDeviceClassPrefix+option.DeviceClassName)
		if count := max(option.Count, 1); a.Amount == 0 || count < a.Amount {
			a.Amount = count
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

func (f *Footprint) avoids(other *Footprint) bool {
	return slices.ContainsFunc(f.antiAffinity, func(a antiAffinityTerm) bool {
		return slices.Contains(a.namespaces, other.Pod.Namespace) && a.selector.Matches(labels.Set(other.Pod.Labels))
	})
}

// AvoidsPods reports whether the pod has a required anti-affinity by hostname.
func (f *Footprint) AvoidsPods() bool { return len(f.antiAffinity) > 0 }

// Repels reports whether the anti-affinity of either pod keeps the two off one node.
func (f *Footprint) Repels(other *Footprint) bool { return f.avoids(other) || other.avoids(f) }

package fit

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"gpufleet.dev/gpufleet/internal/analysis/room"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
)

// A host is an existing node with its pods.
type host struct {
	*node
	room *room.Node
	// template is the NodePool or node group that made it, or nil.
	template *site.NodeTemplate
	// tenants are the pods on it, sorted by name. gone are those that a search has taken off it.
	tenants []*room.Footprint
	gone    sets.Set[*room.Footprint]
	// leaving are the tenants that are being deleted.
	leaving []*room.Footprint
	// passing are the taints that it has now and a Verdict ignores.
	passing []corev1.Taint
	// counted are the resources that room counts. unhealthy is how many more of each its capacity has.
	counted   corev1.ResourceList
	unhealthy map[string]int64
	// published is nil unless the input shows which of its DRA devices are taken. If it does not, blind says why.
	published *published
	blind     string
}

func (p *Present) host(index int) *host {
	if p.hosts[index] == nil {
		p.hosts[index] = p.newHost(p.cluster.nodes[index])
	}
	return p.hosts[index]
}

func (p *Present) newHost(n *node) *host {
	h := &host{node: n, gone: sets.New[*room.Footprint](), passing: passingTaints(n), counted: corev1.ResourceList{}, unhealthy: map[string]int64{}}
	h.template = p.templates[n.name]
	status := &n.seen.Status
	for name, healthy := range whenHealthy(status) {
		now := status.Allocatable[name]
		// The capacity of a stopped device plugin lingers on a node that DRA has taken over.
		if healthy.IsZero() || now.IsZero() && len(n.seen.ResourceSlices) > 0 && p.cluster.catalog.isGPU(request{Name: string(name)}) {
			continue
		}
		h.counted[name] = now
		if more := amount(name, healthy) - amount(name, now); more > 0 {
			h.unhealthy[string(name)] = more
		}
	}
	h.room = room.NewNode(n.seen.Node, h.counted)

	pods := slices.SortedFunc(slices.Values(p.bound[n.name]), byName)
	if len(n.seen.ResourceSlices) == 0 || slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return p.hidesDevices(h, pod) }) {
		p.countByKind(h)
	} else {
		h.published = p.publishedBy(n)
	}
	counted := sets.New[*resourcev1.ResourceClaim]()
	for _, pod := range pods {
		f := p.footprint(pod, p.claimSpecs(pod, counted))
		h.room.Keep(f)
		h.tenants = append(h.tenants, f)
		if pod.DeletionTimestamp != nil {
			h.leaving = append(h.leaving, f)
		}
		if h.published != nil {
			h.published.addUser(f, p.claimsOf(pod))
		}
	}
	return h
}

func byName(a, b *corev1.Pod) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// claimsOf returns the claims of a pod, in the order of rollout.ClaimNames. One that is not in the input is nil.
func (p *Present) claimsOf(pod *corev1.Pod) []*resourcev1.ResourceClaim {
	var claims []*resourcev1.ResourceClaim
	for _, name := range rollout.ClaimNames(pod) {
		claims = append(claims, p.claims[rollout.InNamespace(pod, name)])
	}
	return claims
}

// hidesDevices reports whether a pod has DRA devices for which the input lacks the allocated claim.
func (p *Present) hidesDevices(h *host, pod *corev1.Pod) bool {
	if slices.ContainsFunc(p.claimsOf(pod), func(c *resourcev1.ResourceClaim) bool { return c == nil || c.Status.Allocation == nil }) {
		return true
	}
	if pod.Status.ExtendedResourceClaimStatus != nil {
		return false
	}
	for name, quantity := range Requests(&pod.Spec) {
		if _, counted := h.counted[name]; !counted && !quantity.IsZero() && len(p.cluster.catalog.classesOf(string(name))) > 0 {
			return true
		}
	}
	return false
}

// countByKind has the room count a DRA node's devices by what its pods ask for, which proves a shortage and no more.
func (p *Present) countByKind(h *host) {
	h.blind = "which DRA devices are taken, as the input lacks ResourceSlices or allocated ResourceClaims"
	if h.group == nil || h.group.Advertiser != site.DRA {
		return
	}
	today := site.DRADevices(h.seen.ResourceSlices)
	for _, d := range h.group.Devices {
		units := d.Units()
		if len(today) > 0 {
			units = today[d.Profile]
		}
		h.room.AddKind(d, units)
	}
}

// claimSpecs returns what a bound pod's own claims ask for. It skips those in counted, and adds the others to it.
func (p *Present) claimSpecs(pod *corev1.Pod, counted sets.Set[*resourcev1.ResourceClaim]) []*resourcev1.ResourceClaimSpec {
	var specs []*resourcev1.ResourceClaimSpec
	claims := p.claimsOf(pod)
	for i, ref := range pod.Spec.ResourceClaims {
		switch {
		case claims[i] != nil && !counted.Has(claims[i]):
			counted.Insert(claims[i])
			specs = append(specs, &claims[i].Spec)
		case claims[i] == nil && ref.ResourceClaimTemplateName != nil:
			if spec := p.cluster.claims(site.KindResourceClaimTemplate, pod.Namespace, *ref.ResourceClaimTemplateName); spec != nil {
				specs = append(specs, spec)
			}
		}
	}
	return specs
}

// release takes a pod off the node, and restore puts it back.
func (h *host) release(f *room.Footprint) {
	h.gone.Insert(f)
	h.room.Release(f)
}

func (h *host) restore(f *room.Footprint) {
	h.gone.Delete(f)
	h.room.Keep(f)
}

// passingTaints includes the taints that a controller is about to give a cordoned or NotReady node.
func passingTaints(n *node) []corev1.Taint {
	taints := slices.DeleteFunc(slices.Clone(n.seen.Spec.Taints), func(t corev1.Taint) bool {
		return slices.ContainsFunc(n.taints, func(lasting corev1.Taint) bool { return lasting.MatchTaint(&t) })
	})
	if n.seen.Spec.Unschedulable {
		taints = append(taints, corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule})
	}
	if site.NotReady(n.seen.Node) {
		taints = append(taints, corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule})
	}
	return taints
}

// removalTaints are on a node that will not take pods again.
var removalTaints = []string{"karpenter.sh/disrupted", "karpenter.sh/disruption", "ToBeDeletedByClusterAutoscaler", corev1.TaintNodeOutOfService}

// closedBy explains one of the node's passing taints.
func (h *host) closedBy(t corev1.Taint) hold {
	switch {
	case t.Key == corev1.TaintNodeUnschedulable && h.changing:
		return holdf(Cordoned, stepf(Wait, h.name, "wait until the change of %s is over", h.name), "cordoned while its GPUs or driver are changed")
	case t.Key == corev1.TaintNodeUnschedulable:
		return holdf(Cordoned, stepf(Uncordon, h.name, "uncordon %s", h.name), "cordoned")
	case t.Key == corev1.TaintNodeNotReady, t.Key == corev1.TaintNodeUnreachable:
		return holdf(NotReady, stepf(Repair, h.name, "get %s Ready", h.name), "NotReady")
	case slices.Contains(removalTaints, t.Key):
		return holdf(Tainted, Step{}, "being removed, with the taint %s", t.Key)
	case strings.HasPrefix(t.Key, "node.kubernetes.io/"):
		return holdf(Tainted, stepf(Repair, h.name, "relieve %s of its %s", h.name, strings.TrimPrefix(t.Key, "node.kubernetes.io/")), "tainted %s", t.Key)
	}
	return holdf(Tainted, stepf(Wait, h.name, "wait until %s loses the taint %s", h.name, t.Key), "still has the taint %s", t.Key)
}

package capacity

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	podresource "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// mostAsked caps a request, so that no total overflows.
const mostAsked = 1 << 30

type objectName struct{ namespace, name string }

// A counter fills in a Usage from the cluster's pods and claims.
type counter struct {
	*Usage
	claims    map[objectName]*resourcev1.ResourceClaim
	templates map[objectName]*resourcev1.ResourceClaimSpec
	classes   map[string]site.DeviceClass
	// classOf gives the DeviceClass of each extended resource that one serves.
	classOf map[string]string
	// users are the running pods of each allocated claim.
	users map[*resourcev1.ResourceClaim][]*corev1.Pod
	// asked has the claims that a pending pod was charged for. Pods that share one need its devices once.
	asked map[*resourcev1.ResourceClaim]bool
	// resources caches the Resource of a claim's Ask, by its class and selectors.
	resources map[string]string
}

func newCounter(u *Usage) *counter {
	c := &counter{
		Usage: u, claims: map[objectName]*resourcev1.ResourceClaim{}, templates: map[objectName]*resourcev1.ResourceClaimSpec{},
		classes: map[string]site.DeviceClass{}, classOf: map[string]string{}, users: map[*resourcev1.ResourceClaim][]*corev1.Pod{},
		asked: map[*resourcev1.ResourceClaim]bool{}, resources: map[string]string{},
	}
	for _, claim := range u.site.Cluster.Claims {
		c.claims[objectName{claim.Namespace, claim.Name}] = claim
	}
	for _, t := range u.site.Cluster.ClaimTemplates {
		c.templates[objectName{t.Namespace, t.Name}] = &t.Spec.Spec
	}
	for _, class := range u.site.DeviceClasses {
		if !mayBeOfGPUs(class) {
			continue
		}
		c.classes[class.Name] = class
		c.classOf[implicitResource(class.Name)] = class.Name
		if class.Resource.Value != "" {
			c.classOf[class.Resource.Value] = class.Name
		}
	}
	return c
}

func mayBeOfGPUs(class site.DeviceClass) bool {
	return slices.ContainsFunc(class.Selectors, func(s string) bool { return strings.Contains(s, site.DRADriverName) })
}

func (c *counter) count() {
	for _, pod := range c.site.Cluster.Pods {
		if site.Finished(pod) {
			continue
		}
		switch node := c.byName[pod.Spec.NodeName]; {
		case node != nil:
			c.countBound(pod, node)
		case pod.Spec.NodeName == "" && pod.DeletionTimestamp == nil:
			c.countPending(pod)
		}
	}
	c.countAllocations()
	c.findSuspended()
}

func (c *counter) findSuspended() {
	for _, job := range c.site.Cluster.Jobs {
		if !ptr.Deref(job.Spec.Suspend, false) || job.DeletionTimestamp != nil || job.Status.CompletionTime != nil {
			continue
		}
		pod := &corev1.Pod{Spec: job.Spec.Template.Spec}
		pod.Namespace = job.Namespace
		if len(c.asksAfresh(pod)) > 0 {
			c.Suspended = append(c.Suspended, job.Namespace+"/"+job.Name)
		}
	}
	slices.Sort(c.Suspended)
}

// requests returns what a pod asks for by the name of a GPU resource. For those, Kubernetes has the request equal the limit.
func (c *counter) requests(pod *corev1.Pod) []Ask {
	isOfGPUs := func(name corev1.ResourceName) bool {
		return site.IsPluginResource(string(name)) || c.classOf[string(name)] != ""
	}
	names := map[corev1.ResourceName]bool{}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			for _, list := range []corev1.ResourceList{containers[i].Resources.Limits, containers[i].Resources.Requests} {
				for name := range list {
					if isOfGPUs(name) {
						names[name] = true
					}
				}
			}
		}
	}
	if len(names) == 0 {
		return nil
	}
	requests := podresource.PodRequests(pod, podresource.PodResourcesOptions{})
	limits := podresource.PodLimits(pod, podresource.PodResourcesOptions{})
	var asks []Ask
	for _, name := range slices.Sorted(maps.Keys(names)) {
		count := max(requests.Name(name, "").AsApproximateFloat64(), limits.Name(name, "").AsApproximateFloat64())
		if count >= 1 {
			asks = append(asks, Ask{Resource: string(name), Count: int(min(count, mostAsked))})
		}
	}
	return asks
}

// A podClaim is one of a pod's claims. object is nil if the input lacks it, and spec too if it also lacks the template.
type podClaim struct {
	object *resourcev1.ResourceClaim
	spec   *resourcev1.ResourceClaimSpec
}

func (c *counter) claimsOf(pod *corev1.Pod) []podClaim {
	var all []podClaim
	for _, ref := range pod.Spec.ResourceClaims {
		name := ptr.Deref(ref.ResourceClaimName, "")
		i := slices.IndexFunc(pod.Status.ResourceClaimStatuses, func(s corev1.PodResourceClaimStatus) bool { return s.Name == ref.Name })
		if i >= 0 {
			name = ptr.Deref(pod.Status.ResourceClaimStatuses[i].ResourceClaimName, name)
		}
		claim := podClaim{spec: c.templates[objectName{pod.Namespace, ptr.Deref(ref.ResourceClaimTemplateName, "")}]}
		if object := c.claims[objectName{pod.Namespace, name}]; object != nil {
			claim = podClaim{object, &object.Spec}
		}
		all = append(all, claim)
	}
	return all
}

func (k podClaim) isAllocated() bool { return k.object != nil && k.object.Status.Allocation != nil }

// extendedClaim returns the allocated claim that the scheduler made for a pod's requests by resource name, or nil.
func (c *counter) extendedClaim(pod *corev1.Pod) *resourcev1.ResourceClaim {
	status := pod.Status.ExtendedResourceClaimStatus
	if status == nil {
		return nil
	}
	claim := c.claims[objectName{pod.Namespace, status.ResourceClaimName}]
	if claim == nil || claim.Status.Allocation == nil {
		return nil
	}
	return claim
}

func (c *counter) countBound(pod *corev1.Pod, node *Node) {
	extended := c.extendedClaim(pod)
	if extended != nil {
		c.users[extended] = append(c.users[extended], pod)
	}
	for _, ask := range c.requests(pod) {
		if class := c.classOf[ask.Resource]; class != "" && !site.IsPluginResource(ask.Resource) && extended == nil {
			c.unpublishedStock(node, class)
		}
		isByDRA := c.classOf[ask.Resource] != "" && node.Allocation.Advertised.Plugin[ask.Resource] == 0 && node.has(c.byClass(ask))
		switch {
		case isByDRA && extended == nil:
			node.take(c.byClass(ask), pod)
		case !isByDRA && site.IsPluginResource(ask.Resource):
			stock := node.pluginStock(ask.Resource)
			stock.Holdings = append(stock.Holdings, Holding{Namespace: pod.Namespace, Pods: []*corev1.Pod{pod}, Count: ask.Count})
		}
	}
	isCounted := true
	for _, claim := range c.claimsOf(pod) {
		switch {
		case claim.isAllocated():
			c.users[claim.object] = append(c.users[claim.object], pod)
		case claim.spec == nil:
			isCounted = false
		default:
			for _, ask := range c.asksOf(claim.spec) {
				node.take(ask, pod)
			}
		}
	}
	if !isCounted {
		c.Uncounted = append(c.Uncounted, pod)
	}
}

// byClass returns a request by resource name as the claim that the scheduler makes of it.
func (c *counter) byClass(a Ask) Ask {
	a.Class = c.classOf[a.Resource]
	return a
}

func (n *Node) has(a Ask) bool {
	return slices.ContainsFunc(n.Stocks, func(s *Stock) bool { return s.Serves(a) })
}

// take charges a pod for devices whose allocation the input does not show: to the first Stocks that have them free.
func (n *Node) take(a Ask, pod *corev1.Pod) {
	serving := slices.DeleteFunc(slices.Clone(n.Stocks), func(s *Stock) bool { return !s.Serves(a) })
	for i, s := range serving {
		count := a.Count
		if i < len(serving)-1 {
			count = min(count, s.Free())
		}
		if count > 0 {
			s.Holdings = append(s.Holdings, Holding{Namespace: pod.Namespace, Pods: []*corev1.Pod{pod}, Count: count})
		}
		a.Count -= count
	}
}

func (c *counter) countPending(pod *corev1.Pod) {
	var asks []Ask
	if c.extendedClaim(pod) == nil {
		asks = c.requests(pod)
	}
	for _, ask := range asks {
		if class, isImplicit := strings.CutPrefix(ask.Resource, resourcev1.ResourceDeviceClassPrefix); isImplicit {
			c.totalUnder(ask.Resource, class)
		}
	}
	isCounted := true
	for _, claim := range c.claimsOf(pod) {
		if claim.isAllocated() || claim.object != nil && c.asked[claim.object] {
			continue
		}
		if claim.spec == nil {
			isCounted = false
			continue
		}
		c.asked[claim.object] = true
		asks = append(asks, c.asksOf(claim.spec)...)
	}
	for i, ask := range asks {
		if ask.Class != "" {
			asks[i].Resource = c.resourceOf(ask)
		}
	}
	if len(asks) > 0 {
		c.Pending = append(c.Pending, Waiting{Pod: pod, Asks: asks})
	}
	if !isCounted {
		c.Uncounted = append(c.Uncounted, pod)
	}
}

// asksOf returns a claim's requests for GPUs, without their Resource.
func (c *counter) asksOf(claim *resourcev1.ResourceClaimSpec) []Ask {
	var asks []Ask
	for _, r := range claim.Devices.Requests {
		e := r.Exactly
		if len(r.FirstAvailable) > 0 {
			first := r.FirstAvailable[0]
			e = &resourcev1.ExactDeviceRequest{
				DeviceClassName: first.DeviceClassName, Selectors: first.Selectors, AllocationMode: first.AllocationMode, Count: first.Count,
			}
		}
		if e == nil || ptr.Deref(e.AdminAccess, false) || !c.isOfGPUs(e.DeviceClassName) {
			continue
		}
		ask := Ask{Class: e.DeviceClassName, Count: int(min(max(e.Count, 1), mostAsked))}
		ask.Open = len(r.FirstAvailable) > 1 || e.AllocationMode == resourcev1.DeviceAllocationModeAll
		for _, s := range e.Selectors {
			if s.CEL != nil {
				ask.Selectors = append(ask.Selectors, s.CEL.Expression)
			}
		}
		asks = append(asks, ask)
	}
	return asks
}

// isOfGPUs goes by the name where the cluster has no such class.
func (c *counter) isOfGPUs(class string) bool {
	_, known := c.classes[class]
	return known || class == site.DRADriverName || class == "mig.nvidia.com"
}

// resourceOf names a claim's Ask after the devices that it selects, if they all have one name, and else after its class.
func (c *counter) resourceOf(a Ask) string {
	key := strings.Join(append([]string{a.Class}, a.Selectors...), "\n")
	if name, cached := c.resources[key]; cached {
		return name
	}
	name := c.classes[a.Class].Resource.Value
	if name == "" {
		name = c.commonName(a)
	}
	if name == "" {
		name = implicitResource(a.Class)
		c.totalUnder(name, a.Class)
	}
	c.resources[key] = name
	return name
}

func (c *counter) commonName(a Ask) (common string) {
	for s := range c.Stocks(a) {
		if common != "" && common != s.Names[0] {
			return ""
		}
		common = s.Names[0]
	}
	return common
}

// totalUnder gives all devices of a class one more name, so that what is pending under it stands beside what is free.
func (c *counter) totalUnder(name, class string) {
	for _, n := range c.Nodes {
		for _, s := range n.Stocks {
			if s.Serves(Ask{Class: class}) && !slices.Contains(s.Names, name) {
				s.Names = append(s.Names, name)
			}
		}
	}
}

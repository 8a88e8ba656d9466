// Package capacity works out who holds a cluster's devices today, and which devices its pending pods ask for.
// It counts requests for extended resources and DRA claims alike.
package capacity

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// Usage is the use of a cluster's devices.
type Usage struct {
	// Nodes are the GPU nodes, sorted by name.
	Nodes []*Node
	// Pending are the pods that have no node and still need devices, in the order of the input.
	Pending []Waiting
	// Uncounted are the pods with a claim that the input does not show.
	Uncounted []*corev1.Pod
	// Suspended are the Jobs that ask for devices, and have no pods until a queue or a user lets them start.
	Suspended []string

	site   *site.Site
	byName map[string]*Node
}

// A Node is one GPU node's devices.
type Node struct {
	*site.Node
	// Allocation is that of the node's group.
	Allocation *allocation.Node
	Stocks     []*Stock

	// hasUnpublished is set if pods have DRA devices of a kind that the input does not show the node to have.
	hasUnpublished bool
}

// A Stock is a node's devices of one kind. Each replica of a shared device counts as one.
type Stock struct {
	Node *Node
	// Device says what kind it is. Its Count is the predicted one.
	Device allocation.Device
	// Names are the resources under which it is totalled. A DeviceClass is named by its implicit extended resource.
	Names []string
	// DRA is set if the DRA driver advertises it.
	DRA bool
	// Advertised is how many the node offers today.
	Advertised int
	// Blocked are those that are not allocated, but overlap devices that are. Only dynamic MIG has any.
	Blocked  int
	Holdings []Holding
}

// A Holding is devices of one Stock that are taken together.
type Holding struct {
	Namespace string
	// Pods are the pod that requested the devices, or the running pods that share the Claim. An allocated claim may have none.
	Pods []*corev1.Pod
	// Claim is nil for a device plugin's devices.
	Claim *resourcev1.ResourceClaim
	Count int
}

// A Waiting is a pending pod and the devices that it asks for.
type Waiting struct {
	Pod  *corev1.Pod
	Asks []Ask
}

// An Ask is a number of devices that a pod needs on one node.
type Ask struct {
	// Resource is the name under which it is totalled: the resource that the pod requests, or that of the devices which its claim selects.
	Resource string
	Count    int
	// Class and Selectors are a claim's. Class is empty for a request by resource name.
	Class     string
	Selectors []string
	// Open is set if the claim has alternatives, or asks for all devices. The Ask is then the first alternative, or one device.
	Open bool
}

// Of returns the use of an observed cluster's devices, or nil if the input does not list its pods.
func Of(observed *allocation.Allocation) *Usage {
	if observed == nil || !observed.Site.HasAll(site.KindPod) {
		return nil
	}
	u := &Usage{site: observed.Site, byName: map[string]*Node{}}
	for _, n := range observed.Site.Nodes {
		if predicted := observed.Node(n.Name); predicted != nil {
			node := &Node{Node: n, Allocation: predicted}
			u.addStocks(node)
			u.Nodes = append(u.Nodes, node)
			u.byName[n.Name] = node
		}
	}
	newCounter(u).count()
	return u
}

// Node returns the named GPU node, or nil.
func (u *Usage) Node(name string) *Node { return u.byName[name] }

func (u *Usage) addStocks(n *Node) {
	advertised := n.Allocation.Advertised
	for _, name := range slices.Sorted(maps.Keys(advertised.Plugin)) {
		n.pluginStock(name).Advertised = advertised.Plugin[name]
	}
	published := advertised.DRA
	if len(published) == 0 && n.Allocation.Advertiser == site.DRA && !u.site.HasAll(site.KindResourceSlice) {
		published = n.Allocation.Expected().DRA
	}
	for _, profile := range slices.Sorted(maps.Keys(published)) {
		u.draStock(n, profile).Advertised = published[profile]
	}
}

// pluginStock returns the node's Stock of a resource. It adds an empty one, since a pod keeps a device that is no longer advertised.
func (n *Node) pluginStock(resource string) *Stock {
	if i := slices.IndexFunc(n.Stocks, func(s *Stock) bool { return !s.DRA && s.Names[0] == resource }); i >= 0 {
		return n.Stocks[i]
	}
	s := &Stock{Node: n, Names: []string{resource}, Device: allocation.Device{Replicas: 1, Resources: []string{resource}}}
	if profile, isMIG := strings.CutPrefix(resource, gpu.MIGResource("")); isMIG {
		s.Device.Profile = strings.TrimSuffix(profile, gpu.SharedResource(""))
	}
	for _, d := range n.Allocation.Devices {
		if n.Allocation.Advertiser != site.DRA && slices.Contains(d.Resources, resource) {
			s.Device = d
		}
	}
	n.Stocks = append(n.Stocks, s)
	return s
}

// draStock is pluginStock for the DRA driver's devices of a MIG profile.
func (u *Usage) draStock(n *Node, profile string) *Stock {
	if i := slices.IndexFunc(n.Stocks, func(s *Stock) bool { return s.DRA && s.Device.Profile == profile }); i >= 0 {
		return n.Stocks[i]
	}
	s := &Stock{Node: n, DRA: true, Device: n.draDevice(u.site, profile)}
	s.Names = u.namesOf(s.Device)
	n.Stocks = append(n.Stocks, s)
	return s
}

func (n *Node) draDevice(s *site.Site, profile string) allocation.Device {
	for _, d := range n.Allocation.Devices {
		if n.Allocation.Advertiser == site.DRA && d.Profile == profile {
			return d
		}
	}
	return allocation.Classify(s.DeviceClasses, n.Allocation.Hardware, profile)
}

// namesOf returns a DRA device's extended resources. Without any, it is totalled under its classes, a fleet's rather than the chart's.
func (u *Usage) namesOf(d allocation.Device) []string {
	if len(d.Resources) > 0 {
		return slices.Clip(d.Resources)
	}
	var all, ours []string
	for _, class := range u.site.DeviceClasses {
		if !slices.Contains(d.DeviceClasses, class.Name) {
			continue
		}
		all = append(all, implicitResource(class.Name))
		if class.Ours {
			ours = append(ours, implicitResource(class.Name))
		}
	}
	switch {
	case len(ours) > 0:
		return ours
	case len(all) > 0:
		return all
	}
	return []string{cmp.Or(d.Profile, "whole GPU") + " (in no DeviceClass)"}
}

func implicitResource(class string) string { return resourcev1.ResourceDeviceClassPrefix + class }

// Used counts the devices that are taken. It exceeds Advertised where a device has failed under a pod.
func (s *Stock) Used() (used int) {
	for _, h := range s.Holdings {
		used += h.Count
	}
	return used
}

// Free counts the devices that are not taken, whether or not the node takes pods.
func (s *Stock) Free() int { return max(s.Advertised-s.Blocked-s.Used(), 0) }

// Closed says why the node takes no new pod for the time being, as in "cordoned", or returns "".
func (n *Node) Closed() string {
	switch {
	case n.Spec.Unschedulable:
		return "cordoned"
	case site.NotReady(n.Node.Node):
		return "not Ready"
	}
	for _, t := range n.Spec.Taints {
		if autoscaler.IsTransient(t) && t.Effect != corev1.TaintEffectPreferNoSchedule {
			return "tainted " + t.Key
		}
	}
	return ""
}

// Serves reports whether the Stock's devices are of a kind that the Ask takes.
func (s *Stock) Serves(a Ask) bool {
	if a.Class == "" {
		return slices.Contains(s.Names, a.Resource)
	}
	return s.DRA && slices.Contains(s.Device.DeviceClasses, a.Class) && (len(a.Selectors) == 0 || s.Device.Matches(a.Selectors) != site.No)
}

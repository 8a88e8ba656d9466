// Package chain follows the programs that lead from a bare node to advertised GPUs, and finds the first
// that is broken. It reads only the statuses of their pods, so it needs no knowledge of the cause.
package chain

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// A Break is the first broken link of a node.
type Break struct {
	Link nvidia.Link
	// What is a clause about the link, and is the same for every node with this cause.
	What string
	// Failed is false if the link may only be starting. Proven is set if it will not recover by itself.
	Failed, Proven bool
	// Evidence quotes the pod's state, or the label that keeps the pod away.
	Evidence diag.Note
	// Fix ends with the kubectl command that shows more, so that no advice is pasted into a shell with it.
	Fix string
}

// Gates reports whether the link can keep a node from advertising its GPUs. The validator's tests cannot.
func (b *Break) Gates() bool {
	return b.Link != nvidia.CUDATestLink && b.Link != nvidia.PluginTestLink && b.Link != nvidia.GPUDiscoveryLink
}

// Scope says which states of which links count as a Break.
type Scope uint8

// The scopes.
const (
	// Everything is for a node that advertises nothing. A pod that is missing, starting or waiting counts.
	Everything Scope = iota
	// Failures leaves those out.
	Failures
	// Changing is for a node in a MIG change or a driver upgrade, when the links after the MIG manager are meant to be down.
	Changing
)

// A Stack is the pods of one cluster's GPU stack.
type Stack struct {
	site *site.Site
	pods map[place]site.StackPod
	// shown is set if the input has the stack's pods with their statuses.
	shown bool
}

// A place is a link on a node. The node is "" for a link that runs once in a cluster.
type place struct {
	node string
	link nvidia.Link
}

func placeOf(node string, link nvidia.Link) place {
	if link == nvidia.OperatorLink || link == nvidia.DiscoveryMasterLink {
		return place{link: link}
	}
	return place{node, link}
}

// New returns the Stack of an observed Site.
func New(s *site.Site) *Stack {
	st := &Stack{site: s, pods: map[place]site.StackPod{}, shown: s.Cluster.Live && s.HasAll(site.KindPod)}
	for _, p := range s.Cluster.StackPods {
		st.shown = st.shown || len(p.Status.ContainerStatuses)+len(p.Status.InitContainerStatuses) > 0
		at := placeOf(site.NodeOf(p.Pod), nvidia.LinkOf(p.Labels, &p.Spec))
		if other, found := st.pods[at]; !found || supersedes(p.Pod, other.Pod, at) {
			st.pods[at] = p
		}
	}
	return st
}

// supersedes reports whether p says more about a link than the other pod does.
func supersedes(p, other *corev1.Pod, at place) bool {
	if gone(p) != gone(other) {
		return gone(other)
	}
	if at.node == "" && site.PodReady(p) != site.PodReady(other) {
		return site.PodReady(p) // One replica of a Deployment is enough.
	}
	return other.CreationTimestamp.Before(&p.CreationTimestamp)
}

func gone(p *corev1.Pod) bool { return p.DeletionTimestamp != nil || site.Finished(p) }

// Shown reports whether the input has the stack's pods with their statuses.
func (st *Stack) Shown() bool { return st.shown }

// Log returns the command that shows the log of the link's pod on the node, or "" if the input has no such pod.
func (st *Stack) Log(node string, link nvidia.Link) string {
	p, found := st.pods[placeOf(node, link)]
	if !found {
		return ""
	}
	if s := stateOf(p.Pod, link); s.command != "" {
		return s.command
	}
	return logs(p.Pod, nvidia.MainContainer(link, &p.Spec))
}

// Advertiser returns the link that advertises the node's GPUs, by the pod that the node has, or "".
func (st *Stack) Advertiser(node string) nvidia.Link {
	for _, link := range []nvidia.Link{nvidia.PluginLink, nvidia.DRALink} {
		if _, found := st.pods[place{node, link}]; found {
			return link
		}
	}
	return ""
}

// Failure returns the first of the links whose pod fails on the node, or nil.
func (st *Stack) Failure(node string, links ...nvidia.Link) *Break {
	for _, link := range links {
		p, found := st.pods[placeOf(node, link)]
		if !found {
			continue
		}
		if s := stateOf(p.Pod, link); s.phase == failing {
			return breakAt(link, p, s)
		}
	}
	return nil
}

// Unstarted returns the Break of a link whose pod on the node has not got as far as starting a container, or nil.
func (st *Stack) Unstarted(node string, link nvidia.Link) *Break {
	p, found := st.pods[placeOf(node, link)]
	if !found {
		return nil
	}
	s := stateOf(p.Pod, link)
	if s.phase != unstarted {
		return nil
	}
	return breakAt(link, p, s)
}

// Follow returns the first broken link on one node of the group n, or nil.
func (st *Stack) Follow(n *allocation.Node, node *site.Node, scope Scope) *Break {
	if !st.shown {
		return nil
	}
	w := walk{Stack: st, group: n, node: node}
	if st.site.Operator != nil && !n.Discovered() && st.Advertiser(node.Name) == "" {
		return st.Failure(node.Name, nvidia.DiscoveryWorkerLink, nvidia.DiscoveryMasterLink)
	}
	// suspect is a link that is not ready, but that cannot explain the failure of a later one.
	var suspect *Break
	for _, link := range w.links(scope) {
		b, blocks := w.examine(link, scope)
		if b == nil {
			continue
		}
		if b.Failed || blocks && scope == Everything {
			return b
		}
		if blocks {
			return nil // Whatever fails after a link that is starting may fail only for that reason.
		}
		if suspect == nil && scope == Everything {
			suspect = b
		}
	}
	if suspect == nil && scope != Changing {
		return w.lateValidation()
	}
	return suspect
}

// A walk follows the chain on one node.
type walk struct {
	*Stack
	group *allocation.Node
	node  *site.Node
}

func (w walk) pod(link nvidia.Link) (site.StackPod, bool) {
	p, found := w.pods[placeOf(w.node.Name, link)]
	return p, found
}

// links returns the node's links, each after those that it needs.
func (w walk) links(scope Scope) []nvidia.Link {
	links := []nvidia.Link{nvidia.DriverLink, nvidia.ToolkitLink, nvidia.ValidatorLink}
	// A MIG manager that has done its work is not why a node advertises nothing.
	if w.group.Labels[site.LabelMIGState] != "success" || w.group.Serving() || scope == Changing {
		links = append(links, nvidia.MIGManagerLink)
	}
	if scope == Changing {
		return links
	}
	// GPU Feature Discovery sets the label that starts the MPS control daemon, for which the plugin waits.
	if slices.ContainsFunc(w.group.Devices, func(d allocation.Device) bool { return d.Sharing == site.MPS }) {
		links = append(links, nvidia.GPUDiscoveryLink)
	}
	links = append(links, nvidia.MPSLink, nvidia.PluginLink, nvidia.DRALink)
	// A validator that has passed may leave behind the pod of a test that failed earlier.
	if validator, found := w.pod(nvidia.ValidatorLink); !found || !site.PodReady(validator.Pod) {
		links = append(links, nvidia.CUDATestLink, nvidia.PluginTestLink)
	}
	return append(links, nvidia.GPUDiscoveryLink)
}

// examine returns what is wrong with a link, or nil. blocks is set if the later links cannot work until it does.
func (w walk) examine(link nvidia.Link, scope Scope) (b *Break, blocks bool) {
	blocks = link == nvidia.DriverLink || link == nvidia.ToolkitLink || link == nvidia.ValidatorLink
	p, found := w.pod(link)
	if !found && scope != Everything {
		return nil, false
	}
	if !found {
		// An advertiser that has started is past waiting, and the input may just lack the pod.
		advertiser, has := w.pod(w.Advertiser(w.node.Name))
		started := has && advertiser.Status.Phase == corev1.PodRunning
		return w.missing(link), blocks && !started
	}
	s := stateOf(p.Pod, link)
	if s.phase == ready || isLate(link, s) {
		return nil, false
	}
	if s.phase == waiting {
		return w.awaited(link, p, s), blocks
	}
	b = breakAt(link, p, s)
	w.addKnownCause(b, p, s)
	if !b.Failed && !b.Gates() {
		return nil, false
	}
	return b, blocks
}

// isLate reports whether the validator has got as far as the checks that nothing else waits for.
func isLate(link nvidia.Link, s state) bool {
	awaited := link.Awaits(s.container)
	return awaited == nvidia.CUDATestLink || awaited == nvidia.PluginLink
}

// lateValidation returns the failure of one of the validator's last checks, which no other pod explains.
func (w walk) lateValidation() *Break {
	b := w.Failure(w.node.Name, nvidia.ValidatorLink)
	if b == nil {
		return nil
	}
	p, _ := w.pod(nvidia.ValidatorLink)
	s := stateOf(p.Pod, nvidia.ValidatorLink)
	b.Link = nvidia.PluginTestLink
	if nvidia.ValidatorLink.Awaits(s.container) == nvidia.CUDATestLink {
		b.Link = nvidia.CUDATestLink
	} else if !w.group.Serving() {
		return nil // The check only waits for the plugin to advertise.
	}
	w.addKnownCause(b, p, s)
	return b
}

func breakAt(link nvidia.Link, p site.StackPod, s state) *Break {
	b := &Break{Link: link, What: s.what, Failed: s.phase == failing, Proven: s.proven, Evidence: evidence(p, s), Fix: "run " + s.command}
	if !b.Failed {
		b.Fix = "if it lasts, " + b.Fix
	}
	return b
}

func evidence(p site.StackPod, s state) diag.Note {
	return diag.Notef(p.Pos, "pod %s: %s", podName(p.Pod), s.detail)
}

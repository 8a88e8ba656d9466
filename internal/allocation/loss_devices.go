package allocation

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// Unhealthy returns, by name, the nodes of an observed Allocation that have a GPU which their advertiser omits.
func (a *Allocation) Unhealthy() map[string]Loss {
	restarting := restartingAdvertisers(a.Site.Cluster.Pods)
	losses := map[string]Loss{}
	for _, seen := range a.Site.Nodes {
		n := a.Node(seen.Name)
		if n == nil || seen.Annotations[site.AnnotationJournal] != "" {
			continue
		}
		evidence := unhealthyDevices(seen)
		if evidence.Message == "" && n.isStable(seen) && (n.Serving() || !restarting[seen.Name] && n.hasAdvertised(a.Site, seen)) {
			evidence = n.missingGPUs(seen)
		}
		if evidence.Message != "" {
			losses[seen.Name] = Loss{Evidence: evidence}
		}
	}
	return losses
}

// unhealthyDevices finds devices that are in the node's capacity and not in its allocatable. An
// allocatable of 0 proves nothing, since a stopped plugin also leaves 0.
func unhealthyDevices(n *site.Node) diag.Note {
	healthy := site.PluginResources(n.Node)
	for _, name := range slices.Sorted(maps.Keys(healthy)) {
		if capacity := n.Status.Capacity[corev1.ResourceName(name)]; capacity.Value() > int64(healthy[name]) {
			return diag.Notef(n.Pos, "it advertises %d of %d %s", healthy[name], capacity.Value(), name)
		}
	}
	return diag.Note{}
}

// restartingAdvertisers returns the nodes on which an advertiser's pod is starting or stopping.
func restartingAdvertisers(pods []*corev1.Pod) map[string]bool {
	nodes := map[string]bool{}
	for _, p := range pods {
		advertiser := strings.Contains(p.Name, "device-plugin") || strings.Contains(p.Name, "kubelet-plugin")
		if advertiser && (p.Status.Phase == corev1.PodPending || p.DeletionTimestamp != nil) {
			nodes[p.Spec.NodeName] = true
		}
	}
	return nodes
}

// isStable reports whether nothing but a lost GPU could explain missing devices: the node is
// not NotReady, misconfigured, or in a MIG change or a driver upgrade.
func (n *Node) isStable(seen *site.Node) bool {
	migState := cmp.Or(n.Labels[site.LabelMIGState], "success")
	misconfigured := len(n.Obstacles) > 0 || n.Config != nil && len(n.Config.Problems) > 0
	return !site.NotReady(seen.Node) && migState == "success" && site.UpgradeState(n.Labels) == "" && len(n.Paused()) == 0 && !misconfigured
}

// hasAdvertised reports whether the node has advertised devices before. It is false for a
// node that has yet to begin, or whose devices were not read.
func (n *Node) hasAdvertised(s *site.Site, seen *site.Node) bool {
	if n.Advertiser == site.NoAdvertiser && (s.Operator != nil || n.Labels[site.LabelDeployPlugin] == "false") {
		return false
	}
	if n.Advertiser == site.DRA {
		return s.HasAll(site.KindResourceSlice) && (len(seen.ResourceSlices) > 0 || n.Labels[site.LabelPool] != "")
	}
	for name := range seen.Status.Allocatable {
		if site.IsPluginResource(string(name)) {
			return true
		}
	}
	return false
}

// missingGPUs returns evidence if the devices that the node lacks are exactly those of one GPU, or of a few.
func (n *Node) missingGPUs(seen *site.Node) diag.Note {
	perGPU := n.devicesPerGPU()
	advertised := n.advertised()
	expected := map[string]int{}
	for _, devices := range perGPU {
		for name, count := range devices {
			expected[name] += count
		}
	}
	left := maps.Clone(expected)
	lost := 0
	for _, devices := range perGPU {
		if !lacksAll(advertised, left, devices) {
			continue
		}
		lost++
		for name, count := range devices {
			left[name] -= count
		}
	}
	maps.DeleteFunc(left, func(_ string, count int) bool { return count == 0 })
	if !maps.Equal(left, advertised) || !PlausibleLoss(len(perGPU)-lost, len(perGPU)) {
		return diag.Note{}
	}
	names := slices.Sorted(maps.Keys(expected))
	name := names[slices.IndexFunc(names, func(name string) bool { return advertised[name] < expected[name] })]
	return diag.Notef(seen.Pos, "it advertises %d of %d %s", advertised[name], expected[name], name)
}

// lacksAll reports whether advertised is short of expected by all of one GPU's devices.
func lacksAll(advertised, expected, devices map[string]int) bool {
	for name, count := range devices {
		if expected[name]-advertised[name] < count {
			return false
		}
	}
	return len(devices) > 0
}

// draDevices returns a name for the DRA devices of a profile, which have no resource name of their own.
func draDevices(profile string) string { return cmp.Or(profile, "whole") + " DRA devices" }

func (n *Node) advertised() map[string]int {
	devices := map[string]int{}
	maps.Copy(devices, n.Advertised.Plugin)
	for profile, count := range n.Advertised.DRA {
		devices[draDevices(profile)] = count
	}
	return devices
}

// devicesPerGPU returns the devices that each GPU should contribute, keyed as in advertised, or nil if they are unknown.
func (n *Node) devicesPerGPU() []map[string]int {
	if !n.Predicted {
		return n.devicesPerWholeGPU()
	}
	perGPU := make([]map[string]int, len(n.GPUs))
	for i, g := range n.GPUs {
		perGPU[i] = map[string]int{}
		for _, d := range n.Devices {
			count := g.Geometry[d.Profile]
			if g.Geometry == nil && d.Profile == "" {
				count = 1
			}
			if count == 0 {
				continue
			}
			if n.Advertiser == site.DRA {
				perGPU[i][draDevices(d.Profile)] = count
				continue
			}
			// A plugin that still runs an older config may advertise fewer replicas without having lost a GPU.
			if replicas := n.labelledReplicas(d.Resources[0]); replicas > 0 && replicas != d.Replicas {
				return nil
			}
			perGPU[i][d.Resources[0]] += count * d.Replicas
		}
	}
	return perGPU
}

// devicesPerWholeGPU relies on GPU Feature Discovery's labels, for input that lacks the operator's settings.
func (n *Node) devicesPerWholeGPU() []map[string]int {
	if !n.Hardware.GeometryKnown || n.Hardware.Geometry != nil {
		return nil
	}
	devices := map[string]int{gpu.Resource: max(n.labelledReplicas(gpu.Resource), 1)}
	if shared := gpu.SharedResource(gpu.Resource); n.Advertised.Plugin[shared] > 0 {
		devices = map[string]int{shared: n.labelledReplicas(shared)}
	}
	if len(n.Advertised.DRA) > 0 {
		devices = map[string]int{draDevices(""): 1}
	}
	return slices.Repeat([]map[string]int{devices}, n.Hardware.GPUs)
}

// labelledReplicas returns the replicas in GPU Feature Discovery's label, or 0 if there is no such label.
func (n *Node) labelledReplicas(resource string) int {
	replicas, _ := strconv.Atoi(n.Labels[strings.TrimSuffix(resource, gpu.SharedResource(""))+".replicas"])
	return max(replicas, 0)
}

// AsAdvertised returns the prediction without the devices that the node leaves out today.
func (n *Node) AsAdvertised() *Node {
	actual := *n
	actual.Devices = nil
	for _, d := range n.Devices {
		if n.Advertiser == site.DRA {
			d.Count = n.Advertised.DRA[d.Profile]
		} else {
			d.Count = min(d.Count, n.Advertised.Plugin[d.Resources[0]]/d.Replicas)
		}
		if d.Count > 0 {
			actual.Devices = append(actual.Devices, d)
		}
	}
	return &actual
}

package adopt

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
)

// A shape is everything that a pool declares about its nodes.
type shape struct {
	model      *gpu.Model
	gpus       int
	advertiser site.Advertiser
	partitions []partition
	sharing    sharing
	// platform stands for partitions and sharing where the platform does them.
	platform site.PlatformGPUs
	taints   []corev1.Taint
}

// A partition gives some GPUs a MIG geometry. Nil devices means all of the node's GPUs.
type partition struct {
	devices  []int
	geometry gpu.Geometry
}

// sharing is a pool's sharing block. The zero value means no sharing.
type sharing struct {
	strategy site.SharingStrategy
	replicas int
	rename   bool
}

// key returns the same string for equal shapes.
func (s shape) key() string {
	var taints []string
	for _, t := range s.taints {
		taints = append(taints, t.ToString())
	}
	return fmt.Sprintf("%s %d %s %v %v %s %q", s.model.ID, s.gpus, s.advertiser, s.partitions, s.sharing, s.platform, taints)
}

// shapeOf returns the shape of a group's nodes, or says why no pool can describe them.
func (d *draft) shapeOf(n *allocation.Node) (s shape, why string) {
	why = cmp.Or(d.advertiserProblem(n), hardwareProblem(n), obstacleProblem(n))
	if why != "" {
		return shape{}, why
	}
	s = shape{model: d.modelOf(n), gpus: n.Hardware.GPUs, advertiser: n.Advertiser, taints: ownTaints(n)}
	if n.Advertiser == site.External {
		s.platform = n.Hardware.Platform
		return s, platformProblem(n)
	}
	s.partitions, why = geometriesOf(n)
	if why == "" {
		s.sharing, why = sharingOf(n)
	}
	return s, why
}

func (d *draft) advertiserProblem(n *allocation.Node) string {
	certain := slices.DeleteFunc(slices.Clone(n.Candidates), func(c allocation.Candidate) bool { return c.Runs != site.Yes })
	op := d.operator()
	plugin := n.Plugin()
	switch {
	case len(certain) > 1:
		return "it has two advertisers"
	case len(certain) == 0:
		return "the input shows nothing that advertises its GPUs"
	case op != nil && site.On(op.GPUCluster) == site.Yes:
		return "a GPUCluster runs it, and pools need a ClusterPolicy"
	case plugin != nil && plugin.Runner != site.ByOperator:
		return "its device plugin is " + plugin.Name + ", and pools use the GPU Operator's"
	case n.Advertiser == site.External && !d.profile.external:
		return "the platform advertises its GPUs, and no built-in profile is shown to fit" + d.profile.hint
	case n.Advertiser != site.External && d.profile.external:
		return "the profile " + d.profile.selection + " has the platform advertise every GPU"
	case op == nil && n.Advertiser != site.External && (d.today.Site.HasAll(site.KindDaemonSet) || n.Labels[site.LabelDeployPlugin] == ""):
		return "pools need the GPU Operator, and the input does not show it"
	}
	return ""
}

func hardwareProblem(n *allocation.Node) string {
	hw := n.Hardware
	switch {
	case gpu.BoardLabel(hw.Reported) == "" && (hw.Model == nil || len(n.Names) > 0):
		return "neither its labels nor a ResourceSlice name its GPUs"
	case hw.Model == nil && (len(hw.MIGDevices) > 0 || slices.ContainsFunc(n.GPUs, func(g allocation.GPU) bool { return g.Geometry != nil })):
		return "its GPU, " + gpu.BoardLabel(hw.Reported) + ", is partitioned, and the catalogue lacks its MIG profiles"
	case hw.GPUs == 0:
		return "the input does not show how many GPUs it has"
	}
	return ""
}

// harmless are the obstacles with which a node still advertises its devices.
var harmless = []allocation.Cause{allocation.GPUUnlisted, allocation.EntryUnmatched, allocation.NeverMatches, allocation.SharingUnmatched}

func obstacleProblem(n *allocation.Node) string {
	for _, o := range n.Obstacles {
		if o.Cause == allocation.GeometryUnchecked {
			return o.Detail
		}
		if !slices.Contains(harmless, o.Cause) {
			return "it does not work as it is set: " + o.Detail
		}
	}
	if n.Config != nil && len(n.Config.Problems) > 0 {
		return "it does not work as it is set: " + n.Config.Problems[0].Message
	}
	return ""
}

func platformProblem(n *allocation.Node) string {
	hw := n.Hardware
	p := hw.Platform
	if p.Profile != "" && !hw.GeometryKnown {
		return "the platform partitions its GPUs into " + p.Profile + ", which the catalogue does not have for them"
	}
	units := hw.GPUs * max(hw.Geometry[p.Profile], 1) * max(p.Replicas, 1)
	if !maps.Equal(n.Resources(), map[string]int{gpu.Resource: units}) {
		return "the platform partitions or shares its GPUs, and its labels do not show how"
	}
	return ""
}

func geometriesOf(n *allocation.Node) ([]partition, string) {
	var partitions []partition
	for i, g := range n.GPUs {
		geometry := maps.Clone(g.Geometry)
		maps.DeleteFunc(geometry, func(_ string, count int) bool { return count == 0 })
		switch {
		case !g.Known:
			return nil, "the input does not show how each of its GPUs is partitioned"
		case geometry == nil:
			continue
		case len(geometry) == 0:
			return nil, "it has a GPU in MIG mode with no instance"
		}
		j := slices.IndexFunc(partitions, func(p partition) bool { return maps.Equal(p.geometry, geometry) })
		if j < 0 {
			j = len(partitions)
			partitions = append(partitions, partition{geometry: geometry})
		}
		partitions[j].devices = append(partitions[j].devices, i)
	}
	if len(partitions) == 1 && len(partitions[0].devices) == len(n.GPUs) {
		partitions[0].devices = nil
	}
	return partitions, ""
}

func sharingOf(n *allocation.Node) (sharing, string) {
	if !n.Predicted {
		// GPU Feature Discovery's label can show that nothing is shared, even without the plugin's config.
		replicas := n.Labels[site.LabelGPUReplicas]
		unshared := replicas == "1" || replicas == "0"
		if n.Advertiser == site.DRA || n.Labels[site.LabelPluginConfig] != "" || !unshared {
			return sharing{}, "what it advertises cannot be predicted from the input; give the ClusterPolicy and its ConfigMaps, or --live"
		}
		return sharing{}, ""
	}
	var s sharing
	for i, device := range n.Devices {
		var own sharing
		if device.Sharing != "" {
			own = sharing{device.Sharing, device.Replicas, n.Config.Sharing.Rename}
		}
		if i > 0 && own != s {
			return sharing{}, "config " + n.Config.Key + " shares its kinds of device in different ways, and a pool shares all alike"
		}
		s = own
	}
	if s.strategy == site.MPS && !n.Sharing.FailRequestsGreaterThanOne {
		return sharing{}, "config " + n.Config.Key + " lets a container have several MPS replicas, and a pool does not"
	}
	return s, ""
}

// ownTaints returns the node's taints without Kubernetes' own, such as a node role, which a pool must never remove.
func ownTaints(n *allocation.Node) []corev1.Taint {
	taints := slices.DeleteFunc(slices.Clone(n.Taints), func(t corev1.Taint) bool {
		domain, _, _ := strings.Cut(t.Key, "/")
		return strings.HasSuffix("."+domain, ".kubernetes.io") || strings.HasSuffix("."+domain, ".k8s.io")
	})
	slices.SortFunc(taints, func(a, b corev1.Taint) int { return strings.Compare(a.ToString(), b.ToString()) })
	return taints
}

package allocation

import (
	"maps"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// PoolOf returns the fleet's pool that selects a new node of a template, and whether it does. The pool is nil if none may.
func PoolOf(s *site.Site, t *site.NodeTemplate, shape *site.Shape) (*site.Pool, site.Truth) {
	if s.Fleet == nil || shape.HasGPUs == site.No {
		return nil, site.No
	}
	var possible *site.Pool
	for _, p := range s.Fleet.Pools {
		if len(p.Selector) == 0 {
			continue
		}
		switch selectsLaunched(p, t, shape) {
		case site.Yes:
			return p, site.Yes
		case site.Unknown:
			if possible == nil {
				possible = p
			}
		}
	}
	if possible == nil {
		return nil, site.No
	}
	return possible, site.Unknown
}

func selectsLaunched(p *site.Pool, t *site.NodeTemplate, shape *site.Shape) site.Truth {
	selects := site.Yes
	for key, wanted := range p.Selector {
		value, has := autoscaler.Label(t, shape, key)
		switch {
		case has == site.Unknown && key == site.LabelGPUProduct && shape.Hardware.Model != nil:
			has = site.TruthOf(shape.Hardware.Product.Is(wanted))
		case has == site.Unknown && (key == site.LabelGPUPresent || key == site.LabelPCIPresent):
			has = site.TruthOf(wanted == "true")
		case has == site.Yes:
			has = site.TruthOf(value == wanted)
		}
		selects = selects.And(has)
	}
	return selects
}

// Launched predicts a new node of a template, once it has its pool's labels and the GPU stack has done its work. It
// takes the node to have only the labels that the template shows, even if that is not Complete.
func (a *Allocation) Launched(t *site.NodeTemplate, shape *site.Shape) *Node {
	g := &site.Group{Hardware: shape.Hardware, Labels: map[string]string{}, Taints: t.Taints}
	maps.Copy(g.Labels, shape.Labels)
	for _, r := range t.Requirements {
		if value, has := autoscaler.Label(t, shape, r.Key); has == site.Yes {
			g.Labels[r.Key] = value
		}
	}
	maps.Copy(g.Labels, t.Labels)
	if pool, selects := PoolOf(a.Site, t, shape); selects == site.Yes {
		join(g, pool)
	}
	n := predictGroup(a.Site, g, newClassMatcher(a.Site.DeviceClasses))
	if t.HostPlugin == site.Yes && n.Advertiser == site.NoAdvertiser {
		n.Advertiser = site.External
		n.Candidates = []Candidate{{Advertiser: site.External, Runs: site.Yes, Why: diag.Notef(t.Pos, "the nodes of %s run a device plugin of their own", t)}}
		n.Devices = n.platformDevices()
	}
	if t.HostPlugin == site.Yes && n.Advertiser == site.External {
		n.Predicted = n.Devices != nil && shape.MostDevices <= n.Devices[0].Units()
	}
	if t.HostPlugin == site.Unknown && n.Pool == nil && len(n.Devices) == 0 {
		n.Predicted = false
	}
	if SetUpUnseen(t, n) != "" {
		n.Predicted = false
		n.GPUs = make([]GPU, len(n.GPUs))
	}
	if !n.Predicted {
		n.Devices = nil
	}
	return n
}

// SetUpUnseen says what decides the devices of a template's new node in a way that the input does not show, or returns "".
func SetUpUnseen(t *site.NodeTemplate, n *Node) string {
	external := n.Advertiser == site.External
	switch {
	case t.DividedBy != "" && (external || n.Pool == nil && n.Hardware.Platform.Profile == ""):
		return t.DividedBy + " divides their GPUs"
	case autoscaler.WaitsForController(t) && n.Pool == nil && !external:
		return "gpufleet controller sets them up from its own fleet"
	case t.Unread != "" && n.Pool == nil && len(t.Nodes) == 0 && n.Labels[site.LabelMIGConfig] == "" && n.Labels[site.LabelPluginConfig] == "":
		return t.Unread + " may set them up, and is not read"
	}
	return ""
}

// join gives a group without nodes what its pool gives a node.
func join(g *site.Group, p *site.Pool) {
	g.Pool = p
	for _, key := range []string{site.LabelDRA, site.LabelPluginConfig} {
		delete(g.Labels, key)
	}
	maps.Copy(g.Labels, p.Labels)
	g.Taints = slices.Concat(g.Taints, p.Taints)
	if g.Hardware.Model == nil {
		g.Hardware.Model = p.Model
		g.Hardware.Product = p.Product
	}
}

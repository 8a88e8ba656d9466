package allocation

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// candidates finds every component that advertises the node's GPUs, or may.
func (n *Node) candidates(s *site.Site) []Candidate {
	if why, ok := n.forVirtualMachines(s.Operator); ok {
		return []Candidate{{Advertiser: site.External, Runs: site.Yes, Why: why}}
	}
	var claims []Candidate
	for _, p := range s.Plugins {
		c := Candidate{Advertiser: site.DevicePlugin, Runs: site.On(p.Enabled).And(n.Reaches(p.Placement)), Why: p.Enabled.Note(), Plugin: p}
		if p.Runner == site.ByPlatform {
			c.Advertiser = site.External
		}
		claims = append(claims, c)
	}
	if s.DRA != nil {
		claims = append(claims, Candidate{Advertiser: site.DRA, Runs: site.On(s.DRA.GPUs).And(n.Reaches(s.DRA.Placement)), Why: s.DRA.GPUs.Note()})
	} else if s.Fleet == nil {
		claims = append(claims, n.unseenDRA(s))
	}
	claims = slices.DeleteFunc(claims, func(c Candidate) bool { return c.Runs == site.No })
	if !slices.ContainsFunc(claims, func(c Candidate) bool { return c.Advertiser == site.External }) {
		if c := n.platformPlugin(s); c.Runs != site.No {
			claims = append(claims, c)
		}
	}
	if c := n.unseenPlugin(s); c.Runs != site.No {
		claims = append(claims, c)
	}
	return claims
}

// forVirtualMachines recognises a node whose GPUs go to a sandbox plugin.
func (n *Node) forVirtualMachines(op *site.Operator) (diag.Note, bool) {
	if op == nil || site.On(op.Sandbox) != site.Yes {
		return diag.Note{}, false
	}
	if workload := n.Labels[site.LabelWorkload]; workload != "" {
		return n.LabelNote(site.LabelWorkload), workload != "container"
	}
	return op.DefaultWorkload.Note(), site.Is(op.DefaultWorkload, "container") == site.No
}

// unseenDRA stands for a DRA driver that the input does not mention.
func (n *Node) unseenDRA(s *site.Site) Candidate {
	c := Candidate{Advertiser: site.DRA, Runs: unmentioned(s)}
	if c.Runs == site.Unknown && len(n.Advertised.DRA) > 0 {
		c.Runs = site.Yes
		c.Why = diag.Notef(n.Pos(), "the node has ResourceSlices of %s", site.DRADriverName)
	}
	return c
}

// unseenPlugin stands for a device plugin that the input does not mention. A
// fleet declares all that its pools run.
func (n *Node) unseenPlugin(s *site.Site) Candidate {
	c := Candidate{Advertiser: site.DevicePlugin, Runs: unmentioned(s)}
	serving := len(n.Advertised.Plugin) > 0
	switch {
	case c.Runs == site.No:
	case n.Pool != nil || n.platformPlugin(s).Runs == site.Yes:
		c.Runs = site.No
	case len(s.Plugins) == 0 && serving:
		c.Runs = site.Yes
		c.Why = diag.Notef(n.Pos(), "the node has GPUs in its allocatable")
	case s.Operator == nil:
	case site.On(s.Operator.Driver.Enabled) == site.Yes:
		// A platform that runs a plugin also brings the driver for it.
		c.Runs = site.No
	case n.Seen != nil && (!serving || slices.ContainsFunc(s.Plugins, func(p *site.Plugin) bool { return site.On(p.Enabled) == site.Yes })):
		// Whatever the node publishes is accounted for.
		c.Runs = site.No
	}
	return c
}

func (n *Node) advertiser() site.Advertiser {
	for _, c := range n.Candidates {
		if c.Runs == site.Yes {
			return c.Advertiser
		}
	}
	return site.NoAdvertiser
}

// Advertises reports whether the node's GPUs are advertised in that way.
func (n *Node) Advertises(by site.Advertiser) site.Truth {
	runs := site.No
	for _, c := range n.Candidates {
		if c.Advertiser == by {
			runs = runs.Or(c.Runs)
		}
	}
	return runs
}

// Plugin returns the device plugin of NVIDIA's that runs on the node, or nil.
func (n *Node) Plugin() *site.Plugin {
	for _, c := range n.Candidates {
		if c.Advertiser == site.DevicePlugin && c.Runs == site.Yes && c.Plugin != nil {
			return c.Plugin
		}
	}
	return nil
}

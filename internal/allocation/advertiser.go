package allocation

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// candidates finds every component that advertises the node's GPUs, or may.
func (n *Node) candidates(s *site.Site) []Candidate {
	if why, ok := n.ForVirtualMachines(s.Operator); ok {
		return []Candidate{{Advertiser: site.External, Runs: site.Yes, Why: why}}
	}
	var found []Candidate
	for _, p := range s.Plugins {
		runs := site.On(p.Enabled).And(n.RunsDaemonSet(p.Placement))
		c := Candidate{Advertiser: site.DevicePlugin, Runs: runs, Why: p.Enabled.Note(), Plugin: p}
		if p.Runner == site.ByPlatform {
			c.Advertiser = site.External
		}
		found = append(found, c)
	}
	if s.DRA != nil {
		runs := site.On(s.DRA.GPUs).And(n.RunsDaemonSet(s.DRA.Placement))
		found = append(found, Candidate{Advertiser: site.DRA, Runs: runs, Why: s.DRA.GPUs.Note()})
	} else if s.Fleet == nil {
		found = append(found, n.unmentionedDRA(s))
	}
	found = slices.DeleteFunc(found, func(c Candidate) bool { return c.Runs == site.No })
	if !slices.ContainsFunc(found, func(c Candidate) bool { return c.Advertiser == site.External }) {
		if c := n.platformPlugin(s); c.Runs != site.No {
			found = append(found, c)
		}
	}
	if c := n.unmentionedPlugin(s); c.Runs != site.No {
		found = append(found, c)
	}
	return found
}

// ForVirtualMachines reports whether the operator's sandbox plugin gives the node's GPUs to virtual machines.
func (n *Node) ForVirtualMachines(op *site.Operator) (diag.Note, bool) {
	if op == nil || site.On(op.Sandbox) != site.Yes {
		return diag.Note{}, false
	}
	if workload := n.Labels[site.LabelWorkload]; workload != "" {
		return n.LabelNote(site.LabelWorkload), workload != "container"
	}
	return op.DefaultWorkload.Note(), site.Is(op.DefaultWorkload, "container") == site.No
}

// unmentionedDRA returns the Candidate for a DRA driver that may run although the input does not mention it.
func (n *Node) unmentionedDRA(s *site.Site) Candidate {
	c := Candidate{Advertiser: site.DRA, Runs: unmentioned(s)}
	if c.Runs == site.Unknown && len(n.Advertised.DRA) > 0 {
		c.Runs = site.Yes
		c.Why = diag.Notef(n.Pos(), "the node has ResourceSlices of %s", site.DRADriverName)
	}
	return c
}

// unmentionedPlugin returns the Candidate for a device plugin that may run although the input does not mention
// it. A node in a pool has none, since a fleet declares everything that its pools run.
func (n *Node) unmentionedPlugin(s *site.Site) Candidate {
	c := Candidate{Advertiser: site.DevicePlugin, Runs: unmentioned(s)}
	if c.Runs == site.No {
		return c
	}
	serving := len(n.Advertised.Plugin) > 0
	enabled := func(p *site.Plugin) bool { return site.On(p.Enabled) == site.Yes }
	switch {
	case n.Pool != nil || n.platformPlugin(s).Runs == site.Yes:
		c.Runs = site.No
	case len(s.Plugins) == 0 && serving:
		c.Runs = site.Yes
		c.Why = diag.Notef(n.Pos(), "the node has GPUs in its allocatable")
	case s.Operator == nil:
		return c // Nothing rules the plugin out.
	case site.On(s.Operator.Driver.Enabled) == site.Yes:
		// A platform that ran a plugin would also install the driver, and here the operator installs it.
		c.Runs = site.No
	case n.Seen != nil && (!serving || slices.ContainsFunc(s.Plugins, enabled)):
		// The node advertises nothing, or a known plugin explains what it advertises.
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

// Advertises reports whether that kind of advertiser runs on the node.
func (n *Node) Advertises(by site.Advertiser) site.Truth {
	runs := site.No
	for _, c := range n.Candidates {
		if c.Advertiser == by {
			runs = runs.Or(c.Runs)
		}
	}
	return runs
}

// Plugin returns the NVIDIA device plugin that runs on the node, or nil.
func (n *Node) Plugin() *site.Plugin {
	for _, c := range n.Candidates {
		if c.Advertiser == site.DevicePlugin && c.Runs == site.Yes && c.Plugin != nil {
			return c.Plugin
		}
	}
	return nil
}

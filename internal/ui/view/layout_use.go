package view

import (
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/internal/analysis/capacity"
	"gpufleet.dev/gpufleet/internal/model/site"
)

// A Use says how many replicas of a GPU or a MIG device are taken and free. The input
// does not show which of a node's like devices are taken, so the first ones are.
type Use struct {
	// Known is false without pods, and on a node that is drawn with other devices than it has today.
	Known bool `json:"-"`
	Taken int  `json:"taken"`
	Free  int  `json:"free"`
}

// String returns a word or two, or "" if the use is not known.
func (u Use) String() string {
	switch {
	case !u.Known:
		return ""
	case u.Taken+u.Free == 0:
		return "missing"
	case u.Free == 0:
		return "taken"
	case u.Taken == 0:
		return "free"
	}
	return fmt.Sprintf("%d taken", u.Taken)
}

// Replica returns the Use of one replica, counted from 0.
func (u Use) Replica(i int) Use {
	switch {
	case i < u.Taken:
		return Use{Known: u.Known, Taken: 1}
	case i < u.Taken+u.Free:
		return Use{Known: u.Known, Free: 1}
	}
	return Use{Known: u.Known}
}

// take removes up to that many replicas from u, the taken ones first.
func (u *Use) take(replicas int) Use {
	part := Use{Known: u.Known, Taken: min(u.Taken, replicas)}
	part.Free = min(u.Free, replicas-part.Taken)
	u.Taken -= part.Taken
	u.Free -= part.Free
	return part
}

// AddUse adds today's use to a cluster that is drawn as it is, or as it will be.
func (c *ClusterLayout) AddUse(usage *capacity.Usage, summary *capacity.Summary) {
	c.Summary = summary
	changing := 0
	for i := range c.Nodes {
		n := &c.Nodes[i]
		n.Usage = summary.Nodes[n.Name]
		if today := usage.Node(n.Name); today != nil && !n.mark(today) && len(today.Stocks) > 0 {
			changing++
		}
	}
	if changing > 0 {
		summary.Unseen = append(summary.Unseen, fmt.Sprintf("the totals are today's, and %d of the nodes are drawn with other devices than they have today", changing))
	}
}

// mark sets the Use of each GPU and MIG device. It reports false, and sets none, if today's devices are others.
func (n *NodeLayout) mark(today *capacity.Node) bool {
	left := map[string]*Use{}
	replicas := map[string]int{}
	for _, d := range n.Devices {
		i := slices.IndexFunc(today.Stocks, func(s *capacity.Stock) bool {
			isSame := s.Device.Profile == d.Profile && s.Device.Units() == d.Count && s.Device.Replicas == d.Replicas
			return isSame && s.DRA == (n.Advertiser == site.DRA)
		})
		if i < 0 {
			return false
		}
		left[d.Profile] = &Use{Known: true, Taken: today.Stocks[i].Used(), Free: today.Stocks[i].Free()}
		replicas[d.Profile] = d.Replicas
	}
	// Identical nodes share these.
	n.Devices = slices.Clone(n.Devices)
	n.GPUs = slices.Clone(n.GPUs)
	for i, d := range n.Devices {
		n.Devices[i].Use = *left[d.Profile]
	}
	take := func(profile string) Use {
		if left[profile] == nil {
			return Use{}
		}
		return left[profile].take(replicas[profile])
	}
	for i := range n.GPUs {
		g := &n.GPUs[i]
		if g.Mode == "whole" {
			g.Use = take("")
		}
		g.MIGDevices = slices.Clone(g.MIGDevices)
		for j, d := range g.MIGDevices {
			g.MIGDevices[j].Use = take(d.Profile)
		}
	}
	return len(n.Devices) > 0
}

// withoutUse returns the node as it is drawn when there are no pods.
func (n NodeLayout) withoutUse() NodeLayout {
	n.Devices = slices.Clone(n.Devices)
	for i := range n.Devices {
		n.Devices[i].Use = Use{}
	}
	n.GPUs = slices.Clone(n.GPUs)
	for i, g := range n.GPUs {
		n.GPUs[i] = GPULayout{Mode: g.Mode, MIGDevices: slices.Clone(g.MIGDevices)}
		for j := range g.MIGDevices {
			n.GPUs[i].MIGDevices[j].Use = Use{}
		}
	}
	return n
}

package view

import (
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/internal/analysis/capacity"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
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
		today := usage.Node(n.Name)
		if today == nil {
			continue
		}
		n.Holders = today.Holders()
		n.Closed = today.Closed()
		if !n.mark(today) && len(today.Stocks) > 0 {
			changing++
		}
	}
	if changing > 0 {
		summary.Unseen = append(summary.Unseen, "the totals are today's, and the picture has other devices on "+diag.Count(changing, "node"))
	}
}

// mark sets the Use of the node's devices. It reports false, and sets none, if today's devices are others.
func (n *NodeLayout) mark(today *capacity.Node) bool {
	devices := slices.Clone(n.Devices) // Identical nodes share them.
	for i, d := range devices {
		j := slices.IndexFunc(today.Stocks, func(s *capacity.Stock) bool { return n.advertises(d, s) })
		if j < 0 {
			return false
		}
		devices[i].Use = Use{Known: true, Taken: today.Stocks[j].Used(), Free: today.Stocks[j].Free()}
	}
	n.Devices = devices
	n.GPUs = cloneGPUs(n.GPUs)
	for _, d := range devices {
		// Where the input does not show how GPUs are cut or shared, the devices cannot be placed on them.
		if uses := n.usesOf(d.Profile); len(uses)*d.Replicas == d.Count {
			for _, use := range uses {
				*use = d.Use.take(d.Replicas)
			}
		}
	}
	return len(devices) > 0
}

// advertises reports whether a drawn kind of device is what the node has today as a Stock.
func (n *NodeLayout) advertises(d DeviceLayout, s *capacity.Stock) bool {
	isSameCount := s.Device.Units() == d.Count || s.Advertised == d.Count
	if s.DRA {
		return n.Advertiser == site.DRA && s.Device.Profile == d.Profile && isSameCount
	}
	return n.Advertiser != site.DRA && slices.Contains(d.Resources, s.Names[0]) && isSameCount
}

// usesOf returns the Use of each MIG device of a profile, or of each whole GPU.
func (n *NodeLayout) usesOf(profile string) (uses []*Use) {
	for i, g := range n.GPUs {
		if g.Mode == "whole" && profile == "" {
			uses = append(uses, &n.GPUs[i].Use)
		}
		for j, d := range g.MIGDevices {
			if d.Profile == profile {
				uses = append(uses, &g.MIGDevices[j].Use)
			}
		}
	}
	return uses
}

// cloneGPUs returns a deep copy, in which no Use is known.
func cloneGPUs(gpus []GPULayout) []GPULayout {
	clone := make([]GPULayout, len(gpus))
	for i, g := range gpus {
		clone[i] = GPULayout{Mode: g.Mode, MIGDevices: slices.Clone(g.MIGDevices)}
		for j := range g.MIGDevices {
			clone[i].MIGDevices[j].Use = Use{}
		}
	}
	return clone
}

// withoutUse returns the node as it is drawn when there are no pods.
func (n NodeLayout) withoutUse() NodeLayout {
	n.Devices = slices.Clone(n.Devices)
	for i := range n.Devices {
		n.Devices[i].Use = Use{}
	}
	n.GPUs = cloneGPUs(n.GPUs)
	return n
}

package report

import (
	"cmp"
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

const (
	// On a node with more than mostGPUsApart GPUs, identical neighbours are drawn as one stack.
	mostGPUsApart = 4
	// More replicas than these are too narrow to draw, and are only counted.
	mostReplicasOfGPU       = 48
	mostReplicasOfMIGDevice = 8
)

// A picture is one node's GPUs, and the devices that are advertised for them.
type picture struct {
	view.NodeLayout
	Stacks []stack
	Offers []offer
}

// An offer is a node's devices of one kind.
type offer struct {
	view.DeviceLayout
	Mark *mark
}

// A stack is one GPU, or a range of identical GPUs.
type stack struct {
	First, Last int
	Places      []place
}

// A place is a range of a GPU's memory, Size memory slices wide. An unused place has no parts.
type place struct {
	Size  int
	Parts []part
}

// A part is a whole GPU, a MIG device, or a note in place of one.
type part struct {
	Label, Hint string
	// Mark is nil if the part is not advertised.
	Mark *mark
	// Replicas is how many segments the part is drawn with.
	Replicas int
	Use      view.Use
}

// Segments returns the CSS class of each segment: whether it is taken, where that is known.
func (p part) Segments() []string {
	classes := make([]string, p.Replicas)
	for i := range classes {
		isTaken := p.Use.Replica(i).Free == 0
		if p.Replicas == 1 {
			isTaken = p.Use.Free == 0
		}
		if p.Use.Known && isTaken {
			classes[i] = "taken"
		}
	}
	return classes
}

func (r *Report) draw(c *cluster, n view.NodeLayout) *picture {
	p := &picture{NodeLayout: n}
	for _, d := range n.Devices {
		m := r.legend.mark(d)
		p.Offers = append(p.Offers, offer{d, m})
		for _, name := range n.TotalledAs(d) {
			c.marks[name] = appendNew(c.marks[name], m)
		}
	}
	for _, run := range n.Runs() {
		places := p.places(run.GPULayout)
		if len(n.GPUs) > mostGPUsApart {
			p.Stacks = append(p.Stacks, stack{run.First, run.Last, places})
			continue
		}
		for i := run.First; i <= run.Last; i++ {
			p.Stacks = append(p.Stacks, stack{i, i, places})
		}
	}
	return p
}

func (p *picture) places(g view.GPULayout) []place {
	model := p.Hardware
	all := func(parts ...part) []place { return []place{{1, parts}} }
	switch {
	case g.Mode == "unknown":
		return all(part{Label: "geometry unknown"})
	case g.Mode == "whole":
		return all(p.whole(model, g.Use))
	case len(g.MIGDevices) == 0:
		return all(part{Label: "MIG on, no instances"})
	}
	var places []place
	for _, at := range g.Places(model) {
		where := fmt.Sprintf("memory slices %d to %d of %d", at.Start, at.Start+at.Size-1, model.MemorySlices)
		if at.Size == 1 {
			where = fmt.Sprintf("memory slice %d of %d", at.Start, model.MemorySlices)
		}
		places = append(places, place{at.Size, p.migParts(at.Devices, where)})
	}
	if places != nil {
		return places
	}
	return all(append(p.migParts(g.MIGDevices, "place unknown"), part{Label: "not to scale"})...)
}

func (p *picture) whole(model *gpu.Model, use view.Use) part {
	whole := part{Label: "whole", Use: use}
	if model != nil && model.MemoryGB > 0 {
		whole.Label = fmt.Sprintf("whole, %d GB", model.MemoryGB)
	}
	o := p.offerOf("")
	if o.Sharing != "" {
		whole.Label += ", in " + o.SharedAs()
	}
	return o.annotate(whole, whole.Label, mostReplicasOfGPU)
}

func (p *picture) migParts(devices []view.MIGDeviceLayout, where string) []part {
	var parts []part
	for _, d := range devices {
		o := p.offerOf(d.Profile)
		hint := d.Profile + ", " + where
		if o.Sharing != "" {
			hint += ", in " + o.SharedAs()
		}
		parts = append(parts, o.annotate(part{Label: d.Profile, Use: d.Use}, hint, mostReplicasOfMIGDevice))
	}
	return parts
}

// offerOf returns the offer for a MIG profile, or for whole GPUs if profile is empty.
// It returns the zero offer if the node advertises none.
func (p *picture) offerOf(profile string) offer {
	if i := slices.IndexFunc(p.Offers, func(o offer) bool { return o.Profile == profile }); i >= 0 {
		return p.Offers[i]
	}
	return offer{}
}

func (o offer) annotate(p part, hint string, mostReplicas int) part {
	if o.Mark == nil {
		p.Hint = hint + ": not known to be advertised"
		return p
	}
	p.Mark = o.Mark
	p.Hint = hint + ": " + o.Mark.Name
	if p.Use.Known {
		p.Hint += ", " + p.Use.String()
	}
	p.Replicas = cmp.Or(o.Replicas, 1)
	if p.Replicas > mostReplicas {
		p.Replicas = 1
	}
	return p
}

// SharedAs describes how each GPU or MIG device is shared, as in "4 MPS replicas".
func (o offer) SharedAs() string {
	if o.Sharing == site.MPS {
		return fmt.Sprintf("%d MPS replicas", o.Replicas)
	}
	return fmt.Sprintf("%d time-sliced replicas", o.Replicas)
}

// Today reports whether the offers are what the node advertises now, because the input allows no prediction.
func (p *picture) Today() bool { return !p.Predicted && p.Name != "" }

package view

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

const (
	// If a cluster has more than mostKinds kinds of node, only the commonKinds most common are drawn.
	mostKinds   = 12
	commonKinds = 6
	// mostPictures is shared out among the kinds, to draw their nodes by which devices are taken.
	mostPictures = 16
	// mostResources is the most rows in a table of capacity.
	mostResources = 24
)

// Text draws every kind of node once, and totals each cluster's capacity. Its
// length does not grow with a cluster.
func (l Layout) Text(w io.Writer, style Style) error {
	p := &page{Style: style}
	for i, c := range l.Clusters {
		if i > 0 {
			p.linef("")
		}
		p.cluster(c)
	}
	return p.flush(w)
}

func (p *page) cluster(c ClusterLayout) {
	title := diag.Count(len(c.Nodes), "GPU node") + ", " + diag.Count(c.GPUs(), "GPU")
	if c.Name != "" {
		title = "Cluster " + Safe(c.Name) + ": " + title
	}
	p.linef("%s", p.Paint(Bold, title))
	kinds := c.Kinds()
	if len(kinds) == 0 {
		p.linef("There is nothing to draw without a fleet's pools or a dump of the nodes.")
		return
	}
	var rest []Kind
	if len(kinds) > mostKinds {
		slices.SortStableFunc(kinds, func(a, b Kind) int { return cmp.Compare(len(b.Names), len(a.Names)) })
		rest = kinds[commonKinds:]
		kinds = kinds[:commonKinds]
	}
	for _, kind := range kinds {
		drawn := kind.ByUse[:min(len(kind.ByUse), max(mostPictures/len(kinds), 1))]
		others := len(kind.Names)
		for _, alike := range drawn {
			p.kind(alike)
			others -= len(alike.Names)
		}
		if others > 0 {
			p.linef("  and %s like these, with other devices taken", diag.Count(others, "node"))
		}
	}
	if len(rest) > 0 {
		nodes := 0
		for _, kind := range rest {
			nodes += len(kind.Names)
		}
		p.linef("\nand %s of node, with %s: see -o html or -o json", diag.Count(len(rest), "more kind"), diag.Count(nodes, "node"))
	}
	p.totals(c.Totals())
	p.use(c)
}

func (p *page) kind(k Kind) {
	title := Safe(cmp.Or(diag.List(k.Names), k.Absent))
	if k.Pool != "" {
		title = p.Paint(Bold, Safe(k.Pool)) + ": " + title
	}
	p.linef("\n%s  %s", title, p.Paint(Faint, "("+Safe(k.Caption())+")"))
	p.picture(k.NodeLayout)
}

// Picture draws the node's GPUs and lists its devices, in plain text.
func (n NodeLayout) Picture() string {
	var p page
	p.picture(n)
	return p.String()
}

func (p *page) picture(n NodeLayout) {
	margin := p.gpus(n)
	lead := "each has"
	if !n.Predicted && n.Name != "" {
		lead = "today"
	}
	if n.Undecided() {
		text := "devices that the input does not decide"
		if why := n.Template.Unknown; why != "" {
			text += ": " + why
		}
		p.linef("%s%s", pad("  "+lead, margin), text)
		return
	}
	if len(n.Devices) == 0 {
		p.linef("%snothing", pad("  "+lead, margin))
	}
	for _, d := range n.Devices {
		p.linef("%s%d × %s", pad("  "+lead, margin), d.Count, Safe(deviceLine(d)))
		lead = ""
	}
}

func deviceLine(d DeviceLayout) string {
	line := d.Name()
	if d.Profile != "" && d.Sharing != "" {
		line += fmt.Sprintf(", %d %s replicas of each MIG device", d.Replicas, d.Sharing)
	}
	if d.Class != "" {
		line += "  (class " + d.Class + ")"
	}
	if len(d.DeviceClasses) > 0 {
		line += "  (DeviceClass " + diag.List(d.DeviceClasses) + ")"
	}
	if d.Use.Known {
		line += fmt.Sprintf(": %d taken, %d free", d.Use.Taken, d.Use.Free)
	}
	return line
}

func (p *page) totals(totals map[string]int) {
	if len(totals) == 0 {
		return
	}
	p.linef("\n%s", p.Paint(Bold, "Capacity"))
	width := len(strconv.Itoa(slices.Max(slices.Collect(maps.Values(totals)))))
	abridged(p, slices.Sorted(maps.Keys(totals)), mostResources, "  ", func(name string) {
		p.linef("  %*d  %s", width, totals[name], Safe(name))
	})
}

// abridged writes the first items, up to most, and a line that counts the rest.
func abridged[T any](p *page, items []T, most int, indent string, write func(T)) {
	for _, item := range items[:min(len(items), most)] {
		write(item)
	}
	if len(items) > most {
		p.linef("%sand %d more", indent, len(items)-most)
	}
}

package view

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/diag"
	"gpufleet.dev/gpufleet/internal/site"
)

// Text draws every kind of node once, and totals each cluster's capacity.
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

// A nodeRow is the nodes that look the same.
type nodeRow struct {
	NodeLayout
	names []string
}

func foldNodes(nodes []NodeLayout) []*nodeRow {
	var rows []*nodeRow
	byLook := map[string]*nodeRow{}
	for _, n := range nodes {
		look := fmt.Sprintf("%q %s %q %t %v %v", n.Pool, n.Advertiser, n.Model, n.Predicted, n.Cards, n.Devices)
		if byLook[look] == nil {
			byLook[look] = &nodeRow{NodeLayout: n}
			rows = append(rows, byLook[look])
		}
		byLook[look].names = append(byLook[look].names, n.Name)
	}
	return rows
}

func (p *page) cluster(c ClusterLayout) {
	cards := 0
	for _, n := range c.Nodes {
		cards += len(n.Cards)
	}
	title := diag.Count(len(c.Nodes), "GPU node") + ", " + diag.Count(cards, "card")
	if c.Name != "" {
		title = "Cluster " + Safe(c.Name) + ": " + title
	}
	p.linef("%s", p.Paint(Bold, title))
	if len(c.Nodes)+len(c.EmptyPools) == 0 {
		p.linef("There is nothing to draw without a fleet's pools or a dump of the nodes.")
		return
	}
	for _, row := range foldNodes(c.Nodes) {
		p.row(row.NodeLayout, diag.List(row.names))
	}
	for _, pool := range c.EmptyPools {
		p.row(pool, "no nodes yet")
	}
	p.totals(c)
}

var advertisers = map[site.Advertiser]string{
	site.DevicePlugin: "device plugin", site.DRA: "DRA", site.External: "the platform's plugin", site.NoAdvertiser: "no advertiser",
}

func (p *page) row(n NodeLayout, names string) {
	title := Safe(names)
	if n.Pool != "" {
		title = p.Paint(Bold, Safe(n.Pool)) + ": " + title
	}
	hardware := Safe(cmp.Or(n.Model, "unknown model"))
	if len(n.Cards) > 0 {
		hardware = strconv.Itoa(len(n.Cards)) + " × " + hardware
	}
	p.linef("\n%s  %s", title, p.Paint(Faint, "("+hardware+", "+advertisers[n.Advertiser]+")"))
	margin := p.cards(n)
	lead := "each has"
	if !n.Predicted && n.Name != "" {
		lead = "today"
	}
	if len(n.Devices) == 0 {
		p.linef("%snothing", pad("  "+lead, margin))
	}
	for _, d := range n.Devices {
		p.linef("%s%d × %s", pad("  "+lead, margin), d.Count, deviceName(d))
		lead = ""
	}
}

func deviceName(d DeviceLayout) string {
	name := Safe(strings.Join(d.Resources, " or "))
	if name == "" {
		name = Safe(cmp.Or(d.Profile, "whole card")) + ", by claim only"
	}
	if d.Profile != "" && d.Sharing != "" {
		name += fmt.Sprintf(", %d %s shares of each slice", d.Replicas, d.Sharing)
	}
	if d.Class != "" {
		name += "  (class " + Safe(d.Class) + ")"
	}
	return name
}

func (p *page) totals(c ClusterLayout) {
	totals := map[string]int{}
	maps.Copy(totals, c.Capacity)
	for _, n := range c.Nodes {
		for _, d := range n.Devices {
			if len(d.Resources) == 0 {
				totals[cmp.Or(d.Class, strings.TrimSpace(n.Model+" "+d.Profile))+" (by claim only)"] += d.Count
			}
		}
	}
	if len(totals) == 0 {
		return
	}
	p.linef("\n%s", p.Paint(Bold, "Capacity"))
	width := len(strconv.Itoa(slices.Max(slices.Collect(maps.Values(totals)))))
	for _, name := range slices.Sorted(maps.Keys(totals)) {
		p.linef("  %*d  %s", width, totals[name], Safe(name))
	}
}

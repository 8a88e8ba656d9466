package view

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
)

// gpuWidth is the width of a drawn GPU in columns. It gives each of eight memory
// slices room for a name such as 1g.18gb.
const gpuWidth = 64

// A cell is one part of a drawn GPU. It reaches from the previous cell's edge to the column end.
type cell struct {
	end   int
	label string
	use   Use
	// replica marks a time-slicing or MPS replica, which is not a hardware partition. free marks unused memory.
	replica, free bool
}

func (r Run) name() string {
	if r.First == r.Last {
		return fmt.Sprintf("GPU %d", r.First)
	}
	return fmt.Sprintf("GPUs %d-%d", r.First, r.Last)
}

// gpus draws a node's GPUs, each to the scale of its memory, and returns the
// column of their left edge.
func (p *page) gpus(n NodeLayout) (margin int) {
	runs := n.Runs()
	margin = len("  GPUs 0-7 ")
	for _, r := range runs {
		margin = max(margin, len(r.name())+3)
	}
	var above []cell
	for _, r := range runs {
		strip := cells(n, r.GPULayout)
		p.linef("%s%s", pad("", margin), p.Paint(Faint, border(above, strip)))
		p.linef("%s%s", pad("  "+r.name(), margin), p.strip(strip, func(c cell) (string, Tone) { return c.label, Cyan }))
		if slices.ContainsFunc(strip, func(c cell) bool { return c.use.Known }) {
			p.linef("%s%s", pad("", margin), p.strip(strip, cell.state))
		}
		above = strip
	}
	if above != nil {
		p.linef("%s%s", pad("", margin), p.Paint(Faint, border(above, nil)))
	}
	return margin
}

func cells(n NodeLayout, g GPULayout) []cell {
	model := n.Hardware
	places := g.Places(model)
	switch {
	case g.Mode == "unknown":
		return []cell{{end: gpuWidth, label: "geometry unknown"}}
	case g.Mode == "whole":
		return wholeCells(n, g.Use)
	case len(g.MIGDevices) == 0:
		return []cell{{end: gpuWidth, label: "MIG on, no instances"}}
	case places == nil:
		geometry := gpu.Geometry{}
		for _, d := range g.MIGDevices {
			geometry[d.Profile]++
		}
		return []cell{{end: gpuWidth, label: geometry.String(), use: totalUse(g.MIGDevices)}}
	}
	var all []cell
	for _, place := range places {
		end := (place.Start + place.Size) * gpuWidth / model.MemorySlices
		var profiles []string
		for _, d := range place.Devices {
			profiles = append(profiles, d.Profile)
		}
		all = append(all, cell{end: end, label: strings.Join(profiles, " "), use: totalUse(place.Devices), free: len(profiles) == 0})
	}
	return all
}

func totalUse(devices []MIGDeviceLayout) (total Use) {
	for _, d := range devices {
		total = Use{Known: total.Known || d.Use.Known, Taken: total.Taken + d.Use.Taken, Free: total.Free + d.Use.Free}
	}
	return total
}

// state returns the line under a cell's label.
func (c cell) state() (string, Tone) {
	if c.use.Free > 0 {
		return c.use.String(), Green
	}
	return c.use.String(), Yellow
}

func wholeCells(n NodeLayout, use Use) []cell {
	model := n.Hardware
	label := "whole"
	if model != nil && model.MemoryGB > 0 {
		label = fmt.Sprintf("whole, %d GB", model.MemoryGB)
	}
	i := slices.IndexFunc(n.Devices, func(d DeviceLayout) bool { return d.Profile == "" && d.Sharing != "" })
	if i < 0 {
		return []cell{{end: gpuWidth, label: label, use: use}}
	}
	const mostDrawn = 8
	d := n.Devices[i]
	how := "time"
	if d.Sharing == site.MPS {
		how = "MPS"
	}
	if d.Replicas > mostDrawn {
		return []cell{{end: gpuWidth, label: fmt.Sprintf("%s, in %d %s replicas", label, d.Replicas, how), use: use}}
	}
	replicas := make([]cell, d.Replicas)
	for i := range replicas {
		replicas[i] = cell{end: (i + 1) * gpuWidth / d.Replicas, label: how + " replica", use: use.Replica(i), replica: true}
	}
	return replicas
}

func (p *page) strip(cells []cell, text func(cell) (string, Tone)) string {
	line := p.Paint(Faint, "│")
	start := 0
	for _, c := range cells {
		width := c.end - start - 1
		edge := "│"
		if c.replica && c.end < gpuWidth {
			edge = "┊"
		}
		if c.free {
			line += p.Paint(Faint, strings.Repeat("░", width))
		} else {
			label, tone := text(c)
			label = shorten(Safe(label), width)
			indent := pad("", (width-utf8.RuneCountInString(label))/2)
			line += p.Paint(tone, pad(indent+label, width))
		}
		line += p.Paint(Faint, edge)
		start = c.end
	}
	return line
}

// shorten fits a label into width. It shortens 1g.10gb+me to 1g+me and "MPS replica" to "MPS" before it truncates.
func shorten(label string, width int) string {
	if before, rest, _ := strings.Cut(label, "g."); utf8.RuneCountInString(label) > width && strings.Contains(rest, "gb") {
		_, after, _ := strings.Cut(rest, "gb")
		label = before + "g" + after
	}
	if utf8.RuneCountInString(label) > width {
		label = strings.TrimSuffix(label, " replica")
	}
	if runes := []rune(label); len(runes) > width {
		return string(runes[:width-1]) + "…"
	}
	return label
}

// border returns the horizontal line between two rows of cells, either of which may be nil.
func border(above, below []cell) string {
	divides := func(cells []cell, column int) bool {
		return slices.ContainsFunc(cells, func(c cell) bool { return c.end == column && !c.replica })
	}
	line := "├"
	right := "┤"
	if above == nil {
		line = "┌"
		right = "┐"
	} else if below == nil {
		line = "└"
		right = "┘"
	}
	for column := 1; column < gpuWidth; column++ {
		up := divides(above, column)
		down := divides(below, column)
		switch {
		case up && down:
			line += "┼"
		case up:
			line += "┴"
		case down:
			line += "┬"
		default:
			line += "─"
		}
	}
	return line + right
}

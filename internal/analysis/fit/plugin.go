package fit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
)

const unknownDevices = "what GPUs the nodes will advertise"

// serve evaluates the demand against a node's predicted devices, and then against today's.
func (c *catalog) serve(d *demand, g *gpus) outcome {
	o := c.allocate(d, g)
	if o.refuses() && g.today != nil {
		if now := c.allocate(d, g.today); !now.refuses() {
			return now
		}
	}
	return o
}

// allocate follows the scheduler: DRA serves a resource name only if no device plugin advertises it.
func (c *catalog) allocate(d *demand, g *gpus) outcome {
	var unknown string
	var throughDRA []request
	for _, r := range d.Requests {
		advertised, _ := g.units(r.Name)
		switch {
		case g.complete && c.unoffered(r):
			return g.tooFew(resourceAsk(r), 0)
		case r.Name == gpu.Resource && g.most > 0 && r.Amount > g.most:
			return g.tooFew(resourceAsk(r), g.most)
		case site.IsPluginResource(r.Name) && g.pluginUnknown, advertised == 0 && g.classesUnknown && isExtended(r.Name):
			unknown = unknownDevices
		case !c.isGPU(r):
			continue // evaluateSize compares it with the node's allocatable.
		case advertised > 0 && advertised < r.Amount, advertised == 0 && len(c.classesOf(r.Name)) == 0:
			return g.tooFew(resourceAsk(r), advertised)
		case advertised == 0:
			throughDRA = append(throughDRA, r)
		}
	}
	asks := c.asks(d, throughDRA)
	o := c.allocateDRA(d, asks, g)
	if o.refuses() {
		return o
	}
	started := g.start(d)
	if !started.refuses() {
		started = c.prepare(d, asks, g, started)
	}
	started.unknown = cmp.Or(unknown, o.unknown)
	started.warning = cmp.Or(started.warning, o.warning)
	return started
}

// units returns how many of a resource the plugin advertises, and how they are shared.
func (g *gpus) units(name string) (units int64, sharing site.SharingStrategy) {
	for _, d := range g.plugin {
		if !g.pluginUnknown && slices.Contains(d.Resources, name) {
			units += int64(d.Units())
			sharing = cmp.Or(sharing, d.Sharing)
		}
	}
	return units, sharing
}

// start predicts whether the device plugin accepts a pod that the scheduler has placed.
func (g *gpus) start(d *demand) outcome {
	var o outcome
	for _, r := range d.Requests {
		_, sharing := g.units(r.Name)
		if sharing == "" || r.Largest <= 1 {
			continue
		}
		switch {
		case g.oneReplica == site.Yes:
			message := fmt.Sprintf("a container asks for %d of %s, and may have only one replica", r.Largest, r.Name)
			return refusal(NeverStarts, message, func() *change { return resourceAsk(r).reduce(1) })
		case g.oneReplica == site.Unknown && sharing == site.MPS:
			o.warning = fmt.Sprintf("asks for %d of %s in one container, and MPS allows one replica unless the plugin's config, which was not given, says otherwise", r.Largest, r.Name)
		}
	}
	for _, names := range d.Together {
		// The plugin sets the same environment variable for each resource, and the last value wins.
		served := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
			units, _ := g.units(name)
			return units == 0
		})
		if len(served) > 1 {
			return refusal(NeverStarts, "one container asks for "+strings.Join(served, " and ")+", and would see only one of them", func() *change {
				return &change{text: "ask for each in a container of its own", cost: costTypo, apply: func(d *demand) { d.Together = nil }}
			})
		}
	}
	return o
}

// sharingLabel returns the sharing strategy that GPU Feature Discovery reports for a resource, or "".
func sharingLabel(n *allocation.Node, resource string) string {
	return n.Labels[strings.TrimSuffix(resource, gpu.SharedResource(""))+".sharing-strategy"]
}

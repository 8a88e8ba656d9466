package fit

import (
	"fmt"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/site"
)

// gpus are the devices of one node. The zero value is a node without any.
type gpus struct {
	plugin, dra []allocation.Device
	// pluginOpen and draOpen are set where the input does not decide what that advertiser publishes.
	pluginOpen, draOpen bool
	// classesOpen is set on a DRA node where the input may lack some DeviceClass.
	classesOpen bool
	// oneShare is set where the plugin refuses a container more than one share of a device.
	oneShare bool
}

func gpusOf(s *site.Site, n *allocation.Node) *gpus {
	g := &gpus{plugin: n.Devices, oneShare: n.Config != nil && n.Config.Sharing != nil && n.Config.Sharing.FailsOnMore}
	if n.Advertiser == site.DRA {
		g.plugin, g.dra = nil, n.Devices
	}
	mayUseDRA := n.Advertises(site.DRA) != site.No
	g.classesOpen = mayUseDRA && s.Fleet == nil && !s.Holds(site.KindDeviceClass)
	// No change of ours reaches a platform's plugin, so what it publishes stays.
	if !n.Predicted && (n.Advertiser != site.External || !n.Serving()) {
		g.pluginOpen = n.Advertises(site.DevicePlugin).Or(n.Advertises(site.External)) != site.No
		g.draOpen = mayUseDRA
	}
	return g
}

func (c catalog) isGPU(r request) bool {
	return site.IsPluginResource(r.Name) || len(c.byClass(r).Options) > 0
}

func (c catalog) wantsGPU(d *demand) bool {
	return slices.ContainsFunc(d.Requests, c.isGPU) ||
		slices.ContainsFunc(d.Claims, func(r deviceRequest) bool { return !slices.ContainsFunc(r.Options, c.undecided) })
}

// fromAllocatable returns the requests that only the node's allocatable can meet.
func (c catalog) fromAllocatable(d *demand, g *gpus) []request {
	return slices.DeleteFunc(slices.Clone(d.Requests), func(r request) bool {
		return c.isGPU(r) || g.classesOpen && strings.Contains(r.Name, "/")
	})
}

// lacksGPUs says why the node's devices do not meet the demand, or returns "".
// As in the scheduler, DRA serves a name only where no plugin publishes it.
func (c catalog) lacksGPUs(d *demand, g *gpus) string {
	var needs []need
	for _, r := range d.Requests {
		published, shared := g.published(r.Name)
		switch {
		case !c.isGPU(r), site.IsPluginResource(r.Name) && g.pluginOpen, published == 0 && g.classesOpen:
		case shared && g.oneShare && r.Largest > 1:
			return fmt.Sprintf("a container asks for %d of %s, and may have only one share", r.Largest, r.Name)
		case published > 0 && published < r.Amount, published == 0 && len(c.byClass(r).Options) == 0:
			return tooFew(r.Name, published, r.Amount)
		case published == 0:
			needs = c.addNeed(needs, r.Name, c.byClass(r), g)
		}
	}
	for _, r := range d.Claims {
		needs = c.addNeed(needs, "", r, g)
	}
	return g.meet(needs)
}

// published returns how many of a resource the plugin publishes, and whether they are shares.
func (g *gpus) published(name string) (units int64, shared bool) {
	for _, d := range g.plugin {
		if slices.Contains(d.Resources, name) {
			units, shared = units+int64(d.Units()), shared || d.Sharing != ""
		}
	}
	return units, shared
}

func tooFew(what string, have, want int64) string {
	if have == 0 {
		return "no " + what
	}
	return fmt.Sprintf("only %d of the %d %s that it asks for", have, want, what)
}

// A need is a deviceRequest held against one node.
type need struct {
	// kinds are the indices of the DRA devices that can meet it.
	kinds []int
	count int64
	// refusal is set where the node cannot meet it even alone.
	refusal string
}

// addNeed merges the options that the node could meet into one need, of the
// smallest count. That errs on the side of fitting.
func (c catalog) addNeed(needs []need, resource string, r deviceRequest, g *gpus) []need {
	if g.draOpen || len(r.Options) == 0 || slices.ContainsFunc(r.Options, c.undecided) {
		return needs
	}
	var n need
	for _, o := range slices.Backward(r.Options) {
		kinds, have := g.meeting(o)
		if have < o.Count {
			n.refusal = tooFew(c.subject(resource, o), have, o.Count)
		} else if n.kinds = append(n.kinds, kinds...); n.count == 0 || o.Count < n.count {
			n.count = o.Count
		}
	}
	if n.count > 0 {
		n.refusal = ""
	}
	if r.Admin || c.shared {
		n.count = 0
	}
	return append(needs, n)
}

func (c catalog) subject(resource string, o option) string {
	switch _, exists := c.classes[o.Class]; {
	case resource != "":
		return resource
	case !exists:
		return "DeviceClass " + o.Class
	case len(o.Selectors) > 0:
		return "devices of class " + o.Class + " that match the claim's selector"
	}
	return "devices of class " + o.Class
}

func (g *gpus) meeting(o option) (kinds []int, count int64) {
	for i, d := range g.dra {
		if slices.Contains(d.DeviceClasses, o.Class) && d.Matches(o.Selectors) != site.No {
			kinds, count = append(kinds, i), count+int64(d.Count)
		}
	}
	return kinds, count
}

// meet gives each need devices of its own. Classes overlap, so it is a matching.
func (g *gpus) meet(needs []need) string {
	for _, n := range needs {
		if n.refusal != "" {
			return n.refusal
		}
	}
	holders := make([][]*need, len(g.dra))
	for i := range needs {
		for range needs[i].count {
			if !g.assign(&needs[i], holders, make([]bool, len(g.dra))) {
				return "too few devices for all its requests together"
			}
		}
	}
	return ""
}

// assign finds n one more device, moving an earlier holder to another kind if it must.
func (g *gpus) assign(n *need, holders [][]*need, tried []bool) bool {
	for _, kind := range n.kinds {
		if tried[kind] {
			continue
		}
		tried[kind] = true
		if len(holders[kind]) < g.dra[kind].Count {
			holders[kind] = append(holders[kind], n)
			return true
		}
		for i, other := range holders[kind] {
			if g.assign(other, holders, tried) {
				holders[kind][i] = n
				return true
			}
		}
	}
	return false
}

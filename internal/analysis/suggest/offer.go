package suggest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
)

// An offer is a kind of device in a place, today or after a repartitioning.
type offer struct {
	place  *place
	device *device
	// demands are those that can use it.
	demands []int
}

// A device is the devices that all wants treat alike.
type device struct {
	allocation.Device
	dra, exists bool
}

type offers struct {
	list []*offer
	// today has the offer of each of a node's stocks, and after that of each variant of its family.
	today, after map[*node][]*offer
	// joining has the nodes that could join a pool which pods select.
	joining map[*node][]joining
	// asked has the resource that each demand's first pod asks for.
	asked []string
}

// maxPicky limits the demands that can use only some of the nodes with their devices. Each adds rows to the program, whose cost is cubic in them.
const maxPicky = 48

// match finds the offers, joins the wants that accept the same ones into demands, and sets aside the pods that cannot be modelled.
func (c *cluster) match() {
	c.findOffers()
	wants := slices.Clone(c.wants.list)
	slices.SortStableFunc(wants, func(a, b *want) int { return cmp.Compare(b.pods, a.pods) })
	demands := map[string]int{}
	picky := 0
	for _, w := range wants {
		accepted, ofKind := c.accepted(w)
		key := fmt.Sprint(accepted)
		_, known := demands[key]
		isPicky := len(accepted) < ofKind
		switch {
		case ofKind == 0:
			w.outside = "asks for a device that the fleet's models, classes and rules do not allow"
			w.isUnservable = true
		case len(accepted) == 0:
			w.outside = "suits no node that has or could have its device"
			w.isUnservable = true
		case !known && isPicky && picky == maxPicky:
			w.outside = fmt.Sprintf("can go to a set of nodes that is not among the %d most common", maxPicky)
			c.isCutShort = true
		case !known:
			demands[key] = len(c.offers.asked)
			c.offers.asked = append(c.offers.asked, w.Ask.Resource)
			for _, i := range accepted {
				c.offers.list[i].demands = append(c.offers.list[i].demands, demands[key])
			}
			if isPicky {
				picky++
			}
		}
		w.demand = demands[key]
	}
	c.waiting = slices.DeleteFunc(c.waiting, func(p pod) bool {
		if p.want.selectsPool {
			c.selectingPools++
		}
		switch {
		case p.want.isUnservable:
			c.exceptions.add(Unservable, p.want.outside, "", p.Pod)
			c.unservable[p.want.Ask.Resource]++
		case p.want.outside != "":
			c.exceptions.add(NotConsidered, p.want.outside, "", p.Pod)
		}
		return p.want.outside != ""
	})
	c.displaced = slices.DeleteFunc(c.displaced, func(p pod) bool { return p.want.outside != "" })
	for _, n := range c.nodes {
		for _, p := range n.running {
			if p.want.outside != "" {
				c.spare(n, "has a pod that "+p.want.outside, p.Pod)
			}
		}
	}
}

// accepted returns the offers that a want can use, and counts those with its kind of device.
func (c *cluster) accepted(w *want) (accepted []int, ofKind int) {
	takes := map[*device]bool{}
	suits := map[*place]bool{}
	for i, o := range c.offers.list {
		if _, known := takes[o.device]; !known {
			takes[o.device] = w.takes(o.device.Device, o.device.dra, o.device.exists)
		}
		if !takes[o.device] {
			continue
		}
		ofKind++
		if _, known := suits[o.place]; !known {
			suits[o.place] = w.suits(o.place)
		}
		if suits[o.place] {
			accepted = append(accepted, i)
		}
	}
	return accepted, ofKind
}

func (c *cluster) findOffers() {
	type deviceKey struct {
		product, names, profile string
		dra, exists             bool
	}
	type offerKey struct {
		*place
		*device
	}
	devices := map[deviceKey]*device{}
	index := map[offerKey]*offer{}
	lens := c.wants.lens()
	find := func(n *node, labels map[string]string, d device) *offer {
		kind := deviceKey{n.Allocation.Hardware.Product.Name, fmt.Sprint(d.Resources, d.DeviceClasses), d.Profile, d.dra, d.exists}
		if devices[kind] == nil {
			devices[kind] = &d
		}
		key := offerKey{lens.place(n, labels), devices[kind]}
		if index[key] == nil {
			index[key] = &offer{place: key.place, device: key.device}
			c.offers.list = append(c.offers.list, index[key])
		}
		return index[key]
	}
	c.offers.today = map[*node][]*offer{}
	c.offers.joining = map[*node][]joining{}
	c.offers.after = map[*node][]*offer{}
	for _, n := range c.nodes {
		for _, s := range n.stocks {
			c.offers.today[n] = append(c.offers.today[n], find(n, n.Labels, device{s.device, s.dra, true}))
		}
		if n.family == nil {
			continue
		}
		offerIn := func(v *variant, pool *fleet.Pool) *offer {
			labels := labelsAfter(n, v, lens)
			if pool != nil {
				labels[site.LabelPool] = pool.Name
			}
			return find(n, labels, device{Device: v.device.On(n.Allocation.Hardware), dra: n.pool.Advertiser == site.DRA})
		}
		for _, v := range n.family.variants {
			c.offers.after[n] = append(c.offers.after[n], offerIn(v, nil))
		}
		if joinings := c.joinings(n, lens, offerIn); len(joinings) > 0 {
			c.offers.joining[n] = joinings
		}
	}
}

// labelsAfter returns the labels that wants test, as they would be on a repartitioned node with the variant's devices.
// It is then in another pool, and the labels that count its MIG devices are taken to be gone.
func labelsAfter(n *node, v *variant, l *lens) map[string]string {
	labels := map[string]string{}
	for key := range maps.Keys(l.values) {
		value, has := n.Labels[key]
		switch {
		case key == site.LabelGPUProduct:
			_, suffix, isMIG := strings.Cut(v.labels[key], "-MIG-")
			value, _, _ = strings.Cut(value, "-MIG-")
			if isMIG {
				value += "-MIG-" + suffix
			}
		case key == site.LabelPool || key == site.LabelMIGConfig:
			value = unnamed
			has = true
		case strings.HasPrefix(key, gpu.MIGResource("")):
			value, has = v.labels[key]
			has = has && !strings.HasSuffix(key, ".count")
		}
		if has {
			labels[key] = value
		}
	}
	return labels
}

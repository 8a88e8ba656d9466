package fit

import (
	"fmt"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// allocateDRA holds the pod's claims, and the resources that stand for claims, against a node.
func (c *catalog) allocateDRA(d *demand, resources []request, g *gpus) outcome {
	var asks []ask
	for _, r := range resources {
		a := resourceAsk(r)
		a.Name = "resource"
		for _, class := range c.classesOf(r.Name) {
			a.FirstAvailable = append(a.FirstAvailable, resourcev1.DeviceSubRequest{Name: fmt.Sprint("o", len(a.FirstAvailable)), DeviceClassName: class, Count: r.Amount})
		}
		asks = append(asks, a)
	}
	for i, k := range d.Claims {
		for j, r := range k.Requests {
			asks = append(asks, ask{DeviceRequest: r, claim: i, index: j})
		}
	}
	var o outcome
	var needs []need
	for _, a := range asks {
		if g.draOpen || c.open(a.DeviceRequest) {
			o.unknown = "which nodes have devices of class " + options(a.DeviceRequest)[0].DeviceClassName
			continue
		}
		n, refused := c.need(a, g, d.abandoned)
		if refused.refuses() {
			return refused
		}
		needs = append(needs, n)
		if !n.certain {
			o.unknown = "whether the real devices match the selectors"
		}
	}
	if !matchable(needs, g.devices()) {
		return refusal(Unschedulable, "too few devices for all its requests together", nil)
	}
	if o.unknown == "" && len(asks) > 0 && intricate(d, asks, g) {
		return c.consultAllocator(d, asks, g)
	}
	return o
}

// A need is a request held against one node.
type need struct {
	// kinds are the indices of the DRA devices that can meet it.
	kinds []int
	count int64
	// certain is set where that does not rest on what only a real GPU can tell.
	certain bool
}

// need merges the options that the node could meet into one, of the smallest
// count. That errs on the side of fitting.
func (c *catalog) need(a ask, g *gpus, abandoned signal) (need, outcome) {
	var n need
	var most int64
	all := options(a.DeviceRequest)
	for i, o := range all {
		kinds, have, sure := meeting(o, g.devices(), abandoned)
		if i == 0 {
			most = have
		}
		if have >= o.Count {
			n.kinds = append(n.kinds, kinds...)
			n.certain = n.certain || sure >= o.Count
			if n.count == 0 || o.Count < n.count {
				n.count = o.Count
			}
		}
	}
	if n.count == 0 {
		_, exists := c.classes[all[0].DeviceClassName]
		a.absent = !exists
		return n, g.tooFew(a, most)
	}
	if isAdmin(a.DeviceRequest) || c.shared || slices.ContainsFunc(n.kinds, func(kind int) bool { return g.devices()[kind].shared }) {
		n.count = 0
	}
	return n, outcome{}
}

// meeting returns the devices that may meet an option, their number, and how many do for certain.
func meeting(o resourcev1.DeviceSubRequest, devices []device, abandoned signal) (kinds []int, count, sure int64) {
	selectors := expressions(o)
	for i, d := range devices {
		meets, inClass := d.classes[o.DeviceClassName]
		if !inClass || abandoned.given() {
			continue
		}
		meets = meets.And(d.matches(selectors))
		if meets != site.No {
			kinds = append(kinds, i)
			count = count + int64(d.count)
		}
		if meets == site.Yes {
			sure += int64(d.count)
		}
	}
	return kinds, count, sure
}

// matchable reports whether each need can have devices of its own. Classes overlap, so it is a matching.
func matchable(needs []need, devices []device) bool {
	if len(needs) < 2 {
		return true
	}
	holders := make([][]*need, len(devices))
	var assign func(n *need, tried []bool) bool
	// assign finds n one more device, moving an earlier holder to another kind if it must.
	assign = func(n *need, tried []bool) bool {
		for _, kind := range n.kinds {
			if tried[kind] {
				continue
			}
			tried[kind] = true
			if len(holders[kind]) < devices[kind].count {
				holders[kind] = append(holders[kind], n)
				return true
			}
			for i, other := range holders[kind] {
				if assign(other, tried) {
					holders[kind][i] = n
					return true
				}
			}
		}
		return false
	}
	for i := range needs {
		for range needs[i].count {
			if !assign(&needs[i], make([]bool, len(devices))) {
				return false
			}
		}
	}
	return true
}

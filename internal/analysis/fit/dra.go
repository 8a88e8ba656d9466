package fit

import (
	"fmt"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// allocateDRA evaluates the pod's claims, and the extended resources that DRA serves, against a node's devices.
func (c *catalog) allocateDRA(d *demand, resources []request, g *gpus) outcome {
	var asks []ask
	for _, r := range resources {
		a := resourceAsk(r)
		a.Name = "resource"
		for _, class := range c.classesOf(r.Name) {
			name := fmt.Sprint("o", len(a.FirstAvailable))
			a.FirstAvailable = append(a.FirstAvailable, resourcev1.DeviceSubRequest{Name: name, DeviceClassName: class, Count: r.Amount})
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
		if g.draUnknown || c.hasUndecidedClass(a.DeviceRequest) {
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
	if o.unknown == "" && len(asks) > 0 && needsAllocator(d, asks, g) {
		return c.consultAllocator(d, asks, g)
	}
	return o
}

// A need is a request resolved against one node's devices.
type need struct {
	// kinds are the indices of the DRA devices that can meet it.
	kinds []int
	count int64
	// certain is set if the match does not depend on attributes that only a real GPU can report.
	certain bool
}

// need merges all the options that the node could meet into one, with the smallest
// count. This errs on the side of fitting.
func (c *catalog) need(a ask, g *gpus, abandoned signal) (need, outcome) {
	var n need
	var most int64
	all := options(a.DeviceRequest)
	for i, o := range all {
		kinds, have, sure := matchingDevices(o, g.devices(), abandoned)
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

// matchingDevices returns the kinds of device that may meet an option, how many devices that is, and how many meet it for certain.
func matchingDevices(o resourcev1.DeviceSubRequest, devices []device, abandoned signal) (kinds []int, count, sure int64) {
	selectors := expressions(o)
	for i, d := range devices {
		meets, inClass := d.classes[o.DeviceClassName]
		if !inClass || abandoned.closed() {
			continue
		}
		meets = meets.And(d.matches(selectors))
		if meets != site.No {
			kinds = append(kinds, i)
			count += int64(d.count)
		}
		if meets == site.Yes {
			sure += int64(d.count)
		}
	}
	return kinds, count, sure
}

// matchable reports whether each need can get separate devices. Classes overlap, so this is a bipartite matching.
func matchable(needs []need, devices []device) bool {
	if len(needs) < 2 {
		return true
	}
	assigned := make([][]*need, len(devices))
	var assign func(n *need, tried []bool) bool
	// assign finds n one more device, and moves an earlier need to another kind if necessary.
	assign = func(n *need, tried []bool) bool {
		for _, kind := range n.kinds {
			if tried[kind] {
				continue
			}
			tried[kind] = true
			if len(assigned[kind]) < devices[kind].count {
				assigned[kind] = append(assigned[kind], n)
				return true
			}
			for i, other := range assigned[kind] {
				if assign(other, tried) {
					assigned[kind][i] = n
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

package fit

import (
	"cmp"
	"fmt"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
)

// asks returns the requests of the pod's claims, and one for each extended resource that DRA serves.
func (c *catalog) asks(d *demand, resources []request) []ask {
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
			asks = append(asks, ask{DeviceRequest: r, claim: i, index: j, constrained: len(k.Constraints) > 0})
		}
	}
	return asks
}

// allocateDRA evaluates the pod's requests against a node's devices.
func (c *catalog) allocateDRA(d *demand, asks []ask, g *gpus) outcome {
	o := tooManyChannels(d)
	if o.refuses() {
		return o
	}
	var needs []need
	var failed *failure
	for i, a := range asks {
		if g.draUnknown || c.hasUndecidedClass(a.DeviceRequest) {
			o.unknown = "which nodes have devices of class " + options(a.DeviceRequest)[0].DeviceClassName
			failed = cmp.Or(failed, c.possibleFailure(a))
			continue
		}
		var matches []match
		for _, option := range options(a.DeviceRequest) {
			matches = append(matches, matchingDevices(option, g.devices(), d.abandoned))
		}
		if f := c.failure(a, matches, g); f != nil && failed == nil {
			// Another request may take the device first, or fail before this one is tried.
			f.Certain = f.Certain && i == 0 && (a.resource == "" || len(asks) == 1)
			failed = f
		}
		n, refused := c.need(a, matches, g)
		if refused.refuses() {
			return refused.failing(failed)
		}
		needs = append(needs, n)
		if !n.certain {
			o.unknown = "whether the real devices match the selectors"
		}
	}
	if !matchable(needs, g.devices()) {
		o = refusal(Unschedulable, "too few devices for all its requests together", nil)
	} else if o.unknown == "" && len(asks) > 0 && needsAllocator(d, asks, g) {
		o = c.consultAllocator(d, asks, g)
	}
	return o.failing(failed)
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
func (c *catalog) need(a ask, matches []match, g *gpus) (need, outcome) {
	var n need
	all := options(a.DeviceRequest)
	for i, o := range all {
		if m := matches[i]; m.count >= o.Count {
			n.kinds = append(n.kinds, m.kinds...)
			n.certain = n.certain || m.sure >= o.Count
			if n.count == 0 || o.Count < n.count {
				n.count = o.Count
			}
		}
	}
	if n.count == 0 {
		_, exists := c.classes[all[0].DeviceClassName]
		a.absent = !exists
		return n, g.tooFew(a, matches[0].count)
	}
	if isAdmin(a.DeviceRequest) || c.shared || slices.ContainsFunc(n.kinds, func(kind int) bool { return g.devices()[kind].shared }) {
		n.count = 0
	}
	return n, outcome{}
}

// A match is the devices of a node that may meet one option of a request.
type match struct {
	// kinds are their indices, count is how many devices that is, and sure is how many meet it for certain.
	kinds       []int
	count, sure int64
	// ofClass and ofClaim are the errors of the class's and the claim's selectors on any device, or nil.
	ofClass, ofClaim *allocation.Failure
}

func matchingDevices(o resourcev1.DeviceSubRequest, devices []device, abandoned signal) match {
	var m match
	selectors := expressions(o)
	for i, d := range devices {
		m.ofClass = m.ofClass.Or(d.failures[o.DeviceClassName])
		meets, inClass := d.classes[o.DeviceClassName]
		if !inClass || abandoned.closed() {
			continue
		}
		selection := d.Select(selectors)
		m.ofClaim = m.ofClaim.Or(selection.Failure.If(meets))
		meets = meets.And(selection.Matches)
		if meets != site.No {
			m.kinds = append(m.kinds, i)
			m.count += int64(d.count)
		}
		if meets == site.Yes {
			m.sure += int64(d.count)
		}
	}
	return m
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

package fit

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// An offer is one way to ask for some of a node's devices.
type offer struct {
	// Either resource or class may be empty.
	resource, class string
	most            int64
	// gb is the memory of a MIG device, and 0 for a whole GPU.
	gb     int
	shared bool
}

func (g *gpus) offers() []offer {
	var offers []offer
	for _, d := range g.plugin {
		o := offer{resource: d.Resources[0], most: int64(d.Units()), gb: allocation.ProfileGB(d.Profile + d.Resources[0]), shared: d.Sharing != ""}
		if o.shared {
			o.most = 1 // More replicas of a GPU give a pod no more of it.
		}
		offers = append(offers, o)
	}
	byClass := map[string]offer{}
	for _, d := range g.devices() {
		for class, selects := range d.classes {
			if selects == site.Yes {
				most := byClass[class].most + int64(d.count)
				byClass[class] = offer{resource: d.resources[class], class: class, most: most, gb: allocation.ProfileGB(d.profile)}
			}
		}
	}
	for _, class := range slices.Sorted(maps.Keys(byClass)) {
		offers = append(offers, byClass[class])
	}
	return offers
}

// substitute returns the change that asks for the closest offer instead, or nil if there are no offers.
func (a ask) substitute(offers []offer) *change {
	if len(offers) == 0 {
		return nil
	}
	o := slices.MinFunc(offers, func(x, y offer) int { return cmp.Compare(a.distance(x), a.distance(y)) })
	name, want := a.first()
	count := min(want, o.most)
	byClaim := o.resource == "" || a.resource == "" && o.class != ""
	c := &change{cost: a.distance(o), text: fmt.Sprintf("ask for %d of %s", count, o.resource)}
	if byClaim {
		c.text = fmt.Sprintf("claim %d of class %s", count, o.class)
	}
	switch {
	case a.resource != "":
		c.text += " in place of " + name
	case o.class == name:
		c.text += " without the selector"
	default:
		c.text += " in place of the claim for " + name
	}
	if a.absent && byClaim && a.resource == "" && a.Exactly != nil && count == want {
		c.apply = func(d *demand) { d.Claims[a.claim].Requests[a.index].Exactly.DeviceClassName = o.class }
		return c
	}
	if a.hasSelector() && o.class != name {
		c.text += ", and drop its selector"
	}
	if a.constrained {
		c.text += ", and drop the claim's constraints"
		c.cost += costDrop
	}
	c.apply = func(d *demand) {
		if a.resource != "" {
			d.set(a.resource, 0)
		} else {
			k := &d.Claims[a.claim]
			k.Requests = slices.Delete(k.Requests, a.index, a.index+1)
			k.Constraints = nil
		}
		if !byClaim {
			d.set(o.resource, d.amountOf(o.resource)+count)
			return
		}
		request := resourcev1.DeviceRequest{Name: "instead", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: o.class, Count: count}}
		d.Claims = append(d.Claims, claim{DeviceClaim: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{request}}})
	}
	return c
}

// distance is the cost of switching to an offer. It is lowest for a typo in the name, then for the device with just enough memory.
func (a ask) distance(o offer) float64 {
	name, want := a.first()
	cost := 1 - float64(min(want, o.most))/float64(want)
	if a.hasSelector() && !a.absent && o.class != name {
		cost += costDrop
	}
	asked := allocation.ProfileGB(name)
	_, typo := diag.Nearest(name, []string{o.resource, o.class})
	typo = typo || a.resource != "" && path.Base(name) == path.Base(o.resource)
	if typo && (asked == 0 || asked == o.gb) {
		if name == o.class && a.resource == "" {
			return cost + costDrop
		}
		return cost + costTypo
	}
	if (a.resource == "") != (o.resource == "") || o.shared != strings.HasSuffix(name, gpu.SharedResource("")) {
		cost += 0.3
	}
	if asked == o.gb {
		return cost + costOther
	}
	switch {
	case asked == 0 || o.gb == 0:
		cost += 0.9
	case o.gb > asked:
		cost += 0.1 * math.Log2(float64(o.gb)/float64(asked))
	default:
		cost += 0.5 + 0.1*math.Log2(float64(asked)/float64(o.gb))
	}
	return cost + costOther
}

package fit

import (
	"fmt"

	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// An ask is a pod's request for devices of one kind, made through an extended resource or a claim.
type ask struct {
	resource string
	amount   int64

	resourcev1.DeviceRequest
	// claim and index locate the request in demand.Claims.
	claim, index int
	// absent is set if the request's DeviceClass does not exist.
	absent bool
}

func resourceAsk(r request) ask { return ask{resource: r.Name, amount: r.Amount} }

// first returns the resource name and amount, or the DeviceClass and count of the request's first option.
func (a ask) first() (name string, count int64) {
	if a.resource != "" {
		return a.resource, a.amount
	}
	o := options(a.DeviceRequest)[0]
	return o.DeviceClassName, o.Count
}

func (a ask) subject() string {
	name, _ := a.first()
	switch {
	case a.resource != "":
		return name
	case a.absent:
		return "DeviceClass " + name
	case len(options(a.DeviceRequest)[0].Selectors) > 0:
		return "devices of class " + name + " that match the claim's selector"
	default:
		return "devices of class " + name
	}
}

// tooFew returns the refusal for a node that has too few of the devices, or none.
func (g *gpus) tooFew(a ask, have int64) outcome {
	if have == 0 {
		return refusal(Unschedulable, "no "+a.subject(), func() *change { return a.substitute(g.offers()) })
	}
	_, want := a.first()
	return refusal(Unschedulable, fmt.Sprintf("only %d of the %d %s that it asks for", have, want, a.subject()), func() *change {
		if _, sharing := g.units(a.resource); sharing != "" && g.oneReplica == site.Yes {
			return a.reduce(1)
		}
		return a.reduce(have)
	})
}

// reduce returns the change that lowers the amount asked for.
func (a ask) reduce(to int64) *change {
	name, want := a.first()
	c := &change{cost: costLess + 1 - float64(to)/float64(want), subject: name}
	if a.resource != "" {
		c.text = fmt.Sprintf("ask for %s of %s in place of %s", format(name, to), name, format(name, want))
		c.apply = func(d *demand) { d.set(name, to) }
		return c
	}
	c.text = fmt.Sprintf("claim %d of class %s in place of %d", to, name, want)
	c.apply = func(d *demand) {
		r := &d.Claims[a.claim].Requests[a.index]
		if r.Exactly != nil {
			r.Exactly.Count = to
		} else {
			r.FirstAvailable[0].Count = to
		}
	}
	return c
}

package fit

import (
	"fmt"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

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
	// constrained is set if the claim has constraints.
	constrained bool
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

func (a ask) hasSelector() bool {
	return a.resource == "" && len(options(a.DeviceRequest)[0].Selectors) > 0
}

func (a ask) subject() string {
	name, _ := a.first()
	switch {
	case a.resource != "":
		return name
	case a.absent:
		return "DeviceClass " + name
	case a.hasSelector():
		return "devices of class " + name + " that match the claim's selector"
	default:
		return "devices of class " + name
	}
}

// tooFew returns the refusal for a node that has too few of the devices, or none.
func (g *gpus) tooFew(a ask, have int64) outcome {
	if have == 0 {
		return refusal(Unschedulable, "no "+a.subject()+g.memoryFor(a), func() *change { return a.substitute(g.offers()) })
	}
	_, want := a.first()
	return refusal(Unschedulable, fmt.Sprintf("only %d of the %d %s that it asks for", have, want, a.subject()), func() *change {
		if _, sharing := g.units(a.resource); sharing != "" && g.oneReplica == site.Yes {
			return a.reduce(1)
		}
		return a.reduce(have)
	})
}

// memoryFor returns a remark on the node's memory for a selector that reads it, since a GPU publishes less than its name says.
func (g *gpus) memoryFor(a ask) string {
	if a.resource != "" {
		return ""
	}
	option := options(a.DeviceRequest)[0]
	inClass := func(d device) bool { return d.classes[option.DeviceClassName] == site.Yes }
	if !strings.Contains(strings.Join(expressions(option), " "), ".memory") || !slices.ContainsFunc(g.devices(), inClass) {
		return ""
	}
	var most resource.Quantity
	for _, s := range g.slices {
		for _, d := range s.Spec.Devices {
			if memory := d.Capacity["memory"].Value; memory.Cmp(most) > 0 {
				most = memory
			}
		}
	}
	if most.IsZero() {
		return ""
	}
	return ", where the largest device has " + most.String() + " of memory"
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

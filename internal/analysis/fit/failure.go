package fit

import (
	"slices"

	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// A failure is the error of a selector on one of a node's devices.
type failure struct {
	*allocation.Failure
	// owner names the selector. guard is the change that avoids the error, or nil.
	owner string
	guard *change
}

func (f *failure) String() string { return f.owner + " " + f.Message }

// fewestFeasible is how many nodes the scheduler finds for a pod, at least, before it looks at no more.
const fewestFeasible = 100

// failureOf names the selector of an option that fails. ofClass and ofClaim may be nil.
func failureOf(a ask, o resourcev1.DeviceSubRequest, ofClass, ofClaim *allocation.Failure) *failure {
	switch first := ofClass.Or(ofClaim); first {
	case nil:
		return nil
	case ofClass:
		return &failure{Failure: first, owner: "the selector of DeviceClass " + o.DeviceClassName}
	}
	f := &failure{Failure: ofClaim, owner: "the claim's selector"}
	if ofClaim.Guard != "" && a.Exactly != nil {
		f.guard = &change{text: "begin the selector with " + ofClaim.Guard + " &&", apply: func(d *demand) {
			exactly := d.Claims[a.claim].Requests[a.index].Exactly
			exactly.Selectors = slices.Insert(exactly.Selectors, 0, resourcev1.DeviceSelector{CEL: &resourcev1.CELDeviceSelector{Expression: ofClaim.Guard}})
		}}
	}
	return f
}

// failure returns the error that the scheduler meets as it looks for the devices of a request, or nil.
// It takes devices in the order of their ResourceSlice, which is random, until it has enough. So
// the error is certain only where it must look at all of them.
func (c *catalog) failure(a ask, matches []match, g *gpus) *failure {
	reached := site.Yes
	for i, o := range options(a.DeviceRequest) {
		m := matches[i]
		if class, exists := c.classes[o.DeviceClassName]; exists && !g.none && g.domains != site.No {
			onDomain := allocation.PossibleDevice(c.DRA, nvidia.DomainChannel).Select(class.Selectors)
			m.ofClass = m.ofClass.Or(onDomain.Failure.If(g.domains))
		}
		if m.count >= o.Count && o.AllocationMode != resourcev1.DeviceAllocationModeAll {
			reached = site.Unknown
		}
		if f := failureOf(a, o, m.ofClass.If(reached), m.ofClaim.If(reached)); f != nil || m.sure >= o.Count {
			return f
		}
	}
	return nil
}

// possibleFailure returns an error that the claim's selectors may meet on a node whose devices are not known, or nil.
func (c *catalog) possibleFailure(a ask) *failure {
	for _, o := range options(a.DeviceRequest) {
		for _, d := range c.possibleDevices(o.DeviceClassName) {
			if f := d.Select(expressions(o)).Failure; f != nil && d.Type != nvidia.VFIODevice {
				return failureOf(a, o, nil, f.If(site.Unknown))
			}
		}
	}
	return nil
}

// chartClasses gives the type of device that each DeviceClass of the DRA driver's chart selects.
var chartClasses = map[string]nvidia.DeviceType{
	site.DRADriverName: nvidia.WholeGPU, "mig.nvidia.com": nvidia.MIGDevice, classVFIO: nvidia.VFIODevice,
	site.ChannelClass: nvidia.DomainChannel, "compute-domain-daemon.nvidia.com": nvidia.DomainDaemon,
}

// possibleDevices returns one device of each of NVIDIA's types that a class may select.
func (c *catalog) possibleDevices(name string) []allocation.Selectable {
	class, exists := c.classes[name]
	if !exists || c.undecided(name) {
		if t, ofChart := chartClasses[name]; ofChart {
			return []allocation.Selectable{allocation.PossibleDevice(c.DRA, t)}
		}
		return nil
	}
	gpus := []allocation.Selectable{allocation.PossibleDevice(c.DRA, nvidia.WholeGPU), allocation.PossibleDevice(c.DRA, nvidia.MIGDevice)}
	return slices.DeleteFunc(gpus, func(d allocation.Selectable) bool { return d.Select(class.Selectors).Matches == site.No })
}

// failing returns o for a node on which a selector fails. f may be nil.
func (o outcome) failing(f *failure) outcome {
	if f == nil {
		return o
	}
	o.failure = f
	o.warning = "may stay Pending, because " + f.String() + ", and that ends the scheduler's search on all nodes"
	if f.Certain {
		o.Reason = Reason{Cause: Unschedulable, Message: f.String()}
		o.unknown = ""
	}
	return o
}

// reaching narrows the outcome of a cell on which a selector fails by whether the scheduler gets
// that far: it looks at a node's devices only after all its other filters.
func (t *trial) reaching(o outcome, cell *cell, selects site.Truth) outcome {
	needs := t.catalog.fromAllocatable(t.demand, cell.gpus)
	roomy := slices.DeleteFunc(slices.Clone(cell.sizes), func(s sized) bool { return s.lacks(needs) >= 0 })
	if len(roomy) == 0 {
		o.warning = ""
	}
	exists := slices.ContainsFunc(roomy, func(s sized) bool { return s.nodes > 0 && (s.size != nil || len(needs) == 0) })
	if !exists || selects != site.Yes || o.unknown != "" || t.Podless || t.MoreFilters {
		o.failure = nil
	}
	return o
}

// stop refuses the pod on the nodes that would take it, if the scheduler is sure to meet an error first.
func (t *tally) stop() {
	if t.failure == nil || !t.Fits || t.Nodes >= fewestFeasible {
		return
	}
	t.refused[Reason{Cause: Unschedulable, Message: "would take it, but an error on another node ends the scheduler's search"}] = t.Nodes
	t.Fits = false
	t.Nodes = 0
}

package check

import (
	"maps"
	"slices"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// launchesNothing reports a NodePool that names its machines and rules them all out. A limit of 0 is a way to pause one.
func launchesNothing(s *Subject, report Reporter) {
	for _, t := range s.Site.Scaling.Templates {
		if t.Autoscaler != site.Karpenter || len(t.Shapes) > 0 || !autoscaler.NamesMachines(t) {
			continue
		}
		paused := false
		for limit := range maps.Values(t.Limits) {
			paused = paused || limit.IsZero()
		}
		switch {
		case len(t.OverLimits) == 0:
			report.At(t.Pos).Fixf("loosen spec.template.spec.requirements").Warnf("no instance type that gpufleet knows meets all the requirements of %s", t)
		case !paused && t.MayHaveGPUs():
			report.At(t.Pos).Fixf("raise spec.limits").Warnf("each instance type of %s is over its limits, so it launches nothing", t)
		}
	}
}

// fatalToNewNode are the obstacles that a template's own labels cause. A node that exists has a finding of its own.
var fatalToNewNode = []allocation.Cause{allocation.MIGConfigMissing, allocation.GeometryDoesNotFit, allocation.ConfigKeyMissing}

func newNodesDoNotWork(s *Subject, g growth, report Reporter) {
	if g.example != nil || !autoscaler.NamesMachines(g.NodeTemplate) {
		return
	}
	for _, f := range g.futures {
		n := s.Launched(g.NodeTemplate, f.shape)
		i := slices.IndexFunc(n.Obstacles, func(o allocation.Obstacle) bool { return slices.Contains(fatalToNewNode, o.Cause) })
		if n.Pool == nil && i >= 0 {
			report.Citing(g.note()).Warnf("a new node of %s would not get its devices: %s", g.NodeTemplate, n.Obstacles[i].Detail)
			return
		}
	}
}

// dividedUnseen reports GPUs that the platform divides, unless the autoscaler is told of some amount.
func dividedUnseen(_ *Subject, g growth, report Reporter) {
	isTold := func(f future) bool {
		return len(f.shape.Overlays) > 0 || len(f.shape.Expected) > 1 || !f.shape.Expected[gpu.Resource].Pos.IsDefault() ||
			f.shape.Expected[gpu.Resource].Value != int64(f.shape.Hardware.GPUs)
	}
	isPredicted := func(f future) bool { return f.node != nil }
	if g.DividedBy == "" || !g.startsFromTemplate() || slices.ContainsFunc(g.futures, isTold) || slices.ContainsFunc(g.futures, isPredicted) {
		return
	}
	fix := "describe what a node advertises in a NodeOverlay for each number of GPUs"
	if spelling, tagged := g.spelling(); tagged && g.Autoscaler != site.Karpenter {
		fix = "tag the group with what a node advertises, as " + spelling.Resource("NAME")
	}
	report.Fixf("%s", fix).Warnf("%s divides the GPUs of %s, and %s expects one %s for each GPU%s", g.DividedBy, g.NodeTemplate, g.Autoscaler, gpu.Resource, g.whenEmpty())
}

// launchesOtherHardware reports the machines that a pool selects and does not allow.
func launchesOtherHardware(s *Subject, report Reporter) {
	for _, t := range s.Site.Scaling.Templates {
		others := map[*site.Pool][]string{}
		for _, shape := range t.GPUShapes() {
			if pool, selects := allocation.PoolOf(s.Site, t, shape); selects == site.Yes && shape.InstanceType != "" && !pool.Allows(shape.Hardware) {
				others[pool] = append(others[pool], shape.InstanceType)
			}
		}
		// A template that leaves the model open rarely gets another, and import says so.
		if len(others) == 0 || !autoscaler.NamesMachines(t) {
			continue
		}
		for _, pool := range s.Site.Fleet.Pools {
			if types := others[pool]; len(types) > 0 {
				report.Citing(diag.Notef(pool.Pos, "pool %s has %s × %s", pool.Name, pool.GPUs, pool.Model.ID), diag.Notef(t.Pos, "%s", t)).
					Fixf("add the sizes to the pool's gpus, give another model a pool of its own, or take those types out of %s", t).
					Warnf("%s launches machines that pool %s selects, and whose GPUs are not the pool's: %s", t, pool.Name, diag.List(types))
			}
		}
	}
}

// nodePoolMissing reports a selector that names none of the NodePools, where the input has them all.
func nodePoolMissing(s *Subject, report Reporter) {
	scaling := s.Site.Scaling
	var names []string
	for _, t := range scaling.Templates {
		if t.Autoscaler == site.Karpenter {
			names = append(names, t.Labels[autoscaler.LabelNodePool])
		}
	}
	mayLack := slices.ContainsFunc(scaling.Unlisted, func(u site.UnlistedTemplates) bool { return u.Autoscaler == site.Karpenter })
	if s.Site.Fleet == nil || len(names) == 0 || mayLack || slices.Contains(names, "") {
		return
	}
	for _, p := range s.Site.Fleet.Pools {
		if name := p.Selector[autoscaler.LabelNodePool]; name != "" && !slices.Contains(names, name) {
			report.At(p.Pos).Warnf("pool %s selects NodePool %s, and the input has only %s", p.Name, name, diag.List(names))
		}
	}
}

package suggest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/edit"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A family is the pools that differ only in their nodes, their number of GPUs and their geometry.
type family struct {
	// pool is the first of them.
	pool *fleet.Pool
	// migDevices are the only GPUs that may be partitioned, or nil.
	migDevices []int
	// uniform is set if all GPUs of a node must have one profile, as under the MIG strategy single.
	uniform bool
	// variants are the devices that the fleet's classes and rules let these nodes have.
	variants []*variant
}

// A variant is a kind of device, as the evaluator predicts it for a trial pool that has nothing else.
type variant struct {
	family  *family
	profile string
	// trial is the name of that pool, and labels are those that its nodes would get.
	trial  string
	device allocation.Device
	labels map[string]string
}

// settings returns what a pool passes on to the pools that are made of its nodes.
func settings(p *fleet.Pool) *values.Value {
	return p.Tree().Without("nodes").Without("selector").Without("gpus").Without("mig")
}

// partitionable returns the indices of a node's GPUs that may be partitioned.
func (f *family) partitionable(gpus int) []int {
	var indices []int
	for i := range gpus {
		if f.migDevices == nil || slices.Contains(f.migDevices, i) {
			indices = append(indices, i)
		}
	}
	return indices
}

// findFamilies finds what each pool's nodes could become, and returns the DeviceClasses that the fleet would then have.
func (c *cluster) findFamilies() ([]site.DeviceClass, error) {
	spec := c.result.Fleet
	c.families = map[*fleet.Pool]*family{}
	var families []*family
	var candidates []*variant
	for _, p := range spec.Pools {
		if !p.Hardware.SupportsMIG() || p.Advertiser == site.External || p.Sharing != nil || p.Rollout == site.Replace {
			continue
		}
		f := &family{pool: p, migDevices: spec.Spec.Hosts[p.Host].MIGDevices}
		f.uniform = p.Advertiser == site.DevicePlugin && spec.MIGStrategy() == site.StrategySingle
		if len(f.partitionable(p.GPUs.Most())) == 0 {
			continue
		}
		if i := slices.IndexFunc(families, func(other *family) bool { return c.areAlike(other.pool, p) }); i >= 0 {
			c.families[p] = families[i]
			continue
		}
		c.families[p] = f
		families = append(families, f)
		for _, profile := range c.profilesFor(p) {
			candidates = append(candidates, &variant{family: f, profile: profile, trial: fmt.Sprintf("gpufleet-trial-%d", len(candidates))})
		}
	}
	return c.admit(candidates)
}

func (c *cluster) areAlike(a, b *fleet.Pool) bool {
	sameClasses := !slices.ContainsFunc(c.profilesFor(a), func(profile string) bool { return c.classFor(a, profile) != c.classFor(b, profile) })
	return values.Equal(settings(a), settings(b)) && sameClasses
}

// profilesFor returns the profiles that have a class on a pool's nodes, with "" for whole GPUs.
func (c *cluster) profilesFor(p *fleet.Pool) []string {
	spec := c.result.Fleet
	profiles := append([]string{""}, p.Hardware.ProfileNames()...)
	for _, k := range spec.Classes {
		if _, has := p.Hardware.Profile(k.MIG); has && !slices.Contains(profiles, k.MIG) {
			profiles = append(profiles, k.MIG) // A compute instance.
		}
	}
	return slices.DeleteFunc(profiles, func(profile string) bool { return len(spec.Spec.Classes) > 0 && c.classFor(p, profile) == nil })
}

// classFor returns the declared class that a profile would have in a pool made of p's nodes, or nil. Failing
// a class that takes p's own devices, it is one that is restricted to other pools with the same advertiser.
func (c *cluster) classFor(p *fleet.Pool, profile string) *fleet.Class {
	if len(c.result.Fleet.Spec.Classes) == 0 {
		return nil
	}
	device := fleet.Device{Profile: profile}
	var other *fleet.Class
	for _, k := range c.result.Fleet.Classes {
		if k.Matches(p, device) {
			return k
		}
		if k.Describes(p, device) && k.ThroughDRA() == (p.Advertiser == site.DRA) {
			other = cmp.Or(other, k)
		}
	}
	return other
}

// admit gives the families those of the candidates with which the fleet has no new error.
func (c *cluster) admit(candidates []*variant) ([]site.DeviceClass, error) {
	base, err := c.trial(nil)
	if err != nil {
		return nil, err
	}
	last := base
	var admitted []*variant
	for batches := [][]*variant{candidates}; len(batches) > 0; {
		batch := batches[0]
		batches = batches[1:]
		r, err := c.trial(slices.Concat(admitted, batch))
		switch {
		case err != nil:
			return nil, err
		case len(newFindings(diag.Error, base.Findings, r.Findings)) == 0:
			admitted = append(admitted, batch...)
			last = r
		case len(batch) > 1:
			batches = slices.Insert(batches, 0, batch[:len(batch)/2], batch[len(batch)/2:])
		}
	}
	for _, v := range admitted {
		for _, n := range last.Proposed.Nodes {
			i := slices.IndexFunc(n.Devices, func(d allocation.Device) bool { return d.Profile == v.profile })
			if n.Pool != nil && n.Pool.Name == v.trial && n.Predicted && i >= 0 {
				v.device = n.Devices[i]
				v.labels = last.Proposed.AllocationLabels(n)
				v.family.variants = append(v.family.variants, v)
				break
			}
		}
	}
	return last.Proposed.Site.DeviceClasses, nil
}

// trial evaluates the fleet alone, with a pool for each variant. Those pools need not fill their GPUs.
func (c *cluster) trial(variants []*variant) (*analysis.Result, error) {
	changes := []edit.Change{{Keys: []string{"gpu", "rules", "fullGeometry"}}}
	members := classPools{}
	for _, v := range variants {
		p := v.family.pool
		gpus := make([]gpu.Geometry, p.GPUs.Most())
		for _, i := range v.family.partitionable(len(gpus)) {
			gpus[i], _ = p.Hardware.Filled(v.profile)
		}
		changes = append(changes, newPool(v.trial, p, nil, gpus))
		members.add(c.classFor(p, v.profile), v.trial)
	}
	spec, err := c.result.Fleet.With(append(changes, members.changes()...)...)
	if err != nil {
		return nil, err
	}
	return analysis.Evaluate(analysis.Input{Name: c.result.Name, Fleet: spec, Documents: &manifest.Input{}, Options: analysis.Options{Ignore: c.result.Ignore}})
}

// newFindings returns the findings of that severity whose rule has more of them than before. Their messages may name other pools.
func newFindings(severity diag.Severity, before, after diag.Findings) diag.Findings {
	excess := map[string]int{}
	old := map[string]bool{}
	for _, f := range before {
		if f.Severity == severity {
			excess[f.Rule]--
			old[f.Message] = true
		}
	}
	found := slices.DeleteFunc(slices.Clone(after), func(f diag.Finding) bool { return f.Severity != severity })
	for _, f := range found {
		excess[f.Rule]++
	}
	return slices.DeleteFunc(found, func(f diag.Finding) bool { return excess[f.Rule] <= 0 || old[f.Message] })
}

// geometries returns what one GPU could be made, the plainest first. A nil Geometry is a whole GPU. Profiles with
// a suffix, which lack or hoard a GPU's other engines, are used only where they are wanted or must fill it.
func (c *cluster) geometries(f *family, isWanted func(*variant) bool) []gpu.Geometry {
	model := f.pool.Hardware
	mustFill := c.result.Fleet.Spec.Rules.FullGeometry
	var profiles []string
	var all []gpu.Geometry
	for _, v := range f.variants {
		isPlain := !strings.ContainsAny(v.profile, "+-") && !gpu.IsComputeInstance(v.profile)
		switch {
		case v.profile == "":
			all = append(all, nil)
		case f.uniform && (c.isInUse(model, v.profile) || len(c.result.Fleet.Spec.Classes) > 0 || c.wants.nameProfile(v.profile)):
			all = append(all, model.Geometries([]string{v.profile})...)
		case !f.uniform && (isPlain || mustFill || isWanted(v)):
			profiles = append(profiles, v.profile)
		}
	}
	all = append(all, model.Geometries(profiles)...)
	all = slices.DeleteFunc(all, func(g gpu.Geometry) bool { return mustFill && g != nil && len(model.Room(g)) > 0 })
	novelty := func(g gpu.Geometry) int {
		return len(slices.DeleteFunc(slices.Collect(maps.Keys(g)), func(profile string) bool { return c.isInUse(model, profile) }))
	}
	slices.SortStableFunc(all, func(a, b gpu.Geometry) int { return cmp.Or(novelty(a)-novelty(b), len(a)-len(b)) })
	return all
}

// isInUse reports whether a pool of the fleet has that profile of that model.
func (c *cluster) isInUse(model *gpu.Model, profile string) bool {
	return slices.ContainsFunc(c.result.Fleet.Pools, func(p *fleet.Pool) bool {
		return p.Hardware == model && slices.ContainsFunc(p.Devices, func(d fleet.Device) bool { return d.Profile == profile })
	})
}

package gpu

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// ErrUnknownProfile marks a geometry that names a profile which the model lacks.
var ErrUnknownProfile = errors.New("unknown MIG profile")

// An Instance is one MIG device. It occupies Profile.MemorySlices memory slices, beginning at Start.
// Two Instances have the same Start only if they are compute instances of one GPU instance.
type Instance struct {
	Profile Profile
	Start   int
}

// A gpuInstance is a GPU instance and the MIG devices that it is divided into.
type gpuInstance struct {
	parent  Profile
	devices []Profile
	// spare counts the compute slices that no device uses.
	spare int
	start int
}

// Place finds a placement on the GPU for every MIG device of g, and returns them in order of
// Start. The same geometry always gets the same placements. An error says why g does not fit.
func (m *Model) Place(g Geometry) ([]Instance, error) {
	instances, err := m.instances(g)
	if err != nil {
		return nil, err
	}
	if err := m.checkTotals(g, instances); err != nil {
		return nil, err
	}
	slices.SortStableFunc(instances, func(a, b gpuInstance) int {
		return cmp.Or(b.parent.MemorySlices-a.parent.MemorySlices, b.parent.ComputeSlices-a.parent.ComputeSlices)
	})
	if !assignStarts(instances, 0) {
		return nil, fmt.Errorf("%s has no free placement on %s: each profile can start only at fixed memory slices, and these would overlap", g, m.ID)
	}
	var placed []Instance
	for _, in := range instances {
		for _, p := range in.devices {
			placed = append(placed, Instance{Profile: p, Start: in.start})
		}
	}
	slices.SortStableFunc(placed, func(a, b Instance) int { return a.Start - b.Start })
	return placed, nil
}

// instances returns the fewest GPU instances that contain the devices of g.
func (m *Model) instances(g Geometry) ([]gpuInstance, error) {
	names := g.used()
	for _, name := range names {
		if _, ok := m.Profile(name); !ok {
			return nil, m.unknownProfile(name)
		}
	}
	var instances []gpuInstance
	// Going backwards packs the larger compute instances of a profile first.
	for _, name := range slices.Backward(names) {
		p, parent, _ := m.resolve(name)
		switch n := g[name]; {
		case n < 0:
			return nil, fmt.Errorf("the count of %s is negative: %d", name, n)
		case n > p.Max:
			return nil, m.overMaximum(p, n)
		}
		for range g[name] {
			instances = pack(instances, p, parent)
		}
	}
	return instances, nil
}

// pack puts a device into the first GPU instance of profile parent that has room for it, or into a new one.
func pack(instances []gpuInstance, device, parent Profile) []gpuInstance {
	i := slices.IndexFunc(instances, func(in gpuInstance) bool {
		return in.parent.Name == parent.Name && in.spare >= device.ComputeSlices
	})
	if i < 0 {
		i = len(instances)
		instances = append(instances, gpuInstance{parent: parent, spare: parent.ComputeSlices})
	}
	instances[i].devices = append(instances[i].devices, device)
	instances[i].spare -= device.ComputeSlices
	return instances
}

// checkTotals returns an error if the instances exceed a profile's maximum or the GPU's slices, however they are placed.
func (m *Model) checkTotals(g Geometry, instances []gpuInstance) error {
	var compute, memory int
	counts := Geometry{}
	for _, in := range instances {
		compute += in.parent.ComputeSlices
		memory += in.parent.MemorySlices
		counts[in.parent.Name]++
	}
	for _, p := range m.Profiles {
		if counts[p.Name] > p.Max {
			return m.overMaximum(p, counts[p.Name])
		}
	}
	switch {
	case compute > m.ComputeSlices:
		return fmt.Errorf("%s needs %d compute slices, and %s has %d", g, compute, m.ID, m.ComputeSlices)
	case memory > m.MemorySlices:
		return fmt.Errorf("%s has no free placement on %s: it needs %d memory slices of %d", g, m.ID, memory, m.MemorySlices)
	}
	return nil
}

// assignStarts finds a start for each instance by backtracking, and reports whether all fit. taken has one bit per memory slice.
func assignStarts(instances []gpuInstance, taken uint) bool {
	if len(instances) == 0 {
		return true
	}
	in := &instances[0]
	for _, start := range in.parent.Starts {
		in.start = start
		span := (uint(1)<<in.parent.MemorySlices - 1) << start
		if taken&span == 0 && assignStarts(instances[1:], taken|span) {
			return true
		}
	}
	return false
}

func (m *Model) overMaximum(p Profile, n int) error {
	return fmt.Errorf("%d×%s is over the maximum of %d on %s", n, p.Name, p.Max, m.ID)
}

func (m *Model) unknownProfile(name string) error {
	if !m.SupportsMIG() {
		return fmt.Errorf("%w %q: %s does not support MIG", ErrUnknownProfile, name, m.ID)
	}
	return fmt.Errorf("%w %q on %s; the nearest is %s", ErrUnknownProfile, name, m.ID, m.nearestProfile(name))
}

// nearestProfile prefers a profile with as many compute slices, since the usual
// typo is a name that belongs to another GPU.
func (m *Model) nearestProfile(name string) string {
	_, name = splitComputeInstance(name)
	candidates := slices.DeleteFunc(m.ProfileNames(), func(c string) bool {
		size, _, _ := strings.Cut(c, ".")
		return !strings.HasPrefix(name, size)
	})
	if len(candidates) == 0 {
		candidates = m.ProfileNames()
	}
	nearest, _ := diag.Nearest(name, candidates)
	return nearest
}

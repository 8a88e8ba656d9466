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

// A Instance is one MIG device. It occupies Profile.MemorySlices from Start on.
// Only the compute instances of one GPU instance have the same Start.
type Instance struct {
	Profile Profile
	Start   int
}

// An instance is a GPU instance and the devices that it is divided into.
type instance struct {
	host    Profile
	devices []Profile
	// spare is the compute slices that no device has taken.
	spare int
	start int
}

// Place finds a place on the GPU for every instance of g, and returns them in
// order of Start. The same geometry always gets the same places. The error says
// why there are none.
func (m *Model) Place(g Geometry) ([]Instance, error) {
	instances, err := m.instances(g)
	if err != nil {
		return nil, err
	}
	if err := m.checkTotals(g, instances); err != nil {
		return nil, err
	}
	slices.SortStableFunc(instances, func(a, b instance) int {
		return cmp.Or(b.host.MemorySlices-a.host.MemorySlices, b.host.ComputeSlices-a.host.ComputeSlices)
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

// instances returns the fewest GPU instances that hold the devices of g.
func (m *Model) instances(g Geometry) ([]instance, error) {
	names := g.used()
	for _, name := range names {
		if _, ok := m.Profile(name); !ok {
			return nil, m.unknownProfile(name)
		}
	}
	var instances []instance
	// Backwards, the larger compute instances of a profile are packed first.
	for _, name := range slices.Backward(names) {
		p, host, _ := m.resolve(name)
		switch n := g[name]; {
		case n < 0:
			return nil, fmt.Errorf("the count of %s is negative: %d", name, n)
		case n > p.Max:
			return nil, m.overMaximum(p, n)
		}
		for range g[name] {
			instances = pack(instances, p, host)
		}
	}
	return instances, nil
}

// pack puts a device into the first instance of host with room for it, or into a new one.
func pack(instances []instance, device, host Profile) []instance {
	i := slices.IndexFunc(instances, func(in instance) bool {
		return in.host.Name == host.Name && in.spare >= device.ComputeSlices
	})
	if i < 0 {
		i = len(instances)
		instances = append(instances, instance{host: host, spare: host.ComputeSlices})
	}
	instances[i].devices = append(instances[i].devices, device)
	instances[i].spare -= device.ComputeSlices
	return instances
}

// checkTotals refuses what no order of placement could fit.
func (m *Model) checkTotals(g Geometry, instances []instance) error {
	var compute, memory int
	counts := Geometry{}
	for _, in := range instances {
		compute += in.host.ComputeSlices
		memory += in.host.MemorySlices
		counts[in.host.Name]++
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

// assignStarts backtracks over the starts of each instance. taken has one bit per memory slice.
func assignStarts(instances []instance, taken uint) bool {
	if len(instances) == 0 {
		return true
	}
	in := &instances[0]
	for _, in.start = range in.host.Starts {
		span := (uint(1)<<in.host.MemorySlices - 1) << in.start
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

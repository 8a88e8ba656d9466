package nvidia

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Host is the GPU hardware of one node. Its methods never change it in place.
type Host struct {
	Model  *Model // nil without GPUs
	Driver string
	GPUs   []GPU
}

// A GPU is the geometry of one GPU.
type GPU struct {
	MIG       bool
	Instances []Instance
}

// An Instance is one MIG device, and the memory slice at which it starts.
type Instance struct {
	Profile string
	Start   int
}

// NewHost returns a host with whole GPUs of a model that Lookup knows.
func NewHost(model string, gpus int) (Host, error) {
	m, err := Lookup(model)
	if err != nil {
		return Host{}, err
	}
	if gpus < 1 {
		return Host{}, fmt.Errorf("a host of model %s needs at least one GPU, not %d", model, gpus)
	}
	return Host{Model: m, Driver: "580.126.09", GPUs: make([]GPU, gpus)}, nil
}

// Geometry describes each GPU as GPU.String does, joined by " | ".
func (h Host) Geometry() string {
	var gpus []string
	for _, g := range h.GPUs {
		gpus = append(gpus, g.String())
	}
	return strings.Join(gpus, " | ")
}

// Rebooted returns the host after a reboot. The instances are lost, and on Hopper and later so is MIG mode.
func (h Host) Rebooted() Host {
	h.GPUs = slices.Clone(h.GPUs)
	for i, g := range h.GPUs {
		h.GPUs[i] = GPU{MIG: g.MIG && h.Model.major < 9}
	}
	return h
}

func (h Host) migGPUs() int {
	n := 0
	for _, g := range h.GPUs {
		if g.MIG {
			n++
		}
	}
	return n
}

// migDevices counts the instances of all GPUs by profile.
func (h Host) migDevices() map[string]int {
	counts := map[string]int{}
	for _, g := range h.GPUs {
		for _, instance := range g.Instances {
			counts[instance.Profile]++
		}
	}
	return counts
}

// uniform reports whether every GPU has instances, all of one profile. The single MIG
// strategy requires that once any GPU is in MIG mode.
func (h Host) uniform() bool {
	return len(h.migDevices()) == 1 && !slices.ContainsFunc(h.GPUs, func(c GPU) bool { return len(c.Instances) == 0 })
}

// String is "whole", "empty" (MIG mode without instances) or like "2x1g.18gb 1x3g.72gb".
func (c GPU) String() string {
	switch {
	case !c.MIG:
		return "whole"
	case len(c.Instances) == 0:
		return "empty"
	}
	counts := c.counts()
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%dx%s", counts[name], name))
	}
	return strings.Join(parts, " ")
}

func (c GPU) counts() map[string]int { return Host{GPUs: []GPU{c}}.migDevices() }

// partition places the wanted instances on an empty GPU.
func (m *Model) partition(want map[string]int) ([]Instance, error) {
	var queue []profile
	compute := 0
	for _, name := range slices.Sorted(maps.Keys(want)) {
		p, ok := m.profile(name)
		if !ok || want[name] > p.limit {
			return nil, fmt.Errorf("%s cannot have %d of %s", m.Product, want[name], name)
		}
		queue = append(queue, slices.Repeat([]profile{p}, want[name])...)
		compute += p.compute * want[name]
	}
	slices.Reverse(queue) // Placing the largest first seldom needs to backtrack.
	if instances, ok := place(queue, 0); ok && compute <= computeSlices {
		return instances, nil
	}
	return nil, fmt.Errorf("%s has no room for %v", m.Product, want)
}

// place finds a start for each profile outside the memory slices set in taken.
func place(queue []profile, taken uint) ([]Instance, bool) {
	if len(queue) == 0 {
		return nil, true
	}
	for _, start := range queue[0].starts {
		span := (uint(1)<<queue[0].width - 1) << start
		if taken&span != 0 {
			continue
		}
		if rest, ok := place(queue[1:], taken|span); ok {
			return append([]Instance{{queue[0].name, start}}, rest...), true
		}
	}
	return nil, false
}

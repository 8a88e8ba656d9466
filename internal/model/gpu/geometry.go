package gpu

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Geometry is how one GPU is partitioned: the number of MIG devices of each profile. Nil
// is a whole GPU, and an empty Geometry is MIG mode with no devices.
type Geometry map[string]int

// String returns a form such as "2×1g.10gb + 1×3g.40gb".
func (g Geometry) String() string {
	var parts []string
	for _, name := range g.used() {
		parts = append(parts, fmt.Sprintf("%d×%s", g[name], name))
	}
	if len(parts) == 0 {
		return "no instances"
	}
	return strings.Join(parts, " + ")
}

// used returns the sorted names whose count is not zero.
func (g Geometry) used() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(g)), func(name string) bool { return g[name] == 0 })
}

// Filled returns the geometry with as many devices of one profile as fit. ok is false if the model, which may be nil, lacks the profile.
func (m *Model) Filled(profile string) (g Geometry, ok bool) {
	if m == nil {
		return nil, false
	}
	p, ok := m.Profile(profile)
	if !ok {
		return nil, false
	}
	return Geometry{profile: p.Max}, true
}

// Room returns the profiles of which one more instance would fit beside g. It
// leaves out a second media-extension profile, because NVIDIA does not say that
// two can share a GPU.
func (m *Model) Room(g Geometry) []string {
	if _, err := m.Place(g); err != nil {
		return nil
	}
	mediaTaken := slices.ContainsFunc(g.used(), hasMediaExtensions)
	var room []string
	for _, p := range m.Profiles {
		if mediaTaken && hasMediaExtensions(p.Name) {
			continue
		}
		more := Geometry{}
		maps.Copy(more, g)
		more[p.Name]++
		if _, err := m.Place(more); err == nil {
			room = append(room, p.Name)
		}
	}
	return room
}

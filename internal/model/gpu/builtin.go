package gpu

import (
	"maps"
	"slices"
)

// BuiltInConfig returns the geometry that one of the GPU Operator's built-in MIG configs gives the GPU. key is the value
// of the label nvidia.com/mig.config. ok is false if the config is not built in, or does not apply to this model. The
// answer depends only on the model, so it also covers the few boards that the operator's device filters leave out.
func (m *Model) BuiltInConfig(key string) (g Geometry, ok bool) {
	switch {
	case key == "all-disabled":
		return nil, true
	case !m.SupportsMIG():
		return nil, false
	case key == "all-enabled":
		return Geometry{}, true
	case key == "all-balanced":
		return maps.Clone(m.Balanced), m.Balanced != nil
	}
	for _, p := range m.Profiles {
		if key == "all-"+dotted(p.Name) {
			return Geometry{p.Name: p.Max}, true
		}
	}
	return nil, false
}

// olderGB200Configs still ship with the operator. They date from when the
// driver reported 189 GB for that GPU.
var olderGB200Configs = []string{"all-3g.95gb", "all-4g.95gb", "all-7g.189gb"}

// IsOlderProfile reports whether a built-in MIG config has a profile that only older drivers know.
func IsOlderProfile(name string) bool { return slices.Contains(olderGB200Configs, "all-"+name) }

// IsBuiltInConfig reports whether the GPU Operator ships a MIG config of that name for any GPU.
func IsBuiltInConfig(key string) bool {
	return slices.Contains(olderGB200Configs, key) || slices.ContainsFunc(catalogue, func(m *Model) bool {
		_, ok := m.BuiltInConfig(key)
		return ok
	})
}

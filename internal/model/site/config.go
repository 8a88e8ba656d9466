package site

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// AllDisabled is the MIG config that turns MIG off on every GPU.
const AllDisabled = "all-disabled"

// A MIGConfigFile is a mig-parted file, which defines MIG configs by name.
type MIGConfigFile struct {
	Pos     diag.Pos
	Configs []*MIGConfig
	// Problems are the reasons why the MIG manager rejects the file, and with it every MIG config in the file.
	Problems []diag.Note
	// Overwritten is set if the file is in BuiltInMIGConfigMap, which the operator overwrites.
	Overwritten *diag.Note
	// Opaque is set if a placeholder hides which MIG configs the file has.
	Opaque bool
	Source *values.Value
}

// Config returns the MIG config under key, or nil.
func (f *MIGConfigFile) Config(key string) *MIGConfig {
	for _, c := range f.Configs {
		if c.Key == key {
			return c
		}
	}
	return nil
}

// Keys returns the keys of the file's MIG configs.
func (f *MIGConfigFile) Keys() []string {
	keys := make([]string, len(f.Configs))
	for i, c := range f.Configs {
		keys[i] = c.Key
	}
	return keys
}

// A MIGConfig says how to partition the GPUs of a node.
type MIGConfig struct {
	Key     string
	Pos     diag.Pos
	Entries []MIGEntry
	// Opaque is set if a placeholder hides part of the config.
	Opaque bool
}

// A MIGEntry gives some GPUs a geometry.
type MIGEntry struct {
	Pos diag.Pos
	// All is set for "devices: all". Otherwise Devices lists GPU indices.
	All     bool
	Devices []int
	// Filters are PCI ids as they are written. An entry without any applies to every model.
	Filters []string
	// Geometry is nil where MIG is off.
	Geometry gpu.Geometry
	// Unmatched are the keys of mig-devices that mig-parted never finds on a GPU, although it reads
	// them: those with a count of 0, and those that spell 3g.40gb as 3c.3g.40gb.
	Unmatched []string
}

// Lists reports whether the entry names the GPU of that index.
func (e MIGEntry) Lists(index int) bool { return e.All || slices.Contains(e.Devices, index) }

// Admits reports whether a board passes the entry's device filters, provided that it has the subsystem that they name.
func (e MIGEntry) Admits(p gpu.Product) bool {
	return len(e.Filters) == 0 || slices.ContainsFunc(e.Filters, func(f string) bool {
		matches, _ := p.Matches(f)
		return matches
	})
}

// Subsystems returns the subsystems of which a board needs one to pass the filters, or nil if its subsystem does not matter.
func (e MIGEntry) Subsystems(p gpu.Product) []string {
	var needed []string
	for _, f := range e.Filters {
		switch matches, subsystem := p.Matches(f); {
		case matches && subsystem == "":
			return nil
		case matches:
			needed = append(needed, subsystem)
		}
	}
	return needed
}

// Opposes reports whether one entry turns MIG on and the other turns it off.
func (e MIGEntry) Opposes(other MIGEntry) bool { return (e.Geometry == nil) != (other.Geometry == nil) }

// Place places the entry's geometry on a model. As in mig-parted, a profile that the model lacks is an error even with a count of 0.
func (e MIGEntry) Place(m *gpu.Model) ([]gpu.Instance, error) {
	for _, name := range e.Unmatched {
		if _, err := m.Place(gpu.Geometry{name: 1}); err != nil {
			return nil, err
		}
	}
	return m.Place(e.Geometry)
}

// SharingStrategy is how the device plugin shares a device. It is "" if the device is not shared.
type SharingStrategy string

// The sharing strategies, as GPU Feature Discovery spells them.
const (
	TimeSlicing SharingStrategy = "time-slicing"
	MPS         SharingStrategy = "mps"
)

// A PluginConfig is one config file of the device plugin.
type PluginConfig struct {
	// Key is the file's key in the ConfigMap. It is empty for a file outside a ConfigMap.
	Key string
	Pos diag.Pos
	// Flags are the file's flags, by dotted path below "flags".
	Flags map[string]Fact[string]
	// Sharing is the block that takes effect, or nil.
	Sharing *Sharing
	// Problems are the reasons why the plugin refuses to start with this file.
	Problems []diag.Note
	// Ignored are settings that the plugin reads and does not act on.
	Ignored []diag.Note
	// Opaque is set if a placeholder hides what the plugin would advertise.
	Opaque bool
	Source *values.Value
}

// Sharing is the timeSlicing or mps block of a PluginConfig.
type Sharing struct {
	Strategy SharingStrategy
	Pos      diag.Pos
	Rename   bool
	// FailRequestsGreaterThanOne is whether the kubelet refuses a container that asks for more than one replica.
	FailRequestsGreaterThanOne bool
	Resources                  []SharedResource
}

// A SharedResource is a resource whose devices are each advertised Replicas times.
type SharedResource struct {
	Name     string
	Pos      diag.Pos
	Replicas Fact[int]
}

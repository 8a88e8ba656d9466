package site

import (
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// AllDisabled is the layout that turns MIG off on every GPU.
const AllDisabled = "all-disabled"

// A MIGConfigFile is a mig-parted file.
type MIGConfigFile struct {
	Pos     diag.Pos
	Configs []*MIGConfig
	// Problems are why the MIG manager rejects the file, and so every layout in it.
	Problems []diag.Note
	// Overwritten is set on a config in the ConfigMap that the operator owns.
	Overwritten *diag.Note
	// Opaque is set where a placeholder hides which layouts there are.
	Opaque bool
	Source *values.Value
}

// Config returns the layout under key, or nil.
func (c *MIGConfigFile) Config(key string) *MIGConfig {
	for _, l := range c.Configs {
		if l.Key == key {
			return l
		}
	}
	return nil
}

// Keys returns the keys of the layouts.
func (c *MIGConfigFile) Keys() []string {
	keys := make([]string, len(c.Configs))
	for i, l := range c.Configs {
		keys[i] = l.Key
	}
	return keys
}

// A MIGConfig says how to cut the GPUs of a node.
type MIGConfig struct {
	Key     string
	Pos     diag.Pos
	Entries []MIGEntry
	// Opaque is set where a placeholder hides part of it.
	Opaque bool
}

// A MIGEntry gives some GPUs a geometry.
type MIGEntry struct {
	Pos diag.Pos
	// All is set for "devices: all". Otherwise Devices holds GPU indices.
	All     bool
	Devices []int
	// Filters are PCI ids. An entry without any is for every model.
	Filters []string
	// Geometry is nil where MIG is off.
	Geometry gpu.Geometry
}

// Lists reports whether the entry names the GPU of that index.
func (e MIGEntry) Lists(index int) bool { return e.All || slices.Contains(e.Devices, index) }

// Admits reports whether the entry's filters let a board through.
func (e MIGEntry) Admits(p gpu.Product) bool {
	return len(e.Filters) == 0 || slices.ContainsFunc(e.Filters, func(f string) bool {
		return strings.EqualFold(f, p.DeviceFilter)
	})
}

// SharingStrategy is how the plugin shares a device. Not sharing is "".
type SharingStrategy string

// The strategies, as feature discovery spells them.
const (
	TimeSlicing SharingStrategy = "time-slicing"
	MPS         SharingStrategy = "mps"
)

// A PluginConfig is one config file of the device plugin.
type PluginConfig struct {
	// Key is its key in the ConfigMap, and empty for a bare file.
	Key string
	Pos diag.Pos
	// Flags are the file's flags, by dotted path below "flags".
	Flags map[string]Fact[string]
	// Sharing is the block that takes effect, or nil.
	Sharing *Sharing
	// Problems are why the plugin refuses to start with this file.
	Problems []diag.Note
	// Ignored are settings that the plugin reads and does not act on.
	Ignored []diag.Note
	// Opaque is set where a placeholder hides what it publishes.
	Opaque bool
	Source *values.Value
}

// Sharing is the timeSlicing or mps block of a PluginConfig.
type Sharing struct {
	Strategy SharingStrategy
	Pos      diag.Pos
	Rename   bool
	// FailsOnMore is whether the kubelet refuses a container that asks for more than one share.
	FailsOnMore bool
	Resources   []SharedResource
}

// A SharedResource is a resource whose devices are each published Replicas times.
type SharedResource struct {
	Name     string
	Pos      diag.Pos
	Replicas Fact[int]
}

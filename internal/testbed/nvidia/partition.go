package nvidia

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// selections yields each entry with each GPU that it selects, in the file's order.
func (l MIGConfig) selections(h Host) iter.Seq2[migEntry, int] {
	return func(yield func(migEntry, int) bool) {
		for _, entry := range l {
			for index := range h.GPUs {
				if entry.selects(h.Model, index) && !yield(entry, index) {
					return
				}
			}
		}
	}
}

func (e migEntry) matches(g GPU) bool {
	return g.MIG == *e.Enabled && maps.Equal(g.counts(), e.wanted())
}

// Matches reports whether h is partitioned as l says. A MIG config that leaves a GPU out never matches.
func (l MIGConfig) Matches(h Host) bool {
	listed := map[int]bool{}
	for entry, index := range l.selections(h) {
		if !entry.matches(h.GPUs[index]) {
			return false
		}
		listed[index] = true
	}
	return len(listed) == len(h.GPUs)
}

// ChangesMode reports whether l turns MIG on or off on some GPU of h.
func (l MIGConfig) ChangesMode(h Host) bool {
	for entry, index := range l.selections(h) {
		if h.GPUs[index].MIG != *entry.Enabled {
			return true
		}
	}
	return false
}

// Apply returns h partitioned as l says. GPUs that l does not list keep their geometry. An error rolls
// nothing back: the GPU that failed stays in MIG mode, with no instances.
func (l MIGConfig) Apply(h Host) (Host, error) {
	h.GPUs = slices.Clone(h.GPUs)
	for entry, index := range l.selections(h) {
		if entry.matches(h.GPUs[index]) {
			continue
		}
		if h.Model.profiles == nil {
			return h, fmt.Errorf("%s has no MIG mode", h.Model.Product)
		}
		instances, err := h.Model.partition(entry.wanted())
		h.GPUs[index] = GPU{MIG: *entry.Enabled, Instances: instances}
		if err != nil {
			return h, fmt.Errorf("GPU %d: %w", index, err)
		}
	}
	return h, nil
}

// BuiltInMIGConfigs returns the file that the MIG manager generates for h when it has no custom file.
func BuiltInMIGConfigs(h Host) string {
	if h.Model == nil {
		return builtInMIGConfigs()
	}
	return builtInMIGConfigs(*h.Model)
}

// DefaultMIGConfigs returns the operator's fallback file, which covers every model.
func DefaultMIGConfigs() string { return builtInMIGConfigs(models...) }

func builtInMIGConfigs(models ...Model) string {
	all := &devices{all: true}
	configs := map[string]MIGConfig{
		"all-disabled": {{Devices: all, Enabled: new(false)}},
		"all-enabled":  {{Devices: all, Enabled: new(true), Slices: map[string]int{}}},
	}
	for _, m := range models {
		add := func(key string, counts map[string]int) {
			configs[key] = append(configs[key], migEntry{filter{m.deviceFilter()}, all, new(true), counts})
		}
		for _, p := range m.profiles {
			add("all-"+strings.ReplaceAll(p.name, "+", "."), map[string]int{p.name: p.limit})
		}
		if m.balanced != nil {
			add("all-balanced", m.balanced)
		}
	}
	text, err := yaml.Marshal(migFile{Version: "v1", Layouts: configs})
	if err != nil {
		panic(err) // The file contains only strings, numbers and booleans.
	}
	return string(text)
}

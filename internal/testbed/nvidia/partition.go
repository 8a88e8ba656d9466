package nvidia

import (
	"errors"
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

// matches compares the counts key by key, so that a count of 0, or 3c.3g.40gb for 3g.40gb, never matches.
func (e migEntry) matches(g GPU) bool {
	return g.MIG == e.Enabled.on && maps.Equal(g.counts(), e.Slices)
}

// Matches reports whether h is partitioned as l says. Each entry must have the GPU's MIG mode, and
// the last one its MIG devices. A MIG config that leaves a GPU out never matches.
func (l MIGConfig) Matches(h Host) bool {
	matched := make([]bool, len(h.GPUs))
	for entry, index := range l.selections(h) {
		matched[index] = entry.matches(h.GPUs[index])
	}
	return !l.ChangesMode(h) && !slices.Contains(matched, false)
}

// ChangesMode reports whether some entry of l has another MIG mode than its GPU.
func (l MIGConfig) ChangesMode(h Host) bool {
	for entry, index := range l.selections(h) {
		if h.GPUs[index].MIG != entry.Enabled.on {
			return true
		}
	}
	return false
}

// Apply returns h partitioned as l says. GPUs that l does not list keep their geometry. An error rolls nothing back:
// the GPU that failed stays in MIG mode, with no instances. So does a GPU that lacks a profile, but that is no error.
func (l MIGConfig) Apply(h Host) (Host, error) {
	h.GPUs = slices.Clone(h.GPUs)
	if l.ChangesMode(h) {
		for entry, index := range l.selections(h) {
			if entry.Enabled.on && h.Model.profiles == nil {
				return h, fmt.Errorf("%s has no MIG mode", h.Model.Product)
			}
			h.GPUs[index] = GPU{MIG: entry.Enabled.on}
		}
	}
	if l.ChangesMode(h) {
		return h, errors.New("two entries give a GPU opposite MIG modes")
	}
	for entry, index := range l.selections(h) {
		if entry.matches(h.GPUs[index]) {
			continue
		}
		h.GPUs[index].Instances = nil
		if !entry.namesOnly(h.Model) {
			continue
		}
		instances, err := h.Model.partition(entry.wanted())
		if err != nil {
			return h, fmt.Errorf("GPU %d: %w", index, err)
		}
		h.GPUs[index].Instances = instances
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
	on := mode{given: true, on: true}
	configs := map[string]MIGConfig{
		"all-disabled": {{Devices: all, Enabled: mode{given: true}}},
		"all-enabled":  {{Devices: all, Enabled: on, Slices: map[string]int{}}},
	}
	for _, m := range models {
		add := func(key string, counts map[string]int) {
			configs[key] = append(configs[key], migEntry{filter{m.deviceFilter()}, all, on, counts})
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

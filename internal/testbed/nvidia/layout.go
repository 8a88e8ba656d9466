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
func (l Layout) selections(h Host) iter.Seq2[layoutEntry, int] {
	return func(yield func(layoutEntry, int) bool) {
		for _, entry := range l {
			for index := range h.GPUs {
				if entry.selects(h.Model, index) && !yield(entry, index) {
					return
				}
			}
		}
	}
}

func (e layoutEntry) matches(card GPU) bool {
	return card.MIG == *e.Enabled && maps.Equal(card.counts(), e.wanted())
}

// Matches reports whether h is cut as l says. A layout that leaves a GPU out never matches.
func (l Layout) Matches(h Host) bool {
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
func (l Layout) ChangesMode(h Host) bool {
	for entry, index := range l.selections(h) {
		if h.GPUs[index].MIG != *entry.Enabled {
			return true
		}
	}
	return false
}

// Apply returns h cut as l says. GPUs that l does not list keep their geometry.
// Nothing is rolled back on an error: that GPU stays in MIG mode, empty.
func (l Layout) Apply(h Host) (Host, error) {
	h.GPUs = slices.Clone(h.GPUs)
	for entry, index := range l.selections(h) {
		if entry.matches(h.GPUs[index]) {
			continue
		}
		if h.Model.profiles == nil {
			return h, fmt.Errorf("%s has no MIG mode", h.Model.Product)
		}
		instances, err := h.Model.cut(entry.wanted())
		h.GPUs[index] = GPU{MIG: *entry.Enabled, Instances: instances}
		if err != nil {
			return h, fmt.Errorf("card %d: %w", index, err)
		}
	}
	return h, nil
}

// BuiltInMIGConfigs is the file that the MIG manager generates for h when it is given none.
func BuiltInMIGConfigs(h Host) string {
	if h.Model == nil {
		return builtInMIGConfigs()
	}
	return builtInMIGConfigs(*h.Model)
}

// DefaultMIGConfigs is the operator's fallback file, which covers every model.
func DefaultMIGConfigs() string { return builtInMIGConfigs(models...) }

func builtInMIGConfigs(models ...Model) string {
	all := &devices{all: true}
	layouts := map[string]Layout{
		"all-disabled": {{Devices: all, Enabled: new(false)}},
		"all-enabled":  {{Devices: all, Enabled: new(true), Slices: map[string]int{}}},
	}
	for _, m := range models {
		add := func(key string, counts map[string]int) {
			layouts[key] = append(layouts[key], layoutEntry{filter{m.deviceFilter()}, all, new(true), counts})
		}
		for _, p := range m.profiles {
			add("all-"+strings.ReplaceAll(p.name, "+", "."), map[string]int{p.name: p.limit})
		}
		if m.balanced != nil {
			add("all-balanced", m.balanced)
		}
	}
	text, err := yaml.Marshal(migFile{Version: "v1", Layouts: layouts})
	if err != nil {
		panic(err) // The file holds only strings, numbers and booleans.
	}
	return string(text)
}

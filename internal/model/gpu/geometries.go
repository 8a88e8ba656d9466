package gpu

import (
	"maps"
	"slices"
)

// Geometries returns every geometry of those profiles beside which Room finds no place for another of them. With no profile that the model has, it returns none.
func (m *Model) Geometries(profiles []string) []Geometry {
	profiles = slices.DeleteFunc(slices.Clone(profiles), func(name string) bool {
		_, has := m.Profile(name)
		return !has
	})
	var full []Geometry
	var grow func(g Geometry, from int)
	grow = func(g Geometry, from int) {
		mediaTaken := slices.ContainsFunc(g.used(), hasMediaExtensions)
		hasRoom := false
		for i, name := range profiles {
			more := maps.Clone(g)
			more[name]++
			if _, err := m.Place(more); err != nil || mediaTaken && hasMediaExtensions(name) {
				continue
			}
			hasRoom = true
			if i >= from {
				grow(more, i)
			}
		}
		if !hasRoom && len(g) > 0 {
			full = append(full, g)
		}
	}
	grow(Geometry{}, 0)
	return full
}

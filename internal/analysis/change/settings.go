package change

import (
	"maps"
	"slices"

	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// Settings returns the differences between two trees of a fleet's keys.
func Settings(before, after *values.Value) []Difference {
	mask := func(tree *values.Value) *values.Value {
		clean, _ := secret.Remove(tree)
		return clean
	}
	was := flatten(before, mask)
	will := flatten(after, mask)
	var differences []Difference
	for _, id := range distinctKeys(slices.Collect(maps.Keys(was)), slices.Collect(maps.Keys(will))) {
		if !values.Equal(was[id].value, will[id].value) {
			differences = append(differences, Difference{
				Kind: KindSetting, Name: secret.Mask(id), Before: was[id].text, After: will[id].text, Pos: will[id].value.Pos(),
			})
		}
	}
	return differences
}

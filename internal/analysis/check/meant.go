package check

import (
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// meant returns the decisive path that an unknown key, or a key below it, was probably meant
// to be, or "". A path at which doc already has the same value does not count.
func (k keySet) meant(doc *values.Value, path []string, v *values.Value) string {
	for _, decisive := range k.decisive {
		want := strings.Split(decisive, ".")
		if (misspelt(path, want) || misplaced(path, want, v)) && !values.Equal(doc.Get(want...), v) {
			return decisive
		}
	}
	const deepest = 6
	for _, f := range v.Fields() {
		if len(path) < deepest {
			if meant := k.meant(doc, append(slices.Clip(path), f.Key), f.Value); meant != "" {
				return meant
			}
		}
	}
	// A sharing block belongs in a config file, which the values contain as a string.
	last := path[len(path)-1]
	if len(path) > 1 && (last == "sharing" || last == "timeSlicing") && slices.Contains(k.decisive, path[0]+".config.data") {
		return path[0] + ".config.data"
	}
	return ""
}

// squash drops what people vary in a key: case, dots, dashes and underscores.
func squash(keys []string) string {
	return strings.NewReplacer(".", "", "-", "", "_", "").Replace(strings.ToLower(strings.Join(keys, "")))
}

// misspelt reports whether path is a misspelling of want, such as migStrategy, toolkit-version or devicePlugins.enable.
func misspelt(path, want []string) bool {
	return squash(path) == squash(want) || slices.EqualFunc(path, want, func(got, key string) bool {
		_, typo := diag.Nearest(got, []string{key})
		return typo
	})
}

// misplaced reports whether path is want with a level too many or too few, or under the wrong parent.
func misplaced(path, want []string, v *values.Value) bool {
	last := want[len(want)-1]
	// Many components have their own driver, config or tolerations. So an extra parent counts
	// only if it is a known wrapper, or if the wanted path is distinctive.
	distinctive := strings.Contains(squash(want), "mig") || len(want) == 1 && last != "nodeSelector" && last != "tolerations"
	for i := 1; i < len(path); i++ {
		wrapper := slices.Contains([]string{"spec", "values", "operator", "clusterPolicy", "gpu-operator"}, path[i-1])
		if squash(path[i:]) == squash(want) && (wrapper || distinctive) {
			return true
		}
	}
	for i := range len(want) - 1 {
		shorter := slices.Delete(slices.Clone(want), i, i+1)
		if slices.Equal(path, shorter) && (len(shorter) > 1 || last == "tolerations" || last == "nodeSelector") {
			return true
		}
	}
	got := path[len(path)-1]
	switch {
	case last == "renameByDefault" || last == "failRequestsGreaterThanOne":
		return got == last
	case last == "strategy":
		return got == last && slices.Contains([]string{site.StrategySingle, site.StrategyMixed}, v.Text())
	case want[0] == "migManager" && len(want) == 3:
		return strings.HasPrefix(path[0], "mig") && slices.Equal(path[1:], want[1:])
	}
	return false
}

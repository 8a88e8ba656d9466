package nvidia

import (
	"strings"
	"sync"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// PolicyKeys returns the keys of a ClusterPolicy's spec.
var PolicyKeys = keysOf("clusterpolicy")

// PolicyDefaults returns what the operator assumes for the fields that a ClusterPolicy leaves out.
var PolicyDefaults = defaultsOf("clusterpolicy")

// PolicyValues returns the non-empty default values that the newest chart passes on to the ClusterPolicy.
var PolicyValues = sync.OnceValue(func() *values.Value {
	var tree *values.Value
	for line := range strings.Lines(readData("clusterpolicy-values.txt")) {
		if path, value, _ := strings.Cut(line, " "); path != "#" {
			tree = tree.With(keys(path), values.MustParse(value))
		}
	}
	return tree
})

// Moved lists the settings that have one path in the chart's values and another in a ClusterPolicy's spec.
var Moved = []struct{ InSpec, InValues string }{
	{"driver.useNvidiaDriverCRD", "driver.nvidiaDriverCRD.enabled"},
	{"driver.upgradePolicy.podDeletion", "driver.upgradePolicy.gpuPodDeletion"},
}

func keys(path string) []string { return strings.Split(path, ".") }

// HasPolicyValues reports whether PolicyValues are the defaults of exactly that version of the operator's chart.
func HasPolicyValues(version string) bool {
	release, exact := For(site.OperatorChart, version)
	return exact && release.MatchesPolicyValues
}

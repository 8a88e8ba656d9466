// Package nvidia knows how the values of the GPU Operator's chart relate
// to the ClusterPolicy that the chart makes of them.
package nvidia

import (
	_ "embed"
	"strings"
	"sync"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// ChartVersion is the version of the chart whose defaults and fields are known.
const ChartVersion = "v26.7.0"

// Fields lists the paths of a ClusterPolicy's spec, one to a line. A path that
// ends in ".*" takes any keys.
//
//go:embed fields.txt
var Fields string

//go:embed defaults.txt
var defaultsText string

// Defaults returns the values of the chart that reach the ClusterPolicy and are not empty.
var Defaults = sync.OnceValue(func() *values.Value {
	var tree *values.Value
	for line := range strings.Lines(defaultsText) {
		if path, value, _ := strings.Cut(line, " "); path != "#" {
			tree = tree.With(keys(path), builtIn(value))
		}
	}
	return tree
})

// Moved are the settings that the chart's values and the spec keep in different places.
var Moved = []struct{ InSpec, InValues string }{
	{"driver.useNvidiaDriverCRD", "driver.nvidiaDriverCRD.enabled"},
	{"driver.upgradePolicy.podDeletion", "driver.upgradePolicy.gpuPodDeletion"},
}

func keys(path string) []string { return strings.Split(path, ".") }

func builtIn(text string) *values.Value {
	tree, err := values.ParseYAML(diag.Pos{}, []byte(text))
	if err != nil {
		panic("clusterpolicy: built-in values: " + err.Error())
	}
	return tree
}

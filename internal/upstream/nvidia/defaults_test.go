package nvidia

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed/need"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func TestDefaultsAreTheChartsOwn(t *testing.T) {
	shared := need.Shared(t)
	for chart, ours := range map[string]*values.Value{
		"gpu-operator-v26.7.0": operatorData.Defaults(), "dra-driver-nvidia-gpu-0.4.1": draData.Defaults(), "nvidia-device-plugin-0.20.0": pluginData.Defaults(),
	} {
		data, err := os.ReadFile(filepath.Join(shared, "upstream", "chart-values", chart+".values.yaml"))
		if err != nil {
			t.Fatal(err)
		}
		theirs, err := values.ParseLayers(diag.Pos{File: chart, Line: 1}, data)
		if err != nil {
			t.Fatal(err)
		}
		for path, f := range ours.Walk() {
			// The items of a list are compared as part of the list.
			if v := ours.Get(path...); v == f.Value && v.Kind() != values.Map && !values.Equal(v, theirs.Get(path...)) {
				t.Errorf("%s: %s is %s, and the chart has %s", chart, strings.Join(path, "."), v, theirs.Get(path...))
			}
		}
	}
}

package render

import (
	_ "embed"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// driverPreflight continues preflight.sh.
//
//go:embed driver.sh
var driverPreflight string

// driverCheck returns the call that stops install.sh where the operator would evict a pod for its driver, or nil.
// render refuses that too, but may have had no cluster, or the cluster may have changed since.
func driverCheck(in Input) []string {
	paths := in.EvictingSettings()
	if len(paths) == 0 || in.Rendering != nil && in.Rendering.AllowDriverReload {
		return nil
	}
	if site.On(in.Proposed.Site.Operator.Driver.ByResource) != site.Yes {
		return []string{"keep_gpu_pods", site.KindClusterPolicy, strings.Join(append(paths, "driver.useNvidiaDriverCRD"), " ")}
	}
	for i, path := range paths {
		paths[i] = nvidia.DriverResourceField(path)
	}
	return []string{"keep_gpu_pods", "NVIDIADriver", strings.Join(slices.DeleteFunc(paths, func(path string) bool { return path == "" }), " ")}
}

package nvidia

import (
	"sync"

	"gpufleet.dev/gpufleet/internal/text/values"
)

var commonPolicyDefaults = sync.OnceValue(func() *values.Value {
	return values.MustParse(`
operator: {runtimeClass: nvidia}
driver: {enabled: true}
toolkit: {enabled: true}
devicePlugin: {enabled: true}
gfd: {enabled: true}
migManager: {enabled: true}
hostPaths: {driverInstallDir: /run/nvidia/driver}
sandboxWorkloads: {defaultWorkload: container}
daemonsets: {tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]}`)
})

// PolicyDefaults returns what the operator assumes for the fields that a ClusterPolicy leaves out. It has no
// images, since without the chart those come from the operator's own environment.
func (r *Release) PolicyDefaults() *values.Value {
	tree := commonPolicyDefaults()
	for _, path := range []string{"cdi.enabled", "driver.kernelModuleType"} {
		if v := r.Defaults().At(path); v != nil {
			tree = tree.With(keys(path), v)
		}
	}
	return tree
}

// Moved lists the settings that have one path in the chart's values and another in a ClusterPolicy's spec.
var Moved = []struct{ InSpec, InValues string }{
	{"driver.useNvidiaDriverCRD", "driver.nvidiaDriverCRD.enabled"},
	{"driver.upgradePolicy.podDeletion", "driver.upgradePolicy.gpuPodDeletion"},
}

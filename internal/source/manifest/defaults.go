package manifest

import (
	"sync"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// The defaults of the settings that are read, as of GPU Operator v26.7.0, DRA
// driver 0.4.1 and device plugin 0.20.0. A test holds them against the charts' own.

const gpuToleration = `{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}`

// policyDefaults are what the operator does about a field that a ClusterPolicy leaves out.
var policyDefaults = defaults(`
driver: {enabled: true}
toolkit: {enabled: true}
devicePlugin: {enabled: true}
gfd: {enabled: true}
migManager: {enabled: true}
cdi: {enabled: true}
hostPaths: {driverInstallDir: /run/nvidia/driver}
sandboxWorkloads: {defaultWorkload: container}
daemonsets: {tolerations: [` + gpuToleration + `]}
`)

var operatorDefaults = sync.OnceValue(func() *values.Value {
	return values.Merge(policyDefaults(), defaults(`
clusterPolicy: {deployCR: true}
driver:
  repository: nvcr.io/nvidia
  version: "595.91.07"
  nvidiaDriverCRD: {deployDefaultCR: true}
mig: {strategy: single}
migManager: {config: {default: all-disabled}}
nfd: {enabled: true}
node-feature-discovery:
  worker:
    tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Equal, value: "", effect: NoSchedule}
    - `+gpuToleration)())
})

var draDefaults = defaults(`
nvidiaDriverRoot: /
resources: {gpus: {enabled: true}, computeDomains: {enabled: true}}
kubeletPlugin:
  tolerations: [` + gpuToleration + `]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
        - matchExpressions: [{key: feature.node.kubernetes.io/pci-10de.present, operator: In, values: ["true"]}]
        - matchExpressions: [{key: feature.node.kubernetes.io/pci-0302_10de.present, operator: In, values: ["true"]}]
        - matchExpressions: [{key: feature.node.kubernetes.io/pci-0300_10de.present, operator: In, values: ["true"]}]
        - matchExpressions: [{key: feature.node.kubernetes.io/cpu-model.vendor_id, operator: In, values: [NVIDIA]}]
        - matchExpressions: [{key: nvidia.com/gpu.present, operator: In, values: ["true"]}]
`)

var pluginDefaults = defaults(`
devicePlugin: {enabled: true}
config: {fallbackStrategies: [named, single]}
mps: {root: /run/nvidia/mps}
tolerations: [{key: CriticalAddonsOnly, operator: Exists}, ` + gpuToleration + `]
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
      - matchExpressions: [{key: feature.node.kubernetes.io/pci-10de.present, operator: In, values: ["true"]}]
      - matchExpressions: [{key: feature.node.kubernetes.io/cpu-model.vendor_id, operator: In, values: [NVIDIA]}]
      - matchExpressions: [{key: nvidia.com/gpu.present, operator: In, values: ["true"]}]
`)

func defaults(text string) func() *values.Value {
	return sync.OnceValue(func() *values.Value {
		tree, err := values.ParseYAML(diag.Pos{}, []byte(text))
		if err != nil {
			panic("manifest: built-in defaults: " + err.Error())
		}
		return tree
	})
}

// Default returns a chart's own value for one of the settings that are read.
func Default(chart site.Chart, path string) *values.Value {
	switch chart {
	case site.OperatorChart:
		return operatorDefaults().At(path)
	case site.DRAChart:
		return draDefaults().At(path)
	}
	return pluginDefaults().At(path)
}

package nvidia

import (
	"slices"
	"sync"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// serverDefaults are the defaults of the ClusterPolicy's CRD that can stand where the values are empty.
var serverDefaults = sync.OnceValue(func() *values.Value {
	return values.MustParse(`
operator: {defaultRuntime: docker, runtimeClass: nvidia}
hostPaths: {kubeletRootDir: /var/lib/kubelet}
daemonsets: {updateStrategy: RollingUpdate}
driver:
  kernelModuleType: auto
  upgradePolicy: {maxUnavailable: 25%, drain: {timeoutSeconds: 300}, gpuPodDeletion: {timeoutSeconds: 300}}
toolkit: {installDir: /usr/local/nvidia}
migManager: {config: {name: ` + site.BuiltInMIGConfigMap + `}}
kataManager: {config: {artifactsDir: /opt/nvidia-gpu-operator/artifacts/runtimeclasses}}
vgpuDeviceManager: {config: {default: default}}
sandboxWorkloads: {defaultWorkload: container, mode: kubevirt}`)
})

// ServerDefault returns what the API server or the chart puts in a ClusterPolicy for a value that is empty, or nil.
func ServerDefault(path string) *values.Value { return serverDefaults().At(path) }

// PolicyAsValues returns a ClusterPolicy's spec with each setting at its path in
// the chart's values, and without what that version of the chart adds by itself.
func PolicyAsValues(spec *values.Value, version string) *values.Value {
	for _, moved := range Moved {
		if v := spec.At(moved.InSpec); v != nil {
			spec = spec.Without(keys(moved.InSpec)...).With(keys(moved.InValues), v)
		}
	}
	for _, label := range []string{"helm.sh/chart", site.LabelManagedBy} {
		spec = spec.Without("daemonsets", "labels", label)
	}
	return WithoutOwnVersion(spec, version)
}

// WithoutOwnVersion removes from the operator's values the image versions that only repeat the chart's, which is their default.
func WithoutOwnVersion(tree *values.Value, version string) *values.Value {
	for _, path := range []string{"validator.version", "nodeStatusExporter.version"} {
		if v := tree.At(path); v != nil && v.Text() == version {
			tree = tree.Without(keys(path)...)
		}
	}
	return tree
}

// unpassed are the values that have a field in the ClusterPolicy, and that the template of some release does not write there.
var unpassed = []string{
	"operator.labels", "operator.annotations", "daemonsets.podSecurityContext", "driver.manager.imagePullSecrets", "devicePlugin.mps", "ccManager.env",
}

// InPolicy reports whether the chart writes a value into the ClusterPolicy.
func (r *Release) InPolicy(path string) bool {
	if !r.Keys().Has(path) || slices.ContainsFunc(unpassed, func(parent string) bool { return isWithin(path, parent) }) {
		return false
	}
	for _, moved := range Moved {
		if isWithin(path, moved.InValues) {
			path = moved.InSpec + path[len(moved.InValues):]
		}
	}
	return r.PolicyKeys().Has(path)
}

// MayOmit reports whether the chart leaves a value out of the ClusterPolicy under some of its settings, which tree has.
func MayOmit(path string, tree *values.Value) bool {
	switch {
	case isWithin(path, "driver") && path != "driver.enabled" && path != "driver.nvidiaDriverCRD.enabled":
		return tree.At("driver.nvidiaDriverCRD.enabled").Text() == "true"
	case path == "devicePlugin.config.default":
		return tree.At("devicePlugin.config.name").Text() == ""
	case path == "cdi.nriPluginEnabled":
		return tree.At("cdi.enabled").Text() != "true"
	}
	return path == "sandboxDevicePlugin.enabled" && tree.At(path).Text() == "false"
}

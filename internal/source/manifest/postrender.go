package manifest

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// DropGPUResource is the postRenderers value of a HelmRelease that removes the
// extended resource name nvidia.com/gpu from the DRA chart's own DeviceClass. It
// is a merge patch because a JSON patch would fail if the chart omits the field.
var DropGPUResource = values.MustParse(`
- kustomize:
    patches:
      - target: {group: resource.k8s.io, kind: DeviceClass, name: ` + site.DRADriverName + `}
        patch: |
          apiVersion: resource.k8s.io/v1
          kind: DeviceClass
          metadata:
            name: ` + site.DRADriverName + `
          spec:
            extendedResourceName: null
`)

// onlyDropsGPUResource reports whether the post-renderers have the effect of
// DropGPUResource and no other, however they are written.
func onlyDropsGPUResource(renderers *values.Value) bool {
	if len(renderers.Items()) != 1 {
		return false
	}
	kustomize := renderers.Items()[0].Get("kustomize")
	patches := kustomize.Get("patches").Items()
	if !slices.Equal(kustomize.Keys(), []string{"patches"}) || len(patches) != 1 {
		return false
	}
	target := patches[0].Get("target")
	patch, _ := patches[0].Get("patch").Document()
	if target == nil {
		target = values.NewMap(patch.Pos(), values.F("kind", patch.Get("kind")), values.F("name", patch.Get("metadata", "name")))
	}
	if target.Get("kind").Text() != site.KindDeviceClass || target.Get("name").Text() != site.DRADriverName {
		return false
	}
	if operations := patch.Items(); len(operations) == 1 {
		return operations[0].Get("op").Text() == "remove" && operations[0].Get("path").Text() == "/spec/extendedResourceName"
	}
	return len(patch.Get("spec").Fields()) == 1 && patch.At("spec.extendedResourceName").Kind() == values.Null
}

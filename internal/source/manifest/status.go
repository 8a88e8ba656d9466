package manifest

import (
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func failedInstalls(releases []*helm.Release) []site.FailedInstall {
	var failed []site.FailedInstall
	for _, r := range releases {
		if r.Failure.Message != "" {
			failed = append(failed, site.FailedInstall{Chart: r.Chart, Object: r.Object, Note: r.Failure})
		}
	}
	return failed
}

// specSchema returns the schema of spec in a CRD's stored version, or nil.
func specSchema(crd *values.Value) *values.Value {
	for _, version := range crd.At("spec.versions").Items() {
		if stored, _ := version.Get("storage").Bool(); stored {
			return version.At("schema.openAPIV3Schema.properties.spec")
		}
	}
	return nil
}

package manifest

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func messageOf(v *values.Value) diag.Note {
	return diag.Note{Pos: v.Locate("message"), Message: v.Get("message").Text()}
}

// fluxFailure returns the message of a HelmRelease whose install or upgrade has failed. After a rollback only the condition Released has it.
func fluxFailure(doc *values.Value) diag.Note {
	generation, _ := doc.At("metadata.generation").Int()
	for _, c := range doc.At("status.conditions").Items() {
		observed, stated := c.Get("observedGeneration").Int()
		outdated := stated && observed < generation
		failed := c.Get("status").Text() == "False" && slices.Contains([]string{"InstallFailed", "UpgradeFailed"}, c.Get("reason").Text())
		if failed && !outdated {
			return messageOf(c)
		}
	}
	return diag.Note{}
}

// argoFailure returns the message of an Application that cannot be rendered, or whose last sync failed and still matters.
func argoFailure(doc *values.Value) diag.Note {
	status := doc.Get("status")
	operation := status.Get("operationState")
	if slices.Contains([]string{"Failed", "Error"}, operation.Get("phase").Text()) && status.At("sync.status").Text() != "Synced" {
		return messageOf(operation)
	}
	for _, c := range status.Get("conditions").Items() {
		if slices.Contains([]string{"ComparisonError", "InvalidSpecError"}, c.Get("type").Text()) {
			return messageOf(c)
		}
	}
	return diag.Note{}
}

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

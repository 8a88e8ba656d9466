package check

import (
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

var policyImageRules = []Rule{{
	ID: "policy-image-incomplete", Severity: diag.Error,
	Why:   "A ClusterPolicy that no chart made, as on OpenShift, has no default for a part of an image's name. The operator uses its own image only if none is given, and otherwise fails or writes a name that cannot be pulled.",
	Fix:   "set repository, image and version together, or none of them",
	check: policyImageIncomplete,
}}

func policyImageIncomplete(s *Subject, report Reporter) {
	op := s.Site.Operator
	if op == nil || !nvidia.IsWholeSpec(op.Spec) {
		return
	}
	// The chart fills in every part, so a dump of its ClusterPolicy that lacks one was abridged.
	if byChart := op.Policy == nil && op.Version.Known; byChart {
		return
	}
	for _, image := range nvidia.PartialImages(op.Spec) {
		report.At(op.Spec.At(image.Section).Locate(image.Given[0])).
			Errorf("the operator cannot name the image of %s, which has %s and no %s", image.Section, strings.Join(image.Given, " and "), strings.Join(image.Missing, " or "))
	}
}

package check

import (
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/osmo"
)

var admissionRules = []Rule{{
	ID: "admission-malformed", Severity: diag.Error,
	Why:   "OSMO loads a malformed rule from its ConfigMap silently, and fails every submission to a pool that uses it.",
	Fix:   "give each rule exactly operator, left_operand, right_operand and assert_message, as text",
	check: admissionProblems(osmo.Malformed),
}, {
	ID: "admission-unknown-name", Severity: diag.Error,
	Why:   "A set or pod template that a pool names and nothing defines is an error in OSMO's database, and is skipped in its ConfigMap, so its limit is not enforced.",
	Fix:   "define it, or remove the name",
	check: admissionProblems(osmo.UnknownName),
}, {
	ID: "admission-variable", Severity: diag.Error,
	Why:   "An undefined variable stops every submission, even where it is in the message of a rule that passes.",
	Fix:   "use one of the USER_ and K8_ variables, or define it in the pool's common_default_variables",
	check: admissionProblems(osmo.UnknownVariable),
}, {
	ID: "admission-arithmetic", Severity: diag.Error,
	Why:   "Only what is inside {{ }} is computed, and a size is text even there. A rule such as {{K8_MEMORY}} * 0.8 compares text with a number, and can never be evaluated.",
	Fix:   "compute inside the braces, with numbers",
	check: admissionProblems(osmo.Arithmetic),
}, {
	ID: "admission-units", Severity: diag.Error,
	Why:   "A size is turned into a number of KiB before it is compared, so a limit of 64 on memory is 64 KiB. A unit such as GB stops every submission.",
	Fix:   "write sizes with Ti, Gi, Mi or Ki",
	check: admissionProblems(osmo.Units),
}, {
	ID: "admission-not-osmo", Severity: diag.Warning,
	Why:   "gpufleet does what OSMO's documentation promises, and supplies more variables. OSMO itself rejects or ignores these, so the two would disagree.",
	Fix:   "if OSMO never reads these rules, waive this rule",
	check: admissionProblems(osmo.NotPortable),
}, {
	ID: "admission-unused", Severity: diag.Warning,
	Why:   "A set that no pool names, or that is named under a misspelt key, limits nothing.",
	Fix:   "name it in a pool's common_resource_validations or a platform's resource_validations, or remove it",
	check: admissionProblems(osmo.Unused),
}}

func admissionProblems(kind osmo.Kind) func(*Subject, Reporter) {
	return func(s *Subject, report Reporter) {
		for _, config := range s.admissionConfigs() {
			for _, p := range config.Problems {
				if p.Kind != kind {
					continue
				}
				at := report.At(p.Pos)
				if p.Fix != "" {
					at = at.Fixf("%s", p.Fix)
				}
				at.Reportf(p.Severity, "%s", p.Message)
			}
		}
	}
}

// admissionConfigs returns the rules that were given and the fleet's own.
func (s *Subject) admissionConfigs() []*osmo.Config {
	var configs []*osmo.Config
	if s.Admission != nil {
		configs = append(configs, s.Admission)
	}
	if s.Fleet != nil {
		if own := s.Fleet.Spec.Admission.Config(); own != nil {
			configs = append(configs, own)
		}
	}
	return configs
}

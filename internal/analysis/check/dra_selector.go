package check

import (
	"strings"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

var selectorRules = []Rule{{
	ID: "deviceclass-selector", Severity: diag.Error, local: true,
	Why:   "A selector that fails on one device stops the scheduler's search, and one with the node label's hyphenated product name matches nothing.",
	Fix:   "test type == 'mig' before profile, and write productName with its spaces",
	check: classSelector,
}}

func classSelector(s *Subject, report Reporter) {
	for _, class := range s.Site.DeviceClasses {
		all := strings.Join(class.Selectors, " ")
		templated := strings.Contains(all, "${") || strings.Contains(all, "{{")
		if class.Ours || class.Pos.IsDefault() || !strings.Contains(all, site.DRADriverName) || templated {
			continue
		}
		if problem, proven := allocation.SelectorProblem(class); problem != "" {
			report.At(class.Pos).Reportf(errorIf(proven), "the selector of DeviceClass %s %s", class.Name, problem)
		}
	}
}

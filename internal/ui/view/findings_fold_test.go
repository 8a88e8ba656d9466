package view_test

import (
	"fmt"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

func TestOneRuleCrowdsOutNoOther(t *testing.T) {
	for _, c := range []struct {
		nodes        []string
		count, shown int
	}{{[]string{"n"}, 5, 5}, {[]string{"n"}, 6, 3}, {[]string{"n"}, 5000, 3}, {nil, 20, 20}, {nil, 5000, 10}} {
		var findings diag.Findings
		for i := range c.count {
			findings = append(findings, diag.Finding{Rule: "many", Severity: diag.Error, Message: fmt.Sprint(i), Nodes: c.nodes})
		}
		findings = append(findings, diag.Finding{Rule: "stranded", Severity: diag.Warning})
		var check, planned strings.Builder
		_ = view.Report{Findings: findings}.Text(&check, view.Style{})
		_ = view.PlanReport{Plan: &plan.Plan{Findings: findings}}.Text(&planned, view.Style{})
		texts := []string{check.String()}
		if c.nodes != nil {
			texts = append(texts, planned.String())
		}
		for _, text := range texts {
			counted := strings.Contains(text, fmt.Sprintf("and %d more errors of the rule many", c.count-c.shown))
			if strings.Count(text, "error many:") != c.shown || counted != (c.shown < c.count) || !strings.Contains(text, "warning stranded") {
				t.Errorf("%d findings on %q:\n%s", c.count, c.nodes, text)
			}
		}
	}
}

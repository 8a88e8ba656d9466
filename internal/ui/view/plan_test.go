package view_test

import (
	"fmt"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

// distinctPlan returns the text of a plan in which each node has its own reason, so that no nodes are grouped.
func distinctPlan(t *testing.T, nodes int, name string) string {
	t.Helper()
	made := &plan.Plan{Cluster: name}
	for i := range nodes {
		node := fmt.Sprint(name, i)
		made.Nodes = append(made.Nodes, plan.NodePlan{
			Name: node, Pool: name, Drain: true, Steps: rollout.DrainSteps(), UnderWay: i < nodes/2, Why: "waits for " + node, Evicts: []string{node},
		})
		made.Findings = append(made.Findings, diag.Finding{Rule: "rule", Severity: diag.Warning, Message: node})
		made.Refusals = append(made.Refusals, plan.Refusal{Message: node, Nodes: []string{node}})
	}
	var text strings.Builder
	if err := (view.PlanReport{Plan: made}).Text(&text, view.Style{}); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestPlanTextDoesNotGrowWithTheCluster(t *testing.T) {
	small, large := distinctPlan(t, 50, "n"), distinctPlan(t, 5000, "n")
	if got, want := strings.Count(large, "\n"), strings.Count(small, "\n"); got != want {
		t.Errorf("%d lines for 5,000 nodes, and %d for 50", got, want)
	}
	for _, count := range []string{"5000 nodes to drain", "and 2492 other nodes", "and 4992 more findings", "and 4992 more\n"} {
		if !strings.Contains(large, count) {
			t.Errorf("the text lacks %q:\n%s", count, large)
		}
	}
}

func TestPlanTextKeepsNamesAsText(t *testing.T) {
	plain, odd := distinctPlan(t, 2, "n"), distinctPlan(t, 2, "%d\x1b[2J\n")
	if strings.ContainsAny(odd, "\x1b") || strings.Contains(odd, "%!") || strings.Count(odd, "\n") != strings.Count(plain, "\n") {
		t.Error(odd)
	}
}

package view

import "gpufleet.dev/gpufleet/internal/text/diag"

// A shownFinding is a finding that the text prints. more counts the rest of its family, which the text leaves out.
type shownFinding struct {
	diag.Finding
	more int
}

// A family groups the findings of one rule that probably have the same cause.
type family struct {
	cluster, rule string
	severity      diag.Severity
	onNodes       bool
}

func familyOf(f diag.Finding) family { return family{f.Cluster, f.Rule, f.Severity, len(f.Nodes) > 0} }

// shown returns how many of a family's findings to print. One problem can give a different message
// for each node, such as a device count, so a few findings about nodes are enough. Other findings
// are mostly separate lines to fix, so more are printed.
func (f family) shown(total int) int {
	switch {
	case f.onNodes && total > 5:
		return 3
	case total > 20:
		return 10
	}
	return total
}

// foldFindings picks the findings to print, so that one rule does not fill the screen.
func foldFindings(findings diag.Findings) []shownFinding {
	total := map[family]int{}
	seen := map[family]int{}
	for _, f := range findings {
		total[familyOf(f)]++
	}
	var shown []shownFinding
	for _, f := range findings {
		key := familyOf(f)
		seen[key]++
		if last := key.shown(total[key]); seen[key] < last {
			shown = append(shown, shownFinding{Finding: f})
		} else if seen[key] == last {
			shown = append(shown, shownFinding{f, total[key] - last})
		}
	}
	return shown
}

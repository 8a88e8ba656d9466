package view

import "gpufleet.dev/gpufleet/internal/text/diag"

// A shownFinding also stands for the more of its family that the text leaves out.
type shownFinding struct {
	diag.Finding
	more int
}

// A family is the findings of one rule that may well have one cause.
type family struct {
	cluster, rule string
	severity      diag.Severity
	onNodes       bool
}

func familyOf(f diag.Finding) family { return family{f.Cluster, f.Rule, f.Severity, len(f.Nodes) > 0} }

// shown says how many of a family's findings the text has. One fault can read
// differently on each node, as a count of devices does, so a few stand for all.
// The others are mostly lines to fix one by one, and get more room.
func (f family) shown(total int) int {
	switch {
	case f.onNodes && total > 5:
		return 3
	case total > 20:
		return 10
	}
	return total
}

// foldFindings keeps one rule from filling the screen.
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

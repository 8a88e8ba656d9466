package check

import (
	"maps"
	"slices"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// ErrorsByNode runs one rule, for a Subject that has only some of its cluster's nodes. It returns the message of
// an error for each node that has one and no waiver. The message names no node.
func ErrorsByNode(s *Subject, id string, ignore []string) map[string]string {
	messages := map[string]string{}
	for _, r := range runAlone(s, id).list {
		if r.rule.ID != id || r.severity != diag.Error || slices.Contains(ignore, id) {
			continue
		}
		for _, node := range r.nodes {
			messages[node] = r.message
		}
	}
	return messages
}

// WrongCluster returns the errors that show the observed cluster to be another than the fleet's.
func WrongCluster(s *Subject) diag.Findings {
	var findings diag.Findings
	for _, r := range runAlone(s, wrongCluster.ID).list {
		if r.rule.ID == wrongCluster.ID && r.severity == diag.Error {
			findings = append(findings, r.finding(s.Site.Name))
		}
	}
	return findings
}

func runAlone(s *Subject, id string) *results {
	if s.losses == nil {
		s.losses = allocation.Losses(s.Observed, s.Allocation)
		// What is only a warning about the cluster is an error about the node.
		maps.DeleteFunc(s.losses, func(_ string, loss allocation.Loss) bool { return loss.Unfit })
	}
	rule, _, _ := Lookup(id)
	results := &results{subject: s, byCause: map[cause]*result{}}
	rule.check(s, Reporter{results: results, rule: rule, fix: rule.Fix})
	results.waive()
	return results
}

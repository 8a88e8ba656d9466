package check

import (
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/workload"
)

// RuleWorkloadNotJudged reports a part of the input that no other rule saw.
const RuleWorkloadNotJudged = "workload-not-judged"

var unreadRules = []Rule{{
	ID: RuleWorkloadNotJudged, Severity: diag.Warning,
	Why: "An object that asks for GPUs in a way that gpufleet does not know may never run, and no other rule would say so.",
	Fix: "give a pod that it makes, such as the output of kubectl get pod -o yaml",
	check: func(s *Subject, report Reporter) {
		for _, w := range s.Site.Submitted {
			// In a repository, a policy or a patch can look like such an object.
			isDoubtful := w.FromDirectory && w.Unread == workload.NoTemplate
			if w.Unread != "" && !isDoubtful {
				report.At(w.Pos).Warnf("%s is not judged: %s", &w, w.Unread)
			}
		}
	},
}}

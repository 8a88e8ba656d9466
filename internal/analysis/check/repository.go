package check

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

var repositoryRules = []Rule{{
	ID: "release-not-deployable", Severity: diag.Error,
	Why: "Flux, Argo CD or another tool stops at this, so the cluster keeps what it had, or gets no GPU stack.",
	Fix: "correct the reference, or add what it names",
	check: func(s *Subject, report Reporter) {
		for _, note := range s.Site.Refusals {
			report.At(note.Pos).Errorf("%s", note.Message)
		}
	},
}, notJudged}

var notJudged = Rule{
	ID: "release-not-judged", Severity: diag.Warning,
	Why: "A release whose values cannot be worked out from the files is not checked at all, so any problem in it goes unseen.",
	Fix: "add what is missing to the input, or check the release's values as a file, such as the output of helm get values",
}

// NotJudged returns a finding for each release that may be deployed and was not understood.
func NotJudged(sightings []site.Sighting, ignore []string) diag.Findings {
	var findings diag.Findings
	for i, s := range sightings {
		repeated := i > 0 && sightings[i-1].Note == s.Note
		if s.Deployed && !repeated && !slices.Contains(ignore, notJudged.ID) {
			findings = append(findings, diag.Finding{
				Rule: notJudged.ID, Severity: notJudged.Severity, Message: "the " + s.Subject() + " here is not judged: " + s.Message, Fix: notJudged.Fix,
				Pos: s.Pos, Related: []diag.Note{}, Nodes: []string{},
			})
		}
	}
	return findings
}

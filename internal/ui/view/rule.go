package view

import (
	"io"
	"strings"

	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// Rule explains one rule to a person.
func Rule(w io.Writer, style Style, r check.Rule) error {
	p := &page{Style: style}
	p.linef("%s (%s)\n", p.Paint(Bold, r.ID), severityPhrase(r))
	p.linef("%s\n", wrap(r.Why))
	p.linef("%s\n", wrap("Fix: "+r.Fix+"."))
	if r.Mandatory {
		p.linef("It cannot be waived.")
	} else {
		p.linef("%s", wrap("To ignore it, pass --ignore "+r.ID+", or give it a waiver with a reason under gpu.waivers."))
	}
	return p.flush(w)
}

func severityPhrase(r check.Rule) string {
	if r.Severity == diag.Error {
		return "an error if the input proves it, otherwise a warning"
	}
	return "a warning"
}

// Rules lists every rule, by family.
func Rules(w io.Writer, style Style) error {
	p := &page{Style: style}
	for i, family := range check.Families() {
		if i > 0 {
			p.linef("")
		}
		p.linef("%s", p.Paint(Bold, family.Title))
		for _, r := range family.Rules {
			p.linef("  %-30s %s", r.ID, r.Severity)
		}
	}
	return p.flush(w)
}

// RulesMarkdown writes every rule's entry for docs/rules.md.
func RulesMarkdown(w io.Writer) error {
	p := &page{}
	for _, family := range check.Families() {
		p.linef("\n## %s", family.Title)
		for _, r := range family.Rules {
			mandatory := ""
			if r.Mandatory {
				mandatory = " It cannot be waived."
			}
			severity := strings.ToUpper(string(r.Severity[:1])) + string(r.Severity[1:])
			p.linef("\n### %s\n\n%s\n\n%s", r.ID, wrap(severity+". "+r.Why+mandatory), wrap("Fix: "+r.Fix+"."))
		}
	}
	return p.flush(w)
}

func wrap(text string) string {
	const width = 80
	var lines []string
	for word := range strings.FieldsSeq(text) {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+1+len(word) <= width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return strings.Join(lines, "\n")
}

package view

import (
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A Report is the result of a check. Its JSON form is part of the command line's contract.
type Report struct {
	Findings diag.Findings `json:"findings"`
	// Clusters names the clusters that were checked, if the input names them.
	Clusters []string `json:"clusters"`
	// Read counts the files that were used, and FilesSkipped the unrelated ones.
	Read         int `json:"filesRead"`
	FilesSkipped int `json:"filesPassedOver"`
	// Skipped lists the paths that the user named and that contributed nothing.
	Skipped []string `json:"pathsSkipped,omitempty"`
	// Judged has each cluster's releases, and NotJudged the releases that are in none.
	Judged    []Judged    `json:"judged"`
	NotJudged []NotJudged `json:"notJudged"`
	// ListJudged has the text list those too.
	ListJudged bool `json:"-"`
	// Anchors has, by cluster, a line of its input on which to show the findings that are on no line.
	Anchors map[string]diag.Pos `json:"-"`
}

// Text writes the findings for a person, and a line that sums them up.
func (r Report) Text(w io.Writer, style Style) error {
	p := &page{Style: style}
	p.folded(foldFindings(r.Findings), len(r.Clusters) > 1, "-o json")
	if r.ListJudged || len(r.NotJudged) > 0 {
		p.judged(r)
	}
	errors := r.Findings.Count(diag.Error)
	warnings := r.Findings.Count(diag.Warning)
	verdict := p.Paint(Green, "No errors")
	switch {
	case errors > 0:
		verdict = p.Paint(Red, diag.Count(errors, "error"))
	case len(r.Judged) == 0 && len(r.NotJudged) > 0:
		verdict = p.Paint(Red, "Nothing was judged")
	case slices.ContainsFunc(r.NotJudged, func(n NotJudged) bool { return n.Deployed }),
		slices.ContainsFunc(r.Judged, Judged.isPartial),
		slices.ContainsFunc(r.Findings, func(f diag.Finding) bool { return f.Rule == check.RuleWorkloadNotJudged }):
		verdict = p.Paint(Yellow, "No errors in what was judged")
	}
	if warnings > 0 {
		verdict += ", " + diag.Count(warnings, "warning")
	}
	switch len(r.Clusters) {
	case 0:
	case 1:
		verdict += " in cluster " + Safe(r.Clusters[0])
	default:
		verdict += " in " + diag.Count(len(r.Clusters), "cluster") + ": " + Safe(diag.List(r.Clusters))
	}
	if r.FilesSkipped > 0 {
		verdict += ". Read " + diag.Count(r.Read, "file") + " and skipped " + strconv.Itoa(r.FilesSkipped) + " unrelated"
	}
	if len(r.Skipped) > 0 {
		verdict += ". Skipped " + Safe(diag.List(r.Skipped))
	}
	p.linef("%s.", verdict)
	return p.flush(w)
}

// Findings writes findings for a person, each followed by an empty line.
func Findings(w io.Writer, style Style, findings diag.Findings) error {
	p := &page{Style: style}
	byCluster := slices.ContainsFunc(findings, func(f diag.Finding) bool { return f.Cluster != findings[0].Cluster })
	p.folded(foldFindings(findings), byCluster, "check -o json")
	return p.flush(w)
}

// folded writes the findings. After one that represents others, it counts them and refers the reader to where.
func (p *page) folded(findings []shownFinding, byCluster bool, where string) {
	for i, f := range findings {
		if byCluster && f.Cluster != "" && (i == 0 || findings[i-1].Cluster != f.Cluster) {
			p.linef("%s\n", p.Paint(Bold, "Cluster "+Safe(f.Cluster)))
		}
		p.finding(f.Finding)
		if f.more > 0 {
			p.linef("and %s of the rule %s: see %s\n", diag.Count(f.more, "more "+string(f.Severity)), p.Paint(Bold, f.Rule), where)
		}
	}
}

// Notes returns the positions that a finding cites, including the finding's own position.
func Notes(f diag.Finding) []diag.Note {
	if f.IsDefault() || slices.ContainsFunc(f.Related, func(n diag.Note) bool { return n.Pos == f.Pos }) {
		return f.Related
	}
	return append([]diag.Note{{Pos: f.Pos}}, f.Related...)
}

func (p *page) finding(f diag.Finding) {
	tone := Yellow
	if f.Severity == diag.Error {
		tone = Red
	}
	p.linef("%s %s: %s", p.Paint(tone, string(f.Severity)), p.Paint(Bold, f.Rule), Safe(f.Message))
	const mostNotes = 12
	notes := Notes(f)
	width := 0
	for _, n := range notes[:min(len(notes), mostNotes)] {
		width = max(width, utf8.RuneCountInString(Safe(n.String())))
	}
	quoted := false
	abridged(p, notes, mostNotes, "  ", func(n diag.Note) {
		p.linef("  %s  %s", p.Paint(Cyan, pad(Safe(n.String()), width)), Safe(n.Message))
		if n.Pos == f.Pos && !quoted {
			p.quote(n.Pos)
			quoted = true
		}
	})
	p.linef("  %s %s\n", p.Paint(Green, "fix:"), Safe(f.Fix))
}

// quote writes the source line with a caret under the column. A long line is trimmed to the part around the column.
func (p *page) quote(pos diag.Pos) {
	if p.Source == nil {
		return
	}
	const before = 60
	const after = 100
	left, right := p.Source(pos)
	if left+right == "" {
		return
	}
	if runes := []rune(left); len(runes) > before {
		left = "…" + string(runes[len(runes)-before:])
	}
	if runes := []rune(right); len(runes) > after {
		right = string(runes[:after]) + "…"
	}
	left = Safe(strings.ReplaceAll(left, "\t", " "))
	right = Safe(strings.ReplaceAll(right, "\t", " "))
	number := strconv.Itoa(pos.Line)
	p.linef("    %s %s", p.Paint(Faint, number+" |"), left+right)
	p.linef("    %s %s%s", p.Paint(Faint, pad("", len(number))+" |"), pad("", utf8.RuneCountInString(left)), p.Paint(Bold, "^"))
}

func pad(text string, width int) string {
	return text + strings.Repeat(" ", max(width-utf8.RuneCountInString(text), 0))
}

// details returns a finding's notes and fix as plain lines, for the formats that have one field for them.
func details(f diag.Finding) []string {
	var lines []string
	for _, n := range f.Related {
		lines = append(lines, Safe(n.String()+": "+n.Message))
	}
	return append(lines, "fix: "+Safe(f.Fix))
}

// headline returns a finding's message, with its cluster where there are several.
func (r Report) headline(f diag.Finding) string {
	if len(r.Clusters) > 1 && f.Cluster != "" {
		return Safe("cluster " + f.Cluster + ": " + f.Message)
	}
	return Safe(f.Message)
}

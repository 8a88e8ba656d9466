package view

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/trust/evidence"
)

// Acceptance writes the checks and results of a run of accept.
func Acceptance(w io.Writer, style Style, r *evidence.Record) error {
	p := &page{Style: style}
	p.record(r)
	return p.flush(w)
}

// Verification writes the verdict of verify. The record comes first, if its signature is valid.
func Verification(w io.Writer, style Style, r *evidence.Report) error {
	p := &page{Style: style}
	if r.Record != nil {
		p.record(r.Record)
		p.linef("")
	}
	switch {
	case r.Verdict != evidence.Valid:
		p.linef("%s: %s", p.Paint(Red, string(r.Verdict)), Safe(r.Reasons[0]))
		for _, reason := range r.Reasons[1:] {
			p.linef("  and %s", Safe(reason))
		}
	case r.Compared:
		p.linef("%s: signed with this key, and made for this fleet", p.Paint(Green, string(r.Verdict)))
	default:
		p.linef("%s: signed with this key; give a fleet to check that the evidence was made for it", p.Paint(Green, string(r.Verdict)))
	}
	return p.flush(w)
}

func (p *page) record(r *evidence.Record) {
	c := r.Configuration
	v := r.Versions
	p.linef("%s, cluster %s, at %s", p.Paint(Bold, Safe(c.Cluster)), Safe(r.ClusterUID), r.Time.UTC().Format(time.RFC3339))
	p.linef("  fleet sha256:%s, profile %s", Safe(c.Digest), Safe(c.Profile))
	versions := []string{"Kubernetes " + v.Kubernetes}
	if v.Operator != "" {
		versions = append(versions, "GPU Operator "+v.Operator)
	}
	if v.DRA != "" {
		versions = append(versions, "DRA driver "+v.DRA)
	}
	p.linef("  %s, gpufleet %s", Safe(strings.Join(versions, ", ")), Safe(v.GPUFleet))
	for _, chart := range c.Charts {
		if chart.Commit != "" {
			p.linef("  %s %s is of commit %s, as the fleet says", Safe(chart.Name), Safe(chart.Version), Safe(chart.Commit))
		}
	}
	if len(r.Ignored) > 0 {
		p.linef("  ignored rules: %s", Safe(strings.Join(r.Ignored, ", ")))
	}
	p.linef("")

	var table strings.Builder
	rows := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	for _, check := range r.Checks {
		p.observation(rows, check.Name, "", check.Observation)
	}
	counts := map[evidence.Status]int{}
	for _, result := range r.Results {
		counts[result.Status]++
		p.observation(rows, result.Name(), strings.TrimSpace(cmp.Or(result.Resource, "by claim")+" "+result.Arch), result.Observation)
	}
	_ = rows.Flush() // Writing to a Builder cannot fail.
	for line := range strings.Lines(table.String()) {
		p.linef("%s", strings.TrimRight(line, " \n"))
	}
	p.linef("\nClasses: %d passed, %d failed, %d not tested.", counts[evidence.Passed], counts[evidence.Failed], counts[evidence.NotTested])
}

// observation writes one row. The status is padded by hand before it is coloured,
// because tabwriter would count the escape codes in a cell's width.
func (p *page) observation(rows io.Writer, name, how string, o evidence.Observation) {
	var remarks []string
	for _, text := range []string{how, o.Reason, diag.List(o.Nodes), o.Detail} {
		if text != "" {
			remarks = append(remarks, Safe(text))
		}
	}
	tone := cmp.Or(map[evidence.Status]Tone{evidence.Passed: Green, evidence.NotTested: Yellow}[o.Status], Red)
	status := fmt.Sprintf("%-10s", strings.ReplaceAll(Safe(string(o.Status)), "-", " "))
	_, _ = fmt.Fprintf(rows, "  %s\t%s  %s\n", Safe(name), p.Paint(tone, status), strings.Join(remarks, ": "))
}

package view

import (
	"io"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/trust/chart"
)

// Diff writes a unified diff.
func Diff(w io.Writer, style Style, diff string) error {
	p := &page{Style: style}
	for line := range strings.Lines(diff) {
		line = Safe(strings.TrimSuffix(line, "\n"))
		switch {
		case strings.HasPrefix(line, "-"):
			line = p.Paint(Red, line)
		case strings.HasPrefix(line, "+"):
			line = p.Paint(Green, line)
		}
		p.linef("%s", line)
	}
	return p.flush(w)
}

// DerivedLayer writes the fleet values that install a derived chart. repository may be empty.
func DerivedLayer(w io.Writer, component string, pin chart.Pin, repository string) error {
	text := func(key, value string) values.Field { return values.F(key, values.NewString(diag.Pos{}, value)) }
	p := &page{}
	p.linef("# Publish the derived archive, and put this in the fleet.")
	derived := []values.Field{text("repository", repository), text("version", pin.DerivedVersion), text("sha256", pin.Derived.SHA256)}
	if repository == "" {
		p.linef("# Set repository to where you publish it, such as oci://registry.example.com/charts.")
	}
	fields := []values.Field{text("version", pin.Version), text("sha256", pin.Source.SHA256)}
	if pin.Commit != "" {
		origin := []values.Field{text("commit", pin.Commit)}
		if pin.TagObject != "" {
			origin = append(origin, text("tagObject", pin.TagObject))
		}
		fields = append(fields, values.F("source", values.NewMap(diag.Pos{}, origin...)))
	}
	fields = append(fields, values.F("derived", values.NewMap(diag.Pos{}, derived...)))
	p.Write(values.Nest([]string{"gpu", "components", component}, values.NewMap(diag.Pos{}, fields...)).YAML())
	return p.flush(w)
}

// A ChartReport is the result of chart verify.
type ChartReport struct {
	Findings diag.Findings `json:"findings"`
	Charts   []chart.Pin   `json:"charts"`
	// Compared lists the inputs that were compared with the pins, apart from the pinned archives.
	Compared []string `json:"compared"`
}

// Text writes the findings, what was compared, and the verdict.
func (r ChartReport) Text(w io.Writer, style Style) error {
	p := &page{Style: style}
	for _, f := range r.Findings {
		p.finding(f)
	}
	for _, pin := range r.Charts {
		p.linef("%s\n  source  %s\n  derived %s", p.Paint(Bold, Safe(pin.String())), pin.Source.SHA256, pin.Derived.SHA256)
		if pin.DerivedVersion == "" {
			p.linef("  version upstream's, so a cache may take one for the other until you derive it again")
		} else {
			p.linef("  version %s", Safe(pin.DerivedVersion))
		}
		if pin.Commit != "" {
			p.linef("  commit  %s, as recorded; an archive does not show its commit", pin.Commit)
		}
	}
	if len(r.Compared) == 0 {
		p.linef("Compared only the archives with these pins: no fleet, values or cluster was given.")
	} else {
		p.linef("Compared with these pins: the archives, %s.", Safe(diag.List(r.Compared)))
	}
	verdict := p.Paint(Green, "Verified")
	if r.Findings.HasErrors() {
		verdict = p.Paint(Red, "Rejected: "+diag.Count(r.Findings.Count(diag.Error), "error"))
	}
	if warnings := r.Findings.Count(diag.Warning); warnings > 0 {
		verdict += ", with " + diag.Count(warnings, "warning")
	}
	p.linef("%s.", verdict)
	return p.flush(w)
}

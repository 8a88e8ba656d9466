package view

import (
	"io"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/trust/audit"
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
	// Live is nil unless a cluster was read.
	Live *LiveComparison `json:"live,omitempty"`
	// Strict is set if a warning fails the command.
	Strict bool `json:"-"`
}

// A LiveComparison says what of a cluster's roles and fences was compared with what was reviewed, and what was not.
type LiveComparison struct {
	Compared    []string `json:"compared"`
	NotCompared []string `json:"notCompared"`
	// Unpinned are the charts of the cluster or its fleet whose roles no pin covers.
	Unpinned []string `json:"unpinned"`
	// NoFence is set if the cluster was seen to have no fence, and none was given.
	NoFence bool `json:"noFence"`
}

// AddCluster adds the result for the cluster of a kubeconfig's context.
func (r *ChartReport) AddCluster(context string, result audit.Report) {
	r.Compared = append(r.Compared, "context "+context)
	r.Live = &LiveComparison{Compared: []string{}, NotCompared: []string{}, NoFence: !result.Fence.Expected && len(result.Fence.NotCompared) == 0}
	r.Live.Unpinned = append([]string{}, result.Roles.Unreviewed...)
	for _, part := range []audit.Part{result.Roles, result.Fence} {
		r.Findings = append(r.Findings, part.Findings...)
		r.Live.Compared = append(r.Live.Compared, part.Compared...)
		r.Live.NotCompared = append(r.Live.NotCompared, part.NotCompared...)
	}
	r.Findings.Sort()
}

func (p *page) liveComparison(live *LiveComparison) {
	for _, what := range live.Compared {
		p.linef("Compared in the cluster: %s.", Safe(what))
	}
	for _, what := range live.NotCompared {
		p.linef("Not compared: %s.", Safe(what))
	}
	for _, name := range live.Unpinned {
		p.linef("No pin covers %s, so nothing is said of its roles.", name)
	}
	if live.NoFence {
		p.linef("The cluster has no fence.")
	}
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
	switch {
	case len(r.Charts) == 0:
		p.linef("There are no pins, so no chart was compared.")
	case len(r.Compared) == 0:
		p.linef("Compared only the archives with these pins: no fleet, values or cluster was given.")
	default:
		p.linef("Compared with these pins: the archives, %s.", Safe(diag.List(r.Compared)))
	}
	verdict := p.Paint(Green, "Verified")
	if r.Strict && len(r.Findings) > 0 {
		verdict = p.Paint(Red, "Rejected under --strict")
	}
	if r.Live == nil {
		p.linef("What a cluster runs was not compared: that takes --live.")
	} else {
		p.liveComparison(r.Live)
	}
	if r.Live != nil && len(r.Live.NotCompared) > 0 {
		verdict = p.Paint(Yellow, "Incomplete")
	}
	if r.Findings.HasErrors() {
		verdict = p.Paint(Red, "Rejected: "+diag.Count(r.Findings.Count(diag.Error), "error"))
	}
	if warnings := r.Findings.Count(diag.Warning); warnings > 0 {
		verdict += ", with " + diag.Count(warnings, "warning")
	}
	p.linef("%s.", verdict)
	return p.flush(w)
}

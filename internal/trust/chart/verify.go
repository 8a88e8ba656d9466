package chart

import (
	"fmt"
	"regexp"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// The rules of a verification's findings.
const (
	ruleArchive = "chart-archive-changed"
	rulePin     = "chart-not-pinned"
	ruleWrapper = "chart-wrapper-differs"
	ruleUnsafe  = "chart-reduction-unsafe"
)

// A Verification collects findings about where its inputs differ from the pins.
type Verification struct {
	Pins     *Pins
	Findings diag.Findings
}

func (v *Verification) add(severity diag.Severity, rule, message, fix string, notes ...diag.Note) {
	v.Findings = append(v.Findings, diag.Finding{
		Rule: rule, Severity: severity, Message: message, Fix: fix, Pos: notes[0].Pos, Related: notes, Nodes: []string{},
	})
}

// A File is the content of an archive, and where it was read.
type File struct {
	Path string
	Data []byte
}

func (f File) note() diag.Note { return diag.Notef(diag.Pos{File: f.Path}, "is %s", Digest(f.Data)) }

func (p Pin) note(which string, file PinnedFile) diag.Note {
	return diag.Notef(p.At.Pos(which, "sha256"), "pins %s", file.SHA256)
}

// Archives compares a pin with its two archives. It derives the chart again, so a pin that was changed together with
// its derived archive does not pass.
func (v *Verification) Archives(p Pin, source, derived File) {
	const again = "run gpufleet chart derive on the source archive again"
	if Digest(derived.Data) != p.Derived.SHA256 {
		v.add(diag.Error, ruleArchive, fmt.Sprintf("the derived archive of %s has changed", p), again, derived.note(), p.note("derived", p.Derived))
	}
	if Digest(source.Data) != p.Source.SHA256 {
		v.add(diag.Error, ruleArchive, fmt.Sprintf("the source archive of %s has changed", p),
			"fetch the archive again; if upstream has replaced it, review it as a new chart", source.note(), p.note("source", p.Source))
		return
	}
	d, err := Derive(source.Data)
	switch {
	case err != nil:
		v.add(diag.Error, ruleArchive, fmt.Sprintf("the source archive of %s cannot be derived: %v", p, err), "remove the pin", source.note())
	case d.Name != p.Name || d.Version != p.Version:
		v.add(diag.Error, ruleArchive, fmt.Sprintf("the pin of %s is of an archive that contains %s %s", p, d.Name, d.Version), again,
			diag.Note{Pos: p.At.Pos("version")})
	case Digest(d.File) != p.Derived.SHA256 && earlierDigest(source.Data) == p.Derived.SHA256:
		v.add(diag.Warning, ruleArchive, fmt.Sprintf("an earlier gpufleet derived %s, and left the operator its right to patch any pod", p),
			again+", publish the new archive, and put its digest in the fleet", p.note("derived", p.Derived))
	case Digest(d.File) != p.Derived.SHA256:
		v.add(diag.Error, ruleArchive, fmt.Sprintf("what is pinned as derived from %s is not what its source gives", p), again,
			p.note("derived", p.Derived), diag.Notef(diag.Pos{File: source.Path}, "gives %s", Digest(d.File)))
	}
}

// Copy checks that an archive to be installed is one of the pinned derived archives.
func (v *Verification) Copy(f File) { v.copyOf(v.Pins.Charts, ruleArchive, f) }

func (v *Verification) copyOf(pins []Pin, rule string, f File) {
	digest := Digest(f.Data)
	message := "this is not a derived archive that is pinned"
	notes := []diag.Note{f.note()}
	for _, p := range pins {
		switch digest {
		case p.Derived.SHA256:
			return
		case p.Source.SHA256:
			message = fmt.Sprintf("this is the upstream archive of %s, not the derived one", p)
		}
		notes = append(notes, p.note("derived", p.Derived))
	}
	v.add(diag.Error, rule, message, "put the derived archive in its place", notes...)
}

// pinOf returns the pin of the version that something installs, or reports that there is none.
func (v *Verification) pinOf(chart site.Chart, rule, who string, version site.Fact[string]) *Pin {
	if p := v.Pins.Find(chart, version.Value); p != nil {
		return p
	}
	notes := []diag.Note{version.Note()}
	for _, p := range v.Pins.Of(chart) {
		notes = append(notes, diag.Notef(p.At.Pos("version"), "pins %s", p))
	}
	v.add(diag.Error, rule, fmt.Sprintf("%s installs a version of %s that is not pinned", who, chart),
		"name a pinned version exactly, or run gpufleet chart derive on this one", notes...)
	return nil
}

// upstream matches the places that serve NVIDIA's own charts. Argo CD writes an OCI registry without a scheme.
var upstream = regexp.MustCompile(`(?i)^(\w+://)?(helm\.ngc\.nvidia\.com(:443)?/nvidia|nvcr\.io/nvidia|ghcr\.io/nvidia|nvidia\.github\.io|registry\.k8s\.io)(/|$)`)

func isUpstream(repository string) bool { return upstream.MatchString(repository) }

// An Expectation is what a fleet says about one of its charts.
type Expectation struct {
	Chart           site.Chart
	Version, SHA256 site.Fact[string]
	// Derived is set if the fleet installs the derived archive, which Repository and DerivedSHA then describe.
	Derived                bool
	Repository, DerivedSHA site.Fact[string]
}

// Fleet compares a fleet's component with the pins.
func (v *Verification) Fleet(c Expectation) {
	if !c.Derived && len(v.Pins.Of(c.Chart)) == 0 {
		return
	}
	p := v.pinOf(c.Chart, rulePin, "the fleet", c.Version)
	if p == nil {
		return
	}
	v.digest(c.SHA256, *p, "source", p.Source)
	if c.Derived {
		v.digest(c.DerivedSHA, *p, "derived", p.Derived)
		if isUpstream(c.Repository.Value) {
			v.add(diag.Error, rulePin, fmt.Sprintf("the fleet looks for the derived archive of %s upstream, which serves its own", p),
				"name the repository where you publish the derived chart", c.Repository.Note())
		}
		return
	}
	v.add(diag.Warning, rulePin, fmt.Sprintf("the fleet installs the upstream chart of %s, not the derived one", p),
		fmt.Sprintf("give the component derived: {repository: URL, sha256: %s}", p.Derived.SHA256), c.Version.Note())
}

func (v *Verification) digest(stated site.Fact[string], p Pin, which string, file PinnedFile) {
	fix := fmt.Sprintf("set the component's %s to %s", stated.Path, file.SHA256)
	switch {
	case stated.Value == "":
		v.add(diag.Warning, rulePin, fmt.Sprintf("the fleet gives no digest for the %s archive of %s", which, p), fix, diag.Note{Pos: stated.Pos})
	case strings.TrimPrefix(stated.Value, "sha256:") != file.SHA256:
		v.add(diag.Error, rulePin, fmt.Sprintf("the fleet names another %s archive of %s than the pinned one", which, p), fix,
			stated.Note(), p.note(which, file))
	}
}

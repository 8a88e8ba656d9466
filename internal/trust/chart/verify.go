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
	if Digest(derived.Data) != p.Derived.SHA256 {
		v.add(diag.Error, ruleArchive, fmt.Sprintf("the derived archive of %s has changed", p), deriveAgain, derived.note(), p.note("derived", p.Derived))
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
		v.add(diag.Error, ruleArchive, fmt.Sprintf("the pin of %s is of an archive that contains %s %s", p, d.Name, d.Version), deriveAgain,
			diag.Note{Pos: p.At.Pos("version")})
	default:
		v.derivation(p, d, source)
	}
}

const deriveAgain = "run gpufleet chart derive on the source archive again"

// derivation checks that a pin is of d, or of what an earlier gpufleet derived from the same source.
func (v *Verification) derivation(p Pin, d *Derivation, source File) {
	lacking, known := d.lacking(p)
	switch {
	case !known:
		v.add(diag.Error, ruleArchive, fmt.Sprintf("what is pinned as derived from %s is not what its source gives", p), deriveAgain,
			p.note("derived", p.Derived), diag.Notef(diag.Pos{File: source.Path}, "gives %s, as %s", Digest(d.File), d.DerivedVersion))
	case len(lacking) > 0:
		v.add(diag.Warning, ruleArchive, fmt.Sprintf("an earlier gpufleet derived %s; derived now, %s", p, strings.Join(lacking, ", and ")),
			deriveAgain+", publish the new archive, and put the printed lines in the fleet", p.note("derived", p.Derived))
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

// derivedPinOf is pinOf for something that asks a repository for the derived archive, by the version asked.
func (v *Verification) derivedPinOf(chart site.Chart, rule, who string, asked site.Fact[string]) *Pin {
	version := asked
	if v.Pins.Find(chart, site.UpstreamVersion(asked.Value)) != nil {
		version.Value = site.UpstreamVersion(asked.Value)
	}
	p := v.pinOf(chart, rule, who, version)
	if p != nil && !alike(asked.Value, p.ChartVersion()) {
		v.add(diag.Error, rule, fmt.Sprintf("%s asks for %s %s, and the derived archive has the version %s", who, p.Name, asked.Value, p.ChartVersion()),
			"name the version "+p.ChartVersion(), asked.Note(), diag.Notef(p.At.Pos("derivedVersion"), "pins %s", p.ChartVersion()))
	}
	return p
}

// upstream matches the places that serve NVIDIA's own charts. Argo CD writes an OCI registry without a scheme.
var upstream = regexp.MustCompile(`(?i)^(\w+://)?(helm\.ngc\.nvidia\.com(:443)?/nvidia|nvcr\.io/nvidia|ghcr\.io/nvidia|nvidia\.github\.io|registry\.k8s\.io)(/|$)`)

func isUpstream(repository string) bool { return upstream.MatchString(repository) }

// An Expectation is what a fleet says about one of its charts.
type Expectation struct {
	Chart             site.Chart
	Version, SHA256   site.Fact[string]
	Commit, TagObject site.Fact[string]
	// Derived is set if the fleet installs the derived archive, which the other fields then describe.
	Derived                                bool
	Repository, DerivedSHA, DerivedVersion site.Fact[string]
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
	v.origin(c.Commit, *p, "commit", p.Commit, c.Version)
	v.origin(c.TagObject, *p, "tagObject", p.TagObject, c.Version)
	if c.Derived {
		v.derivedVersion(c.DerivedVersion, *p)
		v.digest(c.DerivedSHA, *p, "derived", p.Derived)
		if isUpstream(c.Repository.Value) {
			v.add(diag.Error, rulePin, fmt.Sprintf("the fleet looks for the derived archive of %s upstream, which serves its own", p),
				"name the repository where you publish the derived chart", c.Repository.Note())
		}
		return
	}
	v.add(diag.Warning, rulePin, fmt.Sprintf("the fleet installs the upstream chart of %s, not the derived one", p),
		"put in the lines that gpufleet chart derive prints", c.Version.Note())
}

func (v *Verification) derivedVersion(stated site.Fact[string], p Pin) {
	if alike(stated.Value, p.DerivedVersion) {
		return
	}
	fix := "set the component's derived.version to " + p.DerivedVersion
	if p.DerivedVersion == "" {
		fix = "remove the component's derived.version, or give the pins that have it"
	}
	v.add(diag.Error, rulePin, fmt.Sprintf("the fleet does not ask for %s, which is the version of the derived archive of %s", p.ChartVersion(), p), fix,
		diag.Note{Pos: stated.Pos}, diag.Notef(p.At.Pos("derivedVersion"), "pins %s", p.ChartVersion()))
}

// origin compares the commit or the tag object that a fleet states with the pin's.
func (v *Verification) origin(stated site.Fact[string], p Pin, key, pinned string, version site.Fact[string]) {
	fix := fmt.Sprintf("set the component's source.%s to %s", key, pinned)
	switch {
	case stated.Value == pinned:
		return
	case stated.Value == "":
		v.add(diag.Warning, rulePin, fmt.Sprintf("the fleet gives no source.%s for %s, and the pins record one", key, p), fix, diag.Note{Pos: version.Pos})
	case pinned == "":
		v.add(diag.Warning, rulePin, fmt.Sprintf("the pins record no %s for %s, so the fleet's was not compared", key, p),
			deriveAgain+", with --commit and any --tag-object", stated.Note(), diag.Note{Pos: p.At.Pos()})
	default:
		v.add(diag.Error, rulePin, fmt.Sprintf("the fleet names another source.%s of %s than the pins", key, p), fix,
			stated.Note(), diag.Notef(p.At.Pos(key), "pins %s", pinned))
	}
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

package chart

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// A reduction is the change that is made to one of NVIDIA's charts.
type reduction struct {
	chart site.Chart
	// component is a fleet's name for the chart.
	component string
	// member is the file that must be in the chart, and that the first step changes.
	member string
	// steps are applied in order. A new one goes last, since a pin of an earlier gpufleet is of the first few.
	steps []step
	// givesBack returns the lines of another template that restore what the first step removes. Only the templates in exempt may have any.
	givesBack func(template string) string
	exempt    []string
}

// A step is one change to a chart.
type step struct {
	// edit returns the new text of files, by path. It may leave a release as it is.
	edit   func(*Archive) (map[string]string, error)
	effect string
}

// reductions are keyed by chart name. The DRA driver's chart was renamed after 25.12.
var reductions = map[string]*reduction{
	"gpu-operator":          &readOnlyOperator,
	"dra-driver-nvidia-gpu": &unclaimedResource,
	"nvidia-dra-driver-gpu": &unclaimedResource,
}

// A Derivation is a derived chart.
type Derivation struct {
	// Version is upstream's, and DerivedVersion the derived chart's own.
	Name, Version, DerivedVersion string
	// Component is a fleet's name for the chart.
	Component string
	// Members are the files that were reduced, Diff the change, and Effects what it does.
	Members, Effects []string
	Diff             string
	// File is the derived archive.
	File []byte
	// stages has an entry for each of Effects.
	stages []stage
}

// A stage is the digests of the chart after a step: under upstream's version, as pins of format 1 have it, and under its own.
type stage struct{ unversioned, versioned, version string }

// lacking returns the effects that an earlier derivation of the same source did not have. known is false if no
// gpufleet derives what p pins.
func (d *Derivation) lacking(p Pin) (effects []string, known bool) {
	for i, s := range d.stages {
		if p.DerivedVersion == "" && p.Derived.SHA256 == s.unversioned || p.DerivedVersion == s.version && p.Derived.SHA256 == s.versioned {
			return d.Effects[i+1:], true
		}
	}
	return nil, false
}

// An UnexpectedError says that a chart is not as the reduction expects it.
type UnexpectedError struct {
	Reason string
	// Diff is a unified diff from the expected lines to those that were found. It may be empty.
	Diff string
}

func (e *UnexpectedError) Error() string { return e.Reason }

func unexpected(reason, expected, found string) error {
	return &UnexpectedError{Reason: reason, Diff: unified("expected", expected, "found", found)}
}

func unified(oldName, before, newName, after string) string {
	_, hunks, _ := strings.Cut(string(diff.Diff(oldName, []byte(before), newName, []byte(after))), "\n")
	return hunks
}

// Derive returns the reduced form of an upstream archive's file. The same
// source always gives the same bytes.
func Derive(source []byte) (*Derivation, error) {
	a, err := Open(source)
	if err != nil {
		return nil, err
	}
	r := reductions[a.Name]
	if r == nil {
		return nil, fmt.Errorf("this is the chart %q, and only those of the GPU Operator and the DRA driver can be derived", a.Name)
	}
	if _, found := a.member(r.member); !found {
		return nil, &UnexpectedError{Reason: fmt.Sprintf("%s %s has no %s", a.Name, a.Version, r.member)}
	}
	if site.UpstreamVersion(a.Version) != a.Version {
		return nil, &UnexpectedError{Reason: fmt.Sprintf("%s %s is derived already; give the upstream archive", a.Name, a.Version)}
	}
	if err := checkSearchable(a); err != nil {
		return nil, err
	}
	d := &Derivation{Name: a.Name, Version: a.Version, Component: r.component}
	reduced := a
	for _, s := range r.steps {
		reduced, err = d.apply(s, reduced)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", r.member, err)
		}
	}
	if err := r.checkOtherTemplates(a); err != nil {
		return nil, err
	}
	for _, m := range a.members {
		if text := reduced.text(m.path); text != string(m.data) {
			d.Members = append(d.Members, m.path)
			d.Diff += unified("source/"+m.path, string(m.data), "derived/"+m.path, text)
		}
	}
	return d, nil
}

// apply returns a after a step. If that changes it, it becomes the derivation's File, under a version of its own.
func (d *Derivation) apply(s step, a *Archive) (*Archive, error) {
	changed, err := s.edit(a)
	if err != nil {
		return nil, err
	}
	reduced, err := a.withFiles(changed)
	if err != nil || bytes.Equal(reduced.tar, a.tar) {
		return reduced, err
	}
	digest := Digest(store(reduced.tar))
	d.DerivedVersion = site.DerivedVersion(a.Version, digest)
	versioned, err := reduced.withVersion(d.DerivedVersion)
	if err != nil {
		return nil, err
	}
	d.File = store(versioned.tar)
	d.Effects = append(d.Effects, s.effect)
	d.stages = append(d.stages, stage{unversioned: digest, versioned: Digest(d.File), version: d.DerivedVersion})
	return reduced, nil
}

// checkSearchable fails unless every template that Helm would render can be searched.
func checkSearchable(a *Archive) error {
	size := 0
	for _, m := range a.members {
		if strings.Contains("/"+m.path, "/charts/") && strings.HasSuffix(m.path, ".tgz") {
			reason := fmt.Sprintf("the subchart %q is packed, so its templates cannot be searched; helm package writes it unpacked", m.path)
			return &UnexpectedError{Reason: reason}
		}
		if m.isTemplate() {
			size += len(m.data)
		}
	}
	if size > maxTemplates {
		return &UnexpectedError{Reason: fmt.Sprintf("its templates are over the limit of %d MiB", maxTemplates>>20)}
	}
	return nil
}

func (m member) isTemplate() bool { return strings.Contains("/"+m.path, "/templates/") }

// checkOtherTemplates fails if another template could restore what the first step removes.
func (r *reduction) checkOtherTemplates(a *Archive) error {
	for _, m := range a.members {
		if m.path == r.member || slices.Contains(r.exempt, m.path) || !m.isTemplate() {
			continue
		}
		if found := r.givesBack(stripComments(string(m.data))); found != "" {
			return unexpected(fmt.Sprintf("%s may restore what is removed from %s", m.path, r.member), "", found)
		}
	}
	return nil
}

// isBlankOrComment reports whether a line of a template is blank, or a comment without a template action.
func isBlankOrComment(line string) bool {
	line = strings.TrimSpace(line)
	return line == "" || line[0] == '#' && !strings.Contains(line, "{{")
}

// stripComments returns text without blank lines, plain comments and trailing space.
func stripComments(text string) string {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		if !isBlankOrComment(line) {
			kept.WriteString(strings.TrimRight(line, " \t\r\n") + "\n")
		}
	}
	return kept.String()
}

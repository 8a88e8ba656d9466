package chart

import (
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
	// member is the one file that edit changes.
	member string
	edit   func(template, version string) (string, error)
	// earlier is edit as it was when pins were first written, where that differs.
	earlier func(template, version string) (string, error)
	effect  string
	// givesBack returns the lines of another template that have what edit takes
	// away. Only those that are spared may have any.
	givesBack func(template string) string
	spared    []string
}

// reductions are by the chart's name. That of the DRA driver changed after 25.12.
var reductions = map[string]*reduction{
	"gpu-operator":          &readOnlyOperator,
	"dra-driver-nvidia-gpu": &unclaimedResource,
	"nvidia-dra-driver-gpu": &unclaimedResource,
}

// A Derivation is a derived chart.
type Derivation struct {
	Name, Version string
	// Component is a fleet's name for the chart.
	Component string
	// Member is the file that was changed, Diff the change, and Effect what it does.
	Member, Diff, Effect string
	// File is the derived archive.
	File []byte
}

// earlierDigest returns the digest that the source's derived archive had before
// the reduction grew, or "" where there is none.
func earlierDigest(source []byte) string {
	a, err := Open(source)
	if err != nil || reductions[a.Name] == nil || reductions[a.Name].earlier == nil {
		return ""
	}
	r := reductions[a.Name]
	m, _ := a.member(r.member)
	edited, err := r.earlier(string(m.data), a.Version)
	if err != nil {
		return ""
	}
	file, err := a.with(m, []byte(edited))
	if err != nil {
		return ""
	}
	return Digest(file)
}

// An UnexpectedError says that a chart is not as the reduction expects it.
type UnexpectedError struct {
	Reason string
	// Diff leads from the expected lines to those that were found, where there are any.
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
	m, found := a.member(r.member)
	if !found {
		return nil, &UnexpectedError{Reason: fmt.Sprintf("%s %s has no %s", a.Name, a.Version, r.member)}
	}
	if err := legible(a); err != nil {
		return nil, err
	}
	edited, err := r.edit(string(m.data), a.Version)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.member, err)
	}
	if err := r.nowhereElse(a); err != nil {
		return nil, err
	}
	d := &Derivation{
		Name: a.Name, Version: a.Version, Component: r.component, Member: r.member, Effect: r.effect,
		Diff: unified("source", string(m.data), "derived", edited),
	}
	if strings.Count(edited, podRule) < strings.Count(string(m.data), podRule) {
		d.Effect += ", and cannot patch pods outside its namespace"
	}
	d.File, err = a.with(m, []byte(edited))
	return d, err
}

// legible fails unless every template that Helm would render can be searched.
func legible(a *Archive) error {
	size := 0
	for _, m := range a.members {
		if strings.Contains("/"+m.path, "/charts/") && strings.HasSuffix(m.path, ".tgz") {
			return &UnexpectedError{Reason: fmt.Sprintf("the subchart %q is packed, so its templates cannot be searched; helm package writes it unpacked", m.path)}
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

// nowhereElse fails if another template could give back what the edit takes away.
func (r *reduction) nowhereElse(a *Archive) error {
	for _, m := range a.members {
		if m.path == r.member || slices.Contains(r.spared, m.path) || !m.isTemplate() {
			continue
		}
		if found := r.givesBack(essence(string(m.data))); found != "" {
			return unexpected(fmt.Sprintf("%s may give back what is taken from %s", m.path, r.member), "", found)
		}
	}
	return nil
}

// isRemark reports whether a line of a template is blank or a plain comment.
func isRemark(line string) bool {
	line = strings.TrimSpace(line)
	return line == "" || line[0] == '#' && !strings.Contains(line, "{{")
}

// essence returns lines without their remarks and trailing space.
func essence(text string) string {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		if !isRemark(line) {
			kept.WriteString(strings.TrimRight(line, " \t\r\n") + "\n")
		}
	}
	return kept.String()
}

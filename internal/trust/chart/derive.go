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
	// earlier is an older form of edit whose results may still be pinned, or nil.
	earlier func(template, version string) (string, error)
	effect  string
	// givesBack returns the lines of another template that restore what edit removes. Only the templates in exempt may have any.
	givesBack func(template string) string
	exempt    []string
}

// reductions are keyed by chart name. The DRA driver's chart was renamed after 25.12.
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

// earlierDigest returns the digest of the archive that the reduction's earlier edit derives from source, or "" if there is none.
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
	m, found := a.member(r.member)
	if !found {
		return nil, &UnexpectedError{Reason: fmt.Sprintf("%s %s has no %s", a.Name, a.Version, r.member)}
	}
	if err := checkSearchable(a); err != nil {
		return nil, err
	}
	edited, err := r.edit(string(m.data), a.Version)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.member, err)
	}
	if err := r.checkOtherTemplates(a); err != nil {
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

// checkOtherTemplates fails if another template could restore what the edit removes.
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

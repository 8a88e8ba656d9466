package view

import (
	"cmp"
	"io"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/analysis/check"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// The part of SARIF 2.1.0 that a report needs.
type (
	sarifLog struct {
		Schema  string     `json:"$schema"`
		Version string     `json:"version"`
		Runs    []sarifRun `json:"runs"`
	}
	sarifRun struct {
		Tool struct {
			Driver struct {
				Name    string      `json:"name"`
				Version string      `json:"version"`
				Rules   []sarifRule `json:"rules"`
			} `json:"driver"`
		} `json:"tool"`
		ColumnKind string        `json:"columnKind"`
		Results    []sarifResult `json:"results"`
	}
	sarifRule struct {
		ID      string    `json:"id"`
		Short   sarifText `json:"shortDescription"`
		Full    sarifText `json:"fullDescription"`
		Help    sarifText `json:"help"`
		Default struct {
			Level diag.Severity `json:"level"`
		} `json:"defaultConfiguration"`
	}
	sarifResult struct {
		RuleID    string          `json:"ruleId"`
		RuleIndex int             `json:"ruleIndex"`
		Level     diag.Severity   `json:"level"`
		Message   sarifText       `json:"message"`
		Locations []sarifLocation `json:"locations"`
		Related   []sarifLocation `json:"relatedLocations,omitempty"`
	}
	sarifLocation struct {
		ID       int `json:"id,omitempty"`
		Physical struct {
			Artifact struct {
				URI string `json:"uri"`
			} `json:"artifactLocation"`
			Region sarifRegion `json:"region"`
		} `json:"physicalLocation"`
		Message *sarifText `json:"message,omitempty"`
	}
	sarifRegion struct {
		Line   int `json:"startLine"`
		Column int `json:"startColumn,omitempty"`
	}
	sarifText struct {
		Text string `json:"text"`
	}
)

// SARIF writes the findings as SARIF 2.1.0. version is gpufleet's.
func (r Report) SARIF(w io.Writer, version string) error {
	run := sarifRun{ColumnKind: "unicodeCodePoints", Results: []sarifResult{}}
	driver := &run.Tool.Driver
	driver.Name = "gpufleet"
	driver.Version = version
	for _, rule := range check.Rules() {
		entry := sarifRule{ID: rule.ID, Short: sarifText{strings.ReplaceAll(rule.ID, "-", " ")}, Full: sarifText{rule.Why}, Help: sarifText{rule.Fix}}
		entry.Default.Level = rule.Severity
		driver.Rules = append(driver.Rules, entry)
	}
	for _, f := range r.Findings {
		result := sarifResult{
			RuleID: f.Rule, RuleIndex: slices.IndexFunc(driver.Rules, func(rule sarifRule) bool { return rule.ID == f.Rule }),
			Level: f.Severity, Message: r.sarifText(f),
			Locations: []sarifLocation{sarifPlace(r.lineOf(f))},
		}
		for i, n := range f.Related {
			if n.Line > 0 && !n.IsDefault() { // The message has the others.
				place := sarifPlace(n.Pos)
				place.ID = i + 1
				place.Message = new(sarifMessage(Safe(n.Message)))
				result.Related = append(result.Related, place)
			}
		}
		run.Results = append(run.Results, result)
	}
	return JSON(w, sarifLog{Schema: "https://json.schemastore.org/sarif-2.1.0.json", Version: "2.1.0", Runs: []sarifRun{run}})
}

// lineOf returns the line on which to show a finding. GitHub requires one, also of a finding
// about a default, a --set or a live object.
func (r Report) lineOf(f diag.Finding) diag.Pos {
	candidates := []diag.Pos{f.Pos}
	for _, n := range f.Related {
		candidates = append(candidates, n.Pos)
	}
	for _, pos := range append(candidates, r.Anchors[f.Cluster]) {
		if pos.Line > 0 && !pos.IsDefault() {
			return pos
		}
	}
	return diag.Pos{File: cmp.Or(f.File, "cluster"), Line: 1}
}

// sarifText returns a finding's message, which names the finding's own place if it is shown elsewhere.
func (r Report) sarifText(f diag.Finding) sarifText {
	headline := r.headline(f)
	if f.Line == 0 && !f.IsDefault() {
		headline = Safe(f.File) + ": " + headline
	}
	return sarifMessage(append([]string{headline}, details(f)...)...)
}

// sarifMessage joins lines, and escapes the characters that SARIF would read as a link or a placeholder.
func sarifMessage(lines ...string) sarifText {
	return sarifText{strings.NewReplacer("[", `\[`, "]", `\]`, "{", "{{", "}", "}}").Replace(strings.Join(lines, "\n"))}
}

func sarifPlace(pos diag.Pos) sarifLocation {
	uri := url.URL{Path: filepath.ToSlash(filepath.Clean(pos.File))}
	if filepath.IsAbs(pos.File) {
		uri.Scheme = "file"
		uri.Path = "/" + strings.TrimPrefix(uri.Path, "/")
	}
	var place sarifLocation
	place.Physical.Artifact.URI = uri.String()
	place.Physical.Region = sarifRegion{Line: pos.Line, Column: pos.Column}
	return place
}

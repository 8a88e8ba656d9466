package view

import (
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
			Region *sarifRegion `json:"region,omitempty"`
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
			Level: f.Severity, Message: sarifMessage(append([]string{r.headline(f)}, details(f)...)...), Locations: []sarifLocation{},
		}
		if !f.IsDefault() {
			result.Locations = append(result.Locations, sarifPlace(f.Pos))
		}
		for i, n := range f.Related {
			if place := sarifPlace(n.Pos); !n.IsDefault() {
				place.ID = i + 1
				place.Message = new(sarifMessage(Safe(n.Message)))
				result.Related = append(result.Related, place)
			}
		}
		run.Results = append(run.Results, result)
	}
	return JSON(w, sarifLog{Schema: "https://json.schemastore.org/sarif-2.1.0.json", Version: "2.1.0", Runs: []sarifRun{run}})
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
	if pos.Line > 0 {
		place.Physical.Region = &sarifRegion{Line: pos.Line, Column: pos.Column}
	}
	return place
}

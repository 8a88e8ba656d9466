package view_test

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

// hostile would clear a terminal, forge a line, start a workflow command, end an XML element, and make a link.
const hostile = "a\x1b[2J\r\n::error::forged\u202e\x9b </failure> [link](1) {0} 100%"

func hostileReport() view.Report {
	pos := diag.Pos{File: "dir/" + hostile + ",x.yaml", Line: 2, Column: 3}
	return view.Report{Clusters: []string{hostile, "b"}, Findings: diag.Findings{{
		Rule: "drift", Severity: diag.Error, Message: hostile, Fix: hostile, Pos: pos, Cluster: hostile,
		Related: []diag.Note{{Pos: pos, Message: hostile}, {Message: "a default"}},
	}}}
}

func written(t *testing.T, write func(io.Writer) error) string {
	t.Helper()
	var out bytes.Buffer
	if err := write(&out); err != nil {
		t.Fatal(err)
	}
	if text := out.String(); strings.ContainsAny(text, "\x1b\r\u202e\u009b") || strings.Contains(text, "\n::error::forged") {
		t.Errorf("the input's control characters got through:\n%q", text)
	}
	return out.String()
}

func TestTextFromTheInputStaysText(t *testing.T) {
	report := hostileReport()
	t.Run("on a terminal", func(t *testing.T) {
		text := written(t, func(w io.Writer) error {
			return report.Text(w, view.Style{Source: func(diag.Pos) (string, string) { return hostile, hostile }})
		})
		if !strings.Contains(text, `error drift: a\x1b[2J\r\n::error::forged\u202e`) {
			t.Errorf("the message is not spelled out:\n%s", text)
		}
	})
	t.Run("in JSON", func(t *testing.T) {
		var got view.Report
		err := json.Unmarshal([]byte(written(t, func(w io.Writer) error { return view.JSON(w, report) })), &got)
		if want := strings.ToValidUTF8(hostile, "\uFFFD"); err != nil || got.Findings[0].Message != want {
			t.Errorf("read back %+v (%v)", got, err)
		}
	})
	t.Run("in YAML", func(t *testing.T) { written(t, func(w io.Writer) error { return view.YAML(w, report) }) })
	t.Run("in annotations", func(t *testing.T) {
		text := written(t, report.GitHub)
		properties, _, _ := strings.Cut(strings.TrimPrefix(text, "::error "), "::")
		if strings.Count(text, "\n") != 1 || strings.Count(properties, ",") != 3 || !strings.Contains(text, "100%25") {
			t.Errorf("not one command with four properties: %s", text)
		}
	})
	t.Run("in JUnit", func(t *testing.T) {
		var got struct {
			Failures []string `xml:"testsuite>testcase>failure"`
		}
		err := xml.Unmarshal([]byte(written(t, func(w io.Writer) error { return report.JUnit(w, false) })), &got)
		if err != nil || len(got.Failures) != 1 || !strings.Contains(got.Failures[0], "</failure>") {
			t.Errorf("read back %q (%v)", got.Failures, err)
		}
	})
}

func TestSARIF(t *testing.T) {
	type location struct {
		PhysicalLocation struct {
			ArtifactLocation struct{ URI string }
			Region           struct{ StartLine, StartColumn int }
		}
	}
	var log struct {
		Version string
		Runs    []struct {
			Tool struct {
				Driver struct{ Rules []struct{ ID string } }
			}
			Results []struct {
				RuleID, Level               string
				RuleIndex                   int
				Message                     struct{ Text string }
				Locations, RelatedLocations []location
			}
		}
	}
	if err := json.Unmarshal([]byte(written(t, func(w io.Writer) error { return hostileReport().SARIF(w, "v1") })), &log); err != nil {
		t.Fatal(err)
	}
	run := log.Runs[0]
	result := run.Results[0]
	if log.Version != "2.1.0" || result.Level != "error" || run.Tool.Driver.Rules[result.RuleIndex].ID != "drift" || len(result.RelatedLocations) != 1 {
		t.Errorf("got %+v", result)
	}
	if place := result.Locations[0].PhysicalLocation; place.Region.StartLine != 2 || place.Region.StartColumn != 3 || strings.ContainsAny(place.ArtifactLocation.URI, " <\n") {
		t.Errorf("the location is %+v", place)
	}
	if !strings.Contains(result.Message.Text, `\[link\](1) {{0}}`) {
		t.Errorf("a link or a placeholder is live in %q", result.Message.Text)
	}
}

func TestEverySARIFLocationHasALine(t *testing.T) {
	set := diag.Pos{File: "--set"}
	node := diag.Pos{File: "node/gpu-1"}
	report := view.Report{Anchors: map[string]diag.Pos{"lab": {File: "fleet/lab.yaml", Line: 1}}, Findings: diag.Findings{
		{Pos: set, Related: []diag.Note{{Pos: node}, {Pos: diag.Pos{File: "values.yaml", Line: 7}}}},
		{Pos: set, Cluster: "lab"},
		{Pos: node},
		{},
	}}
	type location struct {
		PhysicalLocation struct {
			ArtifactLocation struct{ URI string }
			Region           struct{ StartLine int }
		}
	}
	var log struct {
		Runs []struct {
			Results []struct{ Locations, RelatedLocations []location }
		}
	}
	text := written(t, func(w io.Writer) error { return report.SARIF(w, "v1") })
	if err := json.Unmarshal([]byte(text), &log); err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, result := range log.Runs[0].Results {
		for _, l := range slices.Concat(result.Locations, result.RelatedLocations) {
			got = append(got, fmt.Sprintf("%s:%d", l.PhysicalLocation.ArtifactLocation.URI, l.PhysicalLocation.Region.StartLine))
		}
	}
	if want := []string{"values.yaml:7", "values.yaml:7", "fleet/lab.yaml:1", "node/gpu-1:1", "cluster:1"}; !slices.Equal(got, want) {
		t.Errorf("the locations are %q, want %q", got, want)
	}
	if strings.Count(text, `"text": "--set: `) != 2 {
		t.Error("a finding that is shown on another line does not say that it comes from --set")
	}
}

func TestJUnitCasesDifferInName(t *testing.T) {
	f := diag.Finding{Rule: "drift", Severity: diag.Error, Message: "the same"}
	var got struct {
		Cases []struct {
			Name string `xml:"name,attr"`
		} `xml:"testsuite>testcase"`
	}
	report := view.Report{Findings: diag.Findings{f, f, f}}
	err := xml.Unmarshal([]byte(written(t, func(w io.Writer) error { return report.JUnit(w, false) })), &got)
	if want := "[{drift: the same} {drift #2: the same} {drift #3: the same}]"; err != nil || fmt.Sprint(got.Cases) != want {
		t.Errorf("the cases are %v (%v), want %s", got.Cases, err, want)
	}
}

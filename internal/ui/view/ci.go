package view

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

type (
	junitSuites struct {
		XMLName  xml.Name     `xml:"testsuites"`
		Tests    int          `xml:"tests,attr"`
		Failures int          `xml:"failures,attr"`
		Suites   []junitSuite `xml:"testsuite"`
	}
	junitSuite struct {
		Name     string      `xml:"name,attr"`
		Tests    int         `xml:"tests,attr"`
		Failures int         `xml:"failures,attr"`
		Cases    []junitCase `xml:"testcase"`
	}
	junitCase struct {
		Name    string        `xml:"name,attr"`
		Class   string        `xml:"classname,attr"`
		File    string        `xml:"file,attr,omitempty"`
		Line    int           `xml:"line,attr,omitempty"`
		Failure *junitFailure `xml:"failure"`
		Output  string        `xml:"system-out,omitempty"`
	}
	junitFailure struct {
		Type    diag.Severity `xml:"type,attr"`
		Message string        `xml:"message,attr"`
		Text    string        `xml:",chardata"`
	}
)

// JUnit writes a suite for each cluster and a case for each finding. An error
// fails its case, and so does a warning where strict is set.
func (r Report) JUnit(w io.Writer, strict bool) error {
	var all junitSuites
	clusters := r.Clusters
	if len(clusters) == 0 {
		clusters = []string{""}
	}
	for _, cluster := range clusters {
		suite := junitSuite{Name: Safe(cmp.Or(cluster, "gpufleet"))}
		repeats := map[string]int{}
		for _, f := range r.Findings {
			if f.Cluster != cluster {
				continue
			}
			c := junitCase{Name: f.Rule + ": " + Safe(f.Message), Class: suite.Name, File: Safe(f.File), Line: f.Line}
			// GitLab shows only one of the cases that share a name. A number, unlike a line, survives edits to the file.
			repeats[c.Name]++
			if count := repeats[c.Name]; count > 1 {
				c.Name = fmt.Sprintf("%s #%d: %s", f.Rule, count, Safe(f.Message))
			}
			if text := strings.Join(details(f), "\n"); f.Severity == diag.Error || strict {
				c.Failure = &junitFailure{Type: f.Severity, Message: Safe(f.Message), Text: text}
				suite.Failures++
			} else {
				c.Output = "warning\n" + text
			}
			suite.Cases = append(suite.Cases, c)
		}
		if len(suite.Cases) == 0 {
			suite.Cases = []junitCase{{Name: "no findings", Class: suite.Name}}
		}
		suite.Tests = len(suite.Cases)
		all.Suites = append(all.Suites, suite)
		all.Tests += suite.Tests
		all.Failures += suite.Failures
	}
	text, err := xml.MarshalIndent(all, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n", xml.Header, text)
	}
	return err
}

var (
	githubData     = strings.NewReplacer("%", "%25", "\n", "%0A")
	githubProperty = strings.NewReplacer("%", "%25", ":", "%3A", ",", "%2C")
)

// GitHub writes a workflow command for each finding, which GitHub Actions shows as an annotation.
func (r Report) GitHub(w io.Writer) error {
	p := &page{}
	for _, f := range r.Findings {
		place := ""
		if f.Line > 0 {
			file := Safe(filepath.ToSlash(filepath.Clean(f.File)))
			place = fmt.Sprintf("file=%s,line=%d,col=%d,", githubProperty.Replace(file), f.Line, max(f.Column, 1))
		}
		text := strings.Join(append([]string{r.headline(f)}, details(f)...), "\n")
		p.linef("::%s %stitle=%s::%s", f.Severity, place, f.Rule, githubData.Replace(text))
	}
	return p.flush(w)
}

package chart

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// chartVersion matches a template's reference to the version of its chart.
var chartVersion = regexp.MustCompile(`\$?[\w.]*\.Chart\.Version\b`)

// withVersion returns the archive under another version. Its templates go on printing the old one, because the label
// helm.sh/chart is on the pods of the driver and the other operands, which a new value would restart.
func (a *Archive) withVersion(version string) (*Archive, error) {
	changed := map[string]string{descriptionFile: a.describedAs(version)}
	for _, m := range a.members {
		if strings.HasPrefix(m.path, "templates/") && chartVersion.Match(m.data) {
			changed[m.path] = chartVersion.ReplaceAllLiteralString(string(m.data), strconv.Quote(a.Version))
		}
	}
	result, err := a.withFiles(changed)
	if err == nil && (result.Name != a.Name || result.Version != version) {
		return nil, &UnexpectedError{Reason: fmt.Sprintf("the version in %s is not plain text, such as helm package writes", descriptionFile)}
	}
	return result, err
}

// describedAs returns the chart's Chart.yaml with another version, and every other byte as it is.
func (a *Archive) describedAs(version string) string {
	m, _ := a.member(descriptionFile)
	tree, _ := values.ParseYAML(diag.Pos{File: m.path, Line: 1, Column: 1}, m.data) // Open has parsed it.
	at := tree.Get("version").Pos()
	var text strings.Builder
	number := 0
	for line := range strings.Lines(string(m.data)) {
		number++
		if number == at.Line {
			start := min(max(at.Column-1, 0), len(line))
			line = line[:start] + strings.Replace(line[start:], a.Version, version, 1)
		}
		text.WriteString(line)
	}
	return text.String()
}

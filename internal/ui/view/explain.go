package view

import (
	"io"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/analysis/explain"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// Explanation writes where a key's value comes from: in full for one cluster, and grouped by value for several.
func Explanation(w io.Writer, style Style, report *explain.Report) error {
	p := &page{Style: style}
	if len(report.Clusters) > 1 {
		p.valueGroups(report)
		return p.flush(w)
	}
	for i, o := range report.Clusters[0].Origins {
		if i > 0 {
			p.linef("")
		}
		p.keyAndValue(p.Paint(Bold, Safe(o.Key)), o.Value, unsetWord(o))
		p.originLines(originRows(o))
	}
	return p.flush(w)
}

func unsetWord(o explain.Origin) string {
	if o.Source == explain.Removed {
		return "(removed)"
	}
	return "(not set)"
}

// keyAndValue writes a short value on the key's line, and any other as YAML below it.
func (p *page) keyAndValue(key string, v *values.Value, unset string) {
	text := strings.TrimSuffix(string(v.YAML()), "\n")
	switch {
	case v == nil:
		p.linef("%s: %s", key, unset)
	case v.Kind() == values.Number:
		p.linef("%s: %s", key, v.Text())
	case !strings.Contains(text, "\n") && len(v.Fields()) == 0 && !strings.HasPrefix(text, "- "):
		p.linef("%s: %s", key, Safe(text))
	default:
		indicator := ""
		if v.Kind() == values.String {
			indicator, text, _ = strings.Cut(text, "\n")
		}
		p.linef("%s: %s", key, indicator)
		for line := range strings.SplitSeq(text, "\n") {
			p.linef("    %s", Safe(line))
		}
	}
}

// An originRow is one line of an explanation: a verb such as "set at", a position and a remark.
type originRow [3]string

func originRows(o explain.Origin) []originRow {
	var rows []originRow
	switch o.Source {
	case explain.Layer:
		rows = append(rows, originRow{"set at", placeOf(o.Pos)})
	case explain.Removed:
		rows = append(rows, originRow{"removed at", placeOf(o.Pos)})
	case explain.Default:
		rows = append(rows, originRow{"by default"})
	case explain.ChartDefault:
		rows = append(rows, originRow{"left to the chart's default"})
	case explain.Derived, explain.Profile:
		for _, reason := range o.Reasons {
			rows = append(rows, originRow{"derived at", placeOf(reason.Pos), reason.Message})
		}
		if len(rows) == 0 {
			rows = append(rows, originRow{"derived at", placeOf(o.Pos), "it follows from the pools"})
		}
	}
	for _, e := range o.Overrode {
		row := originRow{"overrides", placeOf(e.Pos), e.Value.String()}
		switch {
		case e.Key != o.Key:
			row[2] = e.Key + ": " + row[2]
		case values.Equal(e.Value, o.Value):
			row = originRow{"the same at", placeOf(e.Pos)}
		case o.Source == explain.Derived && extends(o.Value.Items(), e.Value.Items()):
			row[0] = "adds to"
		}
		rows = append(rows, row)
	}
	if o.LockedBy != "" {
		rows = append(rows, originRow{"locked by the profile " + o.LockedBy})
	}
	return rows
}

// extends reports whether list is a non-empty prefix followed by more items.
func extends(list, prefix []*values.Value) bool {
	return len(prefix) > 0 && len(prefix) < len(list) && slices.EqualFunc(prefix, list[:len(prefix)], values.Equal)
}

func placeOf(pos diag.Pos) string {
	if pos.IsDefault() {
		return "(default)"
	}
	return pos.String()
}

func (p *page) originLines(rows []originRow) {
	var widths [2]int
	for _, row := range rows {
		if row[1] != "" {
			widths = [2]int{max(widths[0], len(row[0])), max(widths[1], len([]rune(Safe(row[1]))))}
		}
	}
	for _, row := range rows {
		p.linef("  %-*s  %-*s  %s", widths[0], Safe(row[0]), widths[1], Safe(row[1]), Safe(row[2]))
	}
}

// placesShown is how many positions are listed for one value.
const placesShown = 5

func (p *page) valueGroups(report *explain.Report) {
	answers := map[string]explain.Answer{}
	for _, a := range report.Clusters {
		answers[a.Cluster] = a
	}
	p.linef("%s has %s in %s",
		p.Paint(Bold, Safe(report.Clusters[0].Key)), diag.Count(len(report.Groups), "value"), diag.Count(len(report.Clusters), "cluster"))
	for _, g := range report.Groups {
		p.linef("")
		p.keyAndValue(p.Paint(Bold, Safe(diag.List(g.Clusters))), g.Value, "(not set)")
		var rows []originRow
		seen := map[originRow]bool{}
		for _, name := range g.Clusters {
			for _, o := range answers[name].Origins {
				o.Overrode = nil
				for _, row := range originRows(o) {
					if !seen[row] {
						seen[row] = true
						rows = append(rows, row)
					}
				}
			}
		}
		if more := len(rows) - placesShown; more > 1 {
			rows = append(rows[:placesShown], originRow{"and " + diag.Count(more, "more place") + "; --cluster shows them all for one cluster"})
		}
		p.originLines(rows)
	}
}

package secret

import (
	"regexp"
	"slices"
	"strings"
)

// These patterns match YAML and JSON that cannot be parsed: a single line, a template, or a file with a syntax error.
const (
	scalar = `(?:` + quoted + `|([^\s"'{\[|>#][^\n]*?))[ \t]*(?:\r?$| #)`
	// flowScalar also ends where the next entry of a flow-style map begins.
	flowScalar = `(?:` + quoted + `|([^\s"'{\[|>#][^\n,}\]]*))`
	nameEntry  = `\bname"?:[ \t]*["']?(` + secretName + `)["']?`
)

var inBlock = []pattern{
	{hints: []string{":"}, expression: regexp.MustCompile(`(?m)^[\s#-]*["']?(?:[\w.-]+/)?(` + secretName + `)["']?:[ \t]+` + scalar), named: true},
	{hints: []string{"value"}, expression: regexp.MustCompile(`(?m)` + nameEntry + `[ \t\r]*\n[\s#]*value:[ \t]+` + scalar), named: true},
}

var inFlow = []pattern{
	{hints: []string{"{"}, expression: regexp.MustCompile(`[{,]\s*["']?(?:[\w.-]+/)?(` + secretName + `)["']?:[ \t]*` + flowScalar), named: true},
	{hints: []string{"value"}, expression: regexp.MustCompile(nameEntry + `,\s*"?value"?:[ \t]*` + flowScalar), named: true},
}

var (
	secretKind = regexp.MustCompile(`\bkind"?:\s*["']?Secret\b`)
	dataKey    = regexp.MustCompile(`^\s*(data|stringData):(.*)`)
	entry      = pattern{hints: []string{":"}, expression: regexp.MustCompile(`(?m)^\s*[\w.-]+:[ \t]+` + scalar)}
	flowEntry  = pattern{hints: []string{":"}, expression: regexp.MustCompile(`[{,]\s*"?[\w.-]+"?:[ \t]*` + flowScalar)}
	blockLine  = pattern{hints: []string{""}, expression: regexp.MustCompile(`^\s*([^\s:#][^:\r\n]*)\r?\n?$`)}
)

func spansInSource(text string) []span {
	spans := slices.Concat(spansInProse(text), spansOf(inBlock, text), spansOf(inFlow, text))
	if secretKind.MatchString(text) {
		spans = append(spans, spansOfData(text)...)
	}
	return spans
}

// spansOfData returns the values under data and stringData.
func spansOfData(text string) []span {
	var spans []span
	const outside = -1
	dataIndent := outside
	offset := 0
	for line := range strings.Lines(text) {
		indent := len(line) - len(strings.TrimLeft(line, " "))
		var found []span
		switch {
		case dataIndent != outside && indent > dataIndent:
			found = append(entry.spans(line), blockLine.spans(line)...)
		case dataKey.MatchString(line):
			dataIndent = indent
			found = flowEntry.spans(line)
		case isLiteral(strings.TrimSpace(line)):
			dataIndent = outside
		}
		for _, s := range found {
			spans = append(spans, span{offset + s.start, offset + s.end})
		}
		offset += len(line)
	}
	return spans
}

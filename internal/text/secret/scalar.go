package secret

import (
	"regexp"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// maxEmbedding limits how many levels of YAML embedded in YAML strings are parsed.
const maxEmbedding = 4

var (
	documentStart = regexp.MustCompile(`(?m)^---[ \t]*\r?\n`)
	comment       = regexp.MustCompile(`(?m)(^|\s)#.*$`)
)

// credentialsOf returns the parts of a scalar that are credentials.
func credentialsOf(v *values.Value, at place) []string {
	if v.Kind() != values.String && v.Kind() != values.Number {
		return nil
	}
	text := v.Text()
	inside := credentialsInText(text, at.depth)
	if strings.HasSuffix(strings.ToLower(at.name), "proxy") && !strings.Contains(text, "://") {
		inside = append(inside, credentialsInText("http://"+text, at.depth)...)
	}
	if at.role.isCredential(text) && (len(inside) > 0 || !isTemplate(text)) {
		return append(inside, text)
	}
	return inside
}

// isTemplate reports whether text is filled in later, as "Bearer ${TOKEN}" is.
func isTemplate(text string) bool { return template.MatchString(text) }

var template = regexp.MustCompile(`\$\{[\w.:=-]+\}|\$\([A-Za-z_]\w*\)|\{\{.*\}\}`)

func credentialsInText(text string, depth int) []string {
	mayBeYAML := strings.Contains(text, ": ") || strings.Contains(text, ":\n") || strings.Contains(text, `":`)
	if !mayBeYAML {
		return parts(text, spansInProse(text))
	}
	var credentials []string
	for _, document := range documentStart.Split(text, -1) {
		credentials = append(credentials, credentialsInDocument(document, depth)...)
	}
	return credentials
}

func credentialsInDocument(text string, depth int) []string {
	doc, err := values.ParseYAML(diag.Pos{}, []byte(text))
	if err != nil || doc.Kind() < values.List || depth >= maxEmbedding {
		return parts(text, spansInSource(text))
	}
	w := walker{find: credentialsOf}
	w.walk(doc, place{depth: depth + 1})
	credentials := parts(text, spansInProse(text))
	for _, found := range w.found {
		credentials = append(credentials, found.credentials...)
	}
	for _, remark := range comment.FindAllString(text, -1) {
		credentials = append(credentials, parts(remark, spansInSource(remark))...)
	}
	return credentials
}

package osmo

import (
	"bytes"
	"encoding/json"
	"maps"
	"regexp"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/jinja"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// workflowBudget is the work allowed to a workflow's template. It also bounds the text that results.
const workflowBudget = 4 << 20

var (
	topLevelKey = regexp.MustCompile(`(?m)^([a-zA-Z][a-zA-Z0-9_-]*):`)
	tasksKey    = regexp.MustCompile(`(?m)^\s+(tasks|groups):|[{,]\s*(tasks|groups):`)
	printed     = regexp.MustCompile(`\{\{ *\w+ *\}\}`)
	// lateToken is what OSMO fills in after submission. No verdict depends on one.
	lateToken = regexp.MustCompile(`\{\{(uuid|workflow_id|output|input:[^}]+|host:[^}]+)\}\}`)
)

// IsWorkflow reports whether a file is an OSMO workflow. It takes the bytes, because a template is not yet YAML.
func IsWorkflow(data []byte) bool {
	if !bytes.Contains(data, []byte("workflow")) {
		return false
	}
	var top struct {
		Kind     string
		Workflow struct{ Tasks, Groups json.RawMessage }
	}
	if json.Unmarshal(data, &top) == nil {
		return top.Kind == "" && (top.Workflow.Tasks != nil || top.Workflow.Groups != nil)
	}
	text := string(data)
	start, end := section(text, "workflow")
	_, isObject := section(text, "kind")
	return isObject == 0 && tasksKey.MatchString(text[start:end])
}

// section returns the bounds of a top-level key and all that stands under it.
func section(text, key string) (start, end int) {
	found := false
	for _, m := range topLevelKey.FindAllStringSubmatchIndex(text, -1) {
		if found {
			return start, m[0]
		}
		if text[m[2]:m[3]] == key {
			found = true
			start = m[0]
			end = len(text)
		}
	}
	return start, end
}

// ReadWorkflow renders and reads a workflow. set holds the variables of its
// submission, which lie over its default-values. It is nil where they are not
// known, and then a variable that is only printed, such as a URL, needs no value.
func ReadWorkflow(file string, data []byte, set map[string]any) (*Workflow, error) {
	origin := diag.Pos{File: file, Line: 1, Column: 1}
	source := lateToken.ReplaceAllLiteralString(string(data), "late")
	text, err := render(origin, source, set)
	if err != nil {
		return nil, err
	}
	if strings.Count(text, "\n") != strings.Count(source, "\n") {
		// Its lines are no longer those of the file.
		origin.File += " (rendered)"
	}
	doc, err := values.ParseYAML(origin, []byte(text))
	if err == nil {
		err = doc.CheckPasted()
	}
	if err != nil {
		return nil, err
	}
	if doc.Get("workflow").Kind() != values.Map {
		return nil, diag.Errorf(origin, "there is no workflow in it")
	}
	w, err := decodeWorkflow(doc)
	if err == nil && origin.File != file {
		start, _ := section(source, "workflow")
		w.Pos = diag.Pos{File: file, Line: 1 + strings.Count(source[:start], "\n"), Column: 1}
	}
	return w, err
}

func render(origin diag.Pos, source string, set map[string]any) (string, error) {
	if !strings.Contains(source, "{{") && !strings.Contains(source, "{%") && !strings.Contains(source, "{#") {
		return source, nil
	}
	// OSMO renders neither the default values nor the comments that head the file. Blank lines keep their place.
	blank := func(text string) string { return strings.Repeat("\n", strings.Count(text, "\n")) }
	start, end := section(source, "default-values")
	given, err := values.ParseYAML(origin, []byte(blank(source[:start])+source[start:end]))
	if err != nil {
		return "", err
	}
	source = source[:start] + blank(source[start:end]) + source[end:]
	if first := topLevelKey.FindStringIndex(source); first != nil {
		source = blank(source[:first[0]]) + source[first[0]:]
	}
	vars := variables{}
	for _, f := range given.Get("default-values").Fields() {
		vars[f.Key] = jinjaValue(f.Value)
	}
	maps.Copy(vars, set)

	template, err := jinja.Compile(source)
	if err == nil && set == nil {
		template, err = jinja.Compile(printed.ReplaceAllStringFunc(source, func(tag string) string {
			name := strings.Trim(tag, "{ }")
			if _, defined := vars[name]; !defined && template.Needs(name) {
				return "unset-" + name
			}
			return tag
		}))
	}
	if err == nil {
		source, err = template.Render(vars.lookup, workflowBudget)
	}
	if err != nil {
		return "", diag.Errorf(diag.Pos{File: origin.File}, "the workflow's template: %w", err)
	}
	return source, nil
}

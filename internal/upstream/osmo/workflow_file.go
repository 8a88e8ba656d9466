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

// workflowWorkLimit bounds the work of rendering a workflow's template, and the size of the result.
const workflowWorkLimit = 4 << 20

var (
	topLevelKey = regexp.MustCompile(`(?m)^([a-zA-Z][a-zA-Z0-9_-]*):`)
	tasksKey    = regexp.MustCompile(`(?m)^\s+(tasks|groups):|[{,]\s*(tasks|groups):`)
	printed     = regexp.MustCompile(`\{\{ *\w+ *\}\}`)
	// lateToken matches the tokens that OSMO fills in after submission. No verdict depends on them.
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
	_, kindEnd := section(text, "kind")
	return kindEnd == 0 && tasksKey.MatchString(text[start:end])
}

// section returns the offsets of a top-level key and everything under it. Both are 0 if the key is absent.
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

// ReadWorkflow renders and reads a workflow. set contains the variables given at submission, which override the
// default-values. If set is nil they are unknown, and a variable that is only printed, such as a URL, needs no value.
func ReadWorkflow(file string, data []byte, set map[string]any) (*Workflow, error) {
	origin := diag.Pos{File: file, Line: 1, Column: 1}
	source := lateToken.ReplaceAllLiteralString(string(data), "late")
	text, err := render(origin, source, set)
	if err != nil {
		return nil, err
	}
	if strings.Count(text, "\n") != strings.Count(source, "\n") {
		// The rendered text's line numbers no longer match the file's.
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
	// OSMO renders neither the default values nor the comments at the top. Blank lines replace
	// them, to keep the line numbers.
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
		vars[f.Key] = jinja.Plain(f.Value)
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
		source, err = template.Render(vars.lookup, workflowWorkLimit)
	}
	if err != nil {
		return "", diag.Errorf(diag.Pos{File: origin.File}, "the workflow's template: %w", err)
	}
	return source, nil
}

package kube

import (
	"reflect"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/diag"
	"gpufleet.dev/gpufleet/internal/values"
)

var (
	// credential matches the names of the variables that no advertiser is configured by, and that often hold a password.
	credential = regexp.MustCompile(`(?i)proxy|token|secret|passw|credential|auth|(api|access|license)_?key|(^|_)(key|pwd|pass)$`)
	// credentialKey is narrower, since a chart's keys such as secretName only refer to one.
	credentialKey = regexp.MustCompile(`(?i)(password|token|(api|access|license|secret)_?key)$`)
	urlUser       = regexp.MustCompile(`://[^/\s"']*@`)
	// labelsKey marks maps whose keys are labels, which decide placement whatever they are called.
	labelsKey     = regexp.MustCompile(`^(labels|matchLabels|nodeSelector)$`)
	keyAndValue   = regexp.MustCompile(`:\s|":`)
	secretKind    = regexp.MustCompile(`\bkind"?:\s*["']?Secret\b`)
	documentStart = regexp.MustCompile(`(?m)^---[ \t]*\r?\n`)
)

func withoutURLUsers(text string) string { return urlUser.ReplaceAllString(text, "://") }

// redactTree takes the credentials out of a custom resource or of chart values, in place, and returns the tree.
func redactTree(tree any) any {
	switch t := tree.(type) {
	case map[string]any:
		redactMap(t)
	case []any:
		for i, item := range t {
			t[i] = redactTree(item)
		}
	case string:
		return redactText(t)
	}
	return tree
}

func redactMap(m map[string]any) {
	if m["kind"] == "Secret" {
		delete(m, "data")
		delete(m, "stringData")
	}
	if env, isList := m["env"].([]any); isList {
		m["env"] = slices.DeleteFunc(env, func(item any) bool { return credential.MatchString(textAt(item, "name")) })
	}
	if parameters, isList := m["parameters"].([]any); isList {
		redactParameters(parameters)
	}
	for key, branch := range m {
		if _, isText := branch.(string); isText && credentialKey.MatchString(key) {
			delete(m, key)
		} else if !labelsKey.MatchString(key) {
			m[key] = redactTree(branch)
		}
	}
}

// redactParameters is for Argo CD's, which spell one variable or Secret as several assignments.
// The values are emptied, since a parameter that is gone would leave a hole in its list.
func redactParameters(parameters []any) {
	var prefixes []string
	for _, p := range parameters {
		name, value := textAt(p, "name"), textAt(p, "value")
		if item, ok := strings.CutSuffix(name, "].name"); ok && credential.MatchString(value) {
			prefixes = append(prefixes, item+"].value")
		} else if object, ok := strings.CutSuffix(name, ".kind"); ok && value == "Secret" {
			prefixes = append(prefixes, object+".data.", object+".stringData.")
		}
	}
	for _, p := range parameters {
		name := textAt(p, "name")
		if credentialKey.MatchString(name) || slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
			p.(map[string]any)["value"] = ""
		}
	}
}

// redactText also looks into YAML that is kept as a string. Text without a credential keeps its spelling.
func redactText(text string) string {
	text = withoutURLUsers(text)
	if !keyAndValue.MatchString(text) {
		return text
	}
	documents := documentStart.Split(text, -1)
	redacted := make([]string, len(documents))
	for i, document := range documents {
		redacted[i] = redactDocument(document)
	}
	if slices.Equal(documents, redacted) {
		return text
	}
	return strings.Join(redacted, "---\n")
}

func redactDocument(text string) string {
	var before, after any
	doc, err := values.ParseYAML(diag.Pos{}, []byte(text))
	if err == nil && doc.Kind() != values.Map && doc.Kind() != values.List {
		return text
	}
	if err != nil || doc.Into(&before) != nil || doc.Into(&after) != nil {
		// A template cannot be taken apart, so one of a Secret goes whole.
		if secretKind.MatchString(text) {
			return ""
		}
		return text
	}
	if reflect.DeepEqual(before, redactTree(after)) {
		return text
	}
	if doc, err = values.From(diag.Pos{}, after); err != nil {
		return ""
	}
	return string(doc.YAML())
}

func textAt(item any, key string) string {
	m, _ := item.(map[string]any)
	text, _ := m[key].(string)
	return text
}

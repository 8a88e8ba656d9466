package check

import (
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

var quoteRules = []Rule{{
	ID: "typographic-quotes", Severity: diag.Error,
	Why:   "YAML removes only straight quotes, so those of a word processor or a web page stay in the value. It is an error in the name of an image, a version or an object, where none can match.",
	Fix:   "replace them with straight quotes",
	check: typographicQuotes,
}}

// namingKeys are the keys whose values are names in which Kubernetes and registries allow only ASCII.
var namingKeys = []string{
	"version", "tag", "image", "repository", "runtimeClass", "runtimeClassName", "priorityClassName", "imagePullPolicy", "imagePullSecrets", "default",
}

func typographicQuotes(s *Subject, report Reporter) {
	var trees []*values.Value
	for _, d := range keyedDocuments(s) {
		trees = append(trees, d.tree)
	}
	if s.Fleet != nil {
		trees = append(trees, s.Fleet.Layers...)
	}
	reported := map[diag.Pos]bool{}
	for _, tree := range trees {
		for path, f := range tree.Walk() {
			for _, v := range append([]*values.Value{f.Value}, f.Value.Items()...) {
				if !values.HasTypographicQuotes(v.Text()) || reported[v.Pos()] {
					continue
				}
				reported[v.Pos()] = true
				report.At(v.Pos()).Reportf(errorIf(namesSomething(path)), "the typographic quotes around %s are a part of its value", strings.Join(path, "."))
			}
		}
	}
}

func namesSomething(path []string) bool {
	if slices.ContainsFunc(path, func(key string) bool { return strings.HasSuffix(strings.ToLower(key), "annotations") }) {
		return false
	}
	return slices.Contains(namingKeys, path[len(path)-1]) || slices.Contains(path, "nodeSelector")
}

package manifest

import (
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/queue"
)

const (
	// removedInvalid replaces invalid YAML, and is itself invalid YAML.
	removedInvalid = "[" + secret.Removed
	// removedEmpty replaces text that parses as an empty document, as a password that begins with # or & does.
	removedEmpty = "# " + secret.Removed
)

var (
	yamlComment = regexp.MustCompile(`(?m)^[ \t]*#.*\n?|[ \t]+#.*`)
	// laterDocument matches text in which something follows the first document.
	laterDocument = regexp.MustCompile(`(?s)\S.*\n(---|\.\.\.)\s.*\S`)
	// metricLine matches a line of the DCGM exporter's metrics list: a field, a type and a help text.
	metricLine = regexp.MustCompile(`^\s*(?i:DCGM)_\w+\s*,\s*\w+\s*,`)
)

// recordYAML returns a YAML string without its comments, reduced to what record keeps of its tree.
func recordYAML(text *values.Value, record func(*values.Value) *values.Value) *values.Value {
	doc, err := text.Document()
	switch {
	case text.Kind() != values.String || text.IsPlaceholder() && doc.Kind() != values.Map:
		return recordUnread("", text)
	case err != nil:
		return withText(text, removedInvalid)
	case doc.IsScalar():
		return withText(text, removedText)
	case !doc.IsSet() && strings.TrimSpace(text.Text()) != "":
		return withText(text, removedEmpty)
	}
	kept := record(doc)
	if kept.IsScalar() {
		return withText(text, kept.Text())
	}
	bare := withText(text, yamlComment.ReplaceAllString(text.Text(), ""))
	if laterDocument.MatchString(bare.Text()) {
		return withText(text, string(kept.YAML())+"---\n"+secret.Removed+"\n")
	}
	// Keep the original text if possible. That preserves its hash, so that no pod restarts, and its problems, such as a duplicate key.
	same, err := bare.Document()
	_, credentials := secret.Remove(bare)
	if err == nil && len(credentials) == 0 && values.Equal(same, kept) && !shadowsText(same) {
		return bare
	}
	return withText(text, string(kept.YAML()))
}

// shadowsText reports whether a duplicate key may hide free text, which the tree does not show.
func shadowsText(doc *values.Value) bool {
	for _, f := range doc.Walk() {
		if f.Shadowed != nil {
			return !isConfig(doc)
		}
	}
	return false
}

func recordValuesText(text *values.Value) *values.Value { return recordYAML(text, recordSettings) }

// isConfig reports whether doc looks like a config of the MIG manager or the plugin. It is looser
// than helm.IsPluginConfig, to cover a config that is recognisable only by its place in a ConfigMap.
func isConfig(doc *values.Value) bool {
	return isMIGConfig(doc) || slices.ContainsFunc([]string{"version", "flags", "sharing"}, func(key string) bool { return getFold(doc, key) != nil })
}

// recordEntry keeps a config of the plugin, the MIG manager or Kueue, and the exporter's list of metrics.
func recordEntry(entry *values.Value) *values.Value {
	if entry.Kind() == values.Map && isConfig(entry) {
		return recordConfig("", entry)
	}
	if config := queue.ConfigIn(entry); config != nil {
		return withText(entry, string(recordCustom(queue.ConfigKind, config).YAML()))
	}
	if metrics, ok := recordMetrics(entry.Text()); ok {
		return withText(entry, metrics)
	}
	return recordYAML(entry, func(doc *values.Value) *values.Value {
		if !isConfig(doc) && len(doc.Fields())+len(doc.Items()) > 0 {
			return withText(doc, removedText)
		}
		clean, _ := secret.Remove(recordConfig("", doc))
		return clean
	})
}

func recordConfig(key string, v *values.Value) *values.Value {
	switch {
	case v.Kind() == values.Map && key == "mig-devices":
		return recordURLs(v)
	case v.Kind() == values.Map:
		return changeEach(v, recordConfig)
	case v.Kind() == values.List:
		return changeEach(v, func(_ string, item *values.Value) *values.Value { return recordConfig(key, item) })
	case hasKey(configKeys, key):
		return recordURLs(v)
	case v.IsPlaceholder() || recordUnread("", v) == v:
		return recordUnread("", v)
	}
	return withText(v, removedText)
}

// recordMetrics returns the exporter's CSV without its comments, if text is one.
func recordMetrics(text string) (metrics string, ok bool) {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		trimmed := strings.TrimSpace(line)
		if trimmed == "" || strings.HasPrefix(trimmed, "#") {
			continue
		}
		if !metricLine.MatchString(line) || secret.Mask(line) != line {
			return "", false
		}
		kept.WriteString(yamlComment.ReplaceAllString(line, ""))
	}
	return kept.String(), kept.Len() > 0
}

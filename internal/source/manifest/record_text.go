package manifest

import (
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

const (
	// removedInvalid is no more valid YAML than the text that it stands for.
	removedInvalid = "[" + secret.Removed
	// removedEmpty is for text that is an empty document, as a password that begins with # or & is.
	removedEmpty = "# " + secret.Removed
)

var (
	yamlComment = regexp.MustCompile(`(?m)^[ \t]*#.*\n?|[ \t]+#.*`)
	// laterDocument matches text in which something follows the first document.
	laterDocument = regexp.MustCompile(`(?s)\S.*\n(---|\.\.\.)\s.*\S`)
	// metricLine is one of the DCGM exporter's: a field, a type and its help.
	metricLine = regexp.MustCompile(`^\s*(?i:DCGM)_\w+\s*,\s*\w+\s*,`)
)

// recordYAML returns a string of YAML without its comments, and with what record keeps of its tree.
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
	// Text that keeps its spelling keeps its hash, which restarts no pod, and its problems, such as a key that is given twice.
	same, err := bare.Document()
	if _, found := secret.Remove(bare); err == nil && len(found) == 0 && values.Equal(same, kept) && !shadowsText(same) {
		return bare
	}
	return withText(text, string(kept.YAML()))
}

// shadowsText reports whether a key that is given twice may hide free text, which the tree does not show.
func shadowsText(doc *values.Value) bool {
	for _, f := range doc.Walk() {
		if f.Shadowed != nil {
			return !isConfig(doc)
		}
	}
	return false
}

func recordValuesText(text *values.Value) *values.Value { return recordYAML(text, recordSettings) }

// isConfig also takes a config that only its place in a ConfigMap shows to be one.
func isConfig(doc *values.Value) bool {
	return isMIGConfig(doc) || slices.ContainsFunc([]string{"version", "flags", "sharing"}, func(key string) bool { return fold(doc, key) != nil })
}

// recordEntry keeps a config of the plugin or the MIG manager, and the exporter's list of metrics.
func recordEntry(entry *values.Value) *values.Value {
	if entry.Kind() == values.Map && isConfig(entry) {
		return recordConfig("", entry)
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

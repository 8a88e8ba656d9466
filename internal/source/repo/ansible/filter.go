package ansible

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"go.yaml.in/yaml/v4"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/text/jinja"
	"gpufleet.dev/gpufleet/internal/text/partial"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// call supplies the lookups, filters and tests that Ansible adds to Jinja's.
func (s scope) call(c jinja.Call) *values.Value {
	subject := c.Args[0]
	switch c.Name {
	case "lookup":
		return s.lookupPlugin(c)
	case "|ternary":
		return ternary(c)
	case "|combine":
		return combine(c)
	}
	if partial.IsUnknown(subject) {
		return subject
	}
	switch c.Name {
	case "|mandatory":
		return subject
	case "|from_yaml", "|from_json":
		return decoded(subject)
	case "|from_yaml_all":
		if documents, err := subject.Documents(); err == nil {
			return values.NewList(subject.Pos(), documents...)
		}
	case "|to_yaml", "|to_nice_yaml":
		return toYAML(c)
	case "|to_json", "|to_nice_json", "|tojson":
		text, _ := subject.MarshalJSON()
		return values.Encoded(subject, string(text))
	case "|dict2items":
		if len(c.Args)+len(c.Named) == 1 {
			return dictToItems(subject)
		}
	case "|quote":
		return quoted(jinja.Printed(subject))
	}
	if partial.FirstUnknown(c.Args...) != nil || len(c.Named) > 0 {
		return nil
	}
	return s.ofKnown(c)
}

func (s scope) ofKnown(c jinja.Call) *values.Value {
	subject := c.Args[0]
	switch c.Name {
	case "|bool":
		return values.NewBool(subject.Pos(), isTrue(subject))
	case "|basename":
		return values.NewString(subject.Pos(), path.Base(subject.Text()))
	case "|dirname":
		return values.NewString(subject.Pos(), path.Dir(subject.Text()))
	case "is version", "is version_compare":
		return compareVersions(c)
	case "|regex_replace", "is search", "is match":
		return s.byPattern(c)
	}
	return nil
}

func isTrue(v *values.Value) bool {
	return slices.Contains([]string{"true", "yes", "on", "1"}, strings.ToLower(v.Text()))
}

func (s scope) lookupPlugin(c jinja.Call) *values.Value {
	if len(c.Args) != 2 {
		return nil
	}
	term := c.Args[1]
	switch collection.ReplaceAllString(c.Args[0].Text(), "") {
	case "template":
		for _, f := range c.Named["template_vars"].Fields() {
			s = s.bind(f.Key, f.Value)
		}
		return s.source(term, true)
	case "file":
		text := s.source(term, false)
		return text.Slice(0, len(strings.TrimRight(text.Text(), " \t\r\n")))
	case "first_found":
		return s.firstFound(term)
	case "vars":
		if !partial.IsOpen(term) {
			return cmp.Or(s.variable(term.Text(), c.Pos), c.Named["default"])
		}
	case "env":
		return partial.Unknown(c.Pos, "env."+term.Text())
	}
	return nil
}

func ternary(c jinja.Call) *values.Value {
	if len(c.Args) != 3 {
		return nil
	}
	holds, unknown := jinja.Truth(c.Args[0])
	switch {
	case unknown != nil:
		return partial.Either(unknown, c.Args[1], c.Args[2])
	case holds:
		return c.Args[1]
	}
	return c.Args[2]
}

func combine(c jinja.Call) *values.Value {
	if merge := c.Named["list_merge"]; merge != nil && merge.Text() != "replace" || partial.IsOpen(c.Named["recursive"]) {
		return nil
	}
	var combined *values.Value
	for _, arg := range c.Args {
		for _, m := range listOf(arg) {
			if isTrue(c.Named["recursive"]) && !partial.IsOpen(m) {
				combined = helm.Over(combined, m)
			} else {
				combined = partial.Overlay(m.Pos(), combined, m)
			}
		}
	}
	return combined
}

// decoded parses a string. A list or a map passes through, as in Ansible.
func decoded(v *values.Value) *values.Value {
	if v.Kind() != values.String {
		return v
	}
	doc, err := v.Document()
	if err != nil {
		return nil
	}
	return cmp.Or(doc, values.NewNull(v.Pos()))
}

// toYAML lays the text out as PyYAML does, since a template may paste it into other YAML.
func toYAML(c jinja.Call) *values.Value {
	subject := c.Args[0]
	isNested := func(v *values.Value) bool { return v.Kind() >= values.List }
	isFlat := !slices.ContainsFunc(subject.Items(), isNested) && !slices.ContainsFunc(subject.Fields(), func(f values.Field) bool { return isNested(f.Value) })
	indent := 4
	if c.Name == "|to_yaml" {
		indent = 2
		if text, _ := subject.MarshalJSON(); isFlat && c.Named["default_flow_style"] == nil {
			return values.Encoded(subject, string(text)+"\n")
		}
	}
	if given, isWhole := c.Arg(1, "indent").Int(); isWhole {
		indent = given
	}
	text, err := yaml.Dump(jinja.Plain(subject), yaml.WithIndent(indent), yaml.WithLineWidth(-1), yaml.WithCompactSeqIndent(true))
	if err != nil {
		return nil
	}
	return values.Encoded(subject, string(text))
}

func dictToItems(m *values.Value) *values.Value {
	if m.Kind() != values.Map || partial.IsOpen(m) {
		return nil
	}
	var items []*values.Value
	for _, f := range m.Fields() {
		items = append(items, values.NewMap(f.Pos, values.F("key", values.NewString(f.Pos, f.Key)), values.F("value", f.Value)))
	}
	return values.NewList(m.Pos(), items...)
}

var needsNoQuotes = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

func quoted(text *values.Value) *values.Value {
	if needsNoQuotes.MatchString(unknownPart.ReplaceAllString(text.Text(), "x")) {
		return text
	}
	return values.NewString(text.Pos(), "'"+strings.ReplaceAll(text.Text(), "'", `'"'"'`)+"'")
}

var (
	comparisons = map[string][]int{
		"==": {0}, "=": {0}, "eq": {0}, "!=": {-1, 1}, "<>": {-1, 1}, "ne": {-1, 1},
		"<": {-1}, "lt": {-1}, "<=": {-1, 0}, "le": {-1, 0}, ">": {1}, "gt": {1}, ">=": {0, 1}, "ge": {0, 1},
	}
	numbered = regexp.MustCompile(`^v?\d+\.\d+\.\d+$`)
)

// compareVersions answers only where Ansible's loose order is that of semantic versions.
func compareVersions(c jinja.Call) *values.Value {
	a := c.Args[0].Text()
	b := c.Arg(1, "").Text()
	wanted := comparisons[cmp.Or(c.Arg(2, "").Text(), "eq")]
	if !numbered.MatchString(a) || !numbered.MatchString(b) || (a[0] == 'v') != (b[0] == 'v') || wanted == nil {
		return nil
	}
	first, firstErr := semver.NewVersion(a)
	second, secondErr := semver.NewVersion(b)
	if firstErr != nil || secondErr != nil {
		return nil
	}
	return values.NewBool(c.Pos, slices.Contains(wanted, first.Compare(second)))
}

var backReference = regexp.MustCompile(`\\(\d)`)

func (s scope) byPattern(c jinja.Call) *values.Value {
	text := jinja.Printed(c.Args[0])
	replacement := c.Arg(2, "").Text()
	if len(c.Args) < 2 || len(c.Args) > 3 || !s.Spend(len(text.Text())*(len(c.Args[1].Text())+len(replacement))/partial.BytesPerStep) {
		return nil
	}
	pattern, err := regexp.Compile(c.Args[1].Text())
	if err != nil {
		return nil
	}
	if c.Name == "|regex_replace" {
		replacement = backReference.ReplaceAllString(strings.ReplaceAll(replacement, "$", "$$"), "$${$1}")
		return values.NewString(text.Pos(), pattern.ReplaceAllString(text.Text(), replacement))
	}
	found := pattern.FindStringIndex(text.Text())
	return values.NewBool(c.Pos, found != nil && (c.Name == "is search" || found[0] == 0))
}

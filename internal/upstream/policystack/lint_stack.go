package policystack

import (
	"maps"
	"path"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// CheckFleet returns the problems that show only across all of a fleet's layers. read are the
// layers that some cluster uses, and unread are the others.
func (s *Stack) CheckFleet(read, unread []*values.Value) Problems {
	report := &report{}
	for _, layer := range unread {
		s.lintLayers(&Cluster{Layers: []*values.Value{layer}}, report)
	}
	for _, e := range s.elements {
		e.lintUnused(slices.Concat([]*values.Value{e.defaults}, read, unread), report)
	}
	return report.problems
}

// IsEmpty reports whether the fleet has no element of its own.
func (s *Stack) IsEmpty() bool { return len(s.elements) == 0 }

func (e *Element) lintUnused(layers []*values.Value, report *report) {
	named := map[string]bool{}
	for _, layer := range layers {
		for _, key := range e.keys {
			for _, name := range convertersNamed(layer.Get("stack", key)) {
				named[converterFile(name)] = true
			}
		}
	}
	for policy, templates := range e.discovered {
		for _, template := range templates {
			named[converterFile(policy+"/"+template)] = true
		}
	}
	for _, file := range slices.Sorted(maps.Keys(e.converters)) {
		if ext := path.Ext(file); !named[file] && (ext == ".yaml" || ext == ".yml") && !e.templatesMention(file) {
			p := report.warnf(ConverterUnused, e.start(file), "no entry of element %s names %s", e.name, file)
			if e.discovers() {
				p.fixf("move it to converters/<policy>/<name>.yaml, name it under a template's file, or delete it")
			}
		}
	}
}

// convertersNamed returns the converters that one layer of an element's values names, in either version's way.
func convertersNamed(tree *values.Value) []string {
	var refs []*values.Value
	for _, entry := range tree.Get("configPolicies").Items() {
		refs = append(refs, entry.Get("templateNames").Items()...)
	}
	for _, policy := range tree.Get("policies").Fields() {
		for _, template := range policy.Value.Get("templates").Fields() {
			file := template.Value.Get("file")
			refs = append(append(refs, file), file.Items()...)
		}
	}
	names := make([]string, len(refs))
	for i, ref := range refs {
		names[i] = ref.Text() + ref.Get("name").Text()
	}
	return names
}

// templatesMention reports whether a template may read the file through .Files.
func (e *Element) templatesMention(file string) bool {
	for name, text := range e.files {
		if name != file && (strings.HasPrefix(name, "templates/") || e.converters[name] != nil) && strings.Contains(text, `"`+file+`"`) {
			return true
		}
	}
	return false
}

func (e *Element) lintStackKey() {
	if e.isLifecycle { // Its templates choose among several keys.
		return
	}
	key := e.keys[0]
	stack := e.defaults.Get("stack")
	for _, f := range stack.Fields() {
		if f.Key != key {
			e.errorf(StackKeyDiffers, f.Pos, "the chart %s reads stack.%s, and its values are under stack.%s", e.chart.name, key, f.Key).
				fixf("rename the key to %s", key)
		}
	}
	if len(stack.Fields()) == 0 {
		e.errorf(StackKeyDiffers, e.start("values.yaml"), "the chart %s reads stack.%s, and its values have no such key", e.chart.name, key).fixf("add it")
	}
}

// lintLibraries warns of the elements whose library version is not the commonest one, among those that are
// rendered as version 3. From version 4 on, the version is only a floor for the repository's one copy of the library.
func (s *Stack) lintLibraries() {
	elements := slices.DeleteFunc(slices.Clone(s.elements), func(e *Element) bool { return e.broken || e.discovers() })
	var commonest *Element
	count := map[string]int{}
	for _, e := range elements {
		count[e.chart.library.Text()]++
		if commonest == nil || count[e.chart.library.Text()] > count[commonest.chart.library.Text()] {
			commonest = e
		}
	}
	for _, e := range elements {
		own := e.chart.library
		other := commonest.chart.library
		if own.Text() != other.Text() {
			e.warnf(LibrariesDiffer, own.Pos(), "element %s has %s %s, and element %s has %s", e.name, libraryName, own.Text(), commonest.name, other.Text())
		}
	}
}

// lintElementNames looks for two elements whose releases could get one name: a on cluster b-c, and a-b on c.
func (s *Stack) lintElementNames(c *Cluster, report *report) {
	elements := s.elementsOf(c)
	prefixes := make([]string, len(elements))
	for i, e := range elements {
		prefixes[i] = e.releasePrefix()
		name := e.chart.name
		pos := e.chart.tree.Locate("name")
		for j, other := range elements {
			rest, hasPrefix := strings.CutPrefix(name, other.chart.name)
			extends := hasPrefix && other.chart.name != ""
			switch {
			case j < i && prefixes[i] == prefixes[j]:
				report.fatalf(ElementNameClashes, pos, "the releases of element %s have the same name as those of %s", e.name, other.describe())
			case extends && j < i && rest == "":
				report.errorf(ElementNameClashes, pos, "the chart of element %s has the same name as that of %s", e.name, other.describe())
			case extends && strings.HasPrefix(rest, "-"):
				report.errorf(ElementNameClashes, pos, "the name %s extends that of %s after a hyphen", name, other.describe())
			}
		}
	}
}

func (e *Element) describe() string {
	if e.isBuiltin() {
		return "the built-in element " + e.name
	}
	return "element " + e.name
}

package policystack

import (
	"maps"
	"path"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// Survey returns what can be told only from all of a fleet's layers: those that
// some cluster reads, and the unread ones.
func (s *Stack) Survey(read, unread []*values.Value) Problems {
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
			for _, entry := range layer.Get("stack", key, "configPolicies").Items() {
				for _, ref := range entry.Get("templateNames").Items() {
					named[converterFile(ref.Text()+ref.Get("name").Text())] = true
				}
			}
		}
	}
	for _, file := range slices.Sorted(maps.Keys(e.converters)) {
		if ext := path.Ext(file); !named[file] && (ext == ".yaml" || ext == ".yml") && !e.templatesMention(file) {
			report.warnf(ConverterUnused, e.start(file), "no entry of element %s names %s", e.name, file)
		}
	}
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
	if e.isLifecycle { // it chooses among its keys
		return
	}
	key := e.keys[0]
	stack := e.defaults.Get("stack")
	for _, f := range stack.Fields() {
		if f.Key != key {
			e.errorf(StackKeyDiffers, f.Pos, "the chart %s reads stack.%s, and its values are under stack.%s", e.chart.name, key, f.Key).fixf("rename the key to %s", key)
		}
	}
	if len(stack.Fields()) == 0 {
		e.errorf(StackKeyDiffers, e.start("values.yaml"), "the chart %s reads stack.%s, and its values have no such key", e.chart.name, key).fixf("add it")
	}
}

// lintLibraries marks the elements whose library is not the one that most have.
func (s *Stack) lintLibraries() {
	elements := slices.DeleteFunc(slices.Clone(s.elements), func(e *Element) bool { return e.broken })
	var usual *Element
	count := map[string]int{}
	for _, e := range elements {
		count[e.chart.library.Text()]++
		if usual == nil || count[e.chart.library.Text()] > count[usual.chart.library.Text()] {
			usual = e
		}
	}
	for _, e := range elements {
		own := e.chart.library
		other := usual.chart.library
		if own.Text() != other.Text() {
			e.warnf(LibrariesDiffer, own.Pos(), "element %s has %s %s, and element %s has %s", e.name, libraryName, own.Text(), usual.name, other.Text())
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
			switch rest, extends := strings.CutPrefix(name, other.chart.name); {
			case j < i && prefixes[i] == prefixes[j]:
				report.fatalf(ElementNameClashes, pos, "the releases of element %s have the same name as those of %s", e.name, other.describe())
			case !extends || other.chart.name == "":
			case j < i && rest == "":
				report.errorf(ElementNameClashes, pos, "the chart of element %s has the same name as that of %s", e.name, other.describe())
			case strings.HasPrefix(rest, "-"):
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

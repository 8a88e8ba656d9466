// Package policystack renders PolicyStack elements to the policies of Red Hat Advanced
// Cluster Management, as versions 3 and 4 of the policy-library chart do, and lints them.
//
// The policies are built in Go. Only an element's own files are templates. Each version has
// a reader of its values, in decode.go and discover.go, and both give the same spec.
package policystack

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A Cluster is what the elements are rendered for.
type Cluster struct {
	Name string
	// Entry is the content of the cluster's file under fleet/, and Pos is the start of that file.
	Entry *values.Value
	Pos   diag.Pos
	IsHub bool
	// Hubs are the contents of the files under fleet/hubs, by name.
	Hubs map[string]*values.Value
	// Layers are the fleet's values, from the weakest to the strongest.
	Layers []*values.Value
	// Builtin is the element of the cluster's GPU set-up, or nil.
	Builtin *Element
}

// A File contains the objects of one element, as a YAML stream.
type File struct {
	Element string
	Data    []byte
}

// Check returns what is wrong with the elements of a cluster.
func (s *Stack) Check(c *Cluster) Problems {
	problems, _ := s.check(c)
	return problems
}

// CheckAndRender is Check, and also renders every element but the built-in one, which costs
// little more. The files must not be used if the problems' Err is not nil.
func (s *Stack) CheckAndRender(c *Cluster) (Problems, []File) {
	problems, releases := s.check(c)
	return problems, files(slices.DeleteFunc(releases, func(r *release) bool { return r.element.isBuiltin() }))
}

func (s *Stack) check(c *Cluster) (Problems, []*release) {
	releases, report := s.releases(c)
	s.lintFleetFile(c, report)
	s.lintLayers(c, report)
	s.lintElementNames(c, report)
	var components []*component
	for _, r := range releases {
		components = append(components, r.components...)
	}
	for _, component := range components {
		component.lintEntries()
		component.lintEnums()
		component.lintPruning()
		component.lintLengths()
	}
	lintRepeats(components, report)
	lintDependencies(components, report)
	return report.problems, releases
}

// Render returns a file for each element that gives the cluster any object. It fails only if
// an object cannot be built. Check reports all other problems.
func (s *Stack) Render(c *Cluster) ([]File, error) {
	releases, report := s.releases(c)
	if err := report.problems.Err(); err != nil {
		return nil, err
	}
	return files(releases), nil
}

// RenderBuiltin is Render for the built-in element alone.
func RenderBuiltin(c *Cluster) ([]File, error) { return new(Stack).Render(c) }

func files(releases []*release) []File {
	var files []File
	for _, r := range releases {
		var documents [][]byte
		for _, object := range r.objects {
			documents = append(documents, []byte("---\n"), object.YAML())
		}
		if len(documents) > 0 {
			files = append(files, File{Element: r.element.name, Data: slices.Concat(documents...)})
		}
	}
	return files
}

// Values returns the layers of the element that reads stack.<key>, from its defaults to the injected values, and the
// result of merging them. If no element reads key, they are the values common to all elements, plus each element's own
// part of stack.
func (s *Stack) Values(c *Cluster, key string) (layers []*values.Value, merged *values.Value) {
	e := s.owner(c, key)
	if e == nil {
		e = &Element{}
		for _, each := range s.elementsOf(c) {
			for _, key := range each.keys {
				own := each.defaults.Get("stack").Field(key)
				e.defaults = values.Merge(e.defaults, mapOf(field("stack", mapOf(own))))
			}
		}
	}
	injected := s.injected(c, e)
	return slices.Concat([]*values.Value{e.defaults}, c.Layers, []*values.Value{injected}),
		e.valuesUnder(values.Merge(values.Merge(c.Layers...), injected))
}

// UsedBy reports whether the fleet shows any sign that the cluster is run through ACM.
func (s *Stack) UsedBy(c *Cluster) bool {
	return len(s.elements) > 0 || slices.ContainsFunc(c.Layers, func(layer *values.Value) bool {
		return layer.Get("policyNamespace") != nil || layer.Get("stack", builtinName) != nil
	})
}

func (s *Stack) releases(c *Cluster) ([]*release, *report) {
	report := &report{fallback: c.Pos}
	layers := values.Merge(c.Layers...)
	shared := plainMaps{}
	var releases []*release
	for _, e := range s.elementsOf(c) {
		report.problems = append(report.problems, e.problems...)
		if !e.broken && (!e.isLifecycle || c.hub() != "") {
			releases = append(releases, newRelease(e, c, values.Merge(layers, s.injected(c, e)), shared, report))
		}
	}
	return releases, report
}

func (s *Stack) elementsOf(c *Cluster) []*Element {
	if c.Builtin == nil {
		return s.elements
	}
	return append([]*Element{c.Builtin}, s.elements...)
}

// owner returns the element that reads stack.<key>, or nil.
func (s *Stack) owner(c *Cluster, key string) *Element {
	for _, e := range s.elementsOf(c) {
		if slices.Contains(e.keys, key) {
			return e
		}
	}
	return nil
}

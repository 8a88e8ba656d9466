package policystack

import (
	"cmp"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// keysOf returns the keys that a struct is decoded from, for one kind of entry.
func keysOf[T any](k kind) []string {
	var keys []string
	for f := range reflect.TypeFor[T]().Fields() {
		key := f.Tag.Get("json")
		of := f.Tag.Get("of")
		if key != "" && (of == "" || strings.Contains(of, string(k))) {
			keys = append(keys, key)
		}
	}
	return keys
}

var (
	specKeys  = keysOf[spec]("")
	entryKeys = map[kind][]string{
		kindConfiguration: keysOf[entry](kindConfiguration),
		kindOperator:      keysOf[entry](kindOperator),
		kindCertificate:   keysOf[entry](kindCertificate),
	}
)

// A specReader decodes one component's values, and reports the keys that the library would silently ignore.
type specReader struct {
	*report
	element *Element
	path    string
	spec    *spec
}

// listKeys are the keys of a spec's lists. They make up nearly all of it, and layers seldom change them.
var listKeys = []string{"policies", "configPolicies", "operatorPolicies", "certificatePolicies", "policySets"}

func (e *Element) listKeys() []string {
	if e.discovers() {
		return listKeys4
	}
	return listKeys
}

// defaultLists are the lists in an element's defaults, decoded once for all clusters.
type defaultLists struct {
	spec     *spec
	problems Problems
}

func (e *Element) readDefaultLists() {
	e.defaultLists = map[string]defaultLists{}
	for _, key := range e.keys {
		report := &report{}
		spec := readLists(e, key, e.defaults.Get("stack", key), report)
		e.defaultLists[key] = defaultLists{spec, report.problems}
	}
}

func readSpec(e *Element, key string, tree *values.Value, report *report) *spec {
	var s spec
	defaults := e.defaults.Get("stack", key)
	overridden := func(list string) bool { return tree.Get(list) != defaults.Get(list) }
	if cached, ok := e.defaultLists[key]; ok && !slices.ContainsFunc(e.listKeys(), overridden) {
		s = *cached.spec
		report.problems = append(report.problems, cached.problems...)
	} else {
		s = *readLists(e, key, tree, report)
	}
	r := &specReader{report: report, element: e, path: "stack." + key}
	if e.discovers() {
		tree = r.known(tree, r.path, specKeys4)
		r.byName(tree.Get("config"), r.path+".config")
	}
	r.decode(omit(tree, e.listKeys()...), r.path, &s)
	return &s
}

func readLists(e *Element, key string, tree *values.Value, report *report) *spec {
	r := &specReader{report: report, element: e, path: "stack." + key, spec: &spec{}}
	if e.discovers() {
		r.readDiscovered(tree)
	} else {
		r.readDeclared(tree)
	}
	return r.spec
}

// readDeclared reads the lists of versions 1 to 3.
func (r *specReader) readDeclared(tree *values.Value) {
	r.decode(pick(tree, listKeys...), r.path, r.spec)
	for i := range r.spec.ConfigPolicies {
		r.addEntry(&r.spec.ConfigPolicies[i], kindConfiguration, r.path+".configPolicies["+strconv.Itoa(i)+"]")
	}
	r.readOperators(r.spec.OperatorPolicies, r.path+".operatorPolicies")
	for i := range r.spec.CertificatePolicies {
		r.addEntry(&r.spec.CertificatePolicies[i], kindCertificate, r.path+".certificatePolicies["+strconv.Itoa(i)+"]")
	}
}

func (r *specReader) decode(tree *values.Value, path string, target any) {
	for _, p := range values.Decode(tree, path, target) {
		if p.Key == "" {
			r.fatalf(RenderFailed, p.Pos, "%s", p.Message).fixf("give a value of that kind")
		} else {
			r.unread(p)
		}
	}
}

func (r *specReader) unread(p values.Problem) {
	if p.Path == r.path && r.element.defaults.At(r.path).Get(p.Key) == nil {
		return // The key comes from a layer. lintLayers reports it, even if a later layer hides it.
	}
	renamed := map[string]string{"enable": "enabled", "defaultPolicy": "default"}[p.Key]
	switch {
	case p.Key == "installPlanApproval":
		r.errorf(ValueInvalid, p.Pos, "%s.%s is refused by ACM", p.Path, p.Key).fixf("use upgradeApproval and versions")
	case r.element.discovers() && replacedIn4[p.Key] != "":
		r.errorf(KeyUnread, p.Pos, "%s.%s is not read from version 4 of the library on", p.Path, p.Key).fixf("%s", replacedIn4[p.Key])
	case renamed != "":
		r.errorf(KeyUnread, p.Pos, "%s.%s is never read", p.Path, p.Key).fixf("rename it to %s", renamed)
	case p.Path == r.path+".default" && !r.element.discovers():
		r.warnf(KeyUnread, p.Pos, "%s.%s is never read", p.Path, p.Key).fixf("set it on each policy or entry")
	case r.element.chart.hasSchema:
		r.errorf(KeyUnread, p.Pos, "%s.%s is never read", p.Path, p.Key).suggest("valid key", p.Key, p.Valid)
	default:
		r.warnf(KeyUnread, p.Pos, "%s.%s is never read", p.Path, p.Key).suggest("valid key", p.Key, p.Valid)
	}
}

// readOperators reads operatorPolicies, which is a map, or a list before version 3 of the library.
func (r *specReader) readOperators(tree *values.Value, path string) {
	isOwn := tree == r.element.defaults.At(path)
	switch {
	case tree.IsScalar() && isOwn:
		r.fatalf(RenderFailed, tree.Pos(), "%s must be a map, and is %s", path, tree)
	case tree.Kind() == values.List && isOwn && r.element.chart.major >= declaringMajor:
		r.errorf(KeyUnread, r.spec.Pos("operatorPolicies"), "%s is a list, and from version 3 the library takes a map", path).
			fixf("move each operator under its name")
	}
	for i, item := range tree.Items() {
		e := &entry{}
		at := path + "[" + strconv.Itoa(i) + "]"
		r.decode(item, at, e)
		r.addEntry(e, kindOperator, at)
	}
	for _, f := range slices.SortedFunc(slices.Values(tree.Fields()), func(a, b values.Field) int { return cmp.Compare(a.Key, b.Key) }) {
		isStray := r.element.defaults.At(path).Get(f.Key) == nil && f.Value.Get("policyRef") == nil
		if !f.Value.IsSet() || isStray {
			continue // lintLayers reports it.
		}
		e := &entry{}
		r.decode(f.Value, path+"."+f.Key, e)
		e.Name = f.Key
		r.addEntry(e, kindOperator, path+"."+f.Key)
	}
}

func (r *specReader) addEntry(e *entry, k kind, path string) {
	e.kind = k
	r.spec.entries = append(r.spec.entries, e)
	for _, f := range e.Tree().Fields() {
		if !slices.Contains(entryKeys[k], f.Key) && isEntryKey(f.Key) {
			r.unread(values.Problem{Pos: f.Pos, Path: path, Key: f.Key, Valid: entryKeys[k]})
		}
	}
	if k != kindConfiguration {
		e.DisableTemplating = e.DisableTemplating && k == kindCertificate
		return
	}
	e.converters = make([]converterRef, len(e.TemplateNames))
	for i, name := range e.TemplateNames {
		if name.IsScalar() {
			name = values.Nest([]string{"name"}, name)
		}
		r.decode(name, path+".templateNames["+strconv.Itoa(i)+"]", &e.converters[i])
	}
}

func isEntryKey(key string) bool {
	for _, keys := range entryKeys {
		if slices.Contains(keys, key) {
			return true
		}
	}
	return false
}

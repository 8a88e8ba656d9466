package manifest

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// settings reads Facts from chart values or from a custom resource's spec.
type settings struct {
	user *values.Value
	// defaults apply to the keys that user lacks, and removed to the keys that user sets to null.
	defaults, removed *values.Value
	// release has the defaults and keys, or is nil for an object with none. named is set if the input gives its exact version.
	release *nvidia.Release
	named   bool
	// keys, if set, are the only ones that are read. Any other key of user counts as unset.
	keys nvidia.KeySet
	// partial is set if the keys that user lacks are unknown, because a layer is missing.
	partial bool
	// pos is the position to cite for a setting that is unknown.
	pos     diag.Pos
	invalid *[]diag.Note
}

// chartSettings returns the settings of a release's values under that version of its chart.
func (b *builder) chartSettings(r *resolved, version site.Fact[string]) settings {
	release, exact := nvidia.For(r.Chart, version.Value)
	s := settings{user: r.certain, defaults: release.Defaults(), release: release, named: exact, pos: r.Pos, invalid: &b.site.Invalid}
	if exact {
		s.keys = release.Keys()
	}
	if r.Chart == site.OperatorChart {
		s.removed = release.PolicyDefaults()
	}
	r.Runs = version
	if len(r.Missing) > 0 {
		s.partial = true
		s.pos = r.Missing[0].Pos
	}
	return s
}

// lookup returns the value at path after defaults, and where it was set.
func (s settings) lookup(path string) (v *values.Value, pos diag.Pos, known bool) {
	if !s.keys.Has(path) {
		return s.defaults.At(path), diag.Pos{}, true
	}
	keys := strings.Split(path, ".")
	v = s.user
	pos = s.user.Locate(keys...)
	for i, key := range keys {
		if i > 0 && v.Kind() != values.Map {
			s.reject(v.Pos(), "%s must be a map, and is %s", strings.Join(keys[:i], "."), v)
			return nil, pos, false
		}
		open := helm.HasUnknownKeys(v)
		v = v.Get(key)
		last := i == len(keys)-1
		// A Helm template treats an empty list and an empty map alike, so one in place of the other counts as null.
		emptyOfWrongKind := isEmpty(v) && (last && v.Kind() != s.defaults.At(path).Kind() || !last && v.Kind() == values.List)
		switch {
		case v == nil && s.partial:
			return nil, s.pos, false
		case v == nil && open:
			return nil, pos, false
		case v == nil:
			return s.defaults.At(path), diag.Pos{}, true
		case v.Kind() == values.Null || emptyOfWrongKind:
			return s.removed.At(path), pos, true
		case v.IsPlaceholder() && !strings.Contains(v.Text(), "\n"):
			return nil, pos, false
		}
	}
	return values.Merge(s.defaults.At(path), v).WithoutNulls(), pos, true
}

func isEmpty(v *values.Value) bool {
	return v.Kind() >= values.List && len(v.Items())+len(v.Fields()) == 0
}

func (s settings) reject(pos diag.Pos, format string, args ...any) {
	if note := diag.Notef(pos, format, args...); !slices.Contains(*s.invalid, note) {
		*s.invalid = append(*s.invalid, note)
	}
}

// read returns the Fact at path. If the value is invalid, convert returns a description of what it must be.
func read[T any](s settings, path string, convert func(*values.Value) (value T, need string)) site.Fact[T] {
	v, pos, known := s.lookup(path)
	f := site.Fact[T]{Path: path, Pos: pos}
	if !known || containsPlaceholder(v) {
		return f
	}
	value, need := convert(v)
	if need != "" {
		s.reject(pos, "%s must be %s, and is %s", path, need, v)
		return f
	}
	return site.Fact[T]{Value: value, Known: true, Path: path, Pos: pos, Assumed: s.assumed(path, pos)}
}

// assumed returns the release whose default a setting has, if the input does not prove that default.
func (s settings) assumed(path string, pos diag.Pos) string {
	if s.release == nil || s.named || !pos.IsDefault() || !s.release.DefaultVaries(path) {
		return ""
	}
	return s.release.Version
}

func containsPlaceholder(v *values.Value) bool {
	for _, f := range v.Walk() {
		if f.Value.IsPlaceholder() || strings.Contains(f.Key, "${") || slices.ContainsFunc(f.Value.Items(), (*values.Value).IsPlaceholder) {
			return true
		}
	}
	return slices.ContainsFunc(v.Items(), (*values.Value).IsPlaceholder)
}

// flag reads a boolean that a Helm template prints without quotes, so the string "false" also means false.
func (s settings) flag(path string) site.Fact[bool] {
	return read(s, path, func(v *values.Value) (bool, string) {
		if v.Kind() == values.String {
			v, _ = values.ParseYAML(diag.Pos{}, []byte(v.Text()))
		}
		b, ok := v.Bool()
		return b, needUnless(ok || v == nil, "true or false")
	})
}

// condition reads a boolean that a Helm template tests with "if", where any string counts as true.
func (s settings) condition(path string) site.Fact[bool] {
	return read(s, path, func(v *values.Value) (bool, string) {
		if v.Kind() == values.String {
			return true, needUnless(strings.EqualFold(v.Text(), "true"), "true or false without quotes, since the chart treats any string as true")
		}
		b, ok := v.Bool()
		return b, needUnless(ok || v == nil, "true or false")
	})
}

func (s settings) text(path string) site.Fact[string] {
	return read(s, path, func(v *values.Value) (string, string) { return v.Text(), needUnless(v == nil || v.IsScalar(), "text") })
}

// choice reads text that is empty or one of a few words.
func (s settings) choice(path string, words ...string) site.Fact[string] {
	return read(s, path, func(v *values.Value) (string, string) {
		ok := v == nil || v.Kind() == values.String && (v.Text() == "" || slices.Contains(words, v.Text()))
		return v.Text(), needUnless(ok, "one of "+strings.Join(words, ", ")+` or ""`)
	})
}

func needUnless(ok bool, need string) string {
	if ok {
		return ""
	}
	return need
}

// typed reads one of Kubernetes' types.
func typed[T any](s settings, path, need string) site.Fact[T] {
	return read(s, path, func(v *values.Value) (T, string) {
		var value T
		return value, needUnless(v.Into(&value) == nil, need)
	})
}

// placement reads the scheduling settings below prefix, which is empty or ends in a dot.
func (s settings) placement(prefix string) site.Placement {
	return site.Placement{
		Selector:    typed[map[string]string](s, prefix+"nodeSelector", `a map of text, with "true" and numbers in quotes`),
		Affinity:    typed[*corev1.NodeSelector](s, prefix+"affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution", "a node selector"),
		Tolerations: s.tolerations(prefix + "tolerations"),
	}
}

func (s settings) tolerations(path string) site.Fact[[]corev1.Toleration] {
	return typed[[]corev1.Toleration](s, path, `a list of tolerations, with "true" and numbers in quotes`)
}

// env returns the variables of a list of {name, value}, and whether the list is known.
func (s settings) env(path string) (vars map[string]site.Fact[string], known bool) {
	list, pos, known := s.lookup(path)
	if list != nil && list.Kind() != values.List {
		s.reject(pos, "%s must be a list of {name, value}, and is %s", path, list)
		return nil, false
	}
	vars = map[string]site.Fact[string]{}
	for _, item := range list.Items() {
		name := item.Get("name").Text()
		value := item.Get("value")
		if value.IsSet() && value.Kind() != values.String {
			s.reject(value.Pos(), "%s %s must be text in quotes, and is %s", path, name, value)
		}
		vars[name] = site.Fact[string]{
			Value: value.Text(), Known: !value.IsPlaceholder() && item.Get("valueFrom") == nil,
			Path: path + " " + name, Pos: item.Locate("value"),
		}
	}
	return vars, known
}

// variable returns one variable of such a list, or fallback.
func (s settings) variable(path, name, fallback string) site.Fact[string] {
	vars, known := s.env(path)
	if v, set := vars[name]; set {
		return v
	}
	f := site.Fact[string]{Value: fallback, Known: known, Path: path + " " + name}
	if !known {
		f.Pos = s.pos
	}
	return f
}

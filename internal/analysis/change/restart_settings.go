package change

import (
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// An origin is what settings were read from, which decides what it means that one is absent.
type origin uint8

const (
	// In values, an absent setting has the chart's default.
	fromValues origin = iota
	// In a custom resource it is empty, or has the chart's default if the dump is abridged.
	fromResource
	// DaemonSets show few settings, so it may be anything.
	fromDaemonSets
	// Values that lack a layer decide nothing.
	fromPartOfValues
)

// effective is the operator's settings on one side of an install, under the paths of the chart's values.
type effective struct {
	operator *site.Operator
	origin   origin
	given    *values.Value
	version  site.Fact[string]
	release  *nvidia.Release
	// exact is set if release is the one in use, and not only the nearest.
	exact   bool
	assumed *values.Value
}

// An upgrade is the operator's settings before and after an install.
type upgrade struct {
	before, after effective
	// newChart is set if the chart's version is known to change.
	newChart bool
}

func (r *Restarts) newUpgrade(before, after *site.Site) upgrade {
	u := upgrade{before: effectiveOf(before), after: effectiveOf(after)}
	u.newChart = versionsDiffer(u.before.version, u.after.version)
	switch {
	case exactVersion(u.before.version) == nil:
		u.before.release = u.after.release
		if exactVersion(u.after.version) != nil {
			r.unknownf("The input does not say which release of the operator is installed. If it is not %s, every pod restarts.", u.after.version.Value)
		}
	case exactVersion(u.after.version) == nil:
		r.unknownf("The input does not say which release of the operator would be installed. If it is not %s, every pod restarts.", u.before.version.Value)
	case !u.after.exact:
		r.unknownf("The defaults of %s %s are not known, so a setting that falls back to one may restart more.", site.OperatorChart, u.after.version.Value)
	}
	for _, e := range []*effective{&u.before, &u.after} {
		e.assumed = e.release.Assumed()
		if e.origin == fromPartOfValues {
			r.unknownf("Some of the operator's values are not in the input, so what they restart is not known.")
		}
	}
	return u
}

func effectiveOf(s *site.Site) effective {
	op := s.Operator
	e := effective{operator: op, version: op.Version}
	switch {
	case op.Release != nil:
		e.given = op.Release.Values
		for _, path := range nvidia.NotInPolicy {
			e.given = e.given.Without(pathKeys(path)...)
		}
		if len(op.Release.Missing) > 0 || site.On(op.ClusterPolicy).Or(site.On(op.GPUCluster)) != site.Yes {
			e.origin = fromPartOfValues
		}
	case op.Spec != nil:
		e.origin = fromResource
		e.given = op.Spec
		for _, moved := range nvidia.Moved {
			e.given = e.given.With(pathKeys(moved.InValues), op.Spec.At(moved.InSpec))
		}
	default:
		e.origin = fromDaemonSets
		e.given = daemonSetValues(s)
	}
	if version, ok := strings.CutPrefix(e.given.Get("daemonsets", "labels", "helm.sh/chart").Text(), "gpu-operator-"); ok && e.version.Value == "" {
		e.version = site.Given(strings.ReplaceAll(version, "_", "+"), "label helm.sh/chart", op.Pos)
	}
	for _, label := range nvidia.ChartPodLabels {
		e.given = e.given.Without("daemonsets", "labels", label)
	}
	e.release, e.exact = nvidia.For(site.OperatorChart, e.version.Value)
	return e
}

func pathKeys(path string) []string { return strings.Split(path, ".") }

// exactVersion returns nil for a range, a placeholder or no version.
func exactVersion(f site.Fact[string]) *semver.Version {
	if !f.Known {
		return nil
	}
	return nvidia.Exact(f.Value)
}

func versionsDiffer(a, b site.Fact[string]) bool {
	x := exactVersion(a)
	y := exactVersion(b)
	return x != nil && y != nil && !x.Equal(y)
}

// A reading is what one setting may be.
type reading struct {
	// options are canonical, and the likeliest is first. nil stands for an empty value.
	options []*values.Value
	// guessed is set if the value is a default that differs by release, and the release is not known.
	guessed bool
	// open is set if the setting may also have any other value.
	open bool
}

func (e effective) read(path string) reading {
	given, removed := e.stated(path)
	chart := e.chartDefault(path)
	guessed := !e.exact && given == nil && !removed && (e.release.DefaultVaries(path) || slices.Contains(nvidia.OwnImageVersions, path))
	var options []*values.Value
	switch {
	case removed:
		options = []*values.Value{nil}
	case e.origin == fromValues:
		options = []*values.Value{values.Merge(chart, given)}
	case given != nil:
		options = []*values.Value{given}
	default:
		options = []*values.Value{chart, nil}
	}
	for i, v := range options {
		if v.Kind() != values.Bool && canonical(v) == nil {
			v = e.assumed.At(path)
		}
		options[i] = canonical(v)
	}
	return reading{options: options, guessed: guessed, open: given == nil && e.origin == fromDaemonSets}
}

// stated returns the input's own value at path. removed is set if a null takes the chart's default away.
func (e effective) stated(path string) (v *values.Value, removed bool) {
	if e.origin == fromValues && e.exact && !e.release.Keys().Has(path) {
		return nil, false
	}
	v = e.given
	for _, key := range pathKeys(path) {
		v = v.Get(key)
		if v.Kind() == values.Null {
			return nil, e.origin == fromValues && !slices.Contains(nvidia.OwnImageVersions, path)
		}
		if v.IsPlaceholder() {
			break
		}
	}
	return v, false
}

func (e effective) chartDefault(path string) *values.Value {
	v := e.release.Defaults().At(path)
	if v == nil && slices.Contains(nvidia.OwnImageVersions, path) {
		return values.NewString(diag.Pos{}, e.release.Version)
	}
	return v
}

// value returns the likeliest value at path, or nil if it is empty or false.
func (e effective) value(path string) *values.Value { return e.read(path).options[0] }

func (e effective) isOn(path string) bool { return e.value(path) != nil }

// canonical returns v as the operator's types hold it: scalars as text, and without what is empty or false.
func canonical(v *values.Value) *values.Value {
	on, isBool := v.Bool()
	switch {
	case isBool && on:
		return values.NewString(v.Pos(), "true")
	case isBool, v.Text() == nvidia.QuotedEmpty:
		return nil
	case v.Text() != "":
		return values.NewString(v.Pos(), v.Text())
	case len(v.Items()) > 0:
		items := make([]*values.Value, len(v.Items()))
		for i, item := range v.Items() {
			items[i] = canonical(item)
		}
		return values.NewList(v.Pos(), items...)
	}
	var fields []values.Field
	for _, f := range v.Fields() {
		if value := canonical(f.Value); value != nil {
			fields = append(fields, values.F(f.Key, value))
		}
	}
	if len(fields) == 0 {
		return nil
	}
	return values.NewMap(v.Pos(), fields...)
}

// differs reports whether the install changes a setting, as far as it has an effect.
func (u upgrade) differs(s nvidia.PodSetting) site.Truth {
	if u.before.origin == fromPartOfValues || u.after.origin == fromPartOfValues {
		return site.No // Restarts.Unknown says so once.
	}
	// Where the condition itself changes, its own row reports that.
	if s.When != "" && (!u.before.isOn(s.When) || !u.after.isOn(s.When)) {
		return site.No
	}
	was := u.before.read(s.Path)
	will := u.after.read(s.Path)
	same := site.No
	for _, a := range was.options {
		for _, b := range will.options {
			same = same.Or(sameValue(a, b))
		}
	}
	switch {
	case u.newChart && (was.guessed || will.guessed):
		return site.Unknown
	case same == site.Yes, will.guessed:
		return site.No
	case was.guessed, was.open, will.open:
		return site.Unknown
	}
	return same.Not()
}

// sameValue compares canonical values, in which a placeholder or the text that a snapshot removed may stand for anything.
func sameValue(a, b *values.Value) site.Truth {
	switch {
	case values.Equal(a, b):
		return site.Yes
	case opaque(a) || opaque(b):
		return site.Unknown
	case a.Kind() != b.Kind() || a.IsScalar() || len(a.Items()) != len(b.Items()) || len(a.Fields()) != len(b.Fields()):
		return site.No
	}
	same := site.Yes
	for i, item := range a.Items() {
		same = same.And(sameValue(item, b.Items()[i]))
	}
	for _, f := range a.Fields() {
		if b.Get(f.Key) == nil {
			return site.No
		}
		same = same.And(sameValue(f.Value, b.Get(f.Key)))
	}
	return same
}

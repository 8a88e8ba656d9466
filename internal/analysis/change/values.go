package change

import (
	"cmp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// A chartVersion is a version of a chart, with the release whose defaults it is taken to have.
type chartVersion struct {
	*nvidia.Release
	version string
	// exact is set if the version is that of the Release.
	exact bool
}

func versionOf(chart site.Chart, version string) chartVersion {
	release, exact := nvidia.For(chart, version)
	return chartVersion{release, version, exact}
}

func findRelease(releases []*site.Release, chart site.Chart) *site.Release {
	if i := slices.IndexFunc(releases, func(r *site.Release) bool { return r.Chart == chart }); i >= 0 {
		return releases[i]
	}
	return nil
}

// install returns where a chart is installed, or nil.
func (s Side) install(chart site.Chart) *site.Install {
	switch {
	case chart == site.OperatorChart && s.Operator != nil:
		return &s.Operator.Install
	case chart == site.DRAChart && s.DRA != nil && !s.DRA.ByOperator:
		return &s.DRA.Install
	}
	return nil
}

func (c *comparison) chart(chart site.Chart) {
	wanted := findRelease(c.rendered.Releases, chart)
	install := c.installed.install(chart)
	switch {
	case wanted == nil:
		// A chart that a cluster has and the fleet does not declare is someone else's.
		if install != nil && c.installed.isRender() {
			c.add(Difference{Kind: KindChart, Name: string(chart), Before: install.Version.Value})
		}
	case install != nil:
		c.release(install.Version, wanted)
		c.origin(wanted)
	case c.installed.hasAll(site.KindDaemonSet) || chart == site.OperatorChart && c.installed.HasAll(site.KindClusterPolicy):
		c.add(Difference{Kind: KindChart, Name: string(chart), After: wanted.Version.Value, Pos: wanted.Version.Pos})
		if c.installed.isRender() {
			// A reviewer wants the values of a new chart too, while of a cluster it is enough that the chart is missing.
			version := versionOf(chart, wanted.Version.Value)
			c.values(wanted, []shown{shownWhole(nil, version, secret.HideTree)}, version, version)
		}
	default:
		c.gapf(true, "the chart %s, since %s", chart, c.lacks(shownBy(chart)))
	}
}

func (c *comparison) release(installed site.Fact[string], wanted *site.Release) {
	after := versionOf(wanted.Chart, wanted.Version.Value)
	before := after
	bare := strings.TrimPrefix(installed.Value, "v")
	// Flux appends a digest or a generation to the version, as build metadata.
	bare, _, _ = strings.Cut(bare, "+")
	wantedBare, _, _ := strings.Cut(strings.TrimPrefix(after.version, "v"), "+")
	if _, err := semver.StrictNewVersion(bare); err != nil {
		c.gapf(false, "the version of %s, which the cluster does not show", wanted.Chart)
	} else if bare != wantedBare {
		before = versionOf(wanted.Chart, installed.Value)
		c.add(Difference{Kind: KindChart, Name: string(wanted.Chart), Before: before.version, After: after.version, Pos: wanted.Version.Pos})
	}
	sources := c.shownValues(wanted, before, after)
	if len(sources) == 0 {
		c.gapf(true, "the values of %s, since %s", wanted.Chart, c.lacks(shownBy(wanted.Chart)))
		return
	}
	c.values(wanted, sources, before, after)
}

// origin compares where two renders get a chart, and where they put it. Of a cluster, install.sh checks that.
func (c *comparison) origin(will *site.Release) {
	was := findRelease(c.installed.Releases, will.Chart)
	if !c.installed.isRender() || was == nil {
		return
	}
	compare := func(key, before, after string) {
		if before != after {
			c.add(Difference{Kind: KindChart, Name: string(will.Chart), Key: key, Before: secret.Hide(before), After: secret.Hide(after)})
		}
	}
	compare("repository", was.Repository.Value, will.Repository.Value)
	compare("derived.version", was.DerivedVersion, will.DerivedVersion)
	compare("namespace", was.Namespace, will.Namespace)
	compare("release", was.Release, will.Release)
}

// values compares each value with the first source that shows it.
func (c *comparison) values(wanted *site.Release, sources []shown, before, after chartVersion) {
	stated := flatten(normalValues(wanted.Values, after), nil)
	rendered := flatten(normalValues(values.Merge(after.Defaults(), wanted.Values), after), secret.HideTree)
	wasDefault := flatten(before.Defaults(), nil)
	isDefault := flatten(after.Defaults(), nil)
	all := []leaves{rendered}
	for _, s := range sources {
		all = append(all, s.leaves)
	}
	var unseen []string
	for _, l := range distinctLeaves(all) {
		will := rendered[l.id]
		i := slices.IndexFunc(sources, func(s shown) bool { return s.covers(l.path) })
		if i < 0 {
			if will.value != nil && same(will.value, isDefault[l.id].value) != site.Yes && (after.Keys().Has(l.path) || !after.exact) {
				unseen = append(unseen, l.path)
			}
			continue
		}
		if _, isStated := stated[l.id]; !isStated && !after.exact && !sources[i].whole {
			continue
		}
		was := sources[i].leaves[l.id]
		switch c.sameValue(l.path, was.value, will.value) {
		case site.Unknown:
			unseen = append(unseen, l.id)
		case site.No:
			byDefault := same(was.value, wasDefault[l.id].value).And(same(will.value, isDefault[l.id].value))
			c.add(Difference{
				Kind: KindValue, Name: string(wanted.Chart), Key: l.id, Before: was.text, After: will.text,
				ByDefault: byDefault == site.Yes, Pos: will.value.Pos().Or(wanted.Version.Pos),
			})
		}
	}
	if len(unseen) > 0 {
		c.gapf(false, "values of %s that the cluster does not show: %s", wanted.Chart, diag.List(slices.Compact(unseen)))
	}
	if !after.exact && (before.version != after.version || !sources[0].whole) {
		c.gapf(false, "the defaults of %s %s, a release that gpufleet does not know", wanted.Chart, after.version)
	}
}

func (c *comparison) sameValue(path string, was, will *values.Value) site.Truth {
	if c.installed.isRender() {
		return site.TruthOf(same(was, will) == site.Yes)
	}
	if filled := nvidia.ServerDefault(path); filled.IsScalar() && isZero(will) && same(was, filled) == site.Yes {
		return site.Yes
	}
	return same(was, will)
}

// comparedApart are the values that the comparison of configs covers, and a switch that only repeats another.
var comparedApart = []string{
	"devicePlugin.config.create", "devicePlugin.config.data", "migManager.config.create", "migManager.config.data", "gpuResourcesEnabledOverride",
}

// normalValues returns values in the one form in which they are compared.
func normalValues(tree *values.Value, of chartVersion) *values.Value {
	for _, path := range comparedApart {
		tree = tree.Without(strings.Split(path, ".")...)
	}
	for _, path := range []string{"devicePlugin.config.default", "migManager.config.default"} {
		if v := tree.At(path); v.Text() == nvidia.QuotedEmpty {
			tree = tree.With(strings.Split(path, "."), values.NewString(v.Pos(), ""))
		}
	}
	if tree.At("migManager.config.name").Text() == site.BuiltInMIGConfigMap {
		tree = tree.Without("migManager", "config", "name")
	}
	return nvidia.WithoutOwnVersion(tree, of.version)
}

// distinctLeaves returns a leaf for each id that any of the sets has, sorted by id.
func distinctLeaves(sets []leaves) []leaf {
	var all []leaf
	for _, set := range sets {
		for _, l := range set {
			all = append(all, l)
		}
	}
	slices.SortFunc(all, func(a, b leaf) int { return cmp.Or(cmp.Compare(a.id, b.id), cmp.Compare(a.path, b.path)) })
	return slices.CompactFunc(all, func(a, b leaf) bool { return a.id == b.id })
}

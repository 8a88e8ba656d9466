package manifest

import (
	"cmp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A release is one install of a chart, as the layers of its values.
type release struct {
	site.Release
	// layers go from the weakest to the strongest.
	layers []layer
	// under are the keys below which an umbrella chart has this one's values, and
	// condition the path of the switch that installs it.
	under     []string
	condition string
	// home is the namespace of the HelmRelease itself.
	home  string
	doubt diag.Note
	// object is the Application or HelmRelease, and "" for bare values.
	object string
	// destination is the cluster that Argo CD installs it on.
	destination string
	// source is the Flux object that names the chart and its version.
	source string
	// foreign is set where it names a chart of a repository, and that is not NVIDIA's.
	foreign bool
	// patch is set on a HelmRelease that names no chart, and so adds to another.
	patch bool
	// releasesPluginName is set where a post-renderer takes nvidia.com/gpu off the chart's DeviceClass.
	releasesPluginName bool
}

// A layer is a tree of values, or says where one is.
type layer struct {
	tree *values.Value
	// A layer without a tree is in a file, or under a key of a ConfigMap.
	file string
	// fromRoot is set where the path begins at the root of a repository.
	fromRoot       bool
	configMap, key string
	// target is the path that the ConfigMap's text is assigned to, if not the whole values.
	target string
	// missing says what to give, should the layer not be found.
	missing diag.Note
	// set is one assignment, as Helm's --set makes it.
	set *assignment
}

type assignment struct {
	pos        diag.Pos
	path, text string
	asString   bool
}

// merged returns all the values that were given, and those that no missing
// layer could override.
func (r *release) merged(invalid *[]diag.Note) (all, certain *values.Value, missing []diag.Note) {
	for _, l := range r.layers {
		switch {
		case l.set != nil:
			withAll, err := all.Set(l.set.pos, l.set.path, l.set.text, l.set.asString)
			if err != nil {
				*invalid = append(*invalid, noteOf(err))
				continue
			}
			all = withAll
			certain, _ = certain.Set(l.set.pos, l.set.path, l.set.text, l.set.asString)
		case l.tree != nil:
			all = values.Merge(all, l.tree)
			certain = values.Merge(certain, l.tree)
		case l.missing.Message != "":
			certain = nil
			missing = append(missing, l.missing)
		}
	}
	return all, certain, missing
}

// A resolved release has its layers merged.
type resolved struct {
	*site.Release
	certain            *values.Value
	releasesPluginName bool
}

// resolve merges the releases of one chart into the one that the cluster gets.
// Bare values and patches lie over it in the order given, and a second install
// is a rival.
func (b *builder) resolve(chart site.Chart, releases []*release) *resolved {
	var one *resolved
	var object string
	var under []string
	isPatch := func(r *release) int { return boolToInt(r.patch) }
	releases = slices.SortedStableFunc(slices.Values(releases), func(x, y *release) int { return cmp.Compare(isPatch(x), isPatch(y)) })
	for _, r := range releases {
		if r.Chart != chart {
			continue
		}
		next, enabled := b.resolveOne(r)
		switch {
		case !enabled:
		case one != nil && len(r.under) > 0 && len(under) > 0 && r.under[0] != under[0] && r.Pos.File == one.Pos.File && chart != site.PluginChart &&
			strings.Contains(r.under[0], "-") && strings.Contains(under[0], "-"): // gpuOperator is the usual switch for gpu-operator
			b.site.Conflicts = append(b.site.Conflicts, site.Conflict{Chart: chart, First: diag.Notef(one.Pos, "%s", under[0]), Second: diag.Notef(r.Pos, "%s", r.under[0])})
		case one == nil:
			one = next
			object = r.object
			under = r.under
			if r.patch {
				one.Missing = append(one.Missing, diag.Notef(r.Pos, "%s names no chart, so it patches one that was not given", r.object))
			}
		case object != "" && r.object != "" && r.object != object && chart != site.PluginChart:
			b.site.Conflicts = append(b.site.Conflicts, site.Conflict{Chart: chart, First: diag.Notef(one.Pos, "%s", object), Second: diag.Notef(r.Pos, "%s", r.object)})
		default:
			one.layOver(next)
			object = cmp.Or(object, r.object)
		}
	}
	if one != nil {
		b.site.Releases = append(b.site.Releases, one.Release)
	}
	return one
}

func (b *builder) resolveOne(r *release) (one *resolved, enabled bool) {
	copied := r.Release
	all, certain, missing := r.merged(&b.site.Invalid)
	if on, isBool := all.At(r.condition).Bool(); isBool && !on {
		return nil, false
	}
	for _, key := range r.under {
		all = all.Get(key)
		certain = certain.Get(key)
		if on, isBool := all.Get("enabled").Bool(); isBool && !on {
			return nil, false
		}
		all = all.Without("enabled")
	}
	copied.Values = all
	copied.Missing = missing
	copied.Subchart = len(r.under) > 0
	return &resolved{Release: &copied, certain: certain, releasesPluginName: r.releasesPluginName}, true
}

func (r *resolved) layOver(over *resolved) {
	r.Values = values.Merge(r.Values, over.Values)
	if len(over.Missing) > 0 {
		r.certain = nil
	}
	r.certain = values.Merge(r.certain, over.certain)
	r.Missing = append(slices.Clip(r.Missing), over.Missing...)
	r.Install = overlay(r.Install, over.Install)
	r.releasesPluginName = r.releasesPluginName || over.releasesPluginName
	if over.Repository.Path != "" {
		r.Repository = over.Repository
	}
	if over.AutoSync.Known {
		r.AutoSync = over.AutoSync
	}
}

// overlay returns under with what over knows.
func overlay(under, over site.Install) site.Install {
	if over.Version.Path == "" {
		over.Version = under.Version
	}
	over.Release = cmp.Or(over.Release, under.Release)
	over.Namespace = cmp.Or(over.Namespace, under.Namespace)
	over.Controller = cmp.Or(over.Controller, under.Controller)
	return over
}

func boolToInt(b bool) int {
	if b {
		return 1
	}
	return 0
}

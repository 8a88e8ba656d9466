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
	// under is the path to this chart's values inside an umbrella chart's values.
	// condition is the path of the boolean that enables the subchart.
	under     []string
	condition string
	// home is the namespace of the HelmRelease itself.
	home string
	// incomplete, if set, says why the cluster may get something other than these values produce.
	incomplete diag.Note
	// failure is what the status of that object says about a failed install or upgrade.
	failure diag.Note
	// object is the kind and name of the Application or HelmRelease, or "" for bare values.
	object string
	// destination is the cluster that Argo CD or Flux installs the release on.
	destination string
	// source is the Flux object that names the chart and its version.
	source string
	// foreign is set if the release names a chart in a Helm repository, and the chart is not NVIDIA's.
	foreign bool
	// patch is set on a HelmRelease that names no chart, and so patches another one.
	patch bool
	// dropsGPUResource is set if a post-renderer removes nvidia.com/gpu from the chart's DeviceClass.
	dropsGPUResource bool
}

// A layer is a tree of values, or says where one is.
type layer struct {
	tree *values.Value
	// A layer without a tree is in a file, or under a key of a ConfigMap.
	file string
	// fromRoot is set if file begins at the root of a repository.
	fromRoot       bool
	configMap, key string
	// target is the path that the ConfigMap's text is assigned to, if not the whole values.
	target string
	// missing tells the user what to provide if the layer is not found.
	missing diag.Note
	// set is one assignment, as Helm's --set makes it.
	set *assignment
}

type assignment struct {
	pos        diag.Pos
	path, text string
	asString   bool
}

// merged merges the layers. all has every value that was given, and certain only
// those that no missing layer could override.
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
	certain          *values.Value
	dropsGPUResource bool
}

// resolve merges the releases of one chart into the one that the cluster gets. Bare values and
// patches are applied on top in the order given. A second install is recorded as a conflict.
func (b *builder) resolve(chart site.Chart, releases []*release) *resolved {
	var one *resolved
	var object string
	var under []string
	patchesLast := func(x, y *release) int { return cmp.Compare(boolToInt(x.patch), boolToInt(y.patch)) }
	releases = slices.SortedStableFunc(slices.Values(releases), patchesLast)
	for _, r := range releases {
		if r.Chart != chart {
			continue
		}
		next, enabled := b.resolveOne(r)
		if !enabled {
			continue
		}
		onlyOnce := chart != site.PluginChart
		switch {
		case one == nil:
			one = next
			object = r.object
			under = r.under
			if r.patch {
				one.Missing = append(one.Missing, diag.Notef(r.Pos, "%s names no chart, so it patches one that was not given", r.object))
			}
		case onlyOnce && r.Pos.File == one.Pos.File && differentSubcharts(under, r.under):
			b.addConflict(chart, diag.Notef(one.Pos, "%s", under[0]), diag.Notef(r.Pos, "%s", r.under[0]))
		case onlyOnce && object != "" && r.object != "" && r.object != object:
			b.addConflict(chart, diag.Notef(one.Pos, "%s", object), diag.Notef(r.Pos, "%s", r.object))
		default:
			one.merge(next)
			object = cmp.Or(object, r.object)
		}
	}
	if one != nil {
		b.site.Releases = append(b.site.Releases, one.Release)
	}
	return one
}

// differentSubcharts reports whether two paths in an umbrella chart's values belong to different subcharts.
// A key without a hyphen does not count, since gpuOperator is the usual switch for the subchart gpu-operator.
func differentSubcharts(a, b []string) bool {
	return len(a) > 0 && len(b) > 0 && a[0] != b[0] && strings.Contains(a[0], "-") && strings.Contains(b[0], "-")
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
	return &resolved{Release: &copied, certain: certain, dropsGPUResource: r.dropsGPUResource}, true
}

func (r *resolved) merge(over *resolved) {
	r.Values = values.Merge(r.Values, over.Values)
	if len(over.Missing) > 0 {
		r.certain = nil
	}
	r.certain = values.Merge(r.certain, over.certain)
	r.Missing = append(slices.Clip(r.Missing), over.Missing...)
	r.Install = overlay(r.Install, over.Install)
	r.dropsGPUResource = r.dropsGPUResource || over.dropsGPUResource
	if over.Repository.Path != "" {
		r.Repository = over.Repository
	}
	if over.AutoSync.Known {
		r.AutoSync = over.AutoSync
	}
}

// overlay returns over, with its unset fields filled in from under.
func overlay(under, over site.Install) site.Install {
	if over.Version.Path == "" {
		over.Version = under.Version
		over.DerivedVersion = under.DerivedVersion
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

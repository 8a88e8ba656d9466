package manifest

import (
	"cmp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A resolved release has its layers merged.
type resolved struct {
	*site.Release
	certain          *values.Value
	dropsGPUResource bool
}

// resolve merges the releases of one chart into the one that the cluster gets. Bare values and
// patches are applied on top in the order given. A second install is recorded as a conflict.
func (b *builder) resolve(chart site.Chart, releases []*helm.Release) *resolved {
	var one *resolved
	var object, home string
	var under []string
	patchesLast := func(x, y *helm.Release) int { return cmp.Compare(boolToInt(x.Patch), boolToInt(y.Patch)) }
	releases = slices.SortedStableFunc(slices.Values(releases), patchesLast)
	for _, r := range releases {
		if r.Chart != chart {
			continue
		}
		next := b.resolveOne(r)
		onlyOnce := chart != site.PluginChart
		switch {
		case one == nil:
			one = next
			object = r.Object
			home = r.Home
			under = r.Under
			if r.Patch {
				one.Missing = append(one.Missing, diag.Notef(r.Pos, "%s names no chart, so it patches one that was not given", r.Object))
			}
		case one.isAlso(next):
			one.Files = slices.Concat(one.Files, next.Files)
		case onlyOnce && r.Pos.File == one.Pos.File && differentSubcharts(under, r.Under):
			b.addConflict(chart, diag.Notef(one.Pos, "%s", under[0]), diag.Notef(r.Pos, "%s", r.Under[0]))
		case onlyOnce && !r.Patch && r.Object == object && inOtherNamespaces(home, r.Home):
			b.addConflict(chart, diag.Notef(one.Pos, "%s in %s", object, home), diag.Notef(r.Pos, "%s in %s", r.Object, r.Home))
		case onlyOnce && object != "" && r.Object != "" && r.Object != object:
			b.addConflict(chart, diag.Notef(one.Pos, "%s", object), diag.Notef(r.Pos, "%s", r.Object))
		default:
			one.merge(next)
			object = cmp.Or(object, r.Object)
		}
	}
	if one != nil {
		b.site.Releases = append(b.site.Releases, one.Release)
	}
	return one
}

func inOtherNamespaces(a, b string) bool {
	return a != b && a != "" && b != "" && !strings.Contains(a+b, "${")
}

// differentSubcharts reports whether two paths in an umbrella chart's values belong to different subcharts.
// A key without a hyphen does not count, since gpuOperator is the usual switch for the subchart gpu-operator.
func differentSubcharts(a, b []string) bool {
	return len(a) > 0 && len(b) > 0 && a[0] != b[0] && strings.Contains(a[0], "-") && strings.Contains(b[0], "-")
}

func (b *builder) resolveOne(r *helm.Release) *resolved {
	copied := r.Release
	merged := r.Merge()
	for _, err := range merged.Invalid {
		b.site.Invalid = append(b.site.Invalid, diag.NoteOf(err))
	}
	if b.proposed.notOverridden {
		merged.Certain = merged.All
	}
	copied.Values = merged.All
	copied.Missing = merged.Missing
	copied.Subchart = len(r.Under) > 0
	return &resolved{Release: &copied, certain: merged.Certain, dropsGPUResource: r.DropsGPUResource}
}

// isAlso reports whether another controller declares the very same release, as during a move from one to the other.
func (r *resolved) isAlso(other *resolved) bool {
	sameName := r.Install.Release == other.Install.Release && r.Namespace == other.Namespace
	twoControllers := r.Controller != "" && other.Controller != "" && r.Controller != other.Controller
	return twoControllers && sameName && r.Version.Value == other.Version.Value && values.Equal(r.Values, other.Values)
}

func (r *resolved) merge(over *resolved) {
	r.Values = values.Merge(r.Values, over.Values)
	if len(over.Missing) > 0 {
		r.certain = nil
	}
	r.certain = values.Merge(r.certain, over.certain)
	r.Missing = append(slices.Clip(r.Missing), over.Missing...)
	r.Install = overlay(r.Install, over.Install)
	r.PodPatches = slices.Concat(r.PodPatches, over.PodPatches)
	r.Tool = cmp.Or(r.Tool, over.Tool)
	r.Files = slices.Concat(r.Files, over.Files)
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

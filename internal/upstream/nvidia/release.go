// Package nvidia describes NVIDIA's charts: each release with its defaults, keys and behaviour,
// the ClusterPolicy that the operator's values produce, and the pods that the charts run.
package nvidia

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"github.com/Masterminds/semver/v3"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// A Release is one version of a chart. To learn how a release behaves, read its fields instead of comparing versions.
type Release struct {
	Version string
	// ChartName and Repository say where helm pull finds the release.
	ChartName, Repository string
	chartData

	// MatchesPolicyValues is set where PolicyValues are exactly the defaults of the operator's chart.
	MatchesPolicyValues bool
	// ShipsDRACRDs is set where the operator's chart has the two CRDs of the DRA driver.
	ShipsDRACRDs bool
	// WritesAdmissionPolicies is set where the operator's ClusterRole has a rule for ValidatingAdmissionPolicies.
	WritesAdmissionPolicies bool
	// RunsWithoutPodPatch is set where the operator is known to work without the right to patch any pod.
	RunsWithoutPodPatch bool

	// ClaimsGPUResource is set where the DeviceClass gpu.nvidia.com has the extended resource name nvidia.com/gpu.
	ClaimsGPUResource bool
	// HasFeatureGates is set where the DRA driver reads featureGates.
	HasFeatureGates bool
	// rejects lists the keys with which the chart refuses to install.
	rejects []string
}

// Rejects reports whether the chart refuses to install when the top-level key is set.
func (r *Release) Rejects(key string) bool { return slices.Contains(r.rejects, key) }

// Releases returns the known releases of a chart, oldest first.
func Releases(chart site.Chart) []Release {
	switch chart {
	case site.OperatorChart:
		return operatorReleases
	case site.DRAChart:
		return draReleases
	}
	return pluginReleases
}

// Newest returns the newest known release of a chart.
func Newest(chart site.Chart) *Release {
	releases := Releases(chart)
	return &releases[len(releases)-1]
}

// For returns the release of that version, or else the nearest earlier one, or else the
// oldest. For a range it returns the newest match, as Helm would install, and for any other
// text the newest release. exact is set only if the version itself is a known release.
func For(chart site.Chart, version string) (r *Release, exact bool) {
	releases := Releases(chart)
	if _, err := semver.StrictNewVersion(strings.TrimPrefix(version, "v")); err != nil {
		if match := newestIn(chart, version); match != nil {
			return match, false
		}
	}
	wanted, err := semver.NewVersion(version)
	if err != nil {
		return Newest(chart), false
	}
	r = &releases[0]
	for i := range releases {
		known := releases[i].semver()
		if known.Equal(wanted) {
			return &releases[i], true
		}
		// A version before the first of its numbering is nearer to that first than to the older numbering.
		if precedes(chart, known, wanted) || era(chart, r.semver()) < era(chart, wanted) {
			r = &releases[i]
		}
		if known.Prerelease() != "" && wanted.Prerelease() != "" && compare(chart, known, wanted) == 0 {
			break // A release candidate with its own row behaves differently from the final release.
		}
	}
	return r, false
}

// newestIn returns the newest release in a range such as 25.3 or >=25.0, or nil.
func newestIn(chart site.Chart, versions string) *Release {
	releases := Releases(chart)
	if constraint, err := semver.NewConstraint(versions); err == nil {
		for i := range slices.Backward(releases) {
			if constraint.Check(releases[i].semver()) {
				return &releases[i]
			}
		}
	}
	return nil
}

// parsedVersions has the version of every row, since For compares with them all several times for each cluster.
var parsedVersions = sync.OnceValue(func() map[string]*semver.Version {
	parsed := map[string]*semver.Version{}
	for _, r := range slices.Concat(operatorReleases, draReleases, pluginReleases) {
		parsed[r.Version] = semver.MustParse(r.Version)
	}
	return parsed
})

func (r *Release) semver() *semver.Version { return parsedVersions()[r.Version] }

func precedes(chart site.Chart, a, b *semver.Version) bool { return compare(chart, a, b) <= 0 }

// compare orders versions by date of release. A release candidate counts as its release.
func compare(chart site.Chart, a, b *semver.Version) int {
	return cmp.Or(cmp.Compare(era(chart, a), era(chart, b)),
		cmp.Compare(a.Major(), b.Major()), cmp.Compare(a.Minor(), b.Minor()), cmp.Compare(a.Patch(), b.Patch()))
}

// era sorts the DRA driver's 25.x versions before 0.x, since its numbering restarted at 0.4.
func era(chart site.Chart, v *semver.Version) int {
	if chart == site.DRAChart && v.Major() == 25 {
		return 0
	}
	return 1
}

// Package nvidia describes NVIDIA's charts: each release with its defaults, keys and behaviour,
// the ClusterPolicy that the operator's values produce, and the pods that the charts run.
package nvidia

import (
	"cmp"
	"regexp"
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
	// Rejects lists the top-level keys with which the chart refuses to install.
	Rejects []string
	facts

	Operator
	DRADriver
	DevicePlugin
}

// Operator is how a release of the GPU Operator behaves.
type Operator struct {
	// Kubernetes is what NVIDIA supports the release's series on.
	Kubernetes MinorRange
	// EndOfSupport is set if the release's series gets no more fixes.
	EndOfSupport bool
	// ValidatesValues is set where the chart refuses a plugin ConfigMap without data, and NRI without the toolkit.
	ValidatesValues bool
	// UnquotedMIGDefault and UnquotedPluginDefault are set where the chart prints migManager.config.default and
	// devicePlugin.config.default without quotes. An empty text then becomes null, and only QuotedEmpty stays empty.
	UnquotedMIGDefault, UnquotedPluginDefault bool
	// NullValidatorPlugin is set where the chart's defaults give validator.plugin a null, which server-side apply refuses.
	NullValidatorPlugin bool
	// PrunesLabelsOnDelete is set where a post-delete hook takes Node Feature Discovery's labels off every node.
	PrunesLabelsOnDelete bool
	// IgnoresToolkitPaths is set where the operator mounts the runtime's default socket and config, whatever toolkit.env says.
	IgnoresToolkitPaths bool
	// NativeCDI is set where, with CDI on, containerd or CRI-O injects the GPUs and the toolkit leaves the default runtime alone.
	NativeCDI bool
	// CDIFailsOnRKE2 is set where the release notes say that CDI does not work there.
	CDIFailsOnRKE2 bool
	// DefaultDriverSelectsAll is set where the chart's default NVIDIADriver does not yield the nodes that another selects.
	DefaultDriverSelectsAll bool
	// GeneratesMIGConfigs is set where the MIG manager derives the built-in MIG configs from the node's GPUs, unless a ConfigMap is named.
	GeneratesMIGConfigs bool
	// FiltersBySubsystem is set where the MIG manager reads a subsystem in a device filter. Before, such a filter matches no GPU.
	FiltersBySubsystem bool
	// ShipsDRACRDs is set where the chart has the two CRDs of the DRA driver.
	ShipsDRACRDs bool
	// WritesAdmissionPolicies is set where the operator's ClusterRole has a rule for ValidatingAdmissionPolicies.
	WritesAdmissionPolicies bool
	// DriverWritesPods is set where the ClusterRoles that the operator makes for the driver, the vGPU manager and the VFIO
	// manager may patch any pod. The operator needs that right to grant it.
	DriverWritesPods bool
	// RestartsInPlace is set where the upgrade controller evicts nothing for a driver pod that keeps its DRIVER_CONFIG_DIGEST.
	RestartsInPlace bool
	// EvictsClaimPods is set where the upgrade controller also evicts the pods that list a ResourceClaim for a GPU.
	EvictsClaimPods bool
	// UpgradesByResource is set where each NVIDIADriver has its own upgrade policy, in place of the ClusterPolicy's.
	UpgradesByResource bool
	// NotInDriverResource are the settings of the driver's pod that the chart leaves out of its NVIDIADriver.
	NotInDriverResource []string
}

// QuotedEmpty is the value that a template which prints it without quotes turns into an empty text.
const QuotedEmpty = `""`

// A MinorRange is a range of Kubernetes 1.x. Newest is 0 while the range can still grow.
type MinorRange struct{ Oldest, Newest uint }

// DRADriver is how a release of the DRA driver behaves.
type DRADriver struct {
	// OnlyV1Beta1 is set where the chart and the driver know only resource.k8s.io/v1beta1.
	OnlyV1Beta1 bool
	// ClaimsGPUResource is set where the DeviceClass gpu.nvidia.com has the extended resource name nvidia.com/gpu.
	ClaimsGPUResource bool
	// ExitsOnGraphicsProfiles is set where the kubelet plugin exits on a GPU in MIG mode that offers profiles with graphics.
	ExitsOnGraphicsProfiles bool
	// Gates is empty where the chart does not read featureGates.
	Gates     []Gate
	GateRules []GateRule
}

// DevicePlugin is how a release of the device plugin and of GPU Feature Discovery behaves.
type DevicePlugin struct {
	// HasMPS is set where the plugin reads sharing.mps, and GPU Feature Discovery labels the sharing strategy.
	HasMPS bool
	// LimitsMPSRequests is set where a container gets one MPS replica at most, whatever failRequestsGreaterThanOne says.
	LimitsMPSRequests bool
	// MatchesProfileSubstring is set where the strategy mixed advertises a MIG device under the plain profile that its name contains.
	MatchesProfileSubstring bool
	// HasCDICRI is set where the device list strategy may be cdi-cri.
	HasCDICRI bool
	// HasDiscoveryStrategy and HasAllocationPolicy are set where the plugin reads those flags.
	HasDiscoveryStrategy, HasAllocationPolicy bool
}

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
	if Exact(version) == nil {
		if match := newestIn(chart, version); match != nil {
			return match, false
		}
		version = lowerBound.FindString(version)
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
	}
	return r, false
}

// lowerBound finds where a range such as 1.8.x or ~1.8 begins.
var lowerBound = regexp.MustCompile(`[0-9]+(\.[0-9]+){0,2}`)

// Exact returns the one version that a text names, known or not. It returns nil for a range, a placeholder or no version.
func Exact(version string) *semver.Version {
	v, err := semver.StrictNewVersion(strings.TrimPrefix(version, "v"))
	if err != nil {
		return nil
	}
	return v
}

// First returns the oldest release of a chart for which has is true, or nil.
func First(chart site.Chart, has func(*Release) bool) *Release {
	releases := Releases(chart)
	for i := range releases {
		if has(&releases[i]) {
			return &releases[i]
		}
	}
	return nil
}

// Before reports whether r is older than another release of its chart.
func (r *Release) Before(other *Release) bool { return r.index < other.index }

// PluginRelease returns the release that a device plugin runs, or the newest if its version is not known.
func PluginRelease(p *site.Plugin) *Release {
	release, _ := For(site.PluginChart, p.Version.Value)
	return release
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

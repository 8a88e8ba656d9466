package nvidia

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// Each row says what its release changed, as read in the source at its tag. The ranges of Kubernetes and the
// end of support are from the operator's manual, "Platform Support" and "Life Cycle Policy".

const ngc = "https://helm.ngc.nvidia.com/nvidia"

var operatorReleases = history(site.OperatorChart, []change{
	{"v23.9.0", func(r *Release) {
		r.ChartName = "gpu-operator"
		r.Repository = ngc
		r.Kubernetes = MinorRange{22, 29}
		r.EndOfSupport = true
		r.UnquotedPluginDefault = true
		r.CDIFailsOnRKE2 = true
		r.DefaultDriverSelectsAll = true
		r.DriverWritesPods = true
		r.NotInDriverResource = []string{
			"driver.imagePullSecrets", "daemonsets.labels", "daemonsets.annotations", "daemonsets.tolerations", "daemonsets.priorityClassName", "driver.imagePullPolicy",
		}
	}},
	{"v23.9.1", func(r *Release) { r.NotInDriverResource = r.NotInDriverResource[1:] }},
	{"v23.9.2", func(r *Release) {
		r.NotInDriverResource = []string{"daemonsets.priorityClassName", "driver.imagePullPolicy"}
	}},
	{"v24.3.0", func(r *Release) { r.Kubernetes = MinorRange{22, 30} }},
	{"v24.6.0", func(r *Release) {
		r.Kubernetes = MinorRange{23, 30}
		r.UnquotedMIGDefault = true
		r.PrunesLabelsOnDelete = true
	}},
	{"v24.6.1", nil},
	{"v24.6.2", nil},
	{"v24.9.0", func(r *Release) { r.Kubernetes = MinorRange{24, 31} }},
	{"v24.9.1", nil},
	{"v24.9.2", nil},
	{"v25.3.0", func(r *Release) {
		r.Kubernetes = MinorRange{29, 33}
		r.DriverWritesPods = false
	}},
	{"v25.3.1", nil},
	{"v25.3.2", nil},
	{"v25.3.3", func(r *Release) {
		r.NullValidatorPlugin = true
		r.IgnoresToolkitPaths = true
		r.CDIFailsOnRKE2 = false
	}},
	{"v25.3.4", func(r *Release) { r.IgnoresToolkitPaths = false }},
	{"v25.10.0", func(r *Release) {
		r.Kubernetes = MinorRange{30, 35}
		r.UnquotedMIGDefault = false
		r.NullValidatorPlugin = false
		r.NativeCDI = true
	}},
	{"v25.10.1", nil},
	{"v26.3.0", func(r *Release) {
		r.Kubernetes = MinorRange{32, 36}
		r.EndOfSupport = false
		r.UnquotedPluginDefault = false
		r.GeneratesMIGConfigs = true
	}},
	{"v26.3.1", nil},
	{"v26.3.2", nil},
	{"v26.3.3", nil},
	{"v26.7.0", func(r *Release) {
		r.Kubernetes = MinorRange{Oldest: 33}
		r.DefaultDriverSelectsAll = false
		r.ValidatesValues = true
		r.FiltersBySubsystem = true
		r.ShipsDRACRDs = true
		r.WritesAdmissionPolicies = true
		r.RestartsInPlace = true
		r.EvictsClaimPods = true
		r.UpgradesByResource = true
		r.NotInDriverResource = slices.Concat(r.NotInDriverResource, []string{"driver.nvidiaDriverCRD.nodeSelector"})
	}},
})

var draReleases = history(site.DRAChart, []change{
	{"25.3.0-rc.1", func(r *Release) {
		r.ChartName = "nvidia-dra-driver-gpu"
		r.Repository = ngc
		r.Rejects = []string{"namespace"}
		r.OnlyV1Beta1 = true
		r.ExitsOnGraphicsProfiles = true
	}},
	{"25.3.0-rc.2", nil},
	{"25.3.0-rc.3", func(r *Release) { r.Rejects = []string{"namespace", "nvidiaCtkPath"} }},
	{"25.3.0-rc.4", nil},
	{"25.3.0-rc.5", nil},
	{"25.3.0", nil},
	{"25.3.1", nil},
	{"25.3.2", func(r *Release) { r.OnlyV1Beta1 = false }},
	{"25.8.0", func(r *Release) {
		r.ExitsOnGraphicsProfiles = false
		r.Gates = []Gate{{Name: GateTimeSlicing}, {Name: GateMPS}, {Name: GateDNSNames, Default: true}}
	}},
	{"25.8.1", nil},
	{"25.12.0", func(r *Release) {
		r.ClaimsGPUResource = true
		r.Gates = slices.Concat(r.Gates, []Gate{
			{Name: gatePassthrough},
			{Name: gateHealthCheck},
			{Name: GateDynamicMIG},
			{Name: gateCliques, Default: true},
			{Name: "CrashOnNVLinkFabricErrors", Default: true},
		})
		r.GateRules = []GateRule{
			{Gate: gateCliques, Other: GateDNSNames, Needs: true},
			{Gate: GateDynamicMIG, Other: GateMPS},
			{Gate: GateDynamicMIG, Other: gatePassthrough},
			{Gate: GateDynamicMIG, Other: gateHealthCheck},
		}
	}},
	{"0.4.0-rc.1", func(r *Release) {
		r.ChartName = "dra-driver-nvidia-gpu"
		r.Repository = "oci://registry.k8s.io/dra-driver-nvidia/charts"
		r.Gates = slices.Concat(r.Gates, []Gate{{Name: gateMetadata}})
		r.GateRules = slices.Concat(r.GateRules, []GateRule{
			{Gate: gatePassthrough, Other: gateHealthCheck},
			{Gate: gateMetadata, Other: gatePassthrough, Needs: true},
		})
	}},
	{"0.4.0", nil},
	{"0.4.1-rc.1", nil},
	{"0.4.1", nil},
})

// The device plugin's chart has the version of the plugin, so these rows also describe the plugin that the operator runs.
var pluginReleases = history(site.PluginChart, []change{
	{"0.14.0", func(r *Release) {
		r.ChartName = "nvidia-device-plugin"
		r.Repository = "https://nvidia.github.io/k8s-device-plugin"
		r.Rejects = []string{"namespace"}
		r.MatchesProfileSubstring = true
		r.LimitsMPSRequests = true
	}},
	{"0.14.1", nil},
	{"0.14.2", nil},
	{"0.14.3", nil},
	{"0.14.4", nil},
	{"0.14.5", nil},
	{"0.15.0", func(r *Release) {
		r.HasMPS = true
		r.HasCDICRI = true
	}},
	{"0.15.1", nil},
	{"0.16.0", func(r *Release) { r.HasDiscoveryStrategy = true }},
	{"0.16.1", nil},
	{"0.16.2", nil},
	{"0.17.0", nil},
	{"0.17.1", nil},
	{"0.17.2", nil},
	{"0.17.3", nil},
	{"0.17.4", nil},
	{"0.18.0", nil},
	{"0.18.1", nil},
	{"0.18.2", nil},
	{"0.19.0", nil},
	{"0.19.1", nil},
	{"0.19.2", nil},
	{"0.19.3", nil},
	{"0.20.0", func(r *Release) {
		r.MatchesProfileSubstring = false
		r.LimitsMPSRequests = false
		r.HasAllocationPolicy = true
	}},
})

// A change is a version, and how it differs from the release before it. apply is nil if no field differs.
type change struct {
	version string
	apply   func(*Release)
}

func history(chart site.Chart, changes []change) []Release {
	table := &factTable{chart: chart}
	releases := make([]Release, len(changes))
	var r Release
	for i, c := range changes {
		if c.apply != nil {
			c.apply(&r)
		}
		r.Version = c.version
		r.facts = table.of(i)
		releases[i] = r
		table.versions = append(table.versions, c.version)
	}
	return releases
}

package nvidia

const ngc = "https://helm.ngc.nvidia.com/nvidia"

// All releases of a chart share the defaults and keys of its newest.
var (
	operatorData = dataOf("gpu-operator")
	draData      = dataOf("dra-driver-nvidia-gpu")
	pluginData   = dataOf("nvidia-device-plugin")
)

var operatorReleases = []Release{
	{Version: "v23.9.0", ChartName: "gpu-operator", Repository: ngc, chartData: operatorData},
	{Version: "v23.9.1", ChartName: "gpu-operator", Repository: ngc, chartData: operatorData},
	{Version: "v23.9.2", ChartName: "gpu-operator", Repository: ngc, chartData: operatorData},
	{Version: "v24.3.0", ChartName: "gpu-operator", Repository: ngc, chartData: operatorData},
	{Version: "v24.6.0", ChartName: "gpu-operator", Repository: ngc, chartData: operatorData},
	{Version: "v24.6.1", ChartName: "gpu-operator", Repository: ngc, chartData: operatorData},
	{Version: "v24.6.2", ChartName: "gpu-operator", Repository: ngc, chartData: operatorData},
	{Version: "v24.9.0", ChartName: "gpu-operator", Repository: ngc, chartData: operatorData},
	{Version: "v24.9.1", ChartName: "gpu-operator", Repository: ngc, chartData: operatorData},
	{Version: "v24.9.2", ChartName: "gpu-operator", Repository: ngc, chartData: operatorData},
	{Version: "v25.3.0", ChartName: "gpu-operator", Repository: ngc, chartData: operatorData},
	{Version: "v25.3.1", ChartName: "gpu-operator", Repository: ngc, chartData: operatorData},
	{Version: "v25.3.2", ChartName: "gpu-operator", Repository: ngc, chartData: operatorData},
	{Version: "v25.3.3", ChartName: "gpu-operator", Repository: ngc, chartData: operatorData},
	{Version: "v25.3.4", ChartName: "gpu-operator", Repository: ngc, chartData: operatorData},
	{Version: "v25.10.0", ChartName: "gpu-operator", Repository: ngc, chartData: operatorData},
	{Version: "v25.10.1", ChartName: "gpu-operator", Repository: ngc, chartData: operatorData},
	{Version: "v26.3.0", ChartName: "gpu-operator", Repository: ngc, chartData: operatorData},
	{Version: "v26.3.1", ChartName: "gpu-operator", Repository: ngc, chartData: operatorData},
	{Version: "v26.3.2", ChartName: "gpu-operator", Repository: ngc, chartData: operatorData},
	{Version: "v26.3.3", ChartName: "gpu-operator", Repository: ngc, chartData: operatorData},
	{
		Version: "v26.7.0", ChartName: "gpu-operator", Repository: ngc, chartData: operatorData,
		MatchesPolicyValues: true, ShipsDRACRDs: true, WritesAdmissionPolicies: true, RunsWithoutPodPatch: true,
	},
}

// RetiredDRAKeys are the Helm keys that only the DRA driver's first release candidates accept.
var RetiredDRAKeys = []string{"namespace", "nvidiaCtkPath"}

// The DRA driver's chart changed its name and its repository when its versions went from 25.12 to 0.4.
const (
	oldDRAName    = "nvidia-dra-driver-gpu"
	draName       = "dra-driver-nvidia-gpu"
	draRepository = "oci://registry.k8s.io/dra-driver-nvidia/charts"
)

var draReleases = []Release{
	{Version: "25.3.0-rc.1", ChartName: oldDRAName, Repository: ngc, chartData: draData},
	{Version: "25.3.0", ChartName: oldDRAName, Repository: ngc, chartData: draData, rejects: RetiredDRAKeys},
	{Version: "25.3.1", ChartName: oldDRAName, Repository: ngc, chartData: draData, rejects: RetiredDRAKeys},
	{Version: "25.3.2", ChartName: oldDRAName, Repository: ngc, chartData: draData, rejects: RetiredDRAKeys},
	{Version: "25.8.0", ChartName: oldDRAName, Repository: ngc, chartData: draData, rejects: RetiredDRAKeys, HasFeatureGates: true},
	{Version: "25.8.1", ChartName: oldDRAName, Repository: ngc, chartData: draData, rejects: RetiredDRAKeys, HasFeatureGates: true},
	{Version: "25.12.0", ChartName: oldDRAName, Repository: ngc, chartData: draData, rejects: RetiredDRAKeys, HasFeatureGates: true, ClaimsGPUResource: true},
	{Version: "0.4.0", ChartName: draName, Repository: draRepository, chartData: draData, rejects: RetiredDRAKeys, HasFeatureGates: true, ClaimsGPUResource: true},
	{Version: "0.4.1", ChartName: draName, Repository: draRepository, chartData: draData, rejects: RetiredDRAKeys, HasFeatureGates: true, ClaimsGPUResource: true},
}

var pluginReleases = []Release{
	{Version: "0.20.0", ChartName: "nvidia-device-plugin", Repository: "https://nvidia.github.io/k8s-device-plugin", chartData: pluginData},
}

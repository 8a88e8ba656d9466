package chart

import (
	_ "embed" // for the defaults
	"errors"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

//go:embed gpu-operator/values.yaml
var operatorDefaults []byte

type operatorValues struct {
	ClusterPolicy struct {
		Deploy bool `json:"deployCR"`
	} `json:"clusterPolicy"`
	GPUCluster struct {
		Deploy bool `json:"deployCR"`
	} `json:"gpuCluster"`
	CDI struct {
		Enabled bool `json:"enabled"`
		NRI     bool `json:"nriPluginEnabled"`
	} `json:"cdi"`
	Driver struct {
		CRD     toggle `json:"nvidiaDriverCRD"`
		Upgrade struct {
			PodDeletion map[string]any `json:"gpuPodDeletion"`
		} `json:"upgradePolicy"`
	} `json:"driver"`
	Toolkit      toggle     `json:"toolkit"`
	DevicePlugin configured `json:"devicePlugin"`
	MIGManager   configured `json:"migManager"`
}

type toggle struct {
	Enabled bool `json:"enabled"`
}

type configured struct {
	Config config `json:"config"`
}

type config struct {
	Create  bool           `json:"create"`
	Name    string         `json:"name"`
	Default string         `json:"default"`
	Data    map[string]any `json:"data"`
}

// Operator returns the ConfigMaps and the ClusterPolicy of the gpu-operator chart.
func Operator(namespace string, userValues []byte) ([]*unstructured.Unstructured, error) {
	return OperatorAt(OperatorVersion, namespace, userValues)
}

// OperatorVersion is the release whose defaults the chart has.
const OperatorVersion = "v26.7.0"

// OperatorAt is like Operator, but labels the objects and the operands as another release. The defaults stay.
func OperatorAt(version, namespace string, userValues []byte) ([]*unstructured.Unstructured, error) {
	var v operatorValues
	values, err := read(operatorDefaults, userValues, &v)
	if err != nil {
		return nil, err
	}
	if err := v.validate(); err != nil {
		return nil, err
	}
	r := release{name: "gpu-operator", namespace: namespace, chart: "gpu-operator", version: version}
	values = merge(values, map[string]any{"daemonsets": map[string]any{"labels": map[string]any{"helm.sh/chart": r.chart + "-" + version}}})
	var objects []*unstructured.Unstructured
	for _, c := range []config{v.DevicePlugin.Config, v.MIGManager.Config} {
		if c.Create && len(c.Data) > 0 {
			objects = append(objects, r.object("v1", "ConfigMap", c.Name, map[string]any{"data": c.Data}))
		}
	}
	if v.ClusterPolicy.Deploy {
		objects = append(objects, r.object("nvidia.com/v1", "ClusterPolicy", "cluster-policy", map[string]any{"spec": v.policySpec(values)}))
	}
	return objects, nil
}

func (v operatorValues) validate() error {
	plugin := v.DevicePlugin.Config
	switch {
	case v.GPUCluster.Deploy:
		return errors.New("the test bed does not simulate gpuCluster.deployCR")
	case v.CDI.NRI && (!v.CDI.Enabled || !v.Toolkit.Enabled):
		return errors.New("cdi.nriPluginEnabled needs CDI and the toolkit")
	case plugin.Create && (plugin.Name == "" || len(plugin.Data) == 0):
		return errors.New("devicePlugin.config.create needs a name and data")
	}
	return nil
}

// policySpec builds the ClusterPolicy's spec from the values, without the keys that
// the chart's template does not render.
func (v operatorValues) policySpec(values map[string]any) map[string]any {
	spec := map[string]any{}
	for _, section := range []string{
		"hostPaths", "operator", "daemonsets", "validator", "mig", "cdi", "driver", "gds", "gdrcopy", "toolkit", "devicePlugin",
		"gfd", "migManager", "dcgm", "dcgmExporter", "nodeStatusExporter", "sandboxWorkloads",
	} {
		if value, ok := values[section]; ok {
			spec[section] = value
		}
	}
	plugin := map[string]any{"mps": nil, "config": nil}
	if c := v.DevicePlugin.Config; c.Name != "" {
		plugin["config"] = map[string]any{"create": nil, "data": nil, "default": c.Default}
	}
	mig := map[string]any{"create": nil, "data": nil, "default": v.MIGManager.Config.Default}
	if v.MIGManager.Config.Name == "" {
		mig["name"] = nil
	}
	upgrade := map[string]any{"gpuPodDeletion": nil, "podDeletion": v.Driver.Upgrade.PodDeletion}
	return merge(spec, map[string]any{
		"driver":       map[string]any{"nvidiaDriverCRD": nil, "useNvidiaDriverCRD": v.Driver.CRD.Enabled, "upgradePolicy": upgrade},
		"devicePlugin": plugin,
		"migManager":   map[string]any{"config": mig},
	})
}

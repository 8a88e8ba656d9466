package nvidia

import (
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// ClusterPolicyName is the name that OpenShift's console and NVIDIA's guide give to a cluster's only ClusterPolicy.
const ClusterPolicyName = "gpu-cluster-policy"

// Objects returns the objects that the operator's chart would render from the given values,
// apart from the operator itself: the ConfigMaps, the extra objects and then the
// ClusterPolicy. chartOnly lists the paths of the values that appear in none of them.
func Objects(given *values.Value, version, namespace string) (objects []*values.Value, chartOnly []string, err error) {
	const byResource = "driver.nvidiaDriverCRD"
	if on, _ := given.At(byResource + ".enabled").Bool(); on {
		if deploysDefault, stated := given.At(byResource + ".deployDefaultCR").Bool(); deploysDefault || !stated {
			return nil, nil, diag.Errorf(given.Locate(keys(byResource)...),
				"only the chart makes the default NVIDIADriver; set %s.deployDefaultCR to false, and give yours under extraObjects", byResource)
		}
	}
	used := []string{byResource, "extraObjects", "clusterPolicy"}
	for _, path := range []string{"migManager.config", "devicePlugin.config", "dcgmExporter.config"} {
		used = append(used, path+".create", path+".data")
		if cm := configMap(given.At(path), namespace); cm != nil {
			objects = append(objects, cm)
		}
	}
	for _, item := range given.Get("extraObjects").Items() {
		extra, err := extraObject(item, namespace)
		if err != nil {
			return nil, nil, err
		}
		objects = append(objects, extra)
	}
	spec, chartOnly, err := Spec(given, version)
	if err != nil {
		return nil, nil, err
	}
	chartOnly = slices.DeleteFunc(chartOnly, func(path string) bool { return slices.Contains(used, path) })
	return append(objects, object("nvidia.com/v1", "ClusterPolicy", "", ClusterPolicyName, values.F("spec", spec))), chartOnly, nil
}

func configMap(config *values.Value, namespace string) *values.Value {
	data := config.Get("data").WithoutNulls()
	if data.Text() != "" {
		data = values.Nest([]string{"dcgm-metrics.csv"}, data) // Only the DCGM exporter's data is a single string.
	}
	if create, _ := config.Get("create").Bool(); !create || len(data.Fields()) == 0 {
		return nil
	}
	return object("v1", site.KindConfigMap, namespace, config.Get("name").Text(), values.F("data", data))
}

// extraObject reads one entry of extraObjects, and defaults its namespace as Helm would. ACM
// ignores the namespace of a cluster-scoped kind.
func extraObject(item *values.Value, namespace string) (*values.Value, error) {
	if text, _ := item.MarshalJSON(); strings.Contains(string(text), "{{") {
		return nil, diag.Errorf(item.Pos(),
			"this entry of extraObjects is a template, which only the chart can fill in; write it out, or make it an element")
	}
	if item.Kind() == values.String {
		var err error
		item, err = item.Document()
		if err != nil {
			return nil, err
		}
	}
	if item.Get("apiVersion").Text() == "" || item.Get("kind").Text() == "" || item.Get("metadata", "name").Text() == "" {
		return nil, diag.Errorf(item.Pos(), "an entry of extraObjects needs an apiVersion, a kind and a name")
	}
	if path := keys("metadata.namespace"); item.Get(path...).Text() == "" {
		item = item.With(path, values.NewString(item.Pos(), namespace))
	}
	return item, nil
}

func object(apiVersion, kind, namespace, name string, content values.Field) *values.Value {
	text := func(key, s string) values.Field {
		if s == "" {
			return values.Field{}
		}
		return values.F(key, values.NewString(content.Pos, s))
	}
	metadata := values.NewMap(content.Pos, text("name", name), text("namespace", namespace))
	return values.NewMap(content.Pos, text("apiVersion", apiVersion), text("kind", kind), values.F("metadata", metadata), content)
}

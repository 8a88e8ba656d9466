package manifest

import (
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// HelmHeading is the line that helm get values prints above the values, unless it is asked for YAML.
const HelmHeading = "USER-SUPPLIED VALUES"

// addBare adds a document that is not a Kubernetes object.
func (o *objects) addBare(doc *values.Value, walked bool) {
	switch {
	case isMIGConfig(doc):
		o.migConfigs = append(o.migConfigs, readMIGConfig(doc))
	case helm.IsPluginConfig(doc):
		o.pluginConfigs = append(o.pluginConfigs, readPluginConfig("", doc))
	default:
		o.releases = append(o.releases, helm.Bare(doc, walked)...)
	}
}

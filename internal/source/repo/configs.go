package repo

import (
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// wantConfigs makes relevant the ConfigMaps that a release's values or a ClusterPolicy's spec name. Their files need not have a word of NVIDIA's.
func (d *Deployment) wantConfigs(settings *values.Value) {
	for _, name := range ConfigsNamedIn(settings) {
		d.MayHave(Ref{Kind: site.KindConfigMap, Name: name})
	}
}

// ConfigsNamedIn returns the ConfigMaps from which a release's values or a ClusterPolicy's spec take plugin or MIG configs.
func ConfigsNamedIn(settings *values.Value) []string {
	var names []string
	for _, path := range []string{"config.name", "devicePlugin.config.name", "migManager.config.name"} {
		if name := settings.At(path).Text(); name != "" {
			names = append(names, name)
		}
	}
	return names
}

package repo

import (
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// wantConfigs makes relevant the ConfigMaps that a release's values or a ClusterPolicy's spec name. Their files need not have a word of NVIDIA's.
func (d *Deployment) wantConfigs(settings *values.Value) {
	for _, path := range []string{"config.name", "devicePlugin.config.name", "migManager.config.name"} {
		d.Find(Ref{Kind: site.KindConfigMap, Name: settings.At(path).Text()})
	}
}

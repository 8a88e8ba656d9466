package nvidia

import "k8s.io/apimachinery/pkg/util/version"

// ToolkitReadsConfigSource reports whether the container toolkit that the operator runs reads
// RUNTIME_CONFIG_SOURCE. tag is toolkit.version. One that is no version stands for the chart's own.
func (r *Release) ToolkitReadsConfigSource(tag string) bool {
	if _, err := version.ParseGeneric(tag); err != nil {
		tag = r.Defaults().At("toolkit.version").Text()
	}
	return ToolkitOf(tag).HasDropIn
}

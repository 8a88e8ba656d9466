package nvidia

import (
	"github.com/Masterminds/semver/v3"
)

// firstWithConfigSource is the first container toolkit whose installer has the flag --config-source
// (NVIDIA/nvidia-container-toolkit, cmd/nvidia-ctk-installer/container/runtime/runtime.go).
var firstWithConfigSource = semver.MustParse("1.18.0-0")

// ToolkitReadsConfigSource reports whether the container toolkit that the operator runs reads
// RUNTIME_CONFIG_SOURCE. tag is toolkit.version. One that is no version stands for the chart's own.
func (r *Release) ToolkitReadsConfigSource(tag string) bool {
	for _, text := range []string{tag, r.Defaults().At("toolkit.version").Text()} {
		if version, err := semver.NewVersion(text); err == nil {
			return !version.LessThan(firstWithConfigSource)
		}
	}
	return false
}

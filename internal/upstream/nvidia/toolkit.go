package nvidia

import "k8s.io/apimachinery/pkg/util/version"

// The variables of the toolkit's installer.
const (
	VarSocket       = "CONTAINERD_SOCKET"
	VarConfig       = "CONTAINERD_CONFIG"
	VarConfigSource = "RUNTIME_CONFIG_SOURCE"
	VarSetAsDefault = "NVIDIA_RUNTIME_SET_AS_DEFAULT"
	// VarNRINamespaces lists the namespaces, besides the operator's, whose pods may ask for ManagementDevices.
	VarNRINamespaces = "NRI_MANAGEMENT_CDI_DEVICE_NAMESPACES"
)

// A pod asks the NRI plugin for CDI devices by an annotation that begins with NRIAnnotation.
const (
	NRIAnnotation     = "nvidia.cdi.k8s.io"
	ManagementDevices = "management.nvidia.com/gpu"
)

// The first releases of the NVIDIA Container Toolkit with a behaviour, from its CHANGELOG.md and pkg/config/engine/containerd.
const (
	toolkitAsksContainerd = "1.17.0"
	// ToolkitFallsBack reads the config file if the host's PATH has no containerd.
	ToolkitFallsBack = "1.17.1"
	// ToolkitReadsConfigV3 accepts version 3 of containerd's config.
	ToolkitReadsConfigV3 = "1.17.4"
	// ToolkitHasDropIn writes a drop-in file, and reads VarConfigSource.
	ToolkitHasDropIn = "1.18.0"
	// ToolkitHasNRINamespaces reads VarNRINamespaces.
	ToolkitHasNRINamespaces = "1.20.0"
)

// Toolkit is how a release of the NVIDIA Container Toolkit configures containerd.
type Toolkit struct {
	// AsksContainerd is set where the base config comes from the containerd on the host's PATH. NeedsContainerd is set where there must be one.
	AsksContainerd, NeedsContainerd            bool
	ReadsConfigV3, HasDropIn, HasNRINamespaces bool
}

// ToolkitOf returns the behaviour of the toolkit with that image tag. A tag without a version counts as the newest.
func ToolkitOf(tag string) Toolkit {
	v, err := version.ParseGeneric(tag)
	from := func(first string) bool { return err != nil || v.AtLeast(version.MustParseGeneric(first)) }
	return Toolkit{
		AsksContainerd: from(toolkitAsksContainerd), NeedsContainerd: from(toolkitAsksContainerd) && !from(ToolkitFallsBack),
		ReadsConfigV3: from(ToolkitReadsConfigV3), HasDropIn: from(ToolkitHasDropIn), HasNRINamespaces: from(ToolkitHasNRINamespaces),
	}
}

// ToolkitReadsConfigSource reports whether the container toolkit that the operator runs reads
// RUNTIME_CONFIG_SOURCE. tag is toolkit.version. One that is no version stands for the chart's own.
func (r *Release) ToolkitReadsConfigSource(tag string) bool {
	if _, err := version.ParseGeneric(tag); err != nil {
		tag = r.Defaults().At("toolkit.version").Text()
	}
	return ToolkitOf(tag).HasDropIn
}

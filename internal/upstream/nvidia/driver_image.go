package nvidia

import (
	"regexp"
	"slices"

	utilversion "k8s.io/apimachinery/pkg/util/version"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
)

// The facts in this file are about the images under nvcr.io/nvidia/driver. They are from the history
// of versions.mk and of the pipelines in NVIDIA/gpu-driver-container, up to August 2026.

// DriverToPin returns a release of a branch that has an image, for the branches that are the last of some
// GPUs, or "". That of 580 is the one that the operator's manual lists for v26.7.0.
func DriverToPin(branch int) gpu.DriverVersion {
	return map[int]gpu.DriverVersion{470: "470.256.02", 580: "580.173.02"}[branch]
}

// An ImageSpan is the driver releases that have an image for one operating system.
type ImageSpan struct {
	// Builds says which they are, and completes "NVIDIA builds ".
	Builds string
	// The releases in from but not in until have an image, and those outside mayFrom or in surelyUntil have none.
	// The rest were current while the pipeline changed. A nil set limits nothing.
	mayFrom, from, until, surelyUntil gpu.DriversSince
}

var imageSpans = map[string]ImageSpan{
	"ubuntu 20.04": {
		Builds: "no release after 580.95.05",
		until:  gpu.DriversSince{"535.288.01", "570.211.01", "580.105.08"}, surelyUntil: gpu.DriversSince{"590"},
	},
	"ubuntu 24.04": {
		Builds:  "535.230.02, 550.144.03, 570.86.15 and later releases",
		mayFrom: gpu.DriversSince{"535.216.01", "550.127.05", "565"}, from: gpu.DriversSince{"535.230.02", "550.144.03", "570"},
	},
	"ubuntu 26.04": {Builds: "branch 595 and later", mayFrom: gpu.DriversSince{"595"}, from: gpu.DriversSince{"595"}},
}

// DriverImagesFor returns the releases that have an image for an ID and VERSION_ID of /etc/os-release. The zero ImageSpan has all.
func DriverImagesFor(id, version string) ImageSpan { return imageSpans[id+" "+version] }

// Has reports whether the release is in the span.
func (s ImageSpan) Has(v gpu.DriverVersion) site.Truth {
	switch {
	case s.mayFrom != nil && !s.mayFrom.Has(v), s.surelyUntil != nil && s.surelyUntil.Has(v):
		return site.No
	case s.from != nil && !s.from.Has(v), s.until != nil && s.until.Has(v):
		return site.Unknown
	}
	return site.Yes
}

// LacksDriverImages reports whether no release has an image for an ID and VERSION_ID of /etc/os-release.
func LacksDriverImages(id, version string) bool {
	return slices.Contains([]string{"debian", "bottlerocket", "talos", "cos"}, id) || id == "amzn" && version == "2"
}

// PrecompiledKernels is the kernels for which one release of Ubuntu has precompiled images.
type PrecompiledKernels struct{ Series, Flavours []string }

var precompiledKernels = map[string]PrecompiledKernels{
	"22.04": {[]string{"5.15", "6.8"}, []string{"generic", "nvidia", "aws", "azure", "oracle"}},
	"24.04": {[]string{"6.8"}, []string{"generic", "nvidia", "aws", "azure", "azure-fde", "oracle"}},
	"26.04": {[]string{"7.0"}, []string{"generic", "nvidia", "aws", "azure", "azure-fde", "oracle"}},
}

// PrecompiledFor returns the kernels that have precompiled images for an ID and VERSION_ID of /etc/os-release.
func PrecompiledFor(id, version string) (kernels PrecompiledKernels, found bool) {
	if id != "ubuntu" {
		return PrecompiledKernels{}, false
	}
	kernels, found = precompiledKernels[version]
	return kernels, found
}

var ubuntuKernel = regexp.MustCompile(`^([0-9]+\.[0-9]+)\.[0-9]+-[0-9]+-(.+)$`)

// Has reports whether a kernel release, such as 6.8.0-1035-aws, is of one of the series and flavours.
func (k PrecompiledKernels) Has(kernel string) bool {
	m := ubuntuKernel.FindStringSubmatch(kernel)
	return m != nil && slices.Contains(k.Series, m[1]) && slices.Contains(k.Flavours, m[2])
}

// ObeysOpenModulesSwitch reports whether a release's image certainly reads the variable that driver.useOpenKernelModules
// sets. Later images read only that of driver.kernelModuleType, and without it choose the modules by the GPUs.
func ObeysOpenModulesSwitch(v gpu.DriverVersion) bool {
	return !gpu.DriversSince{"535.230.02", "550.144.03", "570"}.Has(v)
}

// GDSNeedsOpenModules reports whether the nvidia-fs with that image tag works only with the open kernel modules.
func GDSNeedsOpenModules(tag string) site.Truth {
	v, err := utilversion.ParseGeneric(tag)
	if err != nil {
		return site.Unknown
	}
	return site.TruthOf(v.AtLeast(utilversion.MustParseGeneric("2.17.5")))
}

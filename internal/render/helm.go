package render

import (
	"gpufleet.dev/gpufleet/internal/fleet"
	"gpufleet.dev/gpufleet/internal/site"
)

// The files that only the target helm has.
const (
	OperatorFile = "gpu-operator.values.yaml"
	DRAFile      = "nvidia-dra-driver-gpu.values.yaml"
	InstallFile  = "install.sh"
)

// ValuesFile returns the name of a chart's values.
func ValuesFile(chart site.Chart) string {
	if chart == site.DRAChart {
		return DRAFile
	}
	return OperatorFile
}

// Helm returns the files for Helm and kubectl. observed is nil where no cluster was given.
func Helm(out *fleet.Output, kubeContext string, observed *site.Site) *Folder {
	folder := &Folder{Cluster: out.Cluster, Target: TargetHelm, Kept: out.Kept}
	if len(out.Releases) == 0 {
		return folder
	}
	for _, r := range out.Releases {
		folder.add(ValuesFile(r.Chart), r.Values)
	}
	folder.addCommon(out)
	folder.Commands = commands(out, kubeContext, observed)
	folder.Files = append(folder.Files, File{Name: InstallFile, Data: script(folder.Commands)})
	return folder
}

package render

import (
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
)

// The files that only the target helm has.
const (
	OperatorFile  = "gpu-operator.values.yaml"
	DRAFile       = "nvidia-dra-driver-gpu.values.yaml"
	InstallFile   = "install.sh"
	PreflightFile = "preflight.sh"
)

// secretsFolder has a file for each credential that a fleet spells out, and is ignored by Git.
const secretsFolder = "secrets"

// ValuesFile returns the name of a chart's values.
func ValuesFile(chart site.Chart) string {
	if chart == site.DRAChart {
		return DRAFile
	}
	return OperatorFile
}

// Helm returns the files for Helm and kubectl. observed is nil where no cluster was given.
func Helm(c *fleet.Cluster, out *fleet.Output, observed *site.Site) *Folder {
	folder := &Folder{Cluster: out.Cluster, Target: TargetHelm, Kept: out.Kept}
	if len(out.Releases) == 0 {
		return folder
	}
	for _, r := range out.Releases {
		_, rest := r.Credentials()
		folder.add(ValuesFile(r.Chart), rest)
	}
	folder.addCommon(out)
	s := newScript(c, out, observed)
	folder.Commands = s.commands
	folder.Secrets = s.secrets
	folder.Files = append(folder.Files, File{Name: PreflightFile, Data: []byte(header + preflight)}, File{Name: InstallFile, Data: s.text()})
	return folder
}

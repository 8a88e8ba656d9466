package render

import (
	"path/filepath"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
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

// ValuesFile returns the name of a chart's values file.
func ValuesFile(chart site.Chart) string {
	if chart == site.DRAChart {
		return DRAFile
	}
	return OperatorFile
}

// Helm is the target for a person or a pipeline that runs helm and kubectl.
var Helm = &Target{
	Name:    "helm",
	unnamed: true, Summary: "the values of both charts, the DeviceClasses and quotas, and a script",
	Installs: true, ReadsSecrets: true, WhyEmpty: "no pools",
	Files: []FileSpec{
		{Name: OperatorFile, Chart: site.OperatorChart},
		{Name: DRAFile, Chart: site.DRAChart, AfterRemoval: "No node uses the DRA driver, so its release can be uninstalled."},
		{Name: InstallFile, Executable: true}, {Name: PreflightFile},
		{Name: ManifestsFile, Printed: true}, {Name: PoolsFile}, {Name: OfferingFile},
	},
	build:        buildHelm,
	HowToInstall: func(path func(string) string) []string { return []string{"install with: sh " + path(InstallFile)} },
	Step:         func(folder string, _ bool) string { return shell([]string{"sh", filepath.Join(folder, InstallFile)}) },
}

// withVersions adds the charts' versions to the Pools document, so that the values files read back as those releases take them.
func withVersions(out *fleet.Output) *fleet.Output {
	copied := *out
	for _, r := range out.Releases {
		copied.Pools = copied.Pools.With([]string{"charts", string(r.Chart)}, values.NewString(r.Version.Pos, r.ChartVersion()))
	}
	return &copied
}

func buildHelm(in Input, folder *Folder) error {
	out, err := withController(in)
	if err != nil || len(out.Releases) == 0 {
		return err
	}
	for _, r := range out.Releases {
		rest, _ := secret.Remove(r.Values)
		folder.add(ValuesFile(r.Chart), rest)
	}
	folder.addCommon(withVersions(out))
	s := newScript(in.Fleet, out, in.observed(), driverCheck(in))
	folder.Commands = s.commands
	folder.Secrets = s.secrets
	folder.Files = append(folder.Files, File{Name: PreflightFile, Data: []byte(header + preflight + driverPreflight)}, File{Name: InstallFile, Data: s.text()})
	return nil
}

package cli

import (
	"cmp"
	"fmt"
	"path/filepath"

	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/source/fleet"
)

// renderedDir is where the commands that a plan prints put their files.
const renderedDir = "rendered"

// An installer says how a cluster's rendered files are installed: by which target, and from which directory.
type installer struct {
	target       *render.Target
	dir, cluster string
	// suspended are the releases that Flux installs only when a person resumes them.
	suspended []*fleet.Release
}

// installerOf chooses the target that the user asked for, else the target of an
// earlier render, else the tool that manages the GPU Operator.
func installerOf(c *engine.Cluster, asked *render.Target) installer {
	i := installer{dir: renderedDir, cluster: c.Name}
	var observed *site.Site
	if c.Observed != nil {
		observed = c.Observed.Site
	}
	i.target = cmp.Or(asked, render.EarlierTarget(i.dir, c.Name), render.TargetFor(observed))
	if i.target.Dir != nil {
		i.dir = cmp.Or(i.target.Dir(c.Fleet), i.dir)
	}
	if i.target == render.Flux && c.Fleet.Spec.Rules.ManualSync {
		i.suspended = c.Widened.Releases
	}
	return i
}

// flags returns the --target and --out flags for gpufleet render.
func (i installer) flags() []string {
	if i.target == render.Targets[0] {
		return []string{"--out", i.dir}
	}
	return []string{"--target", i.target.Name, "--out", i.dir}
}

// steps returns the command that installs the files, or shell comments if a GitOps controller installs them.
func (i installer) steps(narrow bool) []string {
	folder := filepath.Join(i.dir, i.cluster)
	if len(i.suspended) == 0 {
		return []string{i.target.Step(folder, narrow)}
	}
	lines := []string{fmt.Sprintf("# Commit %q, and wait until Flux has applied it. Its HelmReleases are suspended, so then run:", folder)}
	for _, command := range render.ResumeCommands(i.suspended) {
		lines = append(lines, "#   "+command)
	}
	return lines
}

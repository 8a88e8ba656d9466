package cli

import (
	"cmp"
	"path/filepath"

	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/render"
)

// renderedDir is where the commands that a plan prints put their files.
const renderedDir = "rendered"

// An installer is the way in which a cluster's rendered files reach it.
type installer struct {
	target       *render.Target
	dir, cluster string
}

// installerOf takes the target that was asked for, else that of an earlier
// render, else that of the operator's owner.
func installerOf(c *engine.Cluster, asked *render.Target) installer {
	i := installer{dir: renderedDir, cluster: c.Name}
	i.target = cmp.Or(asked, render.EarlierTarget(i.dir, c.Name), render.TargetFor(c.Observed.Site))
	if i.target.Dir != nil {
		i.dir = cmp.Or(i.target.Dir(c.Fleet), i.dir)
	}
	return i
}

// flags are those of render.
func (i installer) flags() []string {
	if i.target == render.Targets[0] {
		return []string{"--out", i.dir}
	}
	return []string{"--target", i.target.Name, "--out", i.dir}
}

// step returns a command, or a comment where a person and a controller take the step.
func (i installer) step(narrow bool) string {
	return i.target.Step(filepath.Join(i.dir, i.cluster), narrow)
}

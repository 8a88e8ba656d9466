package cli

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/render"
)

// renderedDir is where the commands that a plan prints put their files.
const renderedDir = "rendered"

// installTargets are those that install the charts.
var installTargets = []string{string(render.TargetHelm), string(render.TargetArgoCD), string(render.TargetFlux), string(render.TargetACM)}

func checkTarget(target render.Target, valid []string) error {
	if !slices.Contains(valid, string(target)) {
		return fmt.Errorf("--target must be one of %s, and is %q", strings.Join(valid, ", "), target)
	}
	return nil
}

// An installer is the way in which a cluster's rendered files reach it.
type installer struct {
	target       render.Target
	dir, cluster string
}

// installerOf takes the target that was asked for, else that of an earlier
// render, else that of the operator's owner.
func installerOf(c *engine.Cluster, asked render.Target) installer {
	i := installer{dir: renderedDir, cluster: c.Name}
	if i.target = cmp.Or(asked, render.EarlierTarget(i.dir, c.Name), render.TargetFor(c.Observed.Site)); i.target == render.TargetArgoCD {
		i.dir = cmp.Or(c.Fleet.Spec.ArgoCD.Path, i.dir)
	}
	return i
}

// flags are those of render.
func (i installer) flags() []string {
	if i.target == render.TargetHelm {
		return []string{"--out", i.dir}
	}
	return []string{"--target", string(i.target), "--out", i.dir}
}

// step returns a command, or a comment where a person and a controller take the step.
func (i installer) step(narrow bool) string {
	folder := filepath.Join(i.dir, i.cluster)
	switch i.target {
	case render.TargetArgoCD:
		how := "in the order of their waves"
		if narrow {
			how += ", with prune"
		}
		return fmt.Sprintf("# Commit %q, give Argo CD its %s, and sync them %s.", folder, render.ApplicationsFile, how)
	case render.TargetFlux:
		return fmt.Sprintf("# Commit %q, and wait until Flux has applied it and upgraded its HelmReleases.", folder)
	case render.TargetACM:
		return fmt.Sprintf("# Apply %q on the hub, wait until its Policies are compliant, and sync the DRA driver's Application if it has one.", folder)
	}
	return shellLine("sh", filepath.Join(folder, render.InstallFile))
}

package deployed

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/trust/fence"
)

// A controller is how the tool of a render target writes to a cluster.
type controller struct {
	// installation reads from a rendered folder how a release is installed.
	installation func(*render.Folder, *fleet.Release) (installation, error)
	// files are those of the folder that the actor applies, besides the manifests.
	files []string
	// allowances are what the actor needs for them.
	allowances []fence.Allowance
	// keepsRecords is set if Helm installs, and not only renders.
	keepsRecords bool
	// appliesNamespace is set if Helm writes a release's namespace, even where it exists.
	appliesNamespace bool
	// hasAccounts is set if each release names the account that installs it.
	hasAccounts    bool
	reconcilesRBAC bool
}

// An installation is what a target gives Helm for one release. A post-render patch is no part
// of it: a render has only those of a DeviceClass's content, which a fence does not restrict.
type installation struct {
	values *values.Value
	crds   bool
	// account installs the release, and is in its namespace.
	account string
}

var controllers = map[*render.Target]controller{
	render.Helm: {
		installation: byScript, keepsRecords: true, appliesNamespace: true,
		allowances: []fence.Allowance{fence.NewNamespaces(), fence.Preflight()},
	},
	render.ArgoCD: {installation: byApplication, reconcilesRBAC: true},
	render.Flux: {
		installation: byHelmRelease, keepsRecords: true, hasAccounts: true,
		files: []string{render.NamespacesFile, render.ReleasesFile}, allowances: []fence.Allowance{fence.NewNamespaces()},
	},
}

// CheckTarget says why a target can have no fence, or returns nil.
func CheckTarget(target *render.Target) error {
	if _, known := controllers[target]; known {
		return nil
	}
	if target == render.ACM {
		return errors.New("the target acm has no account to restrict: ACM's policy controller and OLM write with their own rights, and install no chart. " +
			"Review the Policies on the hub. For the DRA driver's Application alone, give chart fence what helm template prints")
	}
	return fmt.Errorf("the target %s installs no chart, so it has nothing to restrict", target.Name)
}

func byScript(_ *render.Folder, r *fleet.Release) (installation, error) {
	return installation{values: r.Values, crds: true}, nil
}

func byApplication(folder *render.Folder, r *fleet.Release) (installation, error) {
	application, err := find(folder, render.ApplicationsFile, func(o *values.Value) bool { return o.At("spec.source.chart").Text() == r.Name })
	if err != nil {
		return installation{}, err
	}
	helm := application.At("spec.source.helm")
	text := helm.Get("values")
	tree, err := values.ParseYAML(text.Pos(), []byte(text.Text()))
	return installation{values: tree, crds: helm.Get("skipCrds").Text() != "true"}, err
}

// byHelmRelease takes the fleet's own values, in which a reference to a Secret stands for what Flux reads from it.
func byHelmRelease(folder *render.Folder, r *fleet.Release) (installation, error) {
	release, err := find(folder, render.ReleasesFile, func(o *values.Value) bool { return o.At("spec.chart.spec.chart").Text() == r.Name })
	return installation{
		values: r.Values, crds: release.At("spec.install.crds").Text() != "Skip", account: release.At("spec.serviceAccountName").Text(),
	}, err
}

func objectsOf(folder *render.Folder, file string) ([]*values.Value, error) {
	return fence.Parse(file, bytes.NewReader(folder.File(file)))
}

func find(folder *render.Folder, file string, wanted func(*values.Value) bool) (*values.Value, error) {
	objects, err := objectsOf(folder, file)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(objects, wanted)
	if i < 0 {
		return nil, fmt.Errorf("the rendered %s lacks a release", file)
	}
	return objects[i], nil
}

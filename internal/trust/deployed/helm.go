// Package deployed works out the objects that a render target gives a cluster, by running Helm on
// the charts' archives, and makes the fence for them.
package deployed

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"gpufleet.dev/gpufleet/allocpolicy"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/trust/fence"
)

// ErrNoHelm is the error where the program helm cannot be found.
var ErrNoHelm = errors.New("the program helm is needed to render the charts, and is not in PATH; install Helm 3 or 4")

// assumedKubernetes is the version that a chart sees where no cluster is given: the first with DRA's v1.
const assumedKubernetes = "v1.34.0"

// Template returns the objects of a release, with its hooks and CRDs. One that states no namespace is in the release's.
// observed may be nil. Every position is that of the release's version in the fleet.
func Template(ctx context.Context, archive string, r *fleet.Release, observed *site.Site) ([]*values.Value, error) {
	return template(ctx, archive, r, installation{values: r.Values, crds: true}, observed)
}

func template(ctx context.Context, archive string, r *fleet.Release, how installation, observed *site.Site) ([]*values.Value, error) {
	// Helm takes a relative path that it does not find for a chart in a repository.
	path, err := filepath.Abs(archive)
	if err != nil {
		return nil, err
	}
	args := []string{"template", r.Release, path, "--namespace", r.Namespace, "--values", "-", "--skip-tests"}
	if how.crds {
		args = append(args, "--include-crds")
	}
	var stdout, stderr bytes.Buffer
	helm := exec.CommandContext(ctx, "helm", append(args, capabilities(r, observed)...)...)
	// The values may have credentials, so they reach neither the arguments nor a file.
	secret.Learn(how.values)
	helm.Stdin = bytes.NewReader(how.values.YAML())
	helm.Stdout = &stdout
	helm.Stderr = &stderr
	err = helm.Run()
	if errors.Is(err, exec.ErrNotFound) {
		return nil, ErrNoHelm
	}
	if err != nil {
		said, _, _ := strings.Cut(stderr.String(), "\nUse --debug")
		return nil, fmt.Errorf("helm cannot render %s with the fleet's values: %s", archive, cmp.Or(secret.Hide(strings.TrimSpace(said)), err.Error()))
	}
	objects, err := fence.Parse("helm template "+r.Release, &stdout)
	for i, object := range objects {
		objects[i] = object.MovedTo(r.Version.Pos)
	}
	return objects, err
}

// capabilities returns the flags that tell a chart what it would learn from the cluster.
func capabilities(r *fleet.Release, observed *site.Site) []string {
	version := assumedKubernetes
	if observed != nil {
		version = cmp.Or(observed.Cluster.Version, version)
	}
	flags := []string{"--kube-version", version, "--api-versions", "resource.k8s.io/v1", "--api-versions", "resource.k8s.io/v1/DeviceClass"}
	if r.Component == allocpolicy.ComponentGPUOperatorOCP || r.Component == allocpolicy.ComponentDRADriverOCP {
		flags = append(flags, "--api-versions", "security.openshift.io/v1", "--api-versions", "security.openshift.io/v1/SecurityContextConstraints")
	}
	return flags
}

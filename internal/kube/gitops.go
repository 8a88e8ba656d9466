package kube

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

var releaseKinds = []Kind{
	KindOf("Application", schema.GroupVersion{Group: "argoproj.io", Version: "v1alpha1"}, "applications"),
	KindOf(kindHelmRelease, schema.GroupVersion{Group: "helm.toolkit.fluxcd.io", Version: "v2"}, "helmreleases"),
}

// ReadReleases returns the Applications and HelmReleases that install NVIDIA's charts into this very cluster.
// It skips a kind that the cluster lacks, or that the user may not list.
func (c *Cluster) ReadReleases(ctx context.Context) ([]runtime.Object, error) {
	var releases []runtime.Object
	for _, k := range releaseKinds {
		objects, _, err := c.list(ctx, k, func(o runtime.Object) runtime.Object { return o })
		if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("context %s: listing %s: %w", c.name, k.Resource, err)
		}
		for _, object := range objects {
			doc, err := values.From(diag.Pos{}, object)
			if err != nil {
				return nil, err
			}
			release, err := FromDump(doc, k.Name)
			if err != nil {
				return nil, err
			}
			if release != nil && installsHere(doc.Get("spec")) {
				releases = append(releases, release)
			}
		}
	}
	return releases, nil
}

// installsHere is false for the spec of an object with which a hub installs into another cluster.
func installsHere(spec *values.Value) bool {
	to := spec.Get("destination")
	if to == nil {
		return spec.Get("kubeConfig") == nil
	}
	return to.Get("name").Text() == "in-cluster" || strings.HasPrefix(to.Get("server").Text(), "https://kubernetes.default.svc")
}

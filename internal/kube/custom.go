package kube

import (
	"context"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/progress"
)

// listedCustomKinds are those of manifest.CustomKinds that a cluster can have.
var listedCustomKinds = only(manifest.CustomKinds, func(k *site.CustomKind) bool { return k.Resource != "" })

// readCustomKinds lists the listedCustomKinds. Most clusters have few of them, so it first asks which API groups there are.
func (c *Cluster) readCustomKinds(ctx context.Context, task *progress.Task) ([]kindRead, error) {
	var served metav1.APIGroupList
	if err := c.getJSON(ctx, &served, "apis"); err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("listing the API groups: %w", err)
	}
	versions := map[string][]string{}
	for _, group := range served.Groups {
		for _, v := range group.Versions {
			versions[group.Name] = append(versions[group.Name], v.Version)
		}
	}
	var reads []kindRead
	for _, k := range listedCustomKinds {
		read, err := c.readCustomKind(ctx, k, versions[k.Group], task)
		if err != nil {
			return nil, err
		}
		reads = append(reads, read)
	}
	return reads, nil
}

// readCustomKind tries the versions of a kind's group, since each kind may have only some of them.
func (c *Cluster) readCustomKind(ctx context.Context, k *site.CustomKind, served []string, task *progress.Task) (kindRead, error) {
	known := only(k.Versions, func(v string) bool { return slices.Contains(served, v) })
	others := only(served, func(v string) bool { return !slices.Contains(k.Versions, v) })
	read := kindRead{kind: k.Name()}
	for _, version := range slices.Concat(known, others) {
		gv := schema.GroupVersion{Group: k.Group, Version: version}
		objects, _, err := c.list(ctx, KindOf(k.Kind, gv, k.Resource), func(o runtime.Object) runtime.Object {
			task.Add(1)
			o.GetObjectKind().SetGroupVersionKind(gv.WithKind(k.Kind))
			return trim(o)
		})
		switch {
		case apierrors.IsNotFound(err):
			continue
		case ctx.Err() != nil:
			return read, ctx.Err()
		case err != nil: // Also a conversion webhook that is down, which must not stop a command that needs no such object.
			read.unknown = err.Error()
		case slices.Contains(others, version) && len(objects) > 0:
			read.unknown = fmt.Sprintf("the server has %s, and gpufleet reads %s", gv, k.Versions[0])
		default:
			read.objects = objects
		}
		break
	}
	return read, nil
}

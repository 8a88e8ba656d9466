package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/version"

	"gpufleet.dev/gpufleet/internal/text/progress"
)

// An Inventory is the objects of a cluster that matter to its GPUs. It contains no Secret, and no workload's
// environment, command or arguments.
type Inventory struct {
	// Source is the name of the kubeconfig context.
	Source string
	// Version is the API server's version.
	Version string
	// Objects are Go types for built-in kinds, and *unstructured.Unstructured for custom resources. Each has its kind
	// set. Pods share memory with one another, and those that are rollout.Ignorable are left out, but for the GPU stack's.
	Objects []runtime.Object
	// Kinds were listed completely, so an object of these kinds that is not in Objects does not exist. For ConfigMaps,
	// that is true only of those that the GPU stack names.
	Kinds []string
	// Warnings say why a kind is not among Kinds.
	Warnings []string
}

// A kindRead is the result of reading one kind.
type kindRead struct {
	kind    string
	objects []runtime.Object
	// unknown says why the kind could not be listed completely, or is empty.
	unknown string
	omitted omittedPods
}

// Read returns the cluster's Inventory. The order of its objects is deterministic.
func (c *Cluster) Read(ctx context.Context) (*Inventory, error) {
	inventory, err := c.read(ctx)
	if err != nil {
		return nil, fmt.Errorf("context %s: %w", c.name, err)
	}
	return inventory, nil
}

func (c *Cluster) read(ctx context.Context) (*Inventory, error) {
	serverVersion, err := c.version(ctx)
	if err != nil {
		return nil, err
	}
	// Progress is shown only after the first reply, as a credential plugin may prompt for a password.
	task := progress.BeginCounted(ctx, "reading the cluster "+c.name, progress.Amount{Unit: "objects"})
	defer task.End()
	reads := make([]kindRead, len(inventoryKinds))
	group, groupCtx := errgroup.WithContext(ctx)
	for i, k := range inventoryKinds {
		group.Go(func() (err error) {
			reads[i], err = c.readKind(groupCtx, k, task)
			return err
		})
	}
	var fenced kindRead
	group.Go(func() (err error) {
		fenced, err = c.readKind(groupCtx, fences, task)
		return err
	})
	var custom []kindRead
	group.Go(func() (err error) {
		custom, err = c.readCustomKinds(groupCtx, task)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	reads = append(reads, custom...)
	if fenced.unknown == "" {
		reads = append(reads, fenced)
	}
	inventory := &Inventory{Source: c.name, Version: serverVersion}
	for _, r := range reads {
		inventory.add(r)
		r.omitted.annotate(inventory.Objects)
	}
	c.addKueueSettings(ctx, inventory)
	configMaps, err := c.readConfigMaps(ctx, inventory)
	inventory.add(configMaps)
	return inventory, err
}

func (in *Inventory) add(r kindRead) {
	in.Objects = append(in.Objects, r.objects...)
	if r.unknown == "" {
		in.Kinds = append(in.Kinds, r.kind)
	} else {
		in.Warnings = append(in.Warnings, fmt.Sprintf("%s is unknown: %s", r.kind, r.unknown))
	}
}

func (c *Cluster) readKind(ctx context.Context, k Kind, task *progress.Task) (kindRead, error) {
	var omitted omittedPods
	objects, _, err := c.list(ctx, k, func(o runtime.Object) runtime.Object {
		task.Add(1)
		o.GetObjectKind().SetGroupVersionKind(k.GroupVersion().WithKind(k.Name))
		o = trim(o)
		omitted.count(o)
		return o
	})
	r := kindRead{kind: k.Name, objects: objects, omitted: omitted}
	switch {
	case apierrors.IsForbidden(err), apierrors.IsNotFound(err):
		r.unknown = c.whyUnknown(ctx, k, err)
	case err != nil:
		return r, fmt.Errorf("listing %s: %w", k.Resource, err)
	}
	return r, nil
}

// whyUnknown explains a refused list. It returns "" if the cluster does not have the kind at all. The server checks
// access first, so it may answer Forbidden for such a kind too.
func (c *Cluster) whyUnknown(ctx context.Context, k Kind, refusal error) string {
	if k.Group == "" {
		return refusal.Error()
	}
	var group metav1.APIGroup
	err := c.getJSON(ctx, &group, "apis", k.Group)
	switch {
	case apierrors.IsNotFound(err):
		return ""
	case err != nil || apierrors.IsForbidden(refusal):
		return refusal.Error()
	case k.Group == nvidiaGroup: // Its kinds each have one version, and older operators have fewer kinds.
		return ""
	case slices.ContainsFunc(group.Versions, func(v metav1.GroupVersionForDiscovery) bool { return v.Version == k.Version }):
		return ""
	}
	return fmt.Sprintf("the server has %s, and gpufleet reads %s", group.PreferredVersion.GroupVersion, k.GroupVersion())
}

func (c *Cluster) version(ctx context.Context) (string, error) {
	var info version.Info
	if err := c.getJSON(ctx, &info, "version"); err != nil {
		return "", fmt.Errorf("reaching the API server: %w", err)
	}
	return info.GitVersion, nil
}

// RequestTimeout bounds each request that is neither a list nor a watch.
const RequestTimeout = 30 * time.Second

func (c *Cluster) getJSON(ctx context.Context, into any, path ...string) error {
	return Retry(func() error {
		body, err := c.Core().Get().AbsPath(path...).SetHeader("Accept", runtime.ContentTypeJSON).Timeout(RequestTimeout).DoRaw(unlogged(ctx))
		if err != nil {
			return err
		}
		return json.Unmarshal(body, into)
	})
}

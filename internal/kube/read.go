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

// An Inventory is what a cluster holds that bears on its GPUs. It has no
// Secret, and no environment, command or arguments of any workload.
type Inventory struct {
	// Source is the name of the kubeconfig context.
	Source string
	// Version is that of the API server.
	Version string
	// Objects are Go types for the kinds of Kubernetes itself, and
	// *unstructured.Unstructured for custom resources. Each states its kind. Pods
	// share parts with one another, and none is a rollout.Bystander.
	Objects []runtime.Object
	// Kinds were read whole, so that what Objects lacks of them does not exist.
	// Of ConfigMaps that holds for those that the GPU stack names.
	Kinds []string
	// Warnings say why a kind is not among Kinds.
	Warnings []string
}

// A kindRead is the part of an Inventory that one kind gives.
type kindRead struct {
	kind    string
	objects []runtime.Object
	// unknown says why the kind could not be read whole.
	unknown string
}

// Read takes an Inventory. The same cluster gives the same order.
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
	// Not before the first answer, as a credential plugin may ask for a password.
	task := progress.BeginCounted(ctx, "reading the cluster "+c.name, progress.Amount{Unit: "objects"})
	defer task.End()
	measured := make([]kindRead, len(inventoryKinds))
	group, groupCtx := errgroup.WithContext(ctx)
	for i, k := range inventoryKinds {
		group.Go(func() (err error) {
			measured[i], err = c.readKind(groupCtx, k, task)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	inventory := &Inventory{Source: c.name, Version: serverVersion}
	for _, r := range measured {
		inventory.add(r)
	}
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
	objects, _, err := c.list(ctx, k, func(o runtime.Object) runtime.Object {
		task.Add(1)
		o.GetObjectKind().SetGroupVersionKind(k.GroupVersion().WithKind(k.Name))
		return trim(o)
	})
	r := kindRead{kind: k.Name, objects: objects}
	switch {
	case apierrors.IsForbidden(err), apierrors.IsNotFound(err):
		r.unknown = c.whyUnknown(ctx, k, err)
	case err != nil:
		return r, fmt.Errorf("listing %s: %w", k.Resource, err)
	}
	return r, nil
}

// whyUnknown returns "" for a kind that the cluster does not have, whether the
// server said so or, as it checks access first, forbade the list.
func (c *Cluster) whyUnknown(ctx context.Context, k Kind, refusal error) string {
	if k.Group == "" {
		return refusal.Error()
	}
	var group metav1.APIGroup
	switch err := c.getJSON(ctx, &group, "apis", k.Group); {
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
	return Patiently(func() error {
		body, err := c.Core().Get().AbsPath(path...).SetHeader("Accept", runtime.ContentTypeJSON).Timeout(RequestTimeout).DoRaw(unlogged(ctx))
		if err != nil {
			return err
		}
		return json.Unmarshal(body, into)
	})
}

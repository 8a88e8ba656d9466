package deployed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/analysis"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/trust/fence"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// A Request is for the fence of one cluster of a fleet.
type Request struct {
	Cluster *analysis.Result
	// Folder is the cluster's render.
	Folder   *render.Folder
	Archives Archives
	// Settings are the fleet's, with any that the user overrides.
	Settings fleet.Fence
}

// Fence returns the fence under which the folder's target can install it.
func Fence(ctx context.Context, req Request) (*fence.Fence, error) {
	target := req.Folder.Target
	if err := CheckTarget(target); err != nil {
		return nil, err
	}
	b := &builder{Request: req, controller: controllers[target], out: req.Cluster.Widened}
	if len(b.out.Releases) == 0 {
		return nil, fmt.Errorf("cluster %s has no pools, so no chart is installed", b.out.Cluster)
	}
	b.scope = req.Cluster.Fleet.FenceScope(b.out, &req.Settings)
	b.scope.Target = target.Name
	if err := b.addFolder(); err != nil {
		return nil, err
	}
	for _, r := range b.out.Releases {
		if err := b.addRelease(ctx, r); err != nil {
			return nil, err
		}
	}
	return fence.New(fence.Options{
		Name: cmp.Or(req.Settings.Name, fleet.DefaultFenceName), TrackingLabels: req.Settings.TrackingLabels,
		ReconcilesRBAC: b.reconcilesRBAC, Scope: b.scope,
	}, b.parts...)
}

type builder struct {
	Request
	controller
	out   *fleet.Output
	scope *site.FenceScope
	// actor syncs the folder. It is zero if only the releases' accounts are restricted.
	actor fence.Actor
	parts []fence.Part
}

// addFolder adds what the actor applies from the folder. It names no class, quota or
// quota's namespace, so that the fence stays the same when those change.
func (b *builder) addFolder() (err error) {
	if b.Settings.Actor == "" && b.hasAccounts {
		return nil
	}
	if b.Settings.Actor == "" {
		return errors.New("--actor or gpu.fence.actor must name the service account that installs the charts")
	}
	b.actor, err = fence.ParseActor(b.Settings.Actor)
	if err != nil {
		return err
	}
	part := fence.Part{Actor: b.actor, Documents: slices.Clone(b.out.Prerequisites), Allowances: append(slices.Clone(b.allowances), fence.Quotas())}
	if b.out.Release(site.DRAChart) != nil {
		part.Allowances = append(part.Allowances, fence.Classes())
	}
	for _, file := range b.files {
		objects, err := objectsOf(b.Folder, file)
		if err != nil {
			return err
		}
		part.Documents = append(part.Documents, slices.DeleteFunc(objects, b.isQuotaNamespace)...)
	}
	// Before v24.6.0 the MIG configs are among the manifests.
	part.Documents = append(part.Documents, b.out.ConfigMaps()...)
	ofController, err := b.Cluster.Fleet.ControllerObjects(nil)
	if err != nil {
		return err
	}
	part.Documents = append(part.Documents, ofController...)
	b.parts = append(b.parts, part)
	return nil
}

func (b *builder) isQuotaNamespace(o *values.Value) bool {
	ofChart := slices.ContainsFunc(b.out.Releases, func(r *fleet.Release) bool { return r.Namespace == o.At("metadata.name").Text() })
	return o.Get("kind").Text() == "Namespace" && !ofChart
}

func (b *builder) addRelease(ctx context.Context, r *fleet.Release) error {
	how, err := b.installation(b.Folder, r)
	if err != nil {
		return err
	}
	part := fence.Part{Actor: b.actor, Namespace: r.Namespace}
	if b.hasAccounts {
		if how.account == "" {
			return errors.New("without gpu.flux.serviceAccountName, Flux installs the charts with its own rights, which no fence restricts; set it")
		}
		part.Actor = fence.Actor{Namespace: r.Namespace, Name: how.account}
		part.CreateActor = true
	}
	if err := checkKnown(r); err != nil {
		return err
	}
	archive, digest, err := b.Archives.Find(b.Cluster.Fleet, r)
	if err != nil {
		return err
	}
	b.scope.Archives[r.Chart] = digest
	var observed *site.Site
	if b.Cluster.Observed != nil {
		observed = b.Cluster.Observed.Site
	}
	part.Documents, err = template(ctx, archive, r, how, observed)
	if err != nil {
		return err
	}
	if r.Chart == site.OperatorChart {
		part.Documents = append(part.Documents, b.out.ConfigMaps()...)
	}
	if b.appliesNamespace {
		namespace := values.MustParse("{apiVersion: v1, kind: Namespace}")
		part.Documents = append(part.Documents, namespace.With([]string{"metadata", "name"}, values.NewString(r.Version.Pos, r.Namespace)))
	}
	if b.keepsRecords {
		part.HelmRelease = r.Release
	}
	b.parts = append(b.parts, part)
	return nil
}

// checkKnown refuses a release whose objects or rights depend on a Secret, which only the cluster has.
func checkKnown(r *fleet.Release) error {
	for _, ref := range r.SecretRefs() {
		path := ref.Path.String()
		for _, group := range nvidia.ObjectGroups(r.Chart) {
			decides := slices.ContainsFunc(slices.Concat(group.Switches, group.Settings), func(p string) bool {
				return path == p || strings.HasPrefix(path, p+".")
			})
			if decides {
				return diag.Errorf(ref.Pos, "%s decides which objects or rights %s has, so it cannot come from a Secret; write its value", path, r.Component)
			}
		}
	}
	return nil
}

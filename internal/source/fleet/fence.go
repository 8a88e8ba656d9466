package fleet

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// Fence declares that the cluster has the admission policies of chart fence.
type Fence struct {
	values.Source
	Actor          string   `json:"actor" jsonschema:"The service account that syncs the rendered folder, as NAMESPACE/NAME. Under Flux it is the Kustomization's"`
	Name           string   `json:"name" jsonschema:"The name of the policies and grants"`
	TrackingLabels []string `json:"trackingLabels" jsonschema:"More labels that the controller adds to what it syncs, such as Argo CD's application.instanceLabelKey"`
}

// DefaultFenceName is the name of a fence that is given none.
const DefaultFenceName = "gpufleet-fence"

// Subjects of a FenceScope's Needs. NeedChartOf is followed by a component.
const (
	NeedFenceName   = "gpu.fence.name"
	NeedFenceActor  = "gpu.fence.actor"
	NeedFluxAccount = "gpu.flux.serviceAccountName"
	NeedChartOf     = "the chart of "
)

// FenceName returns the name of the fence that the fleet declares, or "" if it declares none.
func (c *Cluster) FenceName() string {
	if c.Spec.Fence == nil {
		return ""
	}
	return cmp.Or(c.Spec.Fence.Name, DefaultFenceName)
}

func (c *Cluster) validateFence(f *Fence) {
	if f == nil {
		return
	}
	if f.Name != "" {
		c.validateName(f.Pos("name"), "the name", f.Name, validation.IsDNS1123Label)
	}
	namespace, name, _ := strings.Cut(f.Actor, "/")
	if f.Actor != "" && len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0 {
		c.problem(f.Pos("actor"), "gpu.fence.actor must be a service account, as NAMESPACE/NAME, and is %q", f.Actor)
	}
	for _, key := range f.TrackingLabels {
		c.validateName(f.Pos("trackingLabels"), "the label", key, validation.IsQualifiedName)
		if strings.Contains(key, "aggregate-to") {
			c.problem(f.Pos("trackingLabels"), "the label %s would let the actor add a role's rules to another role; remove it", key)
		}
	}
}

// FenceScope returns what a fence for one of the cluster's outputs depends on. settings is nil if nothing says who the actor is.
// It leaves out what every fence from a fleet allows: gpufleet's DeviceClasses and quotas.
func (c *Cluster) FenceScope(out *Output, settings *Fence) *site.FenceScope {
	scope := &site.FenceScope{Needs: map[string]string{}, Archives: map[site.Chart]string{}}
	needs := scope.Needs
	if settings != nil {
		needs[NeedFenceName] = cmp.Or(settings.Name, DefaultFenceName)
		if settings.Actor != "" {
			needs[NeedFenceActor] = settings.Actor
		}
		for _, key := range settings.TrackingLabels {
			needs["the tracking label "+key] = "true"
		}
	}
	if account := c.Spec.Flux.ServiceAccountName; account != "" {
		needs[NeedFluxAccount] = account
	}
	if c.RendersController() {
		needs["gpu.controller"] = c.controllerNeed()
	}
	for _, r := range out.Releases {
		needs[NeedChartOf+r.Component] = r.chartText()
		needs["the release of "+r.Component] = r.Namespace + "/" + r.Release
		addValueNeeds(needs, r)
		if digest := c.ArchiveDigest(r); digest != "" {
			scope.Archives[r.Chart] = digest
		}
	}
	for _, o := range slices.Concat(out.Prerequisites, out.ConfigMaps()) {
		needs[o.Get("kind").Text()+" "+o.At("metadata.namespace").Text()+"/"+o.At("metadata.name").Text()] = "true"
	}
	return scope
}

func (r *Release) chartText() string {
	if r.Derived && r.DerivedVersion == "" {
		return r.Version.Value + " (derived)"
	}
	return r.ChartVersion()
}

// ArchiveDigest returns the SHA-256 that the fleet gives for the archive which a release installs, or "".
func (c *Cluster) ArchiveDigest(r *Release) string {
	component := c.component(r.Component)
	digest := component.SHA256
	if r.Derived {
		digest = component.Derived.SHA256
	}
	return strings.TrimPrefix(digest, "sha256:")
}

// ConfigMaps returns, without data, the ConfigMaps for plugin configs and MIG configs that the output has or that a change of pools can add.
func (o *Output) ConfigMaps() []*values.Value {
	r := o.Release(site.OperatorChart)
	if r == nil {
		return nil
	}
	names := []string{"gpufleet-plugin-config", "gpufleet-mig-config"}
	for _, path := range []string{pluginConfigPath, migConfigPath} {
		if config := r.Intended.At(path); config.Get("create").Text() == "true" && config.Get("name").Text() != "" {
			names = append(names, config.Get("name").Text())
		}
	}
	var objects []*values.Value
	for _, name := range names {
		objects = append(objects, object(r.Version.Pos, "v1", site.KindConfigMap, r.Namespace, name, nil))
	}
	return objects
}

// addValueNeeds adds the values that decide which objects and rights a release has.
func addValueNeeds(needs map[string]string, r *Release) {
	defaults := r.Upstream().Defaults()
	merged := values.Merge(defaults, r.Values)
	isOff := func(path string) bool {
		return slices.Contains([]string{"", "false"}, merged.At(path).Text())
	}
	// They decide whether such a derived operator may write any pod.
	if r.DerivedVersion != "" && r.Upstream().DriverWritesPods {
		for _, path := range []string{"driver.enabled", "sandboxWorkloads.enabled"} {
			needs[path+" of "+r.Component] = merged.At(path).Text()
		}
	}
	for _, group := range nvidia.ObjectGroups(r.Chart) {
		if slices.ContainsFunc(group.Switches, isOff) {
			continue
		}
		if len(group.Switches) > 0 {
			needs[strings.Join(group.Switches, " with ")+" of "+r.Component] = "true"
		}
		for _, path := range group.Settings {
			subject := path + " of " + r.Component
			needs[subject] = ""
			if v := merged.At(path); !values.Equal(v, defaults.At(path)) {
				needs[subject] = settingText(path, v)
			}
		}
	}
}

// settingText returns a text that changes when a setting does, and that shows no credential.
func settingText(path string, v *values.Value) string {
	if on, isBool := v.Bool(); isBool {
		return strconv.FormatBool(on)
	}
	if path == nvidia.ExtraObjects {
		v = identities(v)
	}
	clean, _ := secret.Remove(v)
	sum := sha256.Sum256(appendCanonical(nil, clean))
	return hex.EncodeToString(sum[:8])
}

// identities reduces a list of manifests to what a fence looks at: all of an RBAC object or a template, and the name of any other.
func identities(manifests *values.Value) *values.Value {
	items := slices.Clone(manifests.Items())
	for i, item := range items {
		if item.Kind() == values.Map && !strings.HasPrefix(item.Get("apiVersion").Text(), rbacv1.GroupName) {
			items[i] = values.NewStrings(item.Pos(), []string{
				item.Get("apiVersion").Text(), item.Get("kind").Text(), item.At("metadata.namespace").Text(), item.At("metadata.name").Text(),
			})
		}
	}
	return values.NewList(manifests.Pos(), items...)
}

// recordFenceScope adds the scope to the Pools document of a fleet that declares a fence, so that a later render can be compared with this one.
func (c *Cluster) recordFenceScope(out *Output) {
	if c.Spec.Fence != nil {
		out.Pools = out.Pools.With([]string{"fence"}, mustTree(c.Spec.Fence.Pos(), c.FenceScope(out, c.Spec.Fence).Compact()))
	}
}

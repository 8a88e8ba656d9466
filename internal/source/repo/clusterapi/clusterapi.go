// Package clusterapi reads Cluster API's add-ons: HelmChartProxies, as the Helm provider's
// internal/value_substitutions.go fills them in, and the manifests of ClusterResourceSets.
package clusterapi

import (
	"cmp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/source/repo/gotemplate"
	"gpufleet.dev/gpufleet/internal/text/values"
)

const (
	group       = "cluster.x-k8s.io"
	addonsGroup = "addons." + group
	resourceSet = "ClusterResourceSet"
)

// Reader deploys add-ons to the clusters that they select. Those of a dump are not for the cluster that was dumped, and are left out.
var Reader = repo.Reader{
	Tool: "Cluster API",
	Controllers: []repo.Controller{
		{Group: addonsGroup, Kind: "HelmChartProxy", Reconcile: installChart},
		{Group: addonsGroup, Kind: resourceSet, Reconcile: applyResources},
	},
	Links: links,
}

func links(r *repo.Repo, path string) repo.Links {
	var found repo.Links
	for _, object := range r.Objects(path) {
		found.Uses = append(found.Uses, resourcesOf(object)...)
	}
	return found
}

func resourcesOf(object *values.Value) []repo.Ref {
	set := repo.RefOf(object)
	if set.Kind != resourceSet {
		return nil
	}
	var refs []repo.Ref
	for _, entry := range object.At("spec.resources").Items() {
		refs = append(refs, repo.Ref{Kind: entry.Get("kind").Text(), Namespace: set.Namespace, Name: entry.Get("name").Text()})
	}
	return refs
}

func applyResources(d *repo.Deployment, set *values.Value) {
	if d.Live {
		return
	}
	var objects []*values.Value
	for _, ref := range resourcesOf(set) {
		for _, f := range repo.Data(d.Find(ref)).Fields() {
			if repo.IsAboutNVIDIA(f.Value) {
				documents, err := f.Value.Documents()
				d.Fail(err)
				objects = append(objects, documents...)
			}
		}
	}
	if len(objects) == 0 {
		return
	}
	for _, c := range selected(d, set) {
		d.To(c.name).Apply(objects...)
	}
}

func installChart(d *repo.Deployment, proxy *values.Value) {
	spec := proxy.Get("spec")
	name := spec.Get("chartName")
	chart, named := helm.ChartNamed(name.Text())
	if d.Live || !named && !repo.IsAboutNVIDIA(spec) {
		return
	}
	engine := gotemplate.New(gotemplate.Options{NoValue: "<no value>"})
	for _, c := range selected(d, proxy) {
		r := &helm.Release{Object: repo.RefOf(proxy).String(), Home: repo.RefOf(proxy).Namespace}
		r.Chart = chart
		r.Pos = spec.Locate("chartName")
		r.Repository = helm.TextFact(spec, "repoURL")
		r.Install = site.Install{Release: spec.Get("releaseName").Text(), Namespace: cmp.Or(spec.Get("namespace").Text(), "default"), Version: helm.TextFact(spec, "version")}
		r.Version.Pos = spec.Get("version").Pos().Or(r.Pos)
		layer, err := valuesFor(engine, spec.Get("valuesTemplate"), c.templateData(d))
		if named {
			d.Fail(err)
		}
		r.Layers = []helm.Layer{layer}
		releases := helm.Recognise(r, !named && !name.IsPlaceholder())
		if len(releases) == 0 && name.IsPlaceholder() {
			d.To(c.name).Unread("", r.Pos, "the chart of %s is %s", r.Object, name.Text())
		}
		d.To(c.name).Install(releases...)
	}
}

func valuesFor(engine *gotemplate.Engine, text, data *values.Value) (helm.Layer, error) {
	if !strings.Contains(text.Text(), "{{") {
		return helm.FromText(text)
	}
	tree, err := engine.Values(gotemplate.Inline(text), data)
	if err != nil && !gotemplate.IsLimit(err) {
		return helm.Missing(text.Pos(), "valuesTemplate cannot be filled in: %v", err), nil
	}
	return helm.Inline(tree), err
}

// A cluster is a workload cluster. Its object has what is known of it.
type cluster struct {
	name   string
	object *values.Value
}

// selected returns the Clusters that an add-on selects. Where the input names none, one cluster stands for all that it may select.
func selected(d *repo.Deployment, addon *values.Value) []cluster {
	written := addon.At("spec.clusterSelector")
	selector := repo.Selector(written)
	var clusters []cluster
	for _, object := range d.FindAll(group, "Cluster", repo.RefOf(addon).Namespace) {
		name := object.At("metadata.name")
		if name.IsPlaceholder() || !selector.Matches(repo.Labels(object.At("metadata.labels"))) {
			continue
		}
		c := cluster{name.Text(), object}
		if i := slices.IndexFunc(clusters, func(other cluster) bool { return other.name == c.name }); i < 0 {
			clusters = append(clusters, c)
		} else if !values.Equal(clusters[i].object, object) {
			clusters[i].object = values.Nest([]string{"metadata", "name"}, name)
		}
	}
	if len(clusters) > 0 {
		return clusters
	}
	name := "each cluster"
	if selector.String() != "" {
		name += " with " + selector.String()
	} else if !selector.Empty() {
		name += " of " + repo.RefOf(addon).String()
	}
	metadata := values.NewMap(addon.Pos(), values.F("labels", written.Get("matchLabels")), values.F("namespace", addon.At("metadata.namespace")))
	return []cluster{{name, values.Nest([]string{"metadata"}, metadata)}}
}

// templateData leaves open whatever the files do not show, since controllers add to these objects.
func (c cluster) templateData(d *repo.Deployment) *values.Value {
	referred := func(key string) *values.Value {
		ref := c.object.Get("spec", key)
		found := repo.RefOf(ref)
		found.Name = ref.Get("name").Text()
		found.Namespace = repo.RefOf(c.object).Namespace
		if apiGroup := ref.Get("apiGroup"); apiGroup != nil {
			found.Group = apiGroup.Text()
		}
		return d.Find(found)
	}
	return values.NewMap(c.object.Pos(),
		values.F("Cluster", gotemplate.Open(c.object, "a field of the Cluster")),
		values.F("ControlPlane", gotemplate.Open(referred("controlPlaneRef"), "a field of the control plane")),
		values.F("InfraCluster", gotemplate.Open(referred("infrastructureRef"), "a field of the infrastructure cluster")),
	)
}

// Package argocd reads Argo CD's Applications and ApplicationSets, as reposerver/repository/repository.go
// and the folder applicationset of argoproj/argo-cd v3.5.1 do.
package argocd

import (
	"cmp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

const (
	group = "argoproj.io"
	// InCluster is the cluster that Argo CD itself runs on, so it is another one for each Argo CD.
	InCluster       = "in-cluster"
	inClusterServer = "https://kubernetes.default.svc"
)

// Reader reads Applications and ApplicationSets.
var Reader = repo.Reader{
	Tool: "Argo CD",
	Controllers: []repo.Controller{
		{Group: group, Kind: "Application", Reconcile: reconcileApplication},
		{Group: group, Kind: "ApplicationSet", Reconcile: reconcileSet},
	},
	Links: links,
}

// An application is an Application that is being deployed to its destination.
type application struct {
	*repo.Deployment
	// home is the cluster of Argo CD itself.
	home            *repo.Deployment
	checkout        checkout
	object, spec    *values.Value
	name, namespace string
	sources         []*values.Value
}

func reconcileApplication(d *repo.Deployment, object *values.Value) {
	spec := object.Get("spec")
	a := &application{
		Deployment: d.To(clusterOf(d, spec.Get("destination"))), home: d, checkout: checkoutOf(d, object), object: object, spec: spec,
		name: repo.RefOf(object).Name, namespace: spec.At("destination.namespace").Text(), sources: sourcesOf(spec),
	}
	for _, source := range a.sources {
		a.noteUnsetRepository(source)
		a.deploy(source)
	}
}

// sourcesOf returns the sources of an Application. What a hydrator syncs is made from its dry source.
func sourcesOf(spec *values.Value) []*values.Value {
	if sources := spec.Get("sources"); sources.IsPlaceholder() {
		return []*values.Value{sources}
	} else if len(sources.Items()) > 0 {
		return sources.Items()
	}
	return []*values.Value{cmp.Or(spec.At("sourceHydrator.drySource"), spec.Get("source"))}
}

// clusterOf names a destination. An address is called by the name that its cluster's Secret gives it.
func clusterOf(d *repo.Deployment, destination *values.Value) string {
	name := destination.Get("name").Text()
	server := strings.TrimSuffix(destination.Get("server").Text(), "/")
	if name == InCluster || name == "" && (server == "" || strings.HasPrefix(server, inClusterServer)) {
		return cmp.Or(d.Cluster, InCluster)
	}
	for _, c := range registeredClusters(d) {
		address := strings.TrimSuffix(c.server.Text(), "/")
		if c.name.Text() == name && strings.HasPrefix(address, inClusterServer) {
			return cmp.Or(d.Cluster, InCluster)
		}
		if name == "" && address == server && !c.name.IsPlaceholder() {
			name = c.name.Text()
		}
	}
	name = cmp.Or(name, server)
	if what, isUnknown := strings.CutPrefix(name, "${"); isUnknown && strings.Index(what, "}") == len(what)-1 {
		return strings.TrimSuffix(what, "}")
	}
	return name
}

// apply sends objects to the destination. Where Argo CD manages itself, its objects replace those that it began with.
func (a *application) apply(objects []*values.Value) {
	isHome := a.Cluster == cmp.Or(a.home.Cluster, InCluster)
	for _, object := range repo.WithDefaultNamespace(objects, a.namespace) {
		if isHome && repo.RefOf(object).Group == group {
			a.home.Apply(object)
		} else {
			a.Apply(object)
		}
	}
}

func (a *application) noteUnsetRepository(source *values.Value) {
	settings := map[string]string{
		site.UnsetGitRepository:   "gpu.argocd.repository",
		site.UnsetChartRepository: "the component's derived.repository",
	}
	url := source.Get("repoURL")
	if setting, unset := settings[url.Text()]; unset {
		a.Unset(url.Pos(), "Application %s cannot sync from %s, which is a placeholder for %s", a.name, url.Text(), setting)
	}
}

func (a *application) autoSync() site.Fact[bool] {
	automated := a.spec.At("syncPolicy.automated")
	enabled, stated := automated.Get("enabled").Bool()
	fact := site.Given(automated.IsSet() && (enabled || !stated), "syncPolicy.automated", a.spec.Locate("syncPolicy", "automated"))
	if slices.ContainsFunc([]*values.Value{a.spec.Get("syncPolicy"), automated, automated.Get("enabled")}, (*values.Value).IsPlaceholder) {
		fact.Value = false
		fact.Known = false
	}
	return fact
}

// failure returns the message of an Application that cannot be rendered, or whose last sync failed and still matters.
func (a *application) failure() diag.Note {
	messageOf := func(v *values.Value) diag.Note {
		return diag.Note{Pos: v.Locate("message"), Message: v.Get("message").Text()}
	}
	status := a.object.Get("status")
	operation := status.Get("operationState")
	if slices.Contains([]string{"Failed", "Error"}, operation.Get("phase").Text()) && status.At("sync.status").Text() != "Synced" {
		return messageOf(operation)
	}
	for _, c := range status.Get("conditions").Items() {
		if slices.Contains([]string{"ComparisonError", "InvalidSpecError"}, c.Get("type").Text()) {
			return messageOf(c)
		}
	}
	return diag.Note{}
}

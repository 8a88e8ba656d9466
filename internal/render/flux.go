package render

import (
	"gpufleet.dev/gpufleet/internal/fleet"
	"gpufleet.dev/gpufleet/internal/manifest"
	"gpufleet.dev/gpufleet/internal/site"
	"gpufleet.dev/gpufleet/internal/values"
)

// The files that only the target flux has.
const (
	ReleasesFile      = "releases.yaml"
	KustomizationFile = "kustomization.yaml"
)

const (
	fluxInterval   = "1h"
	fluxAnnotation = "kustomize.toolkit.fluxcd.io/"
)

type helmRepositorySpec struct {
	Type     string `json:"type,omitempty"`
	URL      string `json:"url"`
	Interval string `json:"interval"`
}

type helmReleaseSpec struct {
	Interval    string      `json:"interval"`
	ReleaseName string      `json:"releaseName"`
	DependsOn   []reference `json:"dependsOn,omitempty"`
	Chart       struct {
		Spec struct {
			Chart     string    `json:"chart"`
			Version   string    `json:"version"`
			SourceRef reference `json:"sourceRef"`
		} `json:"spec"`
	} `json:"chart"`
	Install       helmAction    `json:"install"`
	Upgrade       helmAction    `json:"upgrade"`
	PostRenderers *values.Value `json:"postRenderers,omitempty"`
	Values        *values.Value `json:"values"`
}

type reference struct {
	Kind      string `json:"kind,omitempty"`
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
}

type helmAction struct {
	CRDs        string `json:"crds"`
	DisableWait bool   `json:"disableWait"`
}

type kustomization struct {
	APIVersion        string            `json:"apiVersion"`
	Kind              string            `json:"kind"`
	CommonAnnotations map[string]string `json:"commonAnnotations"`
	Resources         []string          `json:"resources"`
}

// Flux returns a folder that a Flux Kustomization can be pointed at.
func Flux(out *fleet.Output) *Folder {
	folder := &Folder{Cluster: out.Cluster, Target: TargetFlux, Kept: out.Kept}
	if len(out.Releases) == 0 {
		return folder
	}
	var namespaces, releases []*values.Value
	// Pruning a namespace would delete all that is in it.
	ofCharts, ofUsers := namespacesOf(out)
	for _, name := range ofCharts {
		namespaces = append(namespaces, namespace(metadata{Name: name, Labels: privileged(), Annotations: map[string]string{fluxAnnotation + "prune": "disabled"}}))
	}
	for _, name := range ofUsers {
		namespaces = append(namespaces, namespace(metadata{Name: name, Annotations: map[string]string{fluxAnnotation + "prune": "disabled", fluxAnnotation + "ssa": "IfNotPresent"}}))
	}
	var earlier []reference
	for _, r := range out.Releases {
		releases = append(releases, helmRepository(r), helmRelease(out, r, earlier))
		earlier = []reference{{Name: r.Release, Namespace: r.Namespace}}
	}
	folder.add(KustomizationFile, treeOf(kustomization{
		APIVersion: "kustomize.config.k8s.io/v1beta1", Kind: "Kustomization",
		// Flux would otherwise take a ${...} in the user's text for one of its variables.
		CommonAnnotations: map[string]string{fluxAnnotation + "substitute": "disabled"},
		Resources:         []string{NamespacesFile, ReleasesFile, ManifestsFile},
	}))
	folder.add(NamespacesFile, namespaces...)
	folder.add(ReleasesFile, releases...)
	folder.addCommon(out)
	return folder
}

func helmRepository(r *fleet.Release) *values.Value {
	spec := &helmRepositorySpec{URL: r.Repository, Interval: fluxInterval}
	if base, isOCI := ociBase(r); isOCI {
		spec.Type, spec.URL = "oci", "oci://"+base
	}
	return manifestOf("source.toolkit.fluxcd.io/v1", "HelmRepository", fluxMetadata(r), spec)
}

// fluxMetadata keeps the operator from being pruned. Flux uninstalls a release
// whose HelmRelease goes, and nodes outside every pool need the operator too.
func fluxMetadata(r *fleet.Release) metadata {
	meta := metadata{Name: r.Release, Namespace: r.Namespace}
	if r.Chart == site.OperatorChart {
		meta.Annotations = map[string]string{fluxAnnotation + "prune": "disabled"}
	}
	return meta
}

// helmRelease stands in the release's own namespace, where Helm keeps its
// records, so that it takes over a release that was installed by hand.
func helmRelease(out *fleet.Output, r *fleet.Release, dependsOn []reference) *values.Value {
	// A ClusterPolicy is never ready while a node has no device plugin, and a
	// DaemonSet not while one node is down. Waiting would fail the release.
	action := helmAction{CRDs: "CreateReplace", DisableWait: true}
	if skipsCRDs(out, r) {
		action.CRDs = "Skip"
	}
	spec := &helmReleaseSpec{Interval: fluxInterval, ReleaseName: r.Release, DependsOn: dependsOn, Install: action, Upgrade: action, Values: r.Values}
	chart := &spec.Chart.Spec
	chart.Chart, chart.Version, chart.SourceRef = r.Name, r.Version.Value, reference{Kind: "HelmRepository", Name: r.Release}
	if r.ClaimsPluginName() {
		spec.PostRenderers = manifest.ReleasePluginName()
	}
	return manifestOf("helm.toolkit.fluxcd.io/v2", "HelmRelease", fluxMetadata(r), spec)
}

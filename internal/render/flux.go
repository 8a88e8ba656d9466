package render

import (
	"cmp"
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/values"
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
	Type          string     `json:"type,omitempty"`
	URL           string     `json:"url"`
	Interval      string     `json:"interval"`
	SecretRef     *reference `json:"secretRef,omitempty"`
	CertSecretRef *reference `json:"certSecretRef,omitempty"`
}

type helmReleaseSpec struct {
	Interval           string      `json:"interval"`
	Suspend            bool        `json:"suspend,omitempty"`
	ReleaseName        string      `json:"releaseName"`
	ServiceAccountName string      `json:"serviceAccountName,omitempty"`
	DependsOn          []reference `json:"dependsOn,omitempty"`
	Chart              struct {
		Spec struct {
			Chart     string    `json:"chart"`
			Version   string    `json:"version"`
			SourceRef reference `json:"sourceRef"`
		} `json:"spec"`
	} `json:"chart"`
	Install        helmAction        `json:"install"`
	Upgrade        helmAction        `json:"upgrade"`
	DriftDetection driftDetection    `json:"driftDetection"`
	PostRenderers  *values.Value     `json:"postRenderers,omitempty"`
	Values         *values.Value     `json:"values"`
	ValuesFrom     []valuesReference `json:"valuesFrom,omitempty"`
}

type driftDetection struct {
	Mode fleet.DriftDetection `json:"mode"`
}

type valuesReference struct {
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	ValuesKey  string `json:"valuesKey"`
	TargetPath string `json:"targetPath"`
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

// Flux is the target that writes a folder for a Flux Kustomization to point at.
var Flux = &Target{
	Name: "flux", Summary: "sources, HelmReleases and the manifests, as a kustomization",
	Installs: true, Controller: site.Flux, ReadsSecrets: true, WhyEmpty: "no pools",
	Files: []FileSpec{
		{
			Name:         KustomizationFile,
			AfterRemoval: "Delete the Flux Kustomization of that folder. It prunes the quotas. The releases, DeviceClasses and namespaces stay.",
		},
		{Name: NamespacesFile, Printed: true}, {Name: ReleasesFile, Printed: true},
		{Name: ManifestsFile, Printed: true}, {Name: PoolsFile}, {Name: OfferingFile},
	},
	KeepsQuotas: "unless the Flux Kustomization has prune: true",
	build:       buildFlux,
	HowToInstall: func(path func(string) string) []string {
		return []string{"point a Flux Kustomization with prune: true at " + path("")}
	},
	Step: func(folder string, _ bool) string {
		return fmt.Sprintf("# Commit %q, and wait until Flux has applied it and upgraded its HelmReleases.", folder)
	},
}

func buildFlux(in Input, folder *Folder) error {
	out, err := withController(in)
	if err != nil || len(out.Releases) == 0 {
		return err
	}
	var namespaces, releases []*values.Value
	// Pruning a namespace would delete all that is in it.
	ofCharts, ofUsers := namespacesOf(out)
	for _, name := range ofCharts {
		annotations := map[string]string{fluxAnnotation + "prune": "disabled"}
		namespaces = append(namespaces, namespace(metadata{Name: name, Labels: privileged(), Annotations: annotations}))
	}
	for _, name := range ofUsers {
		annotations := map[string]string{fluxAnnotation + "prune": "disabled", fluxAnnotation + "ssa": "IfNotPresent"}
		namespaces = append(namespaces, namespace(metadata{Name: name, Annotations: annotations}))
	}
	var earlier []reference
	for _, r := range out.Releases {
		releases = append(releases, helmRepository(r, in.Fleet.FluxLogin(r)), helmRelease(in.Fleet, out, r, earlier))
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
	folder.addCommon(withoutSubstitution(withoutPruning(out)))
	if in.Fleet.Spec.Rules.ManualSync {
		folder.Notes = append(folder.Notes, howToResume(out.Releases))
	}
	return nil
}

// withoutPruning keeps Flux from deleting a DeviceClass or a prerequisite that a later render lacks. That render may
// have been made without the cluster, whose nodes still use the class, or for a chart that takes the prerequisite over.
func withoutPruning(out *fleet.Output) *fleet.Output {
	copied := *out
	copied.Objects = slices.Clone(out.Objects)
	for i, object := range copied.Objects {
		if object.Get("kind").Text() == site.KindDeviceClass || slices.Contains(out.Prerequisites, object) {
			copied.Objects[i] = object.With([]string{"metadata", "annotations", fluxAnnotation + "prune"}, values.NewString(object.Pos(), "disabled"))
		}
	}
	return &copied
}

// withoutSubstitution protects the user's text in the controller's fleet, also where it is printed without the kustomization.
func withoutSubstitution(out *fleet.Output) *fleet.Output {
	copied := *out
	copied.Objects = slices.Clone(out.Objects)
	for i, object := range copied.Objects {
		if isOfController(object) && object.Get("kind").Text() == site.KindConfigMap {
			copied.Objects[i] = object.With([]string{"metadata", "annotations", fluxAnnotation + "substitute"}, values.NewString(object.Pos(), "disabled"))
		}
	}
	return &copied
}

func helmRepository(r *fleet.Release, login fleet.Login) *values.Value {
	spec := &helmRepositorySpec{URL: r.Repository, Interval: fluxInterval, SecretRef: secretReference(login.SecretRef), CertSecretRef: secretReference(login.CertSecretRef)}
	if base, isOCI := ociBase(r); isOCI {
		spec.Type = "oci"
		spec.URL = "oci://" + base
	}
	return manifestOf("source.toolkit.fluxcd.io/v1", "HelmRepository", fluxMetadata(r), spec)
}

func secretReference(secret *fleet.SecretName) *reference {
	if secret == nil {
		return nil
	}
	return &reference{Name: secret.Name}
}

// fluxMetadata turns pruning off for a release. Flux uninstalls a release whose HelmRelease is pruned,
// and a render made without the cluster may omit a release that nodes still use.
func fluxMetadata(r *fleet.Release) metadata {
	return metadata{Name: r.Release, Namespace: r.Namespace, Annotations: map[string]string{fluxAnnotation + "prune": "disabled"}}
}

// helmRelease returns a HelmRelease in the release's own namespace, where Helm keeps its
// records, so that Flux takes over a release that was installed by hand.
func helmRelease(c *fleet.Cluster, out *fleet.Output, r *fleet.Release, dependsOn []reference) *values.Value {
	// A ClusterPolicy is never ready while a node has no device plugin, and a
	// DaemonSet is not while one node is down. Waiting would fail the release.
	action := helmAction{CRDs: "CreateReplace", DisableWait: true}
	if skipsCRDs(out, r) {
		action.CRDs = "Skip"
	}
	spec := &helmReleaseSpec{Interval: fluxInterval, ReleaseName: r.Release, DependsOn: dependsOn, Install: action, Upgrade: action, Values: r.Values}
	spec.Suspend = c.Spec.Rules.ManualSync
	spec.ServiceAccountName = c.Spec.Flux.ServiceAccountName
	spec.DriftDetection.Mode = cmp.Or(c.Spec.Flux.DriftDetection, fleet.DefaultDriftDetection)
	chart := &spec.Chart.Spec
	chart.Chart = r.Name
	chart.Version = r.ChartVersion()
	chart.SourceRef = reference{Kind: "HelmRepository", Name: r.Release}
	if r.ClaimsGPUResource() {
		spec.PostRenderers = manifest.DropGPUResource
	}
	for _, ref := range r.SecretRefs() {
		spec.readSecret(ref)
	}
	return manifestOf("helm.toolkit.fluxcd.io/v2", "HelmRelease", fluxMetadata(r), spec)
}

// readSecret has Flux take a value from a Secret. An inline map key could override the
// Secret, so it is removed. A list item stays, since Flux sets it in place.
func (spec *helmReleaseSpec) readSecret(ref fleet.SecretRef) {
	spec.ValuesFrom = append(spec.ValuesFrom, valuesReference{Kind: "Secret", Name: ref.Name, ValuesKey: ref.Key, TargetPath: ref.Path.String()})
	var keys []string
	for _, step := range ref.Path {
		if step.InList {
			return
		}
		keys = append(keys, step.Key)
	}
	spec.Values = spec.Values.Without(keys...)
}

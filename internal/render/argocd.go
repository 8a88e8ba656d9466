package render

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// ApplicationsFile contains the Applications of the target argocd.
const ApplicationsFile = "applications.yaml"

type applicationSpec struct {
	Project     string      `json:"project"`
	Destination destination `json:"destination"`
	Source      source      `json:"source"`
	SyncPolicy  syncPolicy  `json:"syncPolicy"`
}

type destination struct {
	Name      string `json:"name,omitempty"`
	Server    string `json:"server,omitempty"`
	Namespace string `json:"namespace,omitempty"`
}

type source struct {
	RepoURL        string           `json:"repoURL"`
	Chart          string           `json:"chart,omitempty"`
	Path           string           `json:"path,omitempty"`
	TargetRevision string           `json:"targetRevision"`
	Helm           *helmSource      `json:"helm,omitempty"`
	Directory      *directorySource `json:"directory,omitempty"`
}

type helmSource struct {
	ReleaseName string `json:"releaseName"`
	// SkipCRDs is always written, since a tool that only adds fields could not remove an earlier true.
	SkipCRDs bool `json:"skipCrds"`
	// Values is a string and not valuesObject, so that a null reaches Helm and an update replaces all the values.
	Values string `json:"values"`
}

type directorySource struct {
	Include string `json:"include"`
}

// syncPolicy has no "automated": a sync restarts components under running workloads, so a person must start it.
type syncPolicy struct {
	SyncOptions []string `json:"syncOptions"`
}

// ArgoCD is the target that writes an Application for each chart and one for the manifests,
// and the namespaces that must exist before the first sync.
var ArgoCD = &Target{
	Name: "argocd", Summary: "an Application for each chart and for the manifests, and the namespaces",
	Installs: true, Controller: site.ArgoCD, ForHub: true, WhyEmpty: "no pools",
	Files: []FileSpec{
		{Name: ApplicationsFile, Printed: true, AfterRemoval: "Delete its Applications. The operator, DeviceClasses and quotas stay on the cluster. " + beforeDeletingApplication},
		{Name: NamespacesFile}, {Name: ManifestsFile}, {Name: PoolsFile}, {Name: OfferingFile},
	},
	KeepsQuotas: "unless the Application of the manifests is synced with prune",
	build:       buildArgoCD,
	review:      reviewApplications,
	Dir:         func(c *fleet.Cluster) string { return c.Spec.ArgoCD.Path },
	HowToInstall: func(path func(string) string) []string {
		return []string{
			"on the cluster, once: kubectl apply --server-side --filename " + path(NamespacesFile),
			"give Argo CD " + path(ApplicationsFile) + ", and sync them in their order",
		}
	},
	Step: func(folder string, narrow bool) string {
		how := "in the order of their waves"
		if narrow {
			how += ", with prune"
		}
		return fmt.Sprintf("# Commit %q, give Argo CD its %s, and sync them %s.", folder, ApplicationsFile, how)
	},
}

func buildArgoCD(in Input, folder *Folder) error {
	out, err := withController(in)
	if err != nil || len(out.Releases) == 0 {
		return err
	}
	settings := in.Fleet.Spec.ArgoCD
	a := &applications{
		settings:    settings,
		namespace:   cmp.Or(settings.Namespace, fleet.DefaultArgoNamespace),
		destination: destination{Name: settings.Destination.Name, Server: settings.Destination.Server},
	}
	if a.destination == (destination{}) {
		a.destination.Name = out.Cluster
	}
	var apps []*values.Value
	for _, r := range out.Releases {
		apps = append(apps, a.chart(in.Fleet.ApplicationName(r), out, r))
	}
	// The Application is written even with nothing to install, so that it can prune the last object.
	switch name := in.Fleet.ManifestsApplicationName(); {
	case len(out.Prerequisites) > 0:
		apps = slices.Insert(apps, 0, a.manifests(name, prerequisitesWave, out))
	case len(out.Objects) > 0 || settings.Repository != "":
		apps = append(apps, a.manifests(name, manifestsWave, out))
	}
	if err := checkNames(in.Fleet, apps); err != nil {
		return err
	}
	var namespaces []*values.Value
	ofCharts, ofUsers := namespacesOf(out)
	for _, name := range ofCharts {
		namespaces = append(namespaces, namespace(metadata{Name: name, Labels: privileged()}))
	}
	for _, name := range ofUsers {
		namespaces = append(namespaces, namespace(metadata{Name: name}))
	}
	folder.add(NamespacesFile, namespaces...)
	folder.add(ApplicationsFile, apps...)
	folder.applications = apps
	folder.addCommon(out)
	folder.Notes = a.notes
	return nil
}

func checkNames(c *fleet.Cluster, apps []*values.Value) error {
	var names []string
	for _, app := range apps {
		name := app.Get("metadata", "name").Text()
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return fmt.Errorf("cluster %s: an Application cannot be named %q; rename the cluster with lower-case letters, digits, hyphens and dots",
				c.Name, name)
		}
		if slices.Contains(names, name) {
			return diag.Errorf(c.Spec.ArgoCD.Pos("names"), "cluster %s: two Applications would be named %s; give each its own name under gpu.argocd.names", c.Name, name)
		}
		names = append(names, name)
	}
	return nil
}

// applications builds the Applications of one cluster, and notes why any of them cannot sync yet.
type applications struct {
	notes       []string
	settings    fleet.ArgoCD
	namespace   string
	destination destination
}

// The sync waves.
const (
	prerequisitesWave = iota - 1
	operatorWave
	draWave
	manifestsWave
)

func (a *applications) chart(name string, out *fleet.Output, r *fleet.Release) *values.Value {
	from := source{
		RepoURL: r.Repository, Chart: r.Name, TargetRevision: r.ChartVersion(),
		Helm: &helmSource{ReleaseName: r.Release, SkipCRDs: skipsCRDs(out, r), Values: string(withoutDeleteHook(r).YAML())},
	}
	if base, isOCI := ociBase(r); isOCI {
		from.RepoURL = base // Argo CD recognises an OCI registry by a URL without a scheme.
	}
	if r.ClaimsGPUResource() && !r.Derived {
		from.RepoURL = site.UnsetChartRepository
		a.notes = append(a.notes, howToDerive(r))
	}
	if r.Chart == site.DRAChart {
		return a.application(name, draWave, r.Namespace, from)
	}
	return a.application(name, operatorWave, r.Namespace, from)
}

// Argo CD runs a chart's post-delete hook whenever its Application is deleted, even without cascading. The operator's
// takes Node Feature Discovery's labels off every node, and the operator, which still runs, then stops all its pods.
const (
	deleteHookSwitch = "node-feature-discovery.postDeleteCleanup"
	// Argo CD renders the hook from the Application's values, and drops its finalizer when there is none.
	beforeDeletingApplication = "If the operator's Application has a post-delete finalizer, deleting it stops every GPU pod of the operator. " +
		"First turn off automated sync, set nfd.enabled: false in its values without syncing, and wait until that finalizer is gone."
)

// withoutDeleteHook returns a release's values with that hook turned off, if the chart has a switch that the user has not set.
func withoutDeleteHook(r *fleet.Release) *values.Value {
	if !hasDeleteHook(r.Upstream(), r.Values) || !r.Upstream().Keys().Has(deleteHookSwitch) || r.Values.At(deleteHookSwitch).IsSet() {
		return r.Values
	}
	return r.Values.With(strings.Split(deleteHookSwitch, "."), values.NewBool(r.Version.Pos, false))
}

func hasDeleteHook(release *nvidia.Release, tree *values.Value) bool {
	turnedOff := release.Keys().Has(deleteHookSwitch) && tree.At(deleteHookSwitch).Text() == "false"
	return release.PrunesLabelsOnDelete && tree.At("nfd.enabled").Text() != "false" && !turnedOff
}

func howToDerive(r *fleet.Release) string {
	archive := r.Name + "-" + r.Version.Value + ".tgz"
	pull := append([]string{"helm", "pull"}, chartArguments(r)...)
	derive := []string{"gpufleet", "chart", "derive", archive, "--out", "derived/" + archive}
	return fmt.Sprintf(`the DRA driver cannot sync yet. Its chart claims nvidia.com/gpu, and Argo CD cannot patch a chart, so it needs the derived one:
%s
%s
Publish that archive, and set gpu.components.%s.derived.repository beside the lines that it prints.`,
		"  "+shell(pull), "  "+shell(derive), r.Component)
}

func (a *applications) manifests(name string, wave int, out *fleet.Output) *values.Value {
	s := a.settings
	if s.Repository == "" {
		what := "the DeviceClasses and quotas"
		if slices.ContainsFunc(out.Objects, isOfController) {
			what = "the controller, DeviceClasses and quotas"
		}
		if wave == prerequisitesWave {
			what = "the manifests, which the operator needs,"
		}
		a.notes = append(a.notes, what+" cannot sync yet. Set gpu.argocd.repository to the Git repository that contains the rendered folders.")
	}
	return a.application(name, wave, "", source{
		RepoURL: cmp.Or(s.Repository, site.UnsetGitRepository), TargetRevision: cmp.Or(s.Revision, fleet.DefaultArgoRevision),
		Path: path.Join(cmp.Or(s.Path, fleet.DefaultArgoPath), out.Cluster), Directory: &directorySource{Include: ManifestsFile},
	})
}

func (a *applications) application(name string, wave int, into string, from source) *values.Value {
	annotations := map[string]string{fleet.AnnotationSyncWave: strconv.Itoa(wave), fleet.AnnotationCompareOptions: "ServerSideDiff=true"}
	maps.Copy(annotations, a.settings.Annotations)
	to := a.destination
	to.Namespace = into
	// The Application has no finalizer, so deleting it by mistake does not uninstall the driver under running workloads.
	return manifestOf("argoproj.io/v1alpha1", "Application", metadata{Name: name, Namespace: a.namespace, Annotations: annotations}, &applicationSpec{
		Project: cmp.Or(a.settings.Project, fleet.DefaultArgoProject), Destination: to, Source: from,
		// The operator's CRDs are too large for the annotation of a client-side apply.
		SyncPolicy: syncPolicy{SyncOptions: []string{"ServerSideApply=true"}},
	})
}

package fleet

import (
	"cmp"
	"path"
	"path/filepath"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// ArgoCD contains the settings of the rendered Argo CD Applications.
type ArgoCD struct {
	values.Source
	Repository  string            `json:"repository" jsonschema:"The Git repository that contains the rendered folders"`
	Revision    string            `json:"revision" jsonschema:"The branch, tag or commit of that repository"`
	Path        string            `json:"path" jsonschema:"The directory of that repository that render writes to"`
	Namespace   string            `json:"namespace" jsonschema:"The namespace of the Applications themselves"`
	Project     string            `json:"project" jsonschema:"The Argo CD project"`
	Destination Destination       `json:"destination" jsonschema:"The cluster as Argo CD knows it; by its name in the fleet unless it is set"`
	Annotations map[string]string `json:"annotations" jsonschema:"Further annotations of each Application"`
	Names       ApplicationNames  `json:"names" jsonschema:"The names of the Applications; each begins with the cluster's name unless it is set"`
}

// ApplicationNames replace the names that the Applications get from their cluster.
type ApplicationNames struct {
	values.Source
	Operator  string `json:"gpu-operator" jsonschema:"The name of the GPU Operator's Application"`
	DRA       string `json:"nvidia-dra-driver-gpu" jsonschema:"The name of the DRA driver's Application"`
	Manifests string `json:"manifests" jsonschema:"The name of the Application of the DeviceClasses and quotas"`
}

// ApplicationName returns the name of the Application that installs a release.
func (c *Cluster) ApplicationName(r *Release) string {
	name := c.Spec.ArgoCD.Names.Operator
	if r.Chart == site.DRAChart {
		name = c.Spec.ArgoCD.Names.DRA
	}
	return cmp.Or(name, c.Name+"-"+r.Release)
}

// ManifestsApplicationName returns the name of the Application that installs the objects that no chart makes.
func (c *Cluster) ManifestsApplicationName() string {
	return cmp.Or(c.Spec.ArgoCD.Names.Manifests, c.Name+"-gpu-manifests")
}

// A Destination identifies a cluster to Argo CD, either by name or by server URL.
type Destination struct {
	values.Source
	Name   string `json:"name" jsonschema:"The cluster's name"`
	Server string `json:"server" jsonschema:"The URL of its API server, in place of a name"`
}

// The annotations that every Application gets from gpufleet.
const (
	AnnotationSyncWave       = "argocd.argoproj.io/sync-wave"
	AnnotationCompareOptions = "argocd.argoproj.io/compare-options"
)

// The defaults for the Argo CD settings.
const (
	DefaultArgoRevision  = "HEAD"
	DefaultArgoPath      = "rendered"
	DefaultArgoNamespace = "argocd"
	DefaultArgoProject   = "default"
)

func (c *Cluster) validateArgoCD(a ArgoCD) {
	if a.Namespace != "" {
		c.validateName(a.Pos("namespace"), "the namespace", a.Namespace, validation.IsDNS1123Label)
	}
	if a.Project != "" {
		c.validateName(a.Pos("project"), "the project", a.Project, validation.IsDNS1123Subdomain)
	}
	for _, f := range a.Names.Tree().Fields() {
		c.validateName(f.Value.Pos(), "the Application's name", f.Value.Text(), validation.IsDNS1123Subdomain)
	}
	for _, key := range []string{"repository", "revision", "destination.server"} {
		if text := a.Tree().At(key).Text(); strings.ContainsFunc(text, unicode.IsSpace) {
			c.problem(a.Pos(keys(key)...), "gpu.argocd.%s must be one word, and is %q", key, text)
		}
	}
	if a.Path != "" && (!filepath.IsLocal(a.Path) || path.IsAbs(a.Path)) {
		c.problem(a.Pos("path"), "gpu.argocd.path must be a directory within the repository, and is %q", a.Path)
	}
	if d := a.Destination; d.Name != "" && d.Server != "" {
		c.problem(d.Pos(), "gpu.argocd.destination has both a name and a server, which Argo CD refuses; set one to null")
	}
	for _, f := range a.Tree().Get("annotations").Fields() {
		c.validateName(f.Pos, "the annotation", strings.ToLower(f.Key), validation.IsQualifiedName)
		if f.Key == AnnotationSyncWave || f.Key == AnnotationCompareOptions {
			c.problem(f.Pos, "gpufleet sets the annotation %s itself; remove yours", f.Key)
		}
	}
}

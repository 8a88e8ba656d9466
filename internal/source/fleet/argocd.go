package fleet

import (
	"path"
	"path/filepath"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"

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

package fleet

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// Flux contains the settings of the rendered HelmRepositories and HelmReleases. Flux looks for
// the account and the Secrets in the namespace of each object, which is that of its chart.
type Flux struct {
	values.Source
	ServiceAccountName string           `json:"serviceAccountName" jsonschema:"The service account that installs a chart, in each chart's namespace"`
	SecretRef          *SecretName      `json:"secretRef" jsonschema:"The Secret with the login for your own chart repository, in each chart's namespace"`
	CertSecretRef      *SecretName      `json:"certSecretRef" jsonschema:"The Secret with the CA or the client certificate for that repository"`
	Repositories       map[string]Login `json:"repositories" jsonschema:"In place of those two, where charts come from several servers: the Secrets for each URL and what is below it"`
	DriftDetection     DriftDetection   `json:"driftDetection" jsonschema:"Whether Flux reports a change by hand (warn), also reverts it (enabled), or does neither"`
}

// A Login names the Secrets with which Flux reaches a chart repository.
type Login struct {
	values.Source
	SecretRef     *SecretName `json:"secretRef" jsonschema:"The Secret with the login"`
	CertSecretRef *SecretName `json:"certSecretRef" jsonschema:"The Secret with the CA or the client certificate"`
}

// A SecretName refers to a Secret as Flux does.
type SecretName struct {
	values.Source
	Name string `json:"name" jsonschema:"The Secret's name"`
}

// DriftDetection is a HelmRelease's spec.driftDetection.mode.
type DriftDetection string

// The modes, as Flux spells them.
const (
	DriftWarn    DriftDetection = "warn"
	DriftCorrect DriftDetection = "enabled"
	DriftIgnore  DriftDetection = "disabled"
)

// DefaultDriftDetection only reports. Reverting a ClusterPolicy restarts the operator's pods, and
// for a driver's field drains nodes, at an hour that nobody chose.
const DefaultDriftDetection = DriftWarn

// FluxLogin returns the Secrets for the repository of a release: those of the longest URL that contains
// it, or else the general ones. These never go to NVIDIA's public repository.
func (c *Cluster) FluxLogin(r *Release) Login {
	f := c.Spec.Flux
	// Of two URLs that contain the same one, the longer sorts later.
	for _, address := range slices.Backward(slices.Sorted(maps.Keys(f.Repositories))) {
		if isWithin(r.Repository, address) {
			return f.Repositories[address]
		}
	}
	if asFolder(r.Repository) == asFolder(r.Upstream().Repository) {
		return Login{}
	}
	return Login{SecretRef: f.SecretRef, CertSecretRef: f.CertSecretRef}
}

func isWithin(repository, address string) bool {
	return strings.HasPrefix(asFolder(repository), asFolder(address))
}

// releases returns the releases of the declared components, without their values.
func (c *Cluster) releases() []*Release {
	var releases []*Release
	if operator := c.Operator(); operator != nil {
		releases = append(releases, c.releaseOf(site.OperatorChart, operator))
	}
	if dra := c.DRA(); dra != nil {
		releases = append(releases, c.releaseOf(site.DRAChart, dra))
	}
	return releases
}

// validateEncrypted refuses to send the general login in the clear. A key of repositories says http:// itself.
func (c *Cluster) validateEncrypted(f Flux) {
	for _, r := range c.releases() {
		if f.SecretRef != nil && c.FluxLogin(r).SecretRef == f.SecretRef && strings.HasPrefix(r.Repository, "http://") {
			c.problem(r.RepositoryPos, "Flux would send the login of gpu.flux.secretRef unencrypted to the http:// repository of %s", r.Component)
			c.advise("use https:// or oci://; to accept that, move the login under gpu.flux.repositories, with the http:// URL as the key")
		}
	}
}

// GitOpsSettings returns the keys that decide only the objects of a target's controller. An empty target stands for all.
func (c *Cluster) GitOpsSettings(target string) *values.Value {
	var fields []values.Field
	if target == "" || target == "argocd" || target == "acm" {
		fields = append(fields, values.F("argocd", c.Spec.ArgoCD.Tree()))
	}
	if target == "" || target == "flux" {
		fields = append(fields, values.F("flux", c.Spec.Flux.Tree()))
		if c.Spec.Rules.ManualSync {
			fields = append(fields, values.F("rules", values.Nest([]string{"manualSync"}, c.Spec.Rules.Tree().Get("manualSync"))))
		}
	}
	return values.Nest([]string{"gpu"}, values.NewMap(c.Spec.Pos(), fields...))
}

func asFolder(address string) string { return strings.TrimSuffix(address, "/") + "/" }

func (c *Cluster) validateFlux(f Flux) {
	if f.ServiceAccountName != "" {
		c.validateName(f.Pos("serviceAccountName"), "the service account", f.ServiceAccountName, validation.IsDNS1123Subdomain)
	}
	oneOf(c, f.Pos("driftDetection"), "gpu.flux.driftDetection", f.DriftDetection, DriftWarn, DriftCorrect, DriftIgnore)
	c.validateSecretNames(f.SecretRef, f.CertSecretRef)
	for _, address := range slices.Sorted(maps.Keys(f.Repositories)) {
		login := f.Repositories[address]
		if !repository.MatchString(address) {
			c.problem(login.Pos(), "a key of gpu.flux.repositories must be a URL that begins with https:// or oci://, and is %q", address)
		}
		c.validateSecretNames(login.SecretRef, login.CertSecretRef)
	}
	c.validateEncrypted(f)
	servers := c.chartServers()
	for _, key := range []string{"secretRef", "certSecretRef"} {
		if f.Tree().Get(key) != nil && len(servers) > 1 {
			c.problem(f.Pos(key), "gpu.flux.%s does not say which server it is for, and the cluster's layers name charts at %s", key, diag.List(servers))
			c.advise("move it under gpu.flux.repositories, with the repository's URL as the key")
		}
	}
}

func (c *Cluster) validateSecretNames(secrets ...*SecretName) {
	for _, secret := range secrets {
		if secret != nil && isMap(secret.Source) {
			c.validateName(secret.Pos("name"), "the Secret's name", secret.Name, validation.IsDNS1123Subdomain)
		}
	}
}

// chartServers returns the servers of the chart repositories that are not NVIDIA's public ones. A repository
// counts even if a stronger layer or a derived chart replaces it, since a login may have been written for it.
func (c *Cluster) chartServers() []string {
	var servers []string
	for _, layer := range c.Layers {
		for _, f := range layer.Get("gpu", "components").Fields() {
			component := c.component(f.Key)
			if component == nil {
				continue
			}
			upstream, _ := nvidia.For(ChartOf(f.Key), component.Version)
			for _, address := range []string{f.Value.Get("repository").Text(), f.Value.Get("derived", "repository").Text()} {
				parsed, err := url.Parse(address)
				if err == nil && parsed.Host != "" && asFolder(address) != asFolder(upstream.Repository) {
					servers = append(servers, parsed.Host)
				}
			}
		}
	}
	slices.Sort(servers)
	return slices.Compact(servers)
}

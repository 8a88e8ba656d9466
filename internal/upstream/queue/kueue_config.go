package queue

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// ConfigKind is the Configuration of Kueue's controller. It is a file, which an install keeps in the ConfigMap ConfigMapName.
var ConfigKind = &site.CustomKind{
	Group: "config." + KueueGroup, Kind: "Configuration",
	Record: picking("namespace", "manageJobsWithoutQueueName", "managedJobsNamespaceSelector", "integrations.frameworks", "featureGates",
		"resources.quotaCheckStrategy", "resources.excludeResourcePrefixes", "resources.transformations", "resources.deviceClassMappings"),
}

// Where Kueue's manifests, its chart and OpenShift's operator keep the Configuration.
const (
	ConfigMapName = "kueue-manager-config"
	ConfigMapKey  = "controller_manager_config.yaml"
)

// Namespaces are those in which Kueue is installed by default.
var Namespaces = []string{"kueue-system", "openshift-kueue-operator"}

// ConfigIn returns the Configuration that an entry of a ConfigMap has, or nil.
func ConfigIn(entry *values.Value) *values.Value {
	if !strings.Contains(entry.Text(), ConfigKind.Group) {
		return nil
	}
	doc, err := entry.Document()
	if err != nil || doc.Get("kind").Text() != ConfigKind.Kind || !strings.HasPrefix(doc.Get("apiVersion").Text(), ConfigKind.Group+"/") {
		return nil
	}
	return doc.Without("metadata")
}

type configFile struct {
	Namespace                  string          `json:"namespace"`
	ManageJobsWithoutQueueName bool            `json:"manageJobsWithoutQueueName"`
	FeatureGates               map[string]bool `json:"featureGates"`
	Integrations               struct {
		Frameworks []string `json:"frameworks"`
	} `json:"integrations"`
	Resources struct {
		QuotaCheckStrategy      string   `json:"quotaCheckStrategy"`
		ExcludeResourcePrefixes []string `json:"excludeResourcePrefixes"`
		Transformations         []struct {
			Input      string              `json:"input"`
			Strategy   string              `json:"strategy"`
			MultiplyBy string              `json:"multiplyBy"`
			Outputs    corev1.ResourceList `json:"outputs"`
		} `json:"transformations"`
	} `json:"resources"`
}

func readConfig(o site.CustomObject) (*site.KueueConfig, error) {
	var file configFile
	if err := o.Tree.Into(&file); err != nil {
		return nil, err
	}
	selector, err := readSelector(o.Tree.Get("managedJobsNamespaceSelector"))
	if err != nil {
		return nil, err
	}
	c := &site.KueueConfig{
		Pos: o.Tree.Pos(), Frameworks: file.Integrations.Frameworks, ManagesAll: file.ManageJobsWithoutQueueName, Gates: file.FeatureGates,
		Namespaces:        cmp.Or(selector, outside(cmp.Or(file.Namespace, Namespaces[0]))),
		IgnoresUndeclared: file.Resources.QuotaCheckStrategy == "IgnoreUndeclared", ExcludedPrefixes: file.Resources.ExcludeResourcePrefixes,
		Transformations: map[string]site.Transformation{}, Mappings: map[string]site.ClassMapping{},
	}
	if c.Frameworks == nil {
		c.Frameworks = []string{frameworkJob}
	}
	for _, t := range file.Resources.Transformations {
		c.Transformations[t.Input] = site.Transformation{Outputs: t.Outputs, MultiplyBy: t.MultiplyBy, Replaces: t.Strategy == "Replace"}
	}
	for _, m := range o.Tree.Get("resources", "deviceClassMappings").Items() {
		for _, class := range texts(m.Get("deviceClassNames")) {
			c.Mappings[class] = site.ClassMapping{Pos: m.Pos(), Resource: m.Get("name").Text(), HasSources: len(m.Get("sources").Items()) > 0}
		}
	}
	return c, nil
}

// outside returns the default of managedJobsNamespaceSelector for an install in that namespace.
func outside(namespace string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{
		Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: []string{metav1.NamespaceSystem, namespace},
	}}}
}

// gate returns the setting of a feature gate in a Configuration, which may be nil, or else otherwise.
func gate(c *site.KueueConfig, name string, otherwise site.Truth) site.Truth {
	if c != nil {
		if on, set := c.Gates[name]; set {
			return site.TruthOf(on)
		}
	}
	return otherwise
}

// countsDRA says whether Kueue counts claims, which it does by default from v0.18, and extended resources by their
// class, which it does from v0.19. An older release may have the gates on in its arguments, which are not read.
func countsDRA(c *site.KueueConfig, s *site.Site) (claims, extended site.Truth) {
	release := releaseOf(s)
	from := func(minor uint) site.Truth {
		if release != nil && release.AtLeast(version.MajorMinor(0, minor)) {
			return site.Yes
		}
		return site.Unknown
	}
	claims = from(18)
	if c != nil && len(c.Mappings) > 0 {
		claims = site.Yes
	}
	claims = gate(c, "KueueDRAIntegration", gate(c, "DynamicResourceAllocation", claims))
	return claims, claims.And(gate(c, "KueueDRAIntegrationExtendedResource", from(19)))
}

// releaseOf returns the release of Kueue that a cluster runs, or nil.
func releaseOf(s *site.Site) *version.Version {
	for i := range s.Cluster.Workloads {
		w := &s.Cluster.Workloads[i]
		if !slices.Contains(Namespaces, w.Namespace) {
			continue
		}
		for _, c := range w.Template.Spec.Containers {
			if _, tag, isKueue := strings.Cut(c.Image, "/kueue:"); isKueue {
				release, _ := version.ParseGeneric(tag) // A tag such as main names no release.
				return release
			}
		}
	}
	return nil
}

package policystack

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// maxObject is etcd's default limit on the size of a request.
const maxObject = 1536 << 10

// A component is the part of a release that is configured under one key of stack.
type component struct {
	*release
	call
	spec     *spec
	settings *settings
	// possible outlines everything that a layer could turn on. actual outlines what is on, and
	// is nil if nothing is rendered.
	possible, actual *outline
}

// settings are the top-level values that the library reads.
type settings struct {
	values.Source
	PolicyNamespace string `json:"policyNamespace"`
	Selector        struct {
		MatchExpressions *values.Value `json:"matchExpressions"`
	} `json:"selector"`
	Placement *values.Value `json:"placement"`
	Global    struct {
		RemediationAction string            `json:"remediationAction"`
		CatalogSources    map[string]string `json:"catalogSources"`
	} `json:"global"`
}

func readSettings(tree *values.Value, report *report) *settings {
	s := &settings{}
	for _, p := range values.Decode(tree, "", s) {
		if p.Key == "" {
			report.fatalf(RenderFailed, p.Pos, "%s", p.Message).fixf("give a value of that kind")
		}
	}
	return s
}

func (r *release) addComponent(call call) *component {
	c := &component{release: r, call: call, settings: readSettings(call.values, r.report)}
	c.spec = readSpec(r.element, call.key, call.values.Get("stack", call.key), r.report)
	c.possible = newOutline(c, false)
	r.components = append(r.components, c)
	return c
}

// render adds the component's objects to its release.
func (c *component) render() {
	if !c.spec.Enabled {
		return
	}
	for _, p := range c.spec.blockers {
		c.fatalf(p.Lint, p.Pos, "%s", p.Message).Fix = p.Fix // p itself is shared with the clusters where the element is off.
	}
	c.actual = newOutline(c, true)
	if namespace := c.settings.PolicyNamespace; namespace == "" {
		c.fatalf(RenderFailed, c.spec.Pos("enabled"), "element %s is enabled, and policyNamespace is not set", c.element.name).
			fixf("set policyNamespace in the fleet's values.yaml")
	} else {
		c.validName(c.settings.Pos("policyNamespace"), "policyNamespace", namespace, validation.IsDNS1123Label)
	}
	if !c.validName(c.cluster.Pos, "the name of release", c.name, validation.IsDNS1123Subdomain) {
		return
	}
	for _, p := range c.actual.policies {
		c.validName(p.Pos("name"), "the name of policy", p.Name, validation.IsDNS1123Subdomain)
		policy := c.policyObject(p)
		if size(policy) > maxObject {
			c.errorf(RenderFailed, p.Pos("name"), "policy %s of element %s is over the 1.5 MiB that etcd stores", p.Name, c.element.name).
				fixf("divide its templates among several policies")
		}
		c.objects = append(c.objects, policy)
	}
	if !c.spec.DisablePlacements {
		c.objects = append(c.objects, c.placement()...)
	}
	for _, set := range c.actual.sets {
		c.validName(set.Pos("name"), "the name of policy set", set.Name, validation.IsDNS1123Subdomain)
		c.objects = append(c.objects, c.setObject(set))
	}
}

// validName checks a name with one of Kubernetes' validators, and adds a fatal problem if it is invalid.
func (c *component) validName(pos diag.Pos, what, name string, validator func(string) []string) bool {
	problems := validator(name)
	if len(problems) > 0 {
		problem, _, _ := strings.Cut(problems[0], " (e.g.")
		c.fatalf(RenderFailed, pos, "%s %q is not valid: %s", what, name, problem).fixf("rename it")
	}
	return len(problems) == 0
}

// releaseScoped returns the name of a Policy or PolicySet of this release.
func (c *component) releaseScoped(name string) string { return name + "-" + c.name }

// hubObject returns an object in the namespace of the policies.
func (c *component) hubObject(k kind, name string, annotations *values.Value, body ...values.Field) *values.Value {
	metadata := mapOf(field("name", text(name)), field("namespace", text(c.settings.PolicyNamespace)), field("annotations", annotations))
	return k.object(metadata, body...)
}

package policystack

import (
	"cmp"
	"regexp"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A Managed is an object that one of the fleet's own elements wants a cluster to have.
type Managed struct {
	Element, Policy string
	// Pos is the start of the element's values.
	Pos    diag.Pos
	Object *values.Value
	// Enforced is set if ACM creates the object without a person.
	Enforced bool
}

// Managed returns the objects that the elements can create on a cluster. An operator is given as its Subscription.
func (s *Stack) Managed(c *Cluster) []Managed {
	var all []Managed
	releases, _ := s.releases(c)
	for _, r := range releases {
		if r.element.isBuiltin() || r.element.isLifecycle {
			continue
		}
		for _, policy := range r.objects {
			if policy.At("spec.disabled").Text() == "true" {
				continue
			}
			for _, template := range policy.At("spec.policy-templates").Items() {
				definition := template.Get("objectDefinition")
				own := definition.At("spec.remediationAction").Text()
				if strings.EqualFold(own, "InformOnly") {
					continue
				}
				enforced := strings.EqualFold(cmp.Or(policy.At("spec.remediationAction").Text(), own), "enforce")
				for _, object := range wantedBy(definition) {
					all = append(all, Managed{
						Element: r.element.name, Policy: policy.At("metadata.name").Text(), Pos: r.element.start("values.yaml"), Object: object, Enforced: enforced,
					})
				}
			}
		}
	}
	return all
}

// A raw list is YAML only once ACM's own template actions are out of it.
var (
	actionLine   = regexp.MustCompile(`(?m)^[ \t]*\{\{.*\}\}[ \t]*$`)
	inlineAction = regexp.MustCompile(`\{\{.*?\}\}`)
)

// wantedBy returns the objects that an OperatorPolicy or a ConfigurationPolicy asks for.
func wantedBy(template *values.Value) []*values.Value {
	forbids := func(v *values.Value) bool { return strings.EqualFold(v.Get("complianceType").Text(), "mustnothave") }
	spec := template.Get("spec")
	if template.Get("kind").Text() == "OperatorPolicy" && !forbids(spec) {
		return []*values.Value{mapOf(
			field("apiVersion", text("operators.coreos.com/v1alpha1")), field("kind", text("Subscription")), field("spec", spec.Get("subscription")),
		)}
	}
	list := spec.Get("object-templates")
	if raw := spec.Get("object-templates-raw").Text(); raw != "" {
		raw = inlineAction.ReplaceAllString(actionLine.ReplaceAllString(raw, ""), "unknown")
		list, _ = values.ParseYAML(diag.Pos{}, []byte(raw)) // Only ACM can tell what a list has that is no YAML even so.
	}
	var objects []*values.Value
	for _, item := range list.Items() {
		if !forbids(item) {
			objects = append(objects, item.Get("objectDefinition"))
		}
	}
	return objects
}

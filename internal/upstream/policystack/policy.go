package policystack

import (
	"cmp"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// disableTemplates returns the annotation that stops ACM from looking for templates. The
// hub reads it on a Policy, and the managed cluster on each of its templates.
func disableTemplates(set bool) values.Field {
	if !set {
		return values.Field{}
	}
	return field(policyGroup+"/disable-templates", text("true"))
}

func (c *component) policyObject(p *policy) *values.Value {
	classified := func(key string, own, fallback []string) values.Field {
		if len(own) == 0 {
			own = fallback
		}
		return field(policyGroup+"/"+key, text(strings.Join(own, ",")))
	}
	annotations := mapOf(
		classified("categories", p.Categories, c.spec.Default.Categories),
		classified("controls", p.Controls, c.spec.Default.Controls),
		classified("standards", p.Standards, c.spec.Default.Standards),
		field("description", text(p.Description)),
		disableTemplates(c.element.isBuiltin()),
	)
	templates := make([]*values.Value, len(p.templates))
	for i, t := range p.templates {
		templates[i] = mapOf(
			field("extraDependencies", dependencyList(t.waits)),
			field("ignorePending", flag(t.role == roleOwn && t.entry.IgnorePending)),
			field("objectDefinition", c.templateObject(p, t)),
		)
	}
	return c.hubObject(kindPolicy, p.name, annotations, field("spec", mapOf(
		field("remediationAction", text(cmp.Or(c.settings.Global.RemediationAction, p.RemediationAction))),
		field("disabled", values.NewBool(diag.Pos{}, p.Disabled)),
		// Argo CD would prune a copy of the Policy that carried its tracking labels.
		field("copyPolicyMetadata", values.NewBool(diag.Pos{}, false)),
		field("hubTemplateOptions", mapOf(field("serviceAccountName", text(p.HubTemplateOptions.ServiceAccountName)))),
		field("dependencies", dependencyList(p.waits)),
		field("policy-templates", listOf(templates...)),
	)))
}

func (c *component) templateObject(p *policy, t *template) *values.Value {
	e := t.entry
	description := ""
	if t.role == roleOwn {
		description = e.Description
		c.validName(e.place(), "the name of entry", e.Name, validation.IsDNS1123Subdomain)
	}
	var body *values.Value
	switch e.kind {
	case kindOperator:
		body = c.operatorSpec(p, t)
	case kindCertificate:
		body = certificateSpec(e)
	default:
		body = c.configurationSpec(e)
	}
	annotations := mapOf(field("description", text(description)), disableTemplates(e.DisableTemplating || c.element.isBuiltin()))
	return t.kind.object(mapOf(field("name", text(t.name)), field("annotations", annotations)), field("spec", body))
}

func (c *component) configurationSpec(e *entry) *values.Value {
	return mapOf(
		field("remediationAction", text(cmp.Or(e.RemediationAction, "inform"))),
		field("severity", text(cmp.Or(e.Severity, "low"))),
		field("namespaceSelector", nonEmpty(e.NamespaceSelector)),
		field("pruneObjectBehavior", text(e.PruneObjectBehavior)),
		field("customMessage", e.CustomMessage.value()),
		field("evaluationInterval", e.EvaluationInterval.value()),
		c.objectTemplates(e),
	)
}

func (b byCompliance) value() *values.Value {
	return mapOf(field("compliant", text(b.Compliant)), field("noncompliant", text(b.Noncompliant)))
}

func certificateSpec(e *entry) *values.Value {
	return mapOf(
		field("remediationAction", text(cmp.Or(e.RemediationAction, "inform"))),
		field("severity", text(cmp.Or(e.Severity, "low"))),
		field("namespaceSelector", nonEmpty(e.NamespaceSelector)),
		field("labelSelector", nonEmpty(e.LabelSelector)),
		field("minimumDuration", text(e.MinimumDuration)),
		field("minimumCADuration", text(e.MinimumCADuration)),
		field("maximumDuration", text(e.MaximumDuration)),
		field("maximumCADuration", text(e.MaximumCADuration)),
		field("allowedSANPattern", text(e.AllowedSANPattern)),
		field("disallowedSANPattern", text(e.DisallowedSANPattern)),
	)
}

func (c *component) setObject(set *setSpec) *values.Value {
	members := make([]string, len(set.Policies))
	for i, name := range set.Policies {
		members[i] = c.releaseScoped(name)
	}
	return c.hubObject(kindSet, c.releaseScoped(set.Name), nil, field("spec", mapOf(field("policies", texts(members)))))
}

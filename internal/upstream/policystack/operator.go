package policystack

import (
	"cmp"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// operatorSpec returns the spec of one of an operator's three templates.
func (c *component) operatorSpec(p *policy, t *template) *values.Value {
	e := t.entry
	// ACM requires an action, and the library would write none.
	action := cmp.Or(e.RemediationAction, p.RemediationAction, "inform")
	compliance := cmp.Or(e.ComplianceType, "musthave")
	var body []values.Field
	switch t.role {
	case roleNamespace:
		body = objectTemplate(compliance,
			field("apiVersion", text("v1")), field("kind", text("Namespace")),
			field("metadata", mapOf(field("name", text(e.Namespace)), field("labels", namespaceLabels(e)))),
		)
	case roleStatus:
		action = "inform"
		body = objectTemplate(compliance,
			field("apiVersion", text("operators.coreos.com/v1alpha1")), field("kind", text("ClusterServiceVersion")),
			field("metadata", mapOf(field("namespace", text(e.Namespace)))),
			field("spec", mapOf(field("displayName", text(cmp.Or(e.DisplayName, e.Subscription.Name))))),
			field("status", mapOf(field("phase", text("Succeeded")))),
		)
	default:
		body = c.operatorPolicyFields(e, compliance)
	}
	head := []values.Field{field("remediationAction", text(action)), field("severity", text(cmp.Or(e.Severity, p.Severity)))}
	return mapOf(append(head, body...)...)
}

func namespaceLabels(e *entry) *values.Value {
	if !e.clusterMonitoring {
		return nil
	}
	return mapOf(field("openshift.io/cluster-monitoring", text("true")))
}

func objectTemplate(compliance string, object ...values.Field) []values.Field {
	return []values.Field{field("object-templates", listOf(Object{Definition: mapOf(object...), ComplianceType: compliance}.wrapped()))}
}

func (c *component) operatorPolicyFields(e *entry, compliance string) []values.Field {
	s := e.Subscription
	removal := e.RemovalBehavior
	isReported := s.Name == "" && c.element.discovers() // Version 4 refuses that even in an operator that is off.
	if (e.Namespace == "" || s.Name == "") && !isReported {
		c.fatalf(RenderFailed, e.place(), "operator %s of element %s needs both namespace and subscription.name", e.Name, c.element.name).fixf("set them")
	}
	return []values.Field{
		field("complianceType", text(compliance)),
		field("upgradeApproval", text(cmp.Or(e.UpgradeApproval, "Automatic"))),
		field("versions", texts(e.Versions)),
		field("operatorGroup", mapOf(
			field("name", text(cmp.Or(e.OperatorGroup.Name, s.Name))),
			field("namespace", text(e.Namespace)),
			field("targetNamespaces", texts(e.OperatorGroup.TargetNamespaces)),
		)),
		field("subscription", mapOf(
			field("name", text(s.Name)),
			field("namespace", text(e.Namespace)),
			field("channel", text(s.Channel)),
			field("source", text(cmp.Or(c.settings.Global.CatalogSources[s.Source], s.Source))),
			field("sourceNamespace", text(s.SourceNamespace)),
			field("startingCSV", text(s.StartingCSV)),
			field("config", nonEmpty(s.Config)),
		)),
		field("removalBehavior", mapOf(
			field("operatorGroups", text(removal.OperatorGroups)),
			field("subscriptions", text(removal.Subscriptions)),
			field("clusterServiceVersions", text(removal.ClusterServiceVersions)),
			field("customResourceDefinitions", text(removal.CustomResourceDefinitions)),
		)),
	}
}

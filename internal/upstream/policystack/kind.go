package policystack

import "gpufleet.dev/gpufleet/internal/text/values"

const (
	policyGroup  = "policy.open-cluster-management.io"
	clusterGroup = "cluster.open-cluster-management.io"
)

type kind string

const (
	kindPolicy        kind = "Policy"
	kindSet           kind = "PolicySet"
	kindBinding       kind = "PlacementBinding"
	kindPlacement     kind = "Placement"
	kindConfiguration kind = "ConfigurationPolicy"
	kindOperator      kind = "OperatorPolicy"
	kindCertificate   kind = "CertificatePolicy"
)

var apiVersions = map[kind]string{
	kindPolicy:        policyGroup + "/v1",
	kindSet:           policyGroup + "/v1beta1",
	kindBinding:       policyGroup + "/v1",
	kindPlacement:     clusterGroup + "/v1beta1",
	kindConfiguration: policyGroup + "/v1",
	kindOperator:      policyGroup + "/v1beta1",
	kindCertificate:   policyGroup + "/v1",
}

func (k kind) isTemplate() bool {
	return k == kindConfiguration || k == kindOperator || k == kindCertificate
}

func (k kind) object(metadata *values.Value, body ...values.Field) *values.Value {
	head := []values.Field{field("apiVersion", text(apiVersions[k])), field("kind", text(string(k))), field("metadata", metadata)}
	return mapOf(append(head, body...)...)
}

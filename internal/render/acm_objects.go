package render

import (
	"crypto/sha256"
	"encoding/hex"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/policystack"
)

// labelIdentity lets a label selector tell the objects that are still rendered from the others.
const labelIdentity = "gpufleet.dev/identity"

// mustOnlyHave wraps objects so that a key removed from them is removed from the cluster
// too. The labels and annotations of other controllers stay.
func mustOnlyHave(objects ...*values.Value) []policystack.Object {
	wrapped := make([]policystack.Object, len(objects))
	for i, object := range objects {
		wrapped[i] = policystack.Object{Definition: withManagedBy(object), ComplianceType: "mustonlyhave", MetadataComplianceType: "musthave"}
	}
	return wrapped
}

// mustHave wraps an object that other controllers also write to.
func mustHave(object *values.Value) policystack.Object {
	return policystack.Object{Definition: object, ComplianceType: "musthave"}
}

// removeOthers has ACM delete the objects of a kind that carry labelIdentity and are no longer rendered.
func removeOthers(apiVersion, kind string, rendered []*values.Value) policystack.Object {
	requirements := []metav1.LabelSelectorRequirement{{Key: labelIdentity, Operator: metav1.LabelSelectorOpExists}}
	var identities []string
	for _, object := range rendered {
		identities = append(identities, object.Get("metadata", "labels", labelIdentity).Text())
	}
	if len(identities) > 0 {
		notRendered := metav1.LabelSelectorRequirement{Key: labelIdentity, Operator: metav1.LabelSelectorOpNotIn, Values: identities}
		requirements = append(requirements, notRendered)
	}
	return policystack.Object{
		Definition:     withManagedBy(manifestOf[struct{}](apiVersion, kind, metadata{}, nil)),
		ComplianceType: "mustnothave",
		ObjectSelector: treeOf(metav1.LabelSelector{MatchExpressions: requirements}),
	}
}

func withManagedBy(object *values.Value) *values.Value {
	return labelled(object, site.LabelManagedBy, site.ManagedByUs)
}

// withIdentity sets labelIdentity on an object. An identity that is not a valid label value, such as a long name, is hashed.
func withIdentity(object *values.Value, identity string) *values.Value {
	if len(validation.IsValidLabelValue(identity)) > 0 {
		digest := sha256.Sum256([]byte(identity))
		identity = hex.EncodeToString(digest[:16])
	}
	return labelled(object, labelIdentity, identity)
}

func labelled(object *values.Value, key, value string) *values.Value {
	return object.With([]string{"metadata", "labels", key}, values.NewString(object.Pos(), value))
}

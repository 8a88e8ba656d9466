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

// exactly wraps objects so that a key which leaves them leaves the cluster too,
// while the labels and annotations of other controllers stay.
func exactly(objects ...*values.Value) []policystack.Object {
	wrapped := make([]policystack.Object, len(objects))
	for i, object := range objects {
		wrapped[i] = policystack.Object{Definition: ours(object), ComplianceType: "mustonlyhave", MetadataComplianceType: "musthave"}
	}
	return wrapped
}

// atLeast wraps an object that others write to as well.
func atLeast(object *values.Value) policystack.Object {
	return policystack.Object{Definition: object, ComplianceType: "musthave"}
}

// noOthers removes the marked objects of a kind that are not among those given.
func noOthers(apiVersion, kind string, rendered []*values.Value) policystack.Object {
	selector := metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: labelIdentity, Operator: metav1.LabelSelectorOpExists}}}
	var identities []string
	for _, object := range rendered {
		identities = append(identities, object.Get("metadata", "labels", labelIdentity).Text())
	}
	if len(identities) > 0 {
		selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{Key: labelIdentity, Operator: metav1.LabelSelectorOpNotIn, Values: identities})
	}
	return policystack.Object{Definition: ours(manifestOf[struct{}](apiVersion, kind, metadata{}, nil)), ComplianceType: "mustnothave", ObjectSelector: treeOf(selector)}
}

func ours(object *values.Value) *values.Value {
	return labelled(object, site.LabelManagedBy, site.ManagedByUs)
}

// marked gives an object an identity among those of its kind. A name can be too long for a label.
func marked(object *values.Value, identity string) *values.Value {
	if len(validation.IsValidLabelValue(identity)) > 0 {
		digest := sha256.Sum256([]byte(identity))
		identity = hex.EncodeToString(digest[:16])
	}
	return labelled(object, labelIdentity, identity)
}

func labelled(object *values.Value, key, value string) *values.Value {
	return object.With([]string{"metadata", "labels", key}, values.NewString(object.Pos(), value))
}

package fence

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// A policy is one ValidatingAdmissionPolicy of the fence.
type policy struct {
	kinds      []kind
	operations []admissionv1.OperationType
	// when is the match condition, which selects the requests to validate.
	when        string
	variables   []admissionv1.Variable
	validations []admissionv1.Validation
}

var (
	setting  = []admissionv1.OperationType{admissionv1.Create, admissionv1.Update}
	changing = []admissionv1.OperationType{admissionv1.Create, admissionv1.Update, admissionv1.Delete}
)

// PolicyNames returns the names of a fence's policies, which their bindings have too, in the order in which they
// are applied. The actor's policy is last, so once it denies requests, the others are in force too.
func PolicyNames(fence string) []string {
	return each([]string{"cluster-roles", "roles", "bindings", "crds", "actor"}, func(part string) string { return fence + "-" + part })
}

// maxExpression is the length of the longest expression that CEL's parser accepts.
const maxExpression = 100_000

// policies returns all the policies, even one with nothing to check, so that applying a fence replaces all of an earlier one.
func (r *review) policies() ([]runtime.Object, error) {
	var objects []runtime.Object
	names := PolicyNames(r.Name)
	for i, p := range []policy{r.clusterRolePolicy(), r.rolePolicy(), r.bindingPolicy(), r.crdPolicy(), r.actorPolicy()} {
		tooLong := func(v admissionv1.Validation) bool { return len(v.Expression) > maxExpression }
		if len(p.when) > maxExpression || slices.ContainsFunc(p.validations, tooLong) {
			return nil, fmt.Errorf("the policy %s would be over the API server's limit of %d characters in an expression", names[i], maxExpression)
		}
		objects = append(objects, p.objects(r.meta(names[i], "", policyWave))...)
	}
	if r.Scope == nil {
		return objects, nil
	}
	scope, err := json.Marshal(r.Scope.Compact())
	last := objects[len(objects)-1].(*admissionv1.ValidatingAdmissionPolicyBinding)
	metav1.SetMetaDataAnnotation(&last.ObjectMeta, site.AnnotationFenceScope, string(scope))
	return objects, err
}

func (p policy) objects(meta metav1.ObjectMeta) []runtime.Object {
	if len(p.validations) == 0 {
		p.validations = []admissionv1.Validation{{Expression: "true"}}
	}
	return []runtime.Object{
		&admissionv1.ValidatingAdmissionPolicy{TypeMeta: policies.typeMeta(), ObjectMeta: meta, Spec: admissionv1.ValidatingAdmissionPolicySpec{
			FailurePolicy:    new(admissionv1.Fail),
			MatchConstraints: &admissionv1.MatchResources{ResourceRules: p.resourceRules()},
			MatchConditions:  []admissionv1.MatchCondition{{Name: "fenced", Expression: p.when}},
			Variables:        p.variables,
			Validations:      p.validations,
		}},
		&admissionv1.ValidatingAdmissionPolicyBinding{TypeMeta: policyBindings.typeMeta(), ObjectMeta: *meta.DeepCopy(), Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName: meta.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
		}},
	}
}

func (p policy) resourceRules() (rules []admissionv1.NamedRuleWithOperations) {
	for _, k := range p.kinds {
		rule := admissionv1.Rule{APIGroups: []string{k.Group}, APIVersions: []string{"*"}, Resources: []string{k.resource}}
		// The API server checks the types of a policy only for versions that it names.
		if k.Group == roles.Group || k == definitions {
			rule.APIVersions = []string{"v1"}
		}
		if k == definitions {
			rule.Resources = append(rule.Resources, k.resource+"/status")
		}
		rules = append(rules, admissionv1.NamedRuleWithOperations{RuleWithOperations: admissionv1.RuleWithOperations{Operations: p.operations, Rule: rule}})
	}
	return rules
}

func (k kind) typeMeta() metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: path.Join(k.Group, "v1"), Kind: k.Kind}
}

func (p *policy) let(name, expression string) {
	p.variables = append(p.variables, admissionv1.Variable{Name: name, Expression: expression})
}

func (p *policy) require(expression, message string) {
	// A message must be one line, and an object's name may contain a newline.
	message = strings.Trim(quote(message), `"`)
	p.validations = append(p.validations, admissionv1.Validation{Expression: expression, Message: message, Reason: new(metav1.StatusReasonForbidden)})
}

// idOf returns the CEL equivalent of object.id. It reads the object's name, since the request has none if the name is
// generated or a collection is deleted.
func idOf(object string) string {
	return `request.resource.resource + "/" + ` + object + `.metadata.?namespace.orValue("") + "/" + ` + object + `.metadata.name`
}

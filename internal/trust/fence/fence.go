// Package fence turns reviewed manifests into a fence: admission policies that restrict the manifests' RBAC objects to
// what was reviewed, and grants of the rights that a GitOps controller needs to sync them.
//
// To create a role with rights that it does not have itself, a controller needs the verbs escalate and bind. RBAC
// cannot limit those to certain rules or subjects, so the policies do. The policies cannot protect themselves, because
// the API server applies no admission policy to a policy, so the grants give no right to change them.
package fence

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

const (
	// Label is on every policy and grant that this package writes. Its value is Options.Name.
	Label = site.LabelFence
	// Mark begins each file that this package writes.
	Mark = "# Written by gpufleet chart fence."
)

// Options name a fence, and describe the controller that syncs under it.
type Options struct {
	// Name is the name of the grants, and the prefix of the policies' names.
	Name string
	// TrackingLabels are labels that the controller adds, besides the usual ones.
	TrackingLabels []string
	// ReconcilesRBAC is set for a controller that runs kubectl auth reconcile before it applies a role or a binding.
	ReconcilesRBAC bool
	// Scope, if set, is recorded in the policies.
	Scope *site.FenceScope
}

// A Part is the manifests that one account syncs together.
type Part struct {
	Actor Actor
	// CreateActor adds the service account to the grants.
	CreateActor bool
	// Namespace is the default for namespaced objects that state none. It may be empty.
	Namespace string
	Documents []*values.Value
	// HelmRelease is the name of the release in Namespace, if Helm installs the Documents as the account.
	HelmRelease string
	// Allowances are what the account may do besides syncing the Documents.
	Allowances []Allowance
}

// An Actor is a service account that syncs manifests.
type Actor struct{ Namespace, Name string }

// ParseActor reads NAMESPACE/NAME, or the account's user name.
func ParseActor(text string) (Actor, error) {
	user := text
	if !strings.HasPrefix(text, serviceaccount.ServiceAccountUsernamePrefix) {
		user = serviceaccount.ServiceAccountUsernamePrefix + strings.Replace(text, "/", ":", 1)
	}
	namespace, name, err := serviceaccount.SplitUsername(user)
	if err != nil {
		return Actor{}, fmt.Errorf("%q is not a service account; give NAMESPACE/NAME or system:serviceaccount:NAMESPACE:NAME", text)
	}
	return Actor{namespace, name}, nil
}

// User returns the name under which the actor authenticates.
func (a Actor) User() string { return serviceaccount.MakeUsername(a.Namespace, a.Name) }

// String returns NAMESPACE/NAME.
func (a Actor) String() string { return a.Namespace + "/" + a.Name }

func (a Actor) subject() rbacv1.Subject {
	return rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: a.Namespace, Name: a.Name}
}

// A Fence is two files of manifests, which are applied in order. Grants must never exist in a cluster without Policies.
type Fence struct {
	Options
	// Actors are in the order of the parts.
	Actors           []Actor
	Policies, Grants []byte
	// Namespaces must exist before Grants are applied.
	Namespaces []string
	// Roles, Bindings and CRDs count the objects that the policies cover.
	Roles, Bindings, CRDs int
	// Findings say how the manifests get around the policies. If any is an error, the Fence must not be used.
	Findings diag.Findings
}

// New returns the fence for rendered manifests. The order of the documents does not matter.
func New(o Options, parts ...Part) (*Fence, error) {
	if len(validation.IsDNS1123Label(o.Name)) > 0 {
		return nil, fmt.Errorf("the name %q must be at most 63 lower-case letters, digits and hyphens", o.Name)
	}
	r, err := newReview(o, parts)
	if err != nil {
		return nil, err
	}
	if len(r.roles)+len(r.bindings) == 0 {
		return nil, errors.New("the input has no role and no binding; give what helm template prints")
	}
	f := &Fence{
		Options: o, Actors: r.actors, Namespaces: r.namespaces(),
		Roles: len(r.roles), Bindings: len(r.bindings), CRDs: len(r.crds()), Findings: r.hazards(),
	}
	policies, err := r.policies()
	if err != nil {
		return nil, err
	}
	f.Policies, err = stream("Step 1 of 2: the policies. An administrator applies them.", policies)
	if err != nil {
		return nil, err
	}
	f.Grants, err = stream("Step 2 of 2: the grants. They are safe only while the policies are in force.", r.grants())
	return f, err
}

// The sync waves of the two steps, in case an administrator's own Argo CD applies them.
const (
	policyWave = "-2"
	grantWave  = "-1"
)

func (o Options) meta(name, namespace, wave string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: name, Namespace: namespace,
		Labels: map[string]string{Label: o.Name}, Annotations: map[string]string{"argocd.argoproj.io/sync-wave": wave},
	}
}

func stream(title string, objects []runtime.Object) ([]byte, error) {
	text := []byte(Mark + " " + title + "\n")
	for _, object := range objects {
		tree, err := values.From(diag.Pos{}, object)
		if err != nil {
			return nil, err
		}
		text = append(append(text, "---\n"...), tree.Without("status").YAML()...)
	}
	return text, nil
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

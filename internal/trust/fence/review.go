package fence

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A review is the objects of the reviewed manifests, sorted.
type review struct {
	Options
	parts []Part
	// actors are those of the parts, each once.
	actors   []Actor
	objects  []object
	roles    []role
	bindings []binding
}

type object struct {
	kind            kind
	namespace, name string
	doc             *values.Value
	// actor syncs the object.
	actor Actor
}

// id identifies an object in a policy. None of its three parts can contain a slash.
func (o object) id() string { return o.kind.resource + "/" + o.namespace + "/" + o.name }

func compareObjects(a, b object) int {
	return cmp.Or(cmp.Compare(a.kind.Group, b.kind.Group), cmp.Compare(a.id(), b.id()))
}

func (o object) String() string {
	return o.kind.Kind + " " + strings.TrimPrefix(o.namespace+"/"+o.name, "/")
}

// A role is a Role or a ClusterRole, and a binding is either kind of binding.
type (
	role struct {
		object
		body rbacv1.ClusterRole
	}
	binding struct {
		object
		body rbacv1.RoleBinding
	}
)

func newReview(o Options, parts []Part) (*review, error) {
	r := &review{Options: o, parts: slices.Clone(parts)}
	var defined []kind
	for _, part := range parts {
		defined = append(defined, definedKinds(part.Documents)...)
		if !slices.Contains(r.actors, part.Actor) {
			r.actors = append(r.actors, part.Actor)
		}
	}
	for i, part := range parts {
		var objects []object
		for _, doc := range part.Documents {
			found, err := r.identify(doc, part, defined)
			if err != nil {
				return nil, &diag.InputError{Pos: doc.Pos(), Err: err}
			}
			objects = append(objects, found)
		}
		slices.SortStableFunc(objects, compareObjects)
		r.objects = append(r.objects, objects...)
		if part.HelmRelease != "" {
			r.parts[i].Allowances = slices.Concat(part.Allowances, helmAllowances(part, objects))
		}
	}
	slices.SortStableFunc(r.objects, compareObjects)
	for i, o := range r.objects {
		if i > 0 && r.objects[i-1].id() == o.id() && r.objects[i-1].kind == o.kind {
			earlier := r.objects[i-1].doc
			if o.kind.Group == rbacv1.GroupName && !values.Equal(earlier, o.doc) {
				return nil, diag.Errorf(o.doc.Pos(), "%s is not the same as at %s", o, earlier.Pos())
			}
		} else if err := r.add(o); err != nil {
			return nil, diag.Errorf(o.doc.Pos(), "%s: %w", o, err)
		}
	}
	return r, nil
}

func (r *review) identify(doc *values.Value, part Part, defined []kind) (object, error) {
	k, err := kindOf(doc, defined)
	if err != nil {
		return object{}, err
	}
	o := object{kind: k, name: doc.Get("metadata", "name").Text(), doc: doc, actor: part.Actor}
	if k.namespaced {
		o.namespace = cmp.Or(doc.Get("metadata", "namespace").Text(), part.Namespace)
	}
	switch {
	case !validName(o.name):
		return o, fmt.Errorf("a %s needs a name, without / or %%, and has %q", k.Kind, o.name)
	case k.namespaced && o.namespace == "":
		return o, fmt.Errorf("%s states no namespace; give the release's with --namespace", o)
	case k.namespaced && len(validation.IsDNS1123Label(o.namespace)) > 0:
		return o, fmt.Errorf("%q is not a valid namespace", o.namespace)
	case k == serviceAccounts && slices.Contains(r.createdActors(), Actor{o.namespace, o.name}):
		return o, fmt.Errorf("%s is both a chart's account and the one that installs it; give the installing account another name", o)
	case r.reserved(o):
		return o, fmt.Errorf("%s would be one of the admission policies; leave earlier output of chart fence out of the input, or choose another --name", o)
	}
	return o, nil
}

func (r *review) createdActors() (actors []Actor) {
	for _, part := range r.parts {
		if part.CreateActor && !slices.Contains(actors, part.Actor) {
			actors = append(actors, part.Actor)
		}
	}
	return actors
}

// actorUsers returns the actors' user names.
func (r *review) actorUsers() []string { return sortedSet(each(r.actors, Actor.User)) }

func (r *review) allowancesOf(actor Actor) (allowances []Allowance) {
	for _, part := range r.parts {
		if part.Actor == actor {
			allowances = append(allowances, part.Allowances...)
		}
	}
	return allowances
}

func validName(name string) bool { return name != "" && len(content.IsPathSegmentName(name)) == 0 }

// reserved reports whether o is, or has the name of, an object of a fence.
func (r *review) reserved(o object) bool {
	return o.doc.Get("metadata", "labels", Label) != nil ||
		o.kind.Group == rbacv1.GroupName && o.name == r.Name ||
		o.kind.Group == policies.Group && slices.Contains(PolicyNames(r.Name), o.name)
}

func (r *review) add(o object) error {
	switch o.kind {
	case clusterRoles, roles:
		r.roles = append(r.roles, role{object: o})
		return decode(o.doc, &r.roles[len(r.roles)-1].body)
	case clusterRoleBindings, roleBindings:
		b := binding{object: o}
		if err := decode(o.doc, &b.body); err != nil {
			return err
		}
		ref := b.body.RoleRef
		bindable := ref.Kind == clusterRoles.Kind || ref.Kind == roles.Kind && o.kind.namespaced
		if !validName(ref.Name) || !bindable {
			return errors.New("its roleRef must give the kind and the name of a role that it can bind")
		}
		r.bindings = append(r.bindings, b)
	}
	return nil
}

// decode matches keys case-sensitively, as the API server does.
func decode[T any](doc *values.Value, into *T) error {
	data, err := doc.MarshalJSON()
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// target returns the role that b refers to.
func (b binding) target() object {
	if b.body.RoleRef.Kind == roles.Kind {
		return object{kind: roles, namespace: b.namespace, name: b.body.RoleRef.Name}
	}
	return object{kind: clusterRoles, name: b.body.RoleRef.Name}
}

// rulesOf returns the rules that a binding grants. known is false if its role is not in the manifests, or is aggregated.
func (r *review) rulesOf(b binding) (rules []rbacv1.PolicyRule, known bool) {
	i, found := slices.BinarySearchFunc(r.roles, b.target().id(), func(x role, id string) int { return cmp.Compare(x.id(), id) })
	if !found || r.roles[i].body.AggregationRule != nil {
		return nil, false
	}
	return r.roles[i].body.Rules, true
}

func (r *review) namespaces() (names []string) {
	for _, o := range r.objects {
		if o.kind.namespaced {
			names = append(names, o.namespace)
		}
	}
	for _, part := range r.parts {
		for _, a := range part.Allowances {
			if a.namespace != "" {
				names = append(names, a.namespace)
			}
		}
	}
	return sortedSet(names)
}

// crds returns the names of the CRDs that may be written. helm template prints a chart's CRDs only
// when asked to, so NVIDIA's are always included.
func (r *review) crds() (names []string) {
	for _, k := range gpuKinds {
		names = append(names, k.resource+"."+k.Group)
	}
	for _, o := range r.objects {
		if o.kind == definitions {
			names = append(names, o.name)
		}
	}
	return sortedSet(names)
}

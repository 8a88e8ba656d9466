package audit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// The kinds that are compared.
const (
	KindClusterRole        = "ClusterRole"
	KindClusterRoleBinding = "ClusterRoleBinding"
	KindRole               = "Role"
	KindRoleBinding        = "RoleBinding"
	KindPolicy             = "ValidatingAdmissionPolicy"
	KindPolicyBinding      = "ValidatingAdmissionPolicyBinding"
)

var (
	rbacKinds = []string{KindClusterRole, KindClusterRoleBinding, KindRole, KindRoleBinding}
	allKinds  = append([]string{KindPolicy, KindPolicyBinding}, rbacKinds...)
)

type key struct{ kind, namespace, name string }

func (k key) String() string { return k.kind + " " + strings.TrimPrefix(k.namespace+"/"+k.name, "/") }

// An object has the fields of all the kinds that are compared. The two kinds of spec share no key.
type object struct {
	Kind     string            `json:"-"`
	Metadata metav1.ObjectMeta `json:"metadata"`

	Rules           []rbacv1.PolicyRule     `json:"rules"`
	AggregationRule *rbacv1.AggregationRule `json:"aggregationRule"`
	RoleRef         rbacv1.RoleRef          `json:"roleRef"`
	Subjects        []rbacv1.Subject        `json:"subjects"`
	Spec            struct {
		admissionv1.ValidatingAdmissionPolicySpec
		admissionv1.ValidatingAdmissionPolicyBindingSpec
	} `json:"spec"`
}

func (o *object) key() key { return key{o.Kind, o.Metadata.Namespace, o.Metadata.Name} }

func (o *object) isBinding() bool {
	return o.Kind == KindClusterRoleBinding || o.Kind == KindRoleBinding
}

// isHook reports whether Helm creates the object only for the time of an install, an upgrade or a removal.
func (o *object) isHook() bool { return o.Metadata.Annotations["helm.sh/hook"] != "" }

// role returns the key of the role that a binding refers to.
func (o *object) role() key {
	if o.RoleRef.Kind == KindRole {
		return key{KindRole, o.Metadata.Namespace, o.RoleRef.Name}
	}
	return key{kind: KindClusterRole, name: o.RoleRef.Name}
}

// A set is objects by their keys.
type set map[key]*object

func (s set) sorted() []*object {
	return slices.SortedFunc(maps.Values(s), func(a, b *object) int { return cmp.Compare(a.key().String(), b.key().String()) })
}

func (s set) bindings() []*object {
	return slices.DeleteFunc(s.sorted(), func(o *object) bool { return !o.isBinding() })
}

// add decodes an object from JSON. namespace is for a Role or a RoleBinding that states none.
func (s set) add(kind string, data []byte, namespace string) error {
	var o object
	if err := json.Unmarshal(data, &o); err != nil {
		return err
	}
	o.Kind = kind
	o.Metadata.ManagedFields = nil
	if o.Kind == KindRole || o.Kind == KindRoleBinding {
		o.Metadata.Namespace = cmp.Or(o.Metadata.Namespace, namespace)
	} else {
		o.Metadata.Namespace = ""
	}
	s[o.key()] = &o
	return nil
}

// setOf returns those of the documents that are of some kinds.
func setOf(documents []*values.Value, kinds []string, namespace string) (set, error) {
	s := set{}
	for _, doc := range documents {
		group, _, _ := strings.Cut(doc.Get("apiVersion").Text(), "/")
		if !slices.Contains(kinds, doc.Get("kind").Text()) || group != rbacv1.GroupName && group != admissionv1.GroupName {
			continue
		}
		data, err := doc.MarshalJSON()
		if err == nil {
			err = s.add(doc.Get("kind").Text(), data, namespace)
		}
		if err != nil {
			return nil, &diag.InputError{Pos: doc.Pos(), Err: err}
		}
	}
	return s, nil
}

// A Cluster is the roles, admission policies and bindings of both that a cluster has.
type Cluster struct {
	// Forbidden are the kinds that could not be listed.
	Forbidden []string

	at      diag.Pos
	objects set
}

// NewCluster returns the cluster of a kubeconfig's context, as yet without objects.
func NewCluster(context string) *Cluster {
	return &Cluster{at: diag.Pos{File: "context " + context}, objects: set{}}
}

// Add adds an object, given as JSON.
func (c *Cluster) Add(kind string, data []byte) error { return c.objects.add(kind, data, "") }

// unread says which of some kinds could not be listed, or returns "".
func (c *Cluster) unread(kinds []string) string {
	forbidden := slices.DeleteFunc(slices.Clone(kinds), func(kind string) bool { return !slices.Contains(c.Forbidden, kind) })
	if len(forbidden) == 0 {
		return ""
	}
	return fmt.Sprintf("you may not list every %s", strings.Join(forbidden, ", "))
}

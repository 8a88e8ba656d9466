package fence

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// A kind is what RBAC and admission need to know of a type of object.
type kind struct {
	schema.GroupKind
	resource   string
	namespaced bool
}

func guess(group, name string, namespaced bool) kind {
	plural, _ := meta.UnsafeGuessKindToResource(schema.GroupVersionKind{Group: group, Kind: name})
	return kind{schema.GroupKind{Group: group, Kind: name}, plural.Resource, namespaced}
}

var (
	clusterRoles        = guess(rbacv1.GroupName, "ClusterRole", false)
	clusterRoleBindings = guess(rbacv1.GroupName, "ClusterRoleBinding", false)
	roles               = guess(rbacv1.GroupName, "Role", true)
	roleBindings        = guess(rbacv1.GroupName, "RoleBinding", true)
	definitions         = guess("apiextensions.k8s.io", "CustomResourceDefinition", false)
	policies            = guess(admissionv1.GroupName, "ValidatingAdmissionPolicy", false)
	policyBindings      = guess(admissionv1.GroupName, "ValidatingAdmissionPolicyBinding", false)
	webhooks            = guess(admissionv1.GroupName, "ValidatingWebhookConfiguration", false)
	tokens              = kind{resource: "serviceaccounts/token", namespaced: true}
	signers             = guess("certificates.k8s.io", "Signer", false)
	secrets             = guess("", "Secret", true)
	serviceAccounts     = guess("", "ServiceAccount", true)
	namespaces          = guess("", "Namespace", false)
	quotas              = guess("", "ResourceQuota", true)
	deviceClasses       = guess("resource.k8s.io", "DeviceClass", false)
	helmReleases        = guess("helm.toolkit.fluxcd.io", "HelmRelease", true)

	mutators = []kind{
		guess(admissionv1.GroupName, "MutatingWebhookConfiguration", false), guess(admissionv1.GroupName, "MutatingAdmissionPolicy", false),
	}
	// workloads are the resources that decide which code runs with a service account's token.
	workloads = []kind{
		guess("", "Pod", true), guess("", "ReplicationController", true), guess("batch", "Job", true), guess("batch", "CronJob", true),
		guess("apps", "Deployment", true), guess("apps", "DaemonSet", true), guess("apps", "StatefulSet", true), guess("apps", "ReplicaSet", true),
		{resource: "pods/exec", namespaced: true}, {resource: "pods/ephemeralcontainers", namespaced: true},
	}
	// deployerGroups are the API groups of the objects that tell Argo CD, Flux and ACM to apply other objects.
	deployerGroups = []string{"argoproj.io", "helm.toolkit.fluxcd.io", "kustomize.toolkit.fluxcd.io", "policy.open-cluster-management.io"}
	// deployerNamespaces are where Argo CD and Flux run by default.
	deployerNamespaces = []string{"argocd", "openshift-gitops", "flux-system"}

	// gpuKinds are the custom resources of the GPU Operator, the DRA driver and Node Feature Discovery.
	gpuKinds = []kind{
		guess("nvidia.com", "ClusterPolicy", false), guess("nvidia.com", "GPUCluster", false), guess("nvidia.com", "NVIDIADriver", false),
		guess("resource.nvidia.com", "ComputeDomain", true), guess("resource.nvidia.com", "ComputeDomainClique", true),
		guess("nfd.k8s-sigs.io", "NodeFeature", true), guess("nfd.k8s-sigs.io", "NodeFeatureGroup", true),
		guess("nfd.k8s-sigs.io", "NodeFeatureRule", false),
	}

	// knownKinds need no definition in the input. Kubernetes' other kinds are taken to be namespaced.
	knownKinds = append([]kind{
		clusterRoles, clusterRoleBindings, roles, roleBindings, definitions, policies, policyBindings, webhooks,
		namespaces, guess("", "PersistentVolume", false), guess("", "Node", false),
		guess("apiregistration.k8s.io", "APIService", false),
		guess("flowcontrol.apiserver.k8s.io", "FlowSchema", false), guess("flowcontrol.apiserver.k8s.io", "PriorityLevelConfiguration", false),
		guess("networking.k8s.io", "IngressClass", false), guess("node.k8s.io", "RuntimeClass", false),
		deviceClasses, guess("resource.k8s.io", "DeviceTaintRule", false),
		guess("scheduling.k8s.io", "PriorityClass", false),
		guess("storage.k8s.io", "StorageClass", false), guess("storage.k8s.io", "CSIDriver", false),
		{schema.GroupKind{Group: "security.openshift.io", Kind: "SecurityContextConstraints"}, "securitycontextconstraints", false},
	}, gpuKinds...)
)

// definedKinds returns the kinds that the input's CRDs define.
func definedKinds(documents []*values.Value) (kinds []kind) {
	for _, doc := range documents {
		if spec := doc.Get("spec"); groupKindOf(doc) == definitions.GroupKind {
			kinds = append(kinds, kind{
				schema.GroupKind{Group: spec.Get("group").Text(), Kind: spec.Get("names", "kind").Text()},
				spec.Get("names", "plural").Text(), spec.Get("scope").Text() != "Cluster",
			})
		}
	}
	return kinds
}

func groupKindOf(doc *values.Value) schema.GroupKind {
	return schema.FromAPIVersionAndKind(doc.Get("apiVersion").Text(), doc.Get("kind").Text()).GroupKind()
}

// kindOf works out a document's kind without a cluster to ask.
func kindOf(doc *values.Value, defined []kind) (kind, error) {
	gk := groupKindOf(doc)
	is := func(k kind) bool { return k.GroupKind == gk }
	if i := slices.IndexFunc(knownKinds, is); i >= 0 {
		return knownKinds[i], nil
	}
	k := guess(gk.Group, gk.Kind, true)
	i := slices.IndexFunc(defined, is)
	if i >= 0 {
		k = defined[i]
	}
	builtIn := !strings.Contains(gk.Group, ".") || strings.HasSuffix(gk.Group, ".k8s.io")
	switch {
	case gk.Kind == "" || doc.Get("apiVersion").Text() == "":
		return k, errors.New("this is not a Kubernetes object; give what helm template prints")
	// The group and the resource go into a grant, where a star or a slash would grant more.
	case len(validation.IsDNS1035Label(k.resource)) > 0 || gk.Group != "" && len(validation.IsDNS1123Subdomain(gk.Group)) > 0:
		return k, fmt.Errorf("%q is not a valid kind", gk)
	case slices.Contains([]string{roles.Group, definitions.Group, policies.Group}, gk.Group):
		return k, fmt.Errorf("the right to write a %s cannot be restricted by a policy; take it out, and let an administrator apply it", gk.Kind)
	case i < 0 && !builtIn && doc.Get("metadata", "namespace").Text() == "":
		return k, fmt.Errorf("nothing says whether a %s has a namespace; give its CRD too, or state its namespace", gk)
	}
	return k, nil
}

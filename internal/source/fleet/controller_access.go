package fleet

import (
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A grant is one of the controller's roles. Without a namespace it is a ClusterRole.
type grant struct {
	name, namespace string
	rules           []rbacv1.PolicyRule
}

// controllerGrants returns all that the controller may do. It can evict and delete nothing, and read no Secret.
func controllerGrants(operatorNamespace string) []grant {
	return []grant{
		{ControllerName, "", []rbacv1.PolicyRule{
			may("", "nodes", "list watch patch"),
			may("", "nodes/status", "patch"),
			may("", "pods", "list watch"),
			may("", "namespaces", "list watch", metav1.NamespaceSystem),
			may("apps", "daemonsets", "list watch"),
			may("resource.k8s.io", "deviceclasses resourceslices", "list watch"),
			may("nvidia.com", "clusterpolicies nvidiadrivers gpuclusters", "list watch"),
		}},
		// The MIG configs and plugin configs.
		{ControllerName + "-config", operatorNamespace, []rbacv1.PolicyRule{may("", "configmaps", "list watch")}},
		{ControllerName + "-lease", metav1.NamespaceSystem, []rbacv1.PolicyRule{
			// Kubernetes cannot limit a create to one name.
			may("coordination.k8s.io", "leases", "create"),
			may("coordination.k8s.io", "leases", "get update", ControllerName),
		}},
		// Events about nodes are in this namespace.
		{ControllerName + "-events", metav1.NamespaceDefault, []rbacv1.PolicyRule{may("", "events", "create")}},
	}
}

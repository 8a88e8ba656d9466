package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"gpufleet.dev/gpufleet/internal/trust/audit"
)

var accessKinds = []Kind{
	KindOf(audit.KindClusterRole, rbacv1.SchemeGroupVersion, "clusterroles"),
	KindOf(audit.KindClusterRoleBinding, rbacv1.SchemeGroupVersion, "clusterrolebindings"),
	KindOf(audit.KindRole, rbacv1.SchemeGroupVersion, "roles"),
	KindOf(audit.KindRoleBinding, rbacv1.SchemeGroupVersion, "rolebindings"),
	KindOf(audit.KindPolicy, admissionv1.SchemeGroupVersion, "validatingadmissionpolicies"),
	KindOf(audit.KindPolicyBinding, admissionv1.SchemeGroupVersion, "validatingadmissionpolicybindings"),
}

// Access reads the roles, the admission policies and the bindings of both. A kind that is not served has no objects.
func (c *Cluster) Access(ctx context.Context) (*audit.Cluster, error) {
	access := audit.NewCluster(c.name)
	for _, k := range accessKinds {
		var unreadable error
		_, _, err := c.list(ctx, k, func(o runtime.Object) runtime.Object {
			data, err := json.Marshal(o)
			if err == nil {
				err = access.Add(k.Name, data)
			}
			unreadable = errors.Join(unreadable, err)
			return nil
		})
		if apierrors.IsForbidden(err) {
			access.Forbidden = append(access.Forbidden, k.Name)
		} else if err := errors.Join(err, unreadable); err != nil && !apierrors.IsNotFound(err) {
			return nil, fmt.Errorf("listing %s: %w", k.Resource, err)
		}
	}
	return access, nil
}

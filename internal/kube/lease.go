package kube

import (
	"context"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

const (
	leaseName           = "gpufleet"
	controllerLeaseName = "gpufleet-controller"
)

// LeaseName is the namespace and name of the Lease that lets only one rollout run at a time.
const LeaseName = metav1.NamespaceSystem + "/" + leaseName

// ControllerLeaseName is that of the Lease by which the controller's replicas elect a leader.
const ControllerLeaseName = metav1.NamespaceSystem + "/" + controllerLeaseName

// A LeaseClient reads and writes one Lease. That of a Cluster is for LeaseName.
type LeaseClient struct {
	leases *rest.RESTClient
	lease  string
}

// ControllerLease returns the client for ControllerLeaseName.
func (c *Cluster) ControllerLease() LeaseClient { return LeaseClient{c.leases, controllerLeaseName} }

// Lease returns the Lease, or an empty one if no run has created it yet.
func (c LeaseClient) Lease(ctx context.Context) (*coordinationv1.Lease, error) {
	lease, err := leaseRequest(ctx, c.leases.Get().Name(c.lease))
	if apierrors.IsNotFound(err) {
		return &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: c.lease}}, nil
	}
	return lease, err
}

// WriteLease stores a changed copy of what Lease returned, unless someone else wrote first.
func (c LeaseClient) WriteLease(ctx context.Context, lease *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	if lease.ResourceVersion == "" {
		return leaseRequest(ctx, c.leases.Post().Body(lease))
	}
	return leaseRequest(ctx, c.leases.Put().Name(c.lease).Body(lease))
}

func leaseRequest(ctx context.Context, r *rest.Request) (*coordinationv1.Lease, error) {
	var lease coordinationv1.Lease
	if err := r.Namespace(metav1.NamespaceSystem).Resource("leases").MaxRetries(0).Timeout(RequestTimeout).Do(ctx).Into(&lease); err != nil {
		return nil, err
	}
	return &lease, nil
}

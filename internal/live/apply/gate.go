package apply

import (
	"cmp"
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/kube"
)

// CheckGate is the preflight check of the feature gate DRAExtendedResource.
const CheckGate plan.Check = "gate"

const (
	fixGateOff        = "turn it on in the API server, the scheduler, the controller manager and the kubelets, or keep the device plugin"
	fixGateUnreadable = "grant the role gpufleet-gate, or pass --assume-dra-gate if you know that it is on"
)

// GateRefusals reads DRAExtendedResource from the API server and from the
// kubelets of nodes, which are about to serve an extended resource through DRA.
// With assume, a gate that cannot be read is accepted. A gate that is off is always refused.
func GateRefusals(ctx context.Context, c *kube.Cluster, nodes []*corev1.Node, assume bool) []plan.Refusal {
	if len(nodes) == 0 {
		return nil
	}
	var refusals []plan.Refusal
	refuse := func(fix string, nodes []string, format string, args ...any) {
		refusals = append(refusals, plan.Refusal{Check: CheckGate, Message: fmt.Sprintf(format, args...), Fix: fix, Nodes: nodes})
	}
	on, err := c.ServerGate(ctx)
	switch {
	case err != nil && !assume:
		refuse(fixGateUnreadable, []string{}, "the API server's feature gate %s cannot be read: %v", kube.Gate, err)
	case err == nil && !on:
		refuse(fixGateOff, []string{}, "the feature gate %s is off in the API server", kube.Gate)
	}
	off, unreadable, why := readKubelets(ctx, c, nodes)
	if len(off) > 0 {
		refuse(fixGateOff, off, "the feature gate %s is off in the kubelet", kube.Gate)
	}
	if len(unreadable) > 0 && !assume {
		refuse(fixGateUnreadable, unreadable, "the kubelet's feature gate %s cannot be read: %v", kube.Gate, why)
	}
	return refusals
}

// readKubelets returns the nodes whose gate is off, the nodes whose gate cannot be read, and the first such node's error.
func readKubelets(ctx context.Context, c *kube.Cluster, nodes []*corev1.Node) (off, unreadable []string, why error) {
	on := make([]bool, len(nodes))
	errs := make([]error, len(nodes))
	var group errgroup.Group
	group.SetLimit(16)
	for i, n := range nodes {
		group.Go(func() error {
			on[i], errs[i] = c.KubeletGate(ctx, n)
			return nil
		})
	}
	_ = group.Wait() // Each error is kept with its node.
	for i, n := range nodes {
		switch {
		case errs[i] != nil:
			unreadable = append(unreadable, n.Name)
		case !on[i]:
			off = append(off, n.Name)
		}
	}
	return off, unreadable, cmp.Or(errs...)
}

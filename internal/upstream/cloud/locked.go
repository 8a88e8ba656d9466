package cloud

import (
	"strings"

	"gpufleet.dev/gpufleet/internal/model/snapshot"
)

// The measurements that list, as name=key key, what a GPU pool declares and the provider lets nobody change on a node.
const (
	keyLockedLabels = "locked-labels"
	keyLockedTaints = "locked-taints"
)

// A Lock lists what the Kubernetes API refuses to change on the nodes of one node group.
type Lock struct {
	// Labels are label keys, and Taints are key:effect.
	Labels, Taints []string
}

// Locks returns the Lock of each of the provider's GPU pools, by the value of PoolLabels[0].
func (p Provider) Locks(m snapshot.Measurements) map[string]Lock {
	labels := p.byPool(m, keyLockedLabels)
	taints := p.byPool(m, keyLockedTaints)
	locks := map[string]Lock{}
	for _, name := range p.GPUPools(m) {
		if labels[name] != "" || taints[name] != "" {
			locks[name] = Lock{Labels: strings.Fields(labels[name]), Taints: strings.Fields(taints[name])}
		}
	}
	return locks
}

// setList records a pool's keys, unless it has none.
func (b byPool) setList(pool string, keys []string) {
	if len(keys) > 0 {
		b[pool] = strings.Join(keys, " ")
	}
}

package plan

import (
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

// checkLocks refuses to write a label or taint that a cloud lets only its own API change. The write would be denied
// only after the node was drained.
func (p *planner) checkLocks() {
	for _, provider := range cloud.Providers {
		locks := provider.Locks(p.opts.Measurements)
		if len(locks) == 0 {
			continue
		}
		for _, n := range p.Nodes {
			group := n.seen.Node.Labels[provider.PoolLabels[0]]
			lock, locked := locks[group]
			if !locked || !n.starts() {
				continue
			}
			for _, what := range n.lockedChanges(lock) {
				p.refuse(CheckNodeGroup,
					fmt.Sprintf("%s's node pool %s declares the %s, so the API server would refuse to change it on a node", provider.Name, group, what),
					"set rollout: replace for the nodes' pool, or remove that from the node pool in "+provider.Name, n.Name)
			}
		}
	}
}

func (n NodePlan) lockedChanges(lock cloud.Lock) []string {
	var changes []string
	for _, key := range n.seen.TouchedLabels(n.Target, n.Steps) {
		if slices.Contains(lock.Labels, key) {
			changes = append(changes, "label "+key)
		}
	}
	for _, key := range n.seen.TouchedTaints(n.Target) {
		if slices.Contains(lock.Taints, key) {
			changes = append(changes, "taint "+key)
		}
	}
	return changes
}

package server

import (
	"maps"
	"sync"
	"sync/atomic"

	"gpufleet.dev/gpufleet/internal/analysis/fit"
)

// A backlog numbers the changes to the cluster and the files, and remembers which nodes the latest ones affected.
type backlog struct {
	count atomic.Int64

	mu sync.Mutex
	// nodes has the number of each node's last change. It accounts for every change after number lastUntracked.
	nodes         map[string]int64
	lastUntracked int64
}

// add records a change to a node, or with "" any other change.
func (b *backlog) add(node string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.nodes == nil {
		b.nodes = map[string]int64{}
	}
	number := b.count.Add(1)
	if node == "" {
		b.lastUntracked = number
	} else {
		b.nodes[node] = number
	}
}

func (b *backlog) forget(upTo int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lastUntracked = max(b.lastUntracked, upTo)
	maps.DeleteFunc(b.nodes, func(_ string, number int64) bool { return number <= upTo })
}

// nodesSince returns the nodes that changed after the given change, and the number of the latest change. onlyNodes is
// set if nothing but those nodes is known to have changed.
func (b *backlog) nodesSince(change int64) (names []string, count int64, onlyNodes bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for name, number := range b.nodes {
		if number > change {
			names = append(names, name)
		}
	}
	return names, b.count.Load(), b.lastUntracked <= change
}

// A preview evaluates only the nodes that have changed since a state was built. That is much faster than building the next state.
type preview struct {
	build func(nodes []string) (*fit.Cluster, error)

	mu        sync.Mutex
	changes   int64
	evaluator *fit.Cluster
}

// maxPreviewed is the number of changed nodes above which a preview would no longer be quick.
const maxPreviewed = 100

// changedNodes returns an evaluator of the nodes that have changed since st was built, or nil if only
// a newer state can tell what changed.
func (st *state) changedNodes(b *backlog) *fit.Cluster {
	p := st.preview
	if p == nil {
		return nil
	}
	latest := b.count.Load()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.changes < latest {
		names, count, onlyNodes := b.nodesSince(st.changes)
		p.changes = count
		p.evaluator = nil
		if onlyNodes && len(names) <= maxPreviewed {
			p.evaluator, _ = p.build(names) // The next state has the same error, and reports it.
		}
	}
	return p.evaluator
}

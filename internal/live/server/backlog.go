package server

import (
	"maps"
	"sync"
	"sync/atomic"

	"gpufleet.dev/gpufleet/internal/analysis/fit"
)

// A backlog counts what has happened to the cluster and the files, and knows
// which nodes the latest changes were to.
type backlog struct {
	count atomic.Int64

	mu sync.Mutex
	// nodes has the number of each one's last change. It accounts for all the changes after the opaque'th.
	nodes  map[string]int64
	opaque int64
}

// add takes "" for a change that is not to one node.
func (b *backlog) add(node string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.nodes == nil {
		b.nodes = map[string]int64{}
	}
	if number := b.count.Add(1); node == "" {
		b.opaque = number
	} else {
		b.nodes[node] = number
	}
}

func (b *backlog) forget(upTo int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.opaque = max(b.opaque, upTo)
	maps.DeleteFunc(b.nodes, func(_ string, number int64) bool { return number <= upTo })
}

// nodesSince returns the nodes that the changes after that one were to, if they were to nothing else.
func (b *backlog) nodesSince(change int64) (names []string, count int64, only bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for name, number := range b.nodes {
		if number > change {
			names = append(names, name)
		}
	}
	return names, b.count.Load(), b.opaque <= change
}

// A preview judges only the nodes that have changed since a world was built.
// That takes far less time than the next world does.
type preview struct {
	build func(nodes []string) (*fit.Cluster, error)

	mu      sync.Mutex
	changes int64
	judge   *fit.Cluster
}

// mostPreviewed is where a preview would no longer be quick.
const mostPreviewed = 100

// changedNodes returns the judge of all that has changed since w, or nil if only a newer world can tell.
func (w *state) changedNodes(b *backlog) *fit.Cluster {
	p := w.preview
	if p == nil {
		return nil
	}
	heard := b.count.Load()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.changes < heard {
		names, count, only := b.nodesSince(w.changes)
		p.changes = count
		p.judge = nil
		if only && len(names) <= mostPreviewed {
			p.judge, _ = p.build(names) // The next world has the same error, and reports it.
		}
	}
	return p.judge
}

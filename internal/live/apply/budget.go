package apply

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A budget decides whether one more node may be started. The scheduler asks
// before it takes a node up, and the worker again as it makes the first write.
type budget struct {
	run *run
	// turn is held across each first write, so that none can land after a halt.
	turn chan struct{}

	mu     sync.Mutex
	halted bool
	// reserved are the nodes that workers are draining or about to cordon.
	reserved sets.Set[string]
}

func newBudget(r *run) *budget {
	return &budget{run: r, turn: make(chan struct{}, 1), reserved: sets.New[string]()}
}

// inTurn calls f while no first write is under way.
func (b *budget) inTurn(ctx context.Context, f func()) {
	select {
	case b.turn <- struct{}{}:
		defer func() { <-b.turn }()
		f()
	case <-ctx.Done():
	}
}

// halt lets no further node start.
func (b *budget) halt(ctx context.Context) {
	b.mu.Lock()
	b.halted = true
	b.mu.Unlock()
	b.inTurn(ctx, func() {})
}

// shut reports whether a failure or the user has stopped the run from starting nodes.
func (b *budget) shut() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.halted || closed(b.run.Stop)
}

func (b *budget) reserve(node string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reserved.Insert(node)
}

func (b *budget) free(node string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reserved.Delete(node)
}

func (b *budget) reservations() sets.Set[string] {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.reserved.Clone()
}

// room is the state of --max-unavailable at one moment.
type room struct {
	unavailable sets.Set[string]
	limit       int
}

func (b *budget) room() room {
	gpuNodes, unavailable, _ := b.run.mirror.census()
	b.mu.Lock()
	defer b.mu.Unlock()
	return room{unavailable.Union(b.reserved), b.run.MaxUnavailable.Of(gpuNodes)}
}

// admits reports whether the limit holds with that node cordoned.
func (r room) admits(node string) bool {
	return len(r.unavailable) < r.limit || len(r.unavailable) == r.limit && r.unavailable.Has(node)
}

// String completes "waits for ...".
func (r room) String() string {
	return fmt.Sprintf("room under --max-unavailable %d (cordoned or NotReady: %s)", r.limit, diag.List(sets.List(r.unavailable)))
}

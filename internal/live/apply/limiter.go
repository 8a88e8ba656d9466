package apply

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A limiter decides whether one more node may be started: it enforces --max-unavailable, and allows none after a
// failure or an interrupt. The scheduler asks before it starts a worker, and the worker asks again at its first write.
type limiter struct {
	run *run
	// turn is a lock that is held across each node's first write, so that no such write can happen after halt returns.
	turn chan struct{}

	mu     sync.Mutex
	halted bool
	// reserved are the nodes that workers are draining or about to cordon.
	reserved sets.Set[string]
}

func newLimiter(r *run) *limiter {
	return &limiter{run: r, turn: make(chan struct{}, 1), reserved: sets.New[string]()}
}

// inTurn calls f while it holds the turn lock. It may skip f if ctx has ended.
func (l *limiter) inTurn(ctx context.Context, f func()) {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
		f()
	case <-ctx.Done():
	}
}

// halt prevents any further node from starting, and waits for a first write that is in progress.
func (l *limiter) halt(ctx context.Context) {
	l.mu.Lock()
	l.halted = true
	l.mu.Unlock()
	l.inTurn(ctx, func() {})
}

// stopped reports whether a failure or the user has stopped the run from starting nodes.
func (l *limiter) stopped() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.halted || closed(l.run.Stop)
}

func (l *limiter) reserve(node string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reserved.Insert(node)
}

func (l *limiter) free(node string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.reserved.Delete(node)
}

func (l *limiter) reservations() sets.Set[string] {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.reserved.Clone()
}

// room is the state of --max-unavailable at one moment.
type room struct {
	unavailable sets.Set[string]
	limit       int
}

func (l *limiter) room() room {
	gpuNodes, unavailable, _ := l.run.cache.census()
	l.mu.Lock()
	defer l.mu.Unlock()
	return room{unavailable.Union(l.reserved), l.run.MaxUnavailable.Of(gpuNodes)}
}

// admits reports whether cordoning the node stays within the limit.
func (r room) admits(node string) bool {
	return len(r.unavailable) < r.limit || len(r.unavailable) == r.limit && r.unavailable.Has(node)
}

// String completes "waits for ...".
func (r room) String() string {
	return fmt.Sprintf("room under --max-unavailable %d (cordoned or NotReady: %s)", r.limit, diag.List(sets.List(r.unavailable)))
}

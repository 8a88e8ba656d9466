package apply

import (
	"context"
	"time"
)

// An Election chooses one leader among several processes, by a Lease that is kept as a rollout keeps its own.
// client-go's leader election cannot tell a process that was paused that its term is over before it writes,
// and it links every API group of Kubernetes, which each command would then pay for as it starts.
type Election struct {
	Client LeaseClient
	// Name is the Lease's, for messages. Identity must be unique.
	Name, Identity string
	Notice         func(format string, args ...any)
}

// Lead waits until this process holds the Lease, and calls work with a context that ends when the Lease is lost.
// mayWrite must return nil before each write. Lead gives the Lease back when work returns, and says why the term ended.
func (e Election) Lead(ctx context.Context, work func(ctx context.Context, mayWrite func() error)) error {
	l := newLease(e.Client, e.Name, e.Identity, e.Notice)
	l.standby = true
	if err := l.acquire(ctx, nil, func() error { return nil }); err != nil {
		return err
	}
	term, end := context.WithCancelCause(ctx)
	defer end(nil)
	release := l.keep(term, end, time.Minute)
	defer release()
	work(term, l.check)
	return context.Cause(term)
}

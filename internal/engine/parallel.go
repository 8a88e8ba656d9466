package engine

import (
	"cmp"
	"runtime"

	"golang.org/x/sync/errgroup"
)

// inParallel calls do n times, several at once if they are independent. Its error is the first in order.
func inParallel(n int, independent bool, do func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(1)
	if independent {
		group.SetLimit(runtime.GOMAXPROCS(0))
	}
	failures := make([]error, n)
	for i := range n {
		group.Go(func() error {
			failures[i] = do(i)
			return nil
		})
	}
	_ = group.Wait() // it would give whichever error came first in time
	return cmp.Or(failures...)
}

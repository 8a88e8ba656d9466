package engine

import (
	"cmp"
	"runtime"

	"golang.org/x/sync/errgroup"
)

// inParallel calls do n times, concurrently if the calls are independent. It returns the error with the lowest index.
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
	_ = group.Wait() // Its error would be the earliest in time, which varies from run to run.
	return cmp.Or(failures...)
}

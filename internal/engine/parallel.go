package engine

import (
	"cmp"
	"runtime"

	"golang.org/x/sync/errgroup"
)

// Each calls do for every cluster, several at a time. Its error is that of the first cluster that has one.
func Each(clusters []*Cluster, do func(i int, c *Cluster) error) error {
	return inParallel(len(clusters), true, func(i int) error { return do(i, clusters[i]) })
}

func inParallel(n int, independent bool, do func(i int) error) error {
	var group errgroup.Group
	if group.SetLimit(1); independent {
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

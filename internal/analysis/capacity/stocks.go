package capacity

import (
	"iter"

	"gpufleet.dev/gpufleet/internal/allocation"
)

// Stocks yields every Stock that serves an Ask, in the order of the nodes.
func (u *Usage) Stocks(a Ask) iter.Seq[*Stock] {
	type kind struct {
		group   *allocation.Node
		name    string
		profile string
		isByDRA bool
	}
	return func(yield func(*Stock) bool) {
		// A selector is evaluated once for identical nodes.
		serves := map[kind]bool{}
		for _, n := range u.Nodes {
			for _, s := range n.Stocks {
				k := kind{n.Allocation, s.Names[0], s.Device.Profile, s.DRA}
				if _, known := serves[k]; !known {
					serves[k] = s.Serves(a)
				}
				if serves[k] && !yield(s) {
					return
				}
			}
		}
	}
}

package plan

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// filter returns a function that reports whether the options select a node that is moving to
// pool. A pool's name selects both the nodes that enter it and those that leave it.
func (opts Options) filter() func(n *corev1.Node, pool string) bool {
	names := setOf(opts.Nodes)
	return func(n *corev1.Node, pool string) bool {
		return (len(names) == 0 || names[n.Name]) &&
			(len(opts.Pools) == 0 || slices.Contains(opts.Pools, pool) || slices.Contains(opts.Pools, n.Labels[site.LabelPool]))
	}
}

// checkFilters rejects a node or pool name that would select nothing, so that a
// typo is not reported as "no changes".
func (p *planner) checkFilters(poolNames []string) error {
	for _, name := range p.opts.Nodes {
		if p.nodes[name] == nil {
			return unknownName("--nodes", "node", name, slices.Sorted(maps.Keys(p.nodes)))
		}
	}
	pools := setOf(poolNames)
	for _, n := range p.nodes {
		pools[n.Labels[site.LabelPool]] = true
	}
	delete(pools, "")
	for _, name := range p.opts.Pools {
		if !pools[name] {
			return unknownName("--pool", "pool", name, slices.Sorted(maps.Keys(pools)))
		}
	}
	return nil
}

func unknownName(flag, noun, name string, known []string) error {
	if nearest, typo := diag.Nearest(name, known); typo {
		return fmt.Errorf("%s: there is no %s %q; did you mean %s?", flag, noun, name, nearest)
	}
	if len(known) == 0 {
		return fmt.Errorf("%s: there is no %s %q, nor any other", flag, noun, name)
	}
	return fmt.Errorf("%s: there is no %s %q; there are %s", flag, noun, name, diag.List(known))
}

func setOf(names []string) map[string]bool {
	set := make(map[string]bool, len(names))
	for _, name := range names {
		set[name] = true
	}
	return set
}

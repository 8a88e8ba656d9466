package fit

import (
	"crypto/sha256"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// A view groups the nodes for pods that select on a given set of labels. Nodes that
// those labels do not distinguish form one cell, and are evaluated once.
type view struct {
	nodes int
	// known are the cells whose labels are all known, and byLabel indexes them. uncertain are the others.
	known, uncertain []*cell
	byLabel          map[label][]*cell
	// launches has those of the cells that a template can create, the largest first, apart from the speculative ones.
	launches    map[*site.NodeTemplate][]*cell
	speculative []*cell
}

type label struct{ key, value string }

// A cell is a set of nodes that differ at most in size.
type cell struct {
	nodes  int
	names  []string
	label  site.LabelLookup
	kind   string // the shape of its nodes
	taints []corev1.Taint
	gpus   *gpus
	// launch is nil unless an autoscaler would create the node.
	launch *launch
	// sizes has every size among the nodes, and largest the few with the most of some resource.
	sizes, largest []sized
	smallest       *size
}

func (c *Cluster) view(keys []string) *view {
	slices.Sort(keys)
	keys = slices.Compact(keys)
	name := sha256.Sum256(fmt.Appendf(nil, "%q", keys))
	if v, kept := c.views.Get(name); kept {
		return v.(*view)
	}
	v := c.newView(keys)
	if !c.until.closed() {
		c.views.Add(name, v)
	}
	return v
}

func (c *Cluster) newView(keys []string) *view {
	v := &view{byLabel: map[label][]*cell{}, launches: map[*site.NodeTemplate][]*cell{}}
	type place struct {
		*cell
		sized
	}
	cells := map[[sha256.Size]byte]*cell{}
	places := map[place]int{}
	var name []byte
	for i, n := range c.nodes {
		if c.until.closed() {
			break
		}
		name = append(name[:0], n.shape...)
		for _, key := range keys {
			value, has := n.label(key)
			name = fmt.Appendf(name, " %d%q", has, value)
		}
		digest := sha256.Sum256(name)
		nodeCell := cells[digest]
		if nodeCell == nil {
			nodeCell = v.addCell(n, keys)
			cells[digest] = nodeCell
		}
		count := min(len(n.name), 1)
		at := place{nodeCell, sized{size: n.size}}
		if c.gate != nil {
			at.shape = c.gate.Shape(i)
		}
		if _, has := places[at]; !has {
			places[at] = len(nodeCell.sizes)
			nodeCell.sizes = append(nodeCell.sizes, at.sized)
		}
		nodeCell.sizes[places[at]].nodes += count
		nodeCell.nodes += count
		nodeCell.names = append(nodeCell.names, n.name)
		v.nodes += count
	}
	for _, nodeCell := range cells {
		nodeCell.smallest = smallestOf(nodeCell.sizes)
		nodeCell.largest = largestOf(nodeCell.sizes)
	}
	return v
}

func (v *view) addCell(first *node, keys []string) *cell {
	c := &cell{label: first.label, kind: first.shape, taints: first.taints, gpus: first.gpus, launch: first.launch}
	switch l := first.launch; {
	case l != nil && l.speculative:
		v.speculative = append(v.speculative, c)
	case l != nil:
		v.launches[l.template] = append(v.launches[l.template], c)
	}
	isUnknown := func(key string) bool {
		_, has := first.label(key)
		return has == site.Unknown
	}
	if slices.ContainsFunc(keys, isUnknown) {
		v.uncertain = append(v.uncertain, c)
		return c
	}
	v.known = append(v.known, c)
	for _, key := range keys {
		if value, has := first.label(key); has == site.Yes {
			v.byLabel[label{key, value}] = append(v.byLabel[label{key, value}], c)
		}
	}
	return c
}

// candidates uses the label index to return a superset of the cells that the placement may
// select. Without the index, pods that are each pinned to a node would cost pods × nodes.
func (v *view) candidates(p site.Placement) []*cell {
	fewest := v.known
	for key, value := range p.Selector.Value {
		fewest = shorter(fewest, v.byLabel[label{key, value}])
	}
	if p.Affinity.Value != nil {
		var union []*cell
		for _, term := range p.Affinity.Value.NodeSelectorTerms {
			union = append(union, v.forTerm(term)...)
		}
		fewest = shorter(fewest, union)
	}
	listed := make(map[*cell]bool, len(fewest))
	return slices.DeleteFunc(slices.Concat(fewest, v.uncertain), func(c *cell) bool {
		twice := listed[c]
		listed[c] = true
		return twice
	})
}

func (v *view) forTerm(term corev1.NodeSelectorTerm) []*cell {
	fewest := v.known
	for _, r := range slices.Concat(term.MatchExpressions, term.MatchFields) {
		if r.Operator != corev1.NodeSelectorOpIn {
			continue
		}
		var having []*cell
		for _, value := range r.Values {
			having = append(having, v.byLabel[label{r.Key, value}]...)
		}
		fewest = shorter(fewest, having)
	}
	return fewest
}

func shorter(a, b []*cell) []*cell {
	if len(b) < len(a) {
		return b
	}
	return a
}

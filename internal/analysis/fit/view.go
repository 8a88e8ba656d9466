package fit

import (
	"crypto/sha256"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// A view is the cluster as pods see it that select on certain labels. Nodes
// that those labels do not tell apart are one cell, and are judged once.
type view struct {
	nodes int
	// known are the cells whose labels are all known, and byLabel indexes them.
	known, open []*cell
	byLabel     map[label][]*cell
}

type label struct{ key, value string }

// A cell is nodes that differ at most in size.
type cell struct {
	nodes  int
	names  []string
	label  site.LabelLookup
	kind   string // the shape of its nodes
	taints []corev1.Taint
	gpus   *gpus
	// sizes are all that its nodes have, of which roomiest are a few.
	sizes, roomiest []sized
	smallest        *size
}

func (c *Cluster) view(keys []string) *view {
	slices.Sort(keys)
	keys = slices.Compact(keys)
	name := sha256.Sum256(fmt.Appendf(nil, "%q", keys))
	if v, kept := c.views.Get(name); kept {
		return v.(*view)
	}
	v := c.newView(keys)
	if !c.until.given() {
		c.views.Add(name, v)
	}
	return v
}

func (c *Cluster) newView(keys []string) *view {
	v := &view{byLabel: map[label][]*cell{}}
	type place struct {
		*cell
		sized
	}
	cells := map[[sha256.Size]byte]*cell{}
	places := map[place]int{}
	var name []byte
	for i, n := range c.nodes {
		if c.until.given() {
			break
		}
		name = append(name[:0], n.shape...)
		for _, key := range keys {
			value, has := n.label(key)
			name = fmt.Appendf(name, " %d%q", has, value)
		}
		digest := sha256.Sum256(name)
		like := cells[digest]
		if like == nil {
			like = v.addCell(n, keys)
			cells[digest] = like
		}
		count := min(len(n.name), 1)
		at := place{like, sized{size: n.size}}
		if c.gate != nil {
			at.shape = c.gate.Shape(i)
		}
		if _, has := places[at]; !has {
			places[at] = len(like.sizes)
			like.sizes = append(like.sizes, at.sized)
		}
		like.sizes[places[at]].nodes += count
		like.nodes += count
		like.names = append(like.names, n.name)
		v.nodes += count
	}
	for _, like := range cells {
		like.smallest = smallestOf(like.sizes)
		like.roomiest = roomiestOf(like.sizes)
	}
	return v
}

func (v *view) addCell(first *node, keys []string) *cell {
	c := &cell{label: first.label, kind: first.shape, taints: first.taints, gpus: first.gpus}
	if slices.ContainsFunc(keys, func(key string) bool { _, has := first.label(key); return has == site.Unknown }) {
		v.open = append(v.open, c)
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

// candidates returns the cells that the placement may select, and perhaps more.
// Without it, pods that are each pinned to a node would cost pods × nodes.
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
	return slices.DeleteFunc(slices.Concat(fewest, v.open), func(c *cell) bool {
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

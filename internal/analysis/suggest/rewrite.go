package suggest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/edit"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A rewrite is the changes to a fleet that move nodes to pools with their new geometries.
type rewrite struct {
	*cluster
	changes []edit.Change
	notes   []string
	// poolOf has the new pool of each node that moves.
	poolOf map[string]string
	// joining has the nodes that move into each of the fleet's pools.
	joining map[*fleet.Pool][]string
	classes classPools
	// taken are the names of the pools, old and new.
	taken map[string]bool
}

func (c *cluster) rewrite(moves []move) *rewrite {
	r := &rewrite{cluster: c, poolOf: map[string]string{}, joining: map[*fleet.Pool][]string{}, classes: classPools{}, taken: map[string]bool{}}
	for name := range c.result.Fleet.Spec.Pools {
		r.taken[name] = true
	}
	type destination struct {
		family     *family
		geometries string
		pool       *fleet.Pool
	}
	var order []destination
	alike := map[destination][]move{}
	for _, m := range moves {
		d := destination{m.node.family, describe(m.gpus), m.to}
		if alike[d] == nil {
			order = append(order, d)
		}
		alike[d] = append(alike[d], m)
	}
	for _, d := range order {
		r.place(alike[d])
	}
	for _, p := range c.result.Fleet.Pools {
		r.updateMembers(p)
	}
	r.changes = append(r.changes, r.classes.changes()...)
	return r
}

// place finds or makes the pool for nodes that become alike.
func (r *rewrite) place(moves []move) {
	from := moves[0].node.pool
	gpus := moves[0].gpus
	var names []string
	for _, m := range moves {
		names = append(names, m.node.Name)
	}
	existing := cmp.Or(moves[0].to, r.poolWith(moves[0]))
	var name string
	switch {
	case moves[0].to == nil && len(from.Selector) > 0 && from.GPUs.Only() > 0 && slices.Equal(names, r.members(from)):
		name = from.Name
		r.changes = append(r.changes, edit.Change{Keys: poolKeys(name, "mig"), Value: migOf(gpus)})
	case existing != nil:
		name = existing.Name
		r.joining[existing] = append(r.joining[existing], names...)
	default:
		name = r.newName(from, gpus)
		r.changes = append(r.changes, newPool(name, from, names, gpus))
	}
	for _, node := range names {
		r.poolOf[node] = name
	}
	for _, g := range gpus {
		for profile := range devicesOf(g) {
			r.classes.add(r.classFor(from, profile), name)
		}
	}
}

// poolWith returns a pool that names its nodes, and has the settings and geometries of a move, or nil.
func (r *rewrite) poolWith(m move) *fleet.Pool {
	for _, p := range r.result.Fleet.Pools {
		if r.isOpenTo(p, m.node) && describe(geometriesOf(p)) == describe(m.gpus) {
			return p
		}
	}
	return nil
}

// members returns the nodes that a pool names or selects.
func (r *rewrite) members(p *fleet.Pool) []string {
	if len(p.Selector) == 0 {
		return p.Nodes
	}
	var names []string
	for _, n := range r.result.Proposed.Nodes {
		if n.Pool != nil && n.Pool.Name == p.Name {
			names = append(names, n.Names...)
		}
	}
	slices.Sort(names)
	return names
}

func (r *rewrite) updateMembers(p *fleet.Pool) {
	before := r.members(p)
	after := slices.DeleteFunc(slices.Clone(before), func(node string) bool { return r.poolOf[node] != "" && r.poolOf[node] != p.Name })
	if len(after) == len(before) && len(r.joining[p]) == 0 {
		return
	}
	after = append(after, r.joining[p]...)
	if len(p.Selector) > 0 {
		r.notes = append(r.notes, fmt.Sprintf("A selector cannot leave out single nodes, so pool %s no longer has one. A new node with the labels %s will be in no pool, "+
			"and get none of its geometry, advertiser or taints, until you name it in one.",
			p.Name, labels.Set(p.Selector)))
	}
	if len(after) == 0 && slices.ContainsFunc(before, r.hasUnseenConfig) {
		r.notes = append(r.notes, fmt.Sprintf("Pool %s stays without nodes, since the input shows its MIG config nowhere else. Remove it after apply.", p.Name))
	} else if len(after) == 0 {
		r.changes = append(r.changes, edit.Change{Keys: poolKeys(p.Name)})
		for _, k := range r.result.Fleet.Classes {
			r.classes.remove(k, p.Name)
		}
		return
	}
	r.changes = append(r.changes, edit.Change{Keys: poolKeys(p.Name, "nodes"), Value: values.NewStrings(diag.Pos{}, after)})
	if len(p.Selector) > 0 {
		r.changes = append(r.changes, edit.Change{Keys: poolKeys(p.Name, "selector")})
	}
}

// hasUnseenConfig reports whether a node is labelled with a MIG config that the dump lacks. A render must keep that config until the node has moved.
func (r *rewrite) hasUnseenConfig(name string) bool {
	n := r.byName[name]
	today := r.result.Observed.Node(name)
	if n == nil || today == nil || !slices.ContainsFunc(n.Allocation.GPUs, func(g allocation.GPU) bool { return len(g.Geometry) > 0 }) {
		return false
	}
	return !today.Predicted && today.Labels[site.LabelMIGConfig] == n.Labels[site.LabelMIGConfig]
}

// newName names a pool after its model and devices, as in h100-80gb-1g.10gb-3g.40gb, and its size where the model has several.
func (r *rewrite) newName(from *fleet.Pool, gpus []gpu.Geometry) string {
	const mostProfiles = 3
	words := []string{from.Model}
	if slices.ContainsFunc(r.result.Fleet.Pools, func(p *fleet.Pool) bool { return p.Model == from.Model && p.GPUs.Only() != len(gpus) }) {
		words = append(words, fmt.Sprintf("x%d", len(gpus)))
	}
	var profiles []string
	for _, g := range gpus {
		for profile := range devicesOf(g) {
			profiles = append(profiles, cmp.Or(strings.TrimPrefix(gpu.MIGResource(profile), gpu.MIGResource("")), "whole"))
		}
	}
	profiles = sortedSet(profiles)
	stem := strings.Join(slices.Concat(words, profiles), "-")
	if len(profiles) > mostProfiles || len(stem) > validation.LabelValueMaxLength-len("-999") {
		stem = strings.Join(append(words, "mixed"), "-")
	}
	name := stem
	for i := 2; r.taken[name]; i++ {
		name = fmt.Sprintf("%s-%d", stem, i)
	}
	r.taken[name] = true
	return name
}

func poolKeys(keys ...string) []string { return append([]string{"gpu", "pools"}, keys...) }

// newPool returns the change that adds a pool with the settings of another.
func newPool(name string, like *fleet.Pool, nodes []string, gpus []gpu.Geometry) edit.Change {
	var at diag.Pos
	fields := []values.Field{
		values.F("nodes", values.NewStrings(at, nodes)), values.F("model", like.Tree().Get("model")), values.F("gpus", values.NewInt(at, len(gpus))),
	}
	fields = append(fields, settings(like).Without("model").Fields()...)
	fields = append(fields, values.F("mig", migOf(gpus)))
	return edit.Change{Keys: poolKeys(name), Value: values.NewMap(at, fields...)}
}

// migOf returns a pool's mig, or nil if all its GPUs are whole.
func migOf(gpus []gpu.Geometry) *values.Value {
	var at diag.Pos
	var entries []*values.Value
	for first, g := range gpus {
		same := func(other gpu.Geometry) bool { return maps.Equal(g, other) }
		if g == nil || slices.IndexFunc(gpus, same) < first {
			continue
		}
		var indices []*values.Value
		for i, other := range gpus {
			if same(other) {
				indices = append(indices, values.NewInt(at, i))
			}
		}
		devices := values.NewList(at, indices...)
		if len(indices) == len(gpus) {
			devices = values.NewString(at, "all")
		}
		var counts []values.Field
		for _, profile := range slices.Sorted(maps.Keys(g)) {
			counts = append(counts, values.F(profile, values.NewInt(at, g[profile])))
		}
		entries = append(entries, values.NewMap(at, values.F("devices", devices), values.F("slices", values.NewMap(at, counts...))))
	}
	if len(entries) == 0 {
		return nil
	}
	return values.NewList(at, entries...)
}

// classPools has the new pools of each class that lists its pools, by name, once they differ.
type classPools map[string][]string

func (all classPools) of(k *fleet.Class) []string {
	if k == nil || k.Tree().Get("pools") == nil {
		return nil
	}
	if pools, changed := all[k.Name]; changed {
		return pools
	}
	return append([]string{}, k.Pools...)
}

func (all classPools) add(k *fleet.Class, pool string) {
	if pools := all.of(k); pools != nil && !slices.Contains(pools, pool) {
		all[k.Name] = append(pools, pool)
	}
}

func (all classPools) remove(k *fleet.Class, pool string) {
	if pools := all.of(k); slices.Contains(pools, pool) {
		all[k.Name] = slices.DeleteFunc(pools, func(name string) bool { return name == pool })
	}
}

func (all classPools) changes() []edit.Change {
	var changes []edit.Change
	for _, class := range slices.Sorted(maps.Keys(all)) {
		changes = append(changes, edit.Change{Keys: []string{"gpu", "classes", class, "pools"}, Value: values.NewStrings(diag.Pos{}, all[class])})
	}
	return changes
}

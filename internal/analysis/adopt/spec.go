package adopt

import (
	"cmp"
	"maps"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func (d *draft) poolsTree() *values.Value {
	var pools []values.Field
	for _, p := range d.pools {
		pools = append(pools, values.F(p.name, p.tree()))
	}
	return mapOf(pools...)
}

func (p *pool) tree() *values.Value {
	var nodes []string
	for _, n := range p.nodes {
		nodes = append(nodes, n.Name)
	}
	fields := []values.Field{values.F("nodes", texts(nodes)), values.F("model", text(p.model.ID)), values.F("gpus", p.counts.Tree(diag.Pos{}))}
	if p.selector != nil {
		fields[0] = values.F("selector", treeOf(p.selector))
	}
	if p.advertiser == site.DRA {
		fields = append(fields, values.F("advertiser", text(string(site.DRA))))
	}
	var partitions, taints []*values.Value
	for _, c := range p.declaredPartitions() {
		partitions = append(partitions, mapOf(values.F("devices", treeOf(c.devices)), values.F("slices", treeOf(c.geometry))).WithoutNulls())
	}
	for _, t := range p.taints {
		taints = append(taints, mapOf(optional("key", t.Key), optional("value", t.Value), optional("effect", string(t.Effect))))
	}
	fields = append(fields, values.F("mig", listOf(partitions...)), values.F("sharing", p.sharingTree()), values.F("taints", listOf(taints...)))
	if p.replaced() {
		fields = append(fields, values.F("rollout", text(string(site.Replace))))
	}
	if p.startupTaint {
		fields = append(fields, values.F("startupTaint", boolean(true)))
	}
	return mapOf(slices.DeleteFunc(fields, func(f values.Field) bool { return f.Value.Kind() == values.List && len(f.Value.Items()) == 0 })...)
}

func (s shape) declaredPartitions() []partition {
	if filled, ok := s.model.Filled(s.platform.Profile); ok {
		return []partition{{geometry: filled}}
	}
	return s.partitions
}

func (s shape) sharingTree() *values.Value {
	strategy := cmp.Or(s.sharing.strategy, s.platform.Sharing)
	if strategy == "" {
		return nil
	}
	tree := mapOf(values.F("strategy", text(string(strategy))), values.F("replicas", number(cmp.Or(s.sharing.replicas, s.platform.Replicas))))
	if s.sharing.strategy != "" && !s.sharing.rename {
		tree = with(tree, "rename", boolean(false))
	}
	return tree
}

func (d *draft) classesTree() *values.Value {
	var classes []values.Field
	for _, k := range d.classes {
		model := texts(slices.Sorted(slices.Values(k.models)))
		pools := values.Field{}
		if len(k.models) == 1 {
			model = text(k.models[0])
		}
		if k.listsPools {
			pools = values.F("pools", texts(k.pools))
		}
		classes = append(classes, values.F(k.name, mapOf(
			values.F("model", model), optional("mig", k.profile), optional("sharing", string(k.sharing)), pools, optional("resource", k.resource))))
	}
	return mapOf(classes...)
}

func (d *draft) waiversTree() *values.Value {
	var waivers []*values.Value
	for _, rule := range slices.Sorted(maps.Keys(waivable)) {
		if slices.Contains(d.conceded.waivers, rule) {
			waivers = append(waivers, mapOf(optional("rule", rule), optional("reason", waivable[rule])))
		}
	}
	return listOf(waivers...)
}

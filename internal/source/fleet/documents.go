package fleet

import (
	"strconv"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func (c *Cluster) document(kind, key string, entries []*values.Value) *values.Value {
	at := c.Spec.Pos()
	return values.NewMap(at, text(at, "apiVersion", site.APIVersion), text(at, "kind", kind), text(at, "cluster", c.Name),
		values.F(key, values.NewList(at, entries...)))
}

// poolsDocument returns the Pools document, which says which nodes get which labels and taints.
func (c *Cluster) poolsDocument() *values.Value {
	var pools []*values.Value
	for _, p := range c.Pools {
		at := p.Pos()
		members := values.F("nodes", values.NewStrings(at, p.Nodes))
		if len(p.Selector) > 0 {
			members = values.F("selector", mustTree(at, p.Selector))
		}
		pools = append(pools, values.NewMap(at,
			text(at, "name", p.Name), members, text(at, "model", p.Model), text(at, "product", p.Product), values.F("ownModel", c.ownModel(p)),
			values.F("gpus", p.GPUs.Tree(at)), text(at, "advertiser", string(p.Advertiser)), text(at, "rollout", string(p.Rollout)),
			values.F("platform", p.platformTree()), values.F("labels", mustTree(at, c.labels(p))), taintsField(at, p.Taints), startupTaintField(p),
		))
	}
	return c.document(site.KindPools, "pools", pools)
}

// ownModel returns the description of the pool's model if it is the fleet's own, or nil.
func (c *Cluster) ownModel(p *Pool) *values.Value {
	if !c.isOwn(p) {
		return nil
	}
	at := p.Pos()
	m := p.Hardware
	tree := textMap(at, "product", m.Products[0].Name, "computeCapability", m.ComputeCapability)
	if m.MemoryGB > 0 {
		tree = tree.With(keys("memoryGB"), values.NewInt(at, m.MemoryGB))
	}
	return tree
}

// labels returns the labels that gpufleet writes on a pool's nodes.
func (c *Cluster) labels(p *Pool) map[string]string {
	labels := map[string]string{site.LabelPool: p.Name}
	if p.Advertiser == site.External {
		return labels
	}
	labels[site.LabelDeployPlugin] = strconv.FormatBool(p.Advertiser == site.DevicePlugin)
	if p.Advertiser == site.DRA {
		labels[site.LabelDRA] = "true"
	}
	if len(p.MIG) > 0 {
		labels[site.LabelMIGConfig], _ = p.migConfig()
	} else if p.Hardware.SupportsMIG() && c.managesMIG() {
		labels[site.LabelMIGConfig] = site.AllDisabled
	}
	if key, config := c.configOf(p); config != nil {
		labels[site.LabelPluginConfig] = key
	}
	return labels
}

func startupTaintField(p *Pool) values.Field {
	if !p.StartupTaint {
		return values.Field{}
	}
	return values.F("startupTaint", values.NewBool(p.Pos(), true))
}

func taintsField(at diag.Pos, taints []Taint) values.Field {
	if len(taints) == 0 {
		return values.Field{}
	}
	var list []*values.Value
	for _, t := range taints {
		list = append(list, textMap(at, "key", t.Key, "value", t.Value, "effect", t.Effect))
	}
	return values.F("taints", values.NewList(at, list...))
}

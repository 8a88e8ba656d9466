package fleet

import (
	"slices"
	"strconv"

	"gpufleet.dev/gpufleet/internal/model/site"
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
		var taints values.Field
		if len(p.Taints) > 0 {
			var list []*values.Value
			for _, t := range p.Taints {
				list = append(list, textMap(at, "key", t.Key, "value", t.Value, "effect", t.Effect))
			}
			taints = values.F("taints", values.NewList(at, list...))
		}
		pools = append(pools, values.NewMap(at,
			text(at, "name", p.Name), members, text(at, "model", p.Model), text(at, "product", p.Product), values.F("ownModel", c.ownModel(p)),
			values.F("gpus", values.NewInt(at, p.GPUs)), text(at, "advertiser", string(p.Advertiser)), text(at, "rollout", string(p.Rollout)),
			values.F("platform", p.platformTree()), values.F("labels", mustTree(at, c.labels(p))), taints,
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

// offeringDocument returns the Offering document, which tells the cluster's users what they can request.
func (c *Cluster) offeringDocument() *values.Value {
	var classes []*values.Value
	for _, k := range c.Classes {
		if len(k.Offers) == 0 {
			continue
		}
		var pools, models []string
		most := 0
		for _, o := range k.Offers {
			pools = append(pools, o.Pool.Name)
			models = append(models, o.Pool.Model)
			most = max(most, o.Device.Units)
		}
		deviceClass := ""
		if k.ThroughDRA() {
			deviceClass = k.Name
		}
		at := k.At
		classes = append(classes, values.NewMap(at,
			text(at, "name", k.Name), text(at, "description", k.Description), text(at, "resource", k.ResourceName()), text(at, "deviceClass", deviceClass),
			values.F("models", values.NewStrings(at, slices.Compact(slices.Sorted(slices.Values(models))))),
			text(at, "mig", k.MIG), text(at, "sharing", string(k.Sharing)),
			values.F("mostOnOneNode", values.NewInt(at, most)), values.F("pools", values.NewStrings(at, pools)),
		))
	}
	return c.document(site.KindOffering, "classes", classes)
}

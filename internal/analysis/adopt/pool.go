package adopt

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
)

// A pool is a set of nodes that differ at most in their number of GPUs.
type pool struct {
	// shape is that of the largest node that is known.
	shape
	counts site.GPUCounts
	name   string
	nodes  []*site.Node
	// group is the prediction for that node.
	group *allocation.Node
	// nodeGroup is the label of the node group that created the nodes, if any.
	nodeGroup label
	// template is nil unless the input has that of the node group. machines are those of the pool's model that it launches, the smallest first.
	template     *site.NodeTemplate
	machines     []*site.Shape
	startupTaint bool
	// selector is nil if the nodes are listed by name.
	selector map[string]string
	// lost has the nodes that have lost a GPU.
	lost map[string]bool
}

// replaced reports whether the pool's nodes are created from a template, and so are replaced and not relabelled.
func (p *pool) replaced() bool { return p.selector != nil }

func (d *draft) formPools() {
	type poolKey struct {
		shape, name string
		nodeGroup   label
	}
	type description struct {
		shape    shape
		key, why string
	}
	d.labelTemplates()
	pools := map[poolKey]*pool{}
	described := map[*allocation.Node]description{}
	for _, n := range d.today.Site.Nodes {
		group := d.today.Node(n.Name)
		if group == nil {
			continue
		}
		desc, done := described[group]
		if !done {
			desc.shape, desc.why = d.shapeOf(group)
			if desc.why == "" {
				desc.key = desc.shape.key()
			}
			described[group] = desc
		}
		if why := cmp.Or(desc.why, nodeProblem(n), d.conceded.outside[n.Name]); why != "" {
			d.outside[n.Name] = why
			continue
		}
		if former := d.formerGPUs(n, group); former > 0 {
			desc.shape.gpus = former
			desc.key = desc.shape.key()
		}
		key := poolKey{desc.key, n.Labels[site.LabelPool], d.nodeGroupOf(n)}
		if pools[key] == nil {
			pools[key] = &pool{shape: desc.shape, group: group, nodeGroup: key.nodeGroup}
			d.pools = append(d.pools, pools[key])
		}
		if group.Hardware.GPUs > pools[key].group.Hardware.GPUs {
			pools[key].group = group
		}
		pools[key].nodes = append(pools[key].nodes, n)
	}
	d.gatherShortNodes()
	d.mergeSizes()
	d.addTemplates()
	d.chooseSelectors()
	d.namePools()
	d.noteLostGPUs()
}

func nodeProblem(n *site.Node) string {
	if len(validation.IsDNS1123Subdomain(n.Name)) > 0 {
		return "its name is not one that a node can have"
	}
	return ""
}

// namePools gives each pool the first of its candidate names that no other pool could have.
func (d *draft) namePools() {
	wanted := map[string]int{}
	for _, p := range d.pools {
		for _, name := range slices.Compact(p.names()) {
			wanted[name]++
		}
	}
	taken := names{}
	for _, p := range d.pools {
		choices := p.names()
		i := slices.IndexFunc(choices, func(name string) bool { return wanted[name] == 1 })
		p.name = taken.claim(choices[max(i, 0)], validation.LabelValueMaxLength)
	}
	slices.SortFunc(d.pools, func(a, b *pool) int { return strings.Compare(a.name, b.name) })
}

// givenName returns the name that the pool's nodes or template have for it, or "".
func (p *pool) givenName() string {
	for _, n := range p.nodes {
		if name := n.Labels[site.LabelPool]; name != "" {
			return name
		}
	}
	if p.template != nil {
		return p.template.Labels[site.LabelPool]
	}
	return ""
}

// names returns the pool's candidate names, the best first.
func (p *pool) names() []string {
	given := cmp.Or(p.givenName(), p.nodeGroup.value)
	kind := words(p.model.ID, p.geometryWord(), sharing{strategy: cmp.Or(p.sharing.strategy, p.platform.Sharing)}.word())
	if p.advertiser == site.DRA {
		kind = words(kind, "dra")
	}
	var taint string
	if len(p.taints) > 0 {
		t := p.taints[0]
		taint = t.Value
		if taint == "" || taint == "true" || taint == "present" {
			taint = t.Key[strings.LastIndex(t.Key, "/")+1:]
		}
	}
	long := words(given, kind)
	return []string{cmp.Or(words(given), kind), long, words(long, taint), words(long, fmt.Sprintf("x%d", p.gpus))}
}

func (s shape) geometryWord() string {
	profiles := map[string]bool{}
	for _, c := range s.declaredPartitions() {
		for profile := range c.geometry {
			profiles[profile] = true
		}
	}
	if len(profiles) > 1 {
		return "mig"
	}
	return strings.Join(slices.Collect(maps.Keys(profiles)), "")
}

func (s sharing) word() string {
	if s.strategy == site.TimeSlicing {
		return "shared"
	}
	return string(s.strategy)
}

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

// A pool is like nodes.
type pool struct {
	shape
	name  string
	nodes []*site.Node
	// group is the prediction for the first of them that has the most GPUs.
	group *allocation.Node
	// nodeGroup is the label of the node pool that they are made in, if any.
	nodeGroup label
	// selector is nil where the nodes are listed by name.
	selector map[string]string
	// lost has the nodes that have lost a GPU.
	lost map[string]bool
}

// replaced reports whether the pool's nodes come and go with a template.
func (p *pool) replaced() bool { return p.selector != nil }

func (d *draft) formPools() {
	type likeness struct {
		shape, name string
		nodeGroup   label
	}
	type description struct {
		shape    shape
		key, why string
	}
	pools := map[likeness]*pool{}
	described := map[*allocation.Node]description{}
	for _, n := range d.today.Site.Nodes {
		group := d.today.Node(n.Name)
		if group == nil {
			continue
		}
		like, done := described[group]
		if !done {
			like.shape, like.why = d.shapeOf(group)
			if like.why == "" {
				like.key = like.shape.key()
			}
			described[group] = like
		}
		if why := cmp.Or(like.why, nodeProblem(n), d.conceded.outside[n.Name]); why != "" {
			d.outside[n.Name] = why
			continue
		}
		if former := group.FormerGPUs(n); former > 0 {
			like.shape.gpus = former
			like.key = like.shape.key()
		}
		key := likeness{like.key, n.Labels[site.LabelPool], nodeGroupOf(n)}
		if pools[key] == nil {
			pools[key] = &pool{shape: like.shape, group: group, nodeGroup: key.nodeGroup}
			d.pools = append(d.pools, pools[key])
		}
		if group.Hardware.GPUs > pools[key].group.Hardware.GPUs {
			pools[key].group = group
		}
		pools[key].nodes = append(pools[key].nodes, n)
	}
	d.gatherShortNodes()
	made := d.madeBy()
	for _, p := range d.pools {
		if p.nodeGroup.key != "" {
			d.chooseSelector(p, made[p.nodeGroup])
		}
	}
	d.namePools()
	d.noteLostGPUs()
}

func nodeProblem(n *site.Node) string {
	if len(validation.IsDNS1123Subdomain(n.Name)) > 0 {
		return "its name is not one that a node can have"
	}
	return ""
}

// namePools gives each pool the shortest of its names that no other wants.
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

// names returns what the pool could be called, the best first.
func (p *pool) names() []string {
	given := cmp.Or(p.nodes[0].Labels[site.LabelPool], p.nodeGroup.value)
	kind := words(p.model.ID, p.geometryWord(), p.sharing.word())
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
	for _, c := range s.cuts {
		for profile := range c.slices {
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

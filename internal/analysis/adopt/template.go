package adopt

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/nodetemplate"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// templates returns the NodePools and node groups of the whole input.
func (d *draft) templates() []*site.NodeTemplate { return d.Settings.Site.Scaling.Templates }

// labelTemplates finds the label by which a pool can select the nodes of each template.
func (d *draft) labelTemplates() {
	d.labelOf = map[*site.NodeTemplate]label{}
	d.labelOfNode = map[string]label{}
	for _, t := range d.templates() {
		key, name := autoscaler.NodeGroup(t.Labels)
		l := label{key, name}
		if key == "" {
			l = d.ownLabel(t)
		}
		if l.key == "" {
			continue
		}
		d.labelOf[t] = l
		for _, node := range t.Nodes {
			d.labelOfNode[node] = l
		}
	}
}

// ownLabel returns a label that the template gives its nodes, and that no other template or GPU node has. It may be zero.
func (d *draft) ownLabel(t *site.NodeTemplate) label {
	for _, key := range slices.Sorted(maps.Keys(t.Labels)) {
		value := t.Labels[key]
		if value == "" || strings.HasPrefix(key, "nvidia.com/") || key == corev1.LabelOSStable || key == corev1.LabelArchStable || slices.Contains(site.OwnedLabels(), key) {
			continue
		}
		onOtherTemplate := slices.ContainsFunc(d.templates(), func(other *site.NodeTemplate) bool { return other != t && other.Labels[key] == value })
		onOtherNode := slices.ContainsFunc(d.today.Site.Nodes, func(n *site.Node) bool {
			return n.Labels[key] == value && n.HasGPU() && !slices.Contains(t.Nodes, n.Name)
		})
		if !onOtherTemplate && !onOtherNode {
			return label{key, value}
		}
	}
	return label{}
}

// nodeGroupOf returns the label of the NodePool or node group that created a node. It may be zero.
func (d *draft) nodeGroupOf(n *site.Node) label {
	if l, found := d.labelOfNode[n.Name]; found {
		return l
	}
	key, name := autoscaler.NodeGroup(n.Labels)
	return label{key, name}
}

// addTemplates lets the pools allow all that their templates can launch, and adds pools for the models that no node has yet.
func (d *draft) addTemplates() {
	for _, t := range d.templates() {
		if d.conceded.nodesOnly != "" {
			d.noteNoPool(t, d.conceded.nodesOnly)
			continue
		}
		d.addTemplate(t)
	}
	for _, p := range d.pools {
		gated := func(n *site.Node) bool { return slices.ContainsFunc(n.Spec.Taints, isStartupTaint) }
		p.startupTaint = p.template != nil && slices.ContainsFunc(p.template.StartupTaints, isStartupTaint) || p.nodeGroup.key != "" && slices.ContainsFunc(p.nodes, gated)
	}
}

func isStartupTaint(t corev1.Taint) bool { return t.MatchTaint(&autoscaler.StartupTaint) }

func (d *draft) addTemplate(t *site.NodeTemplate) {
	l, labelled := d.labelOf[t]
	if !labelled {
		d.noteNoPool(t, "it gives its nodes no label that only they have")
		return
	}
	running := slices.DeleteFunc(slices.Clone(d.pools), func(p *pool) bool { return p.nodeGroup != l })
	for _, p := range running {
		p.template = t
	}
	models, byModel := shapesByModel(t)
	if len(models) == 0 && len(running) == 0 {
		d.noteNoPool(t, "the input does not show a GPU model of the catalogue for it")
	}
	settled := autoscaler.NamesMachines(t) || len(models) == 1 && len(byModel[nil]) == 0
	var left []string
	for _, model := range models {
		isOfModel := func(p *pool) bool { return p.model == model }
		leftOut := slices.ContainsFunc(t.Nodes, func(name string) bool { return d.isLeftOut(name, model) })
		switch {
		case slices.ContainsFunc(running, isOfModel):
			for _, p := range running {
				if isOfModel(p) {
					p.machines = byModel[model]
				}
			}
		case !settled:
			left = append(left, model.ID)
		case !leftOut:
			d.addEmptyPool(t, byModel[model])
		}
	}
	if len(left) > 0 && len(running) == 0 {
		d.noteNoPool(t, "its requirements leave the GPU model open ("+diag.List(left)+")")
	} else if len(left) > 0 {
		d.notef("%s can also launch other models than it runs (%s), and such a node will be in no pool. Narrow its requirements, or add pools.", t, diag.List(left))
	}
}

// isLeftOut reports whether the node shows that model and is in no pool, so that no selector may take it.
func (d *draft) isLeftOut(node string, model *gpu.Model) bool {
	group := d.today.Node(node)
	return d.outside[node] != "" && group != nil && group.Hardware.Model == model
}

// shapesByModel returns the template's shapes that may have GPUs, the smallest first. Those of an unknown model or count are under nil.
func shapesByModel(t *site.NodeTemplate) (models []*gpu.Model, byModel map[*gpu.Model][]*site.Shape) {
	byModel = map[*gpu.Model][]*site.Shape{}
	for _, s := range slices.SortedStableFunc(slices.Values(t.Shapes), func(a, b *site.Shape) int { return a.Hardware.GPUs - b.Hardware.GPUs }) {
		model := s.Hardware.Model
		if s.HasGPUs == site.No {
			continue
		}
		if s.Hardware.GPUs == 0 {
			model = nil
		}
		if model != nil && byModel[model] == nil {
			models = append(models, model)
		}
		byModel[model] = append(byModel[model], s)
	}
	return models, byModel
}

// addEmptyPool adds the pool of a template's machines of one model, as the largest of them would be set up today.
func (d *draft) addEmptyPool(t *site.NodeTemplate, machines []*site.Shape) {
	largest := machines[len(machines)-1]
	group := d.today.Launched(t, largest)
	s, why := d.shapeOf(group)
	why = cmp.Or(allocation.SetUpUnseen(t, group), why)
	if t.DividedBy != "" && group.Advertiser != site.External {
		why = t.DividedBy + " divides their GPUs, and a pool would have the MIG manager do so too"
	}
	if conceded := d.conceded.empty[emptyPool{t, largest.Hardware.Model}]; conceded != "" {
		why = conceded
	}
	if why != "" {
		d.notef("%s gets no pool for its %s nodes, of which it has none yet: %s.", t, largest.Hardware.Model.ID, why)
		return
	}
	d.pools = append(d.pools, &pool{shape: s, counts: site.GPUCounts{s.gpus}, group: group, nodeGroup: d.labelOf[t], template: t, machines: machines})
}

// An emptyPool identifies a pool without nodes across drafts.
type emptyPool struct {
	template *site.NodeTemplate
	model    *gpu.Model
}

func (d *draft) noteNoPool(t *site.NodeTemplate, why string) {
	hasGPUNode := slices.ContainsFunc(t.Nodes, func(name string) bool { return d.today.Node(name) != nil })
	if autoscaler.IsForGPUs(t) && !hasGPUNode {
		d.notef("%s has no GPU node, and gets no pool: %s. Write one, or import again when it has nodes.", t, why)
	}
}

// allowMachines adds to a pool the sizes that its template can launch under its selector.
func (d *draft) allowMachines(p *pool) {
	for _, machine := range p.machines {
		if !p.selectsMachine(p.selector, machine) || p.counts.Has(machine.Hardware.GPUs) {
			continue
		}
		p.counts = site.NewGPUCounts(append(p.counts, machine.Hardware.GPUs)...)
		// Only a larger machine shows what the template's MIG config does with the further GPUs.
		if machine.Hardware.GPUs > p.gpus {
			group := d.today.Launched(p.template, machine)
			if larger, why := d.shapeOf(group); why == "" && larger.extends(p.shape) {
				p.shape = larger
				p.group = group
			}
		}
	}
}

// templateNotes names the templates that would not make nodes like those that the pools were read from.
func (d *draft) templateNotes(end *allocation.Allocation) []string {
	var notes []string
	for _, need := range nodetemplate.Of(end, d.Observed) {
		if need.Template != nil && need.Conflict != "" {
			notes = append(notes, need.Template.String()+" cannot make nodes like its running ones: "+need.Conflict+".")
		} else if need.Template != nil && len(need.Lacks) > 0 {
			notes = append(notes, need.Template.String()+" would not make nodes like its running ones, so plan asks for "+strings.Join(need.Lacks, ", ")+".")
		}
	}
	return notes
}

package view

import (
	"cmp"
	"slices"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A TemplateLayout says which NodePool or node group would create a node.
type TemplateLayout struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// InstanceTypes are those that give such a node. It is empty if they are not known.
	InstanceTypes []string `json:"instanceTypes"`
	// Max is the most nodes that the template may have, or nil.
	Max *int `json:"max,omitempty"`
	// Unknown says why the input does not show the devices of its nodes, if the template is the cause.
	Unknown string `json:"unknown,omitempty"`
}

func (t *TemplateLayout) String() string {
	text := t.Kind + " " + t.Name
	if len(t.InstanceTypes) > 0 {
		text += " as " + diag.List(t.InstanceTypes)
	}
	if t.Max != nil {
		text += ", up to " + diag.Count(*t.Max, "node")
	}
	return text
}

// addTemplates adds an example node for each kind that a template without nodes can create. It takes the place of the same one of a pool.
func (c *ClusterLayout) addTemplates(a *allocation.Allocation) {
	for _, t := range a.Site.Scaling.Templates {
		if len(t.Nodes) > 0 {
			continue
		}
		for _, node := range launchedLayouts(a, t) {
			isOfItsPool := func(other NodeLayout) bool {
				return other.Template == nil && other.Pool == node.Pool && other.Model == node.Model && len(other.GPUs) == len(node.GPUs)
			}
			c.EmptyPools = append(slices.DeleteFunc(c.EmptyPools, isOfItsPool), node)
		}
	}
}

func launchedLayouts(a *allocation.Allocation, t *site.NodeTemplate) []NodeLayout {
	shapes := t.GPUShapes()
	slices.SortStableFunc(shapes, func(a, b *site.Shape) int {
		return cmp.Or(cmp.Compare(a.Hardware.Product.Name, b.Hardware.Product.Name), cmp.Compare(a.Hardware.GPUs, b.Hardware.GPUs), cmp.Compare(a.CPUs, b.CPUs))
	})
	var kinds []NodeLayout
	for _, shape := range shapes {
		n := a.Launched(t, shape)
		node := nodeLayout(a, n)
		i := slices.IndexFunc(kinds, func(kind NodeLayout) bool { return kind.Look() == node.Look() })
		if i < 0 {
			node.Template = &TemplateLayout{Kind: t.Kind, Name: t.Name, InstanceTypes: []string{}, Unknown: allocation.SetUpUnseen(t, n)}
			if t.Max.Known {
				node.Template.Max = &t.Max.Value
			}
			i = len(kinds)
			kinds = append(kinds, node)
		}
		if shape.InstanceType != "" {
			kinds[i].Template.InstanceTypes = append(kinds[i].Template.InstanceTypes, shape.InstanceType)
		}
	}
	return kinds
}

// Undecided reports whether the node is yet to be created, and the input does not show what it will advertise.
func (n NodeLayout) Undecided() bool { return n.Template != nil && !n.Predicted }

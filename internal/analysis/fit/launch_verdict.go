package fit

import (
	"cmp"
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A Template is a NodePool or a node group of which a new node would take a pod.
type Template struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// InstanceType is the smallest that would, if that is known.
	InstanceType string `json:"instanceType,omitempty"`
	// Of is the template itself.
	Of *site.NodeTemplate `json:"-"`
}

// String names it as in "NodePool gpu (g5.xlarge)".
func (t Template) String() string {
	if t.InstanceType == "" {
		return t.Kind + " " + t.Name
	}
	return t.Kind + " " + t.Name + " (" + t.InstanceType + ")"
}

// An attempt is the outcome of a pod on one shape of a template.
type attempt struct {
	outcome
	shape *site.Shape
	// progress orders the attempts by how near the pod came.
	progress int
}

// The steps of an attempt.
const (
	lacksLabels = iota + 1
	lacksGPUs
	lacksSomething
	// mayFitByOverlay is for a shape that Karpenter launches only if it has a NodeOverlay that the input lacks.
	mayFitByOverlay
	mayFit
	surelyFits
)

// countTemplates adds one outcome for each template: that of its smallest shape that takes the pod, or else of the one that comes nearest.
func (t *trial) countTemplates(v *view, counted *tally) {
	for _, template := range t.catalog.Scaling.Templates {
		var best attempt
		for _, cell := range slices.Backward(t.worthTrying(v, template)) {
			if best.progress == surelyFits || t.abandoned.closed() {
				break
			}
			a := t.attempt(cell)
			if a.progress > best.progress || a.progress == best.progress && a.refuses() {
				best = a
			}
			if best.progress == mayFit && best.unknown == unknownDevices {
				break // So it is for every shape.
			}
		}
		switch {
		case best.progress >= mayFitByOverlay:
			counted.add(best.outcome, 0)
			counted.Templates = append(counted.Templates, Template{Kind: template.Kind, Name: template.Name, InstanceType: best.shape.InstanceType, Of: template})
		case best.Cause == OverQuota || best.Cause == ByRule:
			counted.add(best.outcome, 0)
		default:
			if why := t.whyNot(template, best); why != "" {
				counted.add(outcome{Reason: Reason{Cause: cmp.Or(best.Cause, Unschedulable), Message: why, Pos: template.Pos}}, 0)
			}
		}
	}
	if onlyLaunches := len(t.nodes) > 0 && t.nodes[0].launch != nil; onlyLaunches && !counted.Fits && len(counted.refused) == 0 {
		counted.add(refusal(Unschedulable, "the cluster has no nodes", nil), 0)
	}
}

// worthTrying returns a template's cells, or only the largest if the NodePool's own labels refuse the pod on them all.
func (t *trial) worthTrying(v *view, template *site.NodeTemplate) []*cell {
	cells := v.launches[template]
	if len(cells) > 1 && template.Autoscaler == site.Karpenter && template.Autoscaled == site.Yes && t.unmetLabel(template, nil) != "" {
		return cells[:1]
	}
	return cells
}

func (t *trial) attempt(cell *cell) attempt {
	l := cell.launch
	a := attempt{shape: l.shape, progress: lacksLabels}
	launches := l.unlisted == nil && l.template.Autoscaler == site.Karpenter && l.template.Autoscaled == site.Yes
	if launches {
		a.outcome = t.unmetByKarpenter(l)
		if a.refuses() {
			return a
		}
	}
	selects := t.placement.Selects(cell.label)
	if selects == site.No {
		a.outcome = refusal(Unschedulable, t.mismatch(), nil)
		return a
	}
	a.outcome = t.evaluateCell(cell)
	a.failure = nil // The scheduler meets no error on a node that is not there.
	if !a.unschedulable() {
		needs := slices.DeleteFunc(t.catalog.fromAllocatable(t.demand, cell.gpus), func(r request) bool { return l.shape != nil && capacityOf(l.shape, r.Name) > 0 })
		a.outcome = t.evaluateSize(a.outcome, cell.gpus, cell.sizes[0], needs)
	}
	// Karpenter gives a node the labels that the pod selects, if it launches one.
	if selects == site.Unknown && !launches {
		a.unknown = cmp.Or(a.unknown, "whether the nodes have the labels that it selects")
	}
	switch {
	case a.refuses() && cell.gpus.none && t.catalog.wantsGPU(t.demand):
		a.progress = lacksGPUs
	case a.refuses():
		a.progress = lacksSomething
	case launches && slices.ContainsFunc(t.Requests, func(r request) bool { return t.catalog.isGPU(r) && expectsFewer(l.shape, r) }):
		a.progress = mayFitByOverlay
	case a.unknown != "":
		a.progress = mayFit
	default:
		a.progress = surelyFits
	}
	return a
}

// whyNot says why no new node of a template takes the pod. It returns "" for a group that is of no interest to it.
func (t *trial) whyNot(template *site.NodeTemplate, best attempt) string {
	isKarpenters := template.Autoscaler == site.Karpenter
	wantsGPU := t.catalog.wantsGPU(t.demand)
	switch {
	case wantsGPU && !template.MayHaveGPUs() && isKarpenters:
		return template.String() + " allows no instance type with NVIDIA GPUs"
	case wantsGPU && !template.MayHaveGPUs():
		return ""
	case site.Is(template.Max, 0) == site.Yes && template.Autoscaled == site.No:
		return template.String() + " has no nodes, and is not autoscaled"
	case site.Is(template.Max, 0) == site.Yes:
		return template.String() + " has a maximum of 0 nodes"
	case isFull(template) && template.Autoscaled != site.No:
		return template.String() + " is at its maximum of " + diag.Count(template.Max.Value, "node")
	case !t.catalog.mayAdd(template):
		return ""
	}
	limited := slices.ContainsFunc(template.OverLimits, func(s *site.Shape) bool {
		return (!wantsGPU || s.HasGPUs != site.No) && t.unmetLabel(template, s) == ""
	})
	switch {
	case limited && best.progress <= lacksGPUs:
		return template.String() + ": each instance type that would suit it is over the NodePool's limits"
	case best.shape == nil:
		return template.String() + " allows no instance type that gpufleet knows"
	case best.progress == lacksGPUs:
		return template.String() + ": no instance type that it selects has NVIDIA GPUs"
	case best.progress == lacksLabels || best.shape.InstanceType == "":
		return template.String() + ": " + best.Message
	}
	which := best.shape.InstanceType
	if limited {
		which = "within its limits at best " + which
	} else if len(template.Shapes) > 1 {
		which = "at best " + which
	}
	return fmt.Sprintf("%s (%s): %s", template, which, best.Message)
}

// speculate turns a refusal into a warning if the pod would fit on a node that the input neither shows nor rules out.
func (t *trial) speculate(refused Verdict) Verdict {
	if refused.Fits || t.failure != nil {
		return refused
	}
	for _, cell := range t.podView().speculative {
		if t.attempt(cell).refuses() {
			continue
		}
		warning := "fits on no node that is known: " + refused.Explain() + ". It runs only if " + t.catalog.speculation(cell.launch)
		reasons := slices.DeleteFunc(slices.Clone(refused.Reasons), func(r Reason) bool { return r.Nodes == 0 })
		return Verdict{Fits: true, Unproven: true, Reasons: reasons, Warnings: []string{warning}}
	}
	return refused
}

// speculation completes "it runs only if ...".
func (c *catalog) speculation(l *launch) string {
	if l.unlisted == nil {
		return l.template.String() + " launches an instance type that gpufleet does not know"
	}
	text := "the cluster autoscaler has a group that the input lacks"
	switch {
	case l.unlisted.Autoscaler == site.Karpenter:
		text = "Karpenter has a NodePool that the input lacks"
	case l.unlisted.Input == "":
		text = "the cluster autoscaler makes a group for it"
	}
	if evidence, runs := c.Scaling.Evidence[l.unlisted.Autoscaler]; runs {
		text += " (" + evidence.Message + ")"
	}
	if l.unlisted.Input == "" || l.unlisted.WithoutGPUs {
		return text
	}
	return text + ": to decide, add " + l.unlisted.Input
}

package check

import (
	"maps"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// These rules warn, since the input shows few of an autoscaler's flags and gates, and since an error would
// stop the render that writes the fix.
var scalingRules = []Rule{{
	ID: "autoscaler-lacks-label", Severity: diag.Warning,
	Why: "An autoscaler knows a node that does not exist only by its template, which lacks what feature discovery or a person adds later. " +
		"A pod that selects such a label adds no node, and a pool that does so may not get the new ones.",
	Fix:   "add the label to the template, or select one that it has",
	check: allOf(workloadsWakeNothing, poolsMissNewNodes),
}, {
	ID: "autoscaler-expects-other-resources", Severity: diag.Warning,
	Why: "An autoscaler assumes one nvidia.com/gpu for each GPU. It adds no node for a MIG device or a renamed replica, and too many for other replicas. " +
		"Karpenter waits for ever for a node that lacks the resource that it was launched for.",
	Fix:   "describe the resources in a NodeOverlay, or in the group's tags or annotations; gpufleet render writes them",
	check: allOf(eachGrowth(expectsOtherResources), eachGrowth(dividedUnseen)),
}, {
	ID: "autoscaler-ignores-claims", Severity: diag.Warning,
	Why:   "Karpenter ignores a pod with a ResourceClaim by default. The cluster autoscaler learns a group's DRA devices from one of its nodes, so an empty group stays empty.",
	Fix:   "keep one node in the group, or give the NodePool a fixed number of replicas",
	check: eachGrowth(ignoresClaims),
}, {
	ID: "autoscaler-counts-unready", Severity: diag.Warning,
	Why: "To the cluster autoscaler, a node with its cloud's GPU label is unready until it advertises nvidia.com/gpu. It never copies such a node, " +
		"and it halts once more than 3 nodes and 45% of all are unready.",
	Fix:   "take the label off the group, or advertise the devices as nvidia.com/gpu",
	check: allOf(nodesCountAsUnready, eachGrowth(newNodesCountAsUnready)),
}, {
	ID: "accelerator-label-missing", Severity: diag.Warning,
	Why:   "Without the label " + autoscaler.LabelClusterAPIGPU + ", a new node counts as ready before it advertises its GPUs, and the cluster autoscaler adds more nodes for the same pod.",
	Fix:   "give the group's nodes that label, with any value",
	check: eachGrowth(acceleratorLabelMissing),
}, {
	ID: "startup-taint-missing", Severity: diag.Warning,
	Why:   "The controller sets up only a node that joins with the startup taint. Any other takes pods on the devices that it starts with.",
	Fix:   "add the taint to the template; gpufleet render writes the change",
	check: startupTaintMissing,
}, {
	ID: "startup-taint-stays", Severity: diag.Error,
	Why: "A node takes no pod until its startup taints are removed, and Karpenter launches no other in its place. " +
		"Karpenter launches nothing for a pod that does not tolerate an ordinary taint, and nothing at all if a taint is in both lists.",
	Fix:   "list the taint once: under startupTaints if something removes it, and otherwise under taints",
	check: allOf(startupTaintMisplaced, eachGrowth(startupTaintStays)),
}, {
	ID: "template-taint-not-tolerated", Severity: diag.Warning,
	Why:   "A taint of the template that NVIDIA's pods do not tolerate keeps them off each new node. The node advertises no GPU, and the pod that it was added for goes on waiting.",
	Fix:   "add a toleration for the taint; in a fleet, list it under the pool's taints",
	check: eachGrowth(templateTaintNotTolerated),
}, {
	ID: "template-serves-nothing", Severity: diag.Warning,
	Why:   "A template without nodes shows no failure until a pod waits for it. It may allow no machine, lack its NodeClass, or name a MIG or plugin config that its nodes cannot get.",
	Fix:   "fix the template's label, or add the config that it names",
	check: allOf(launchesNothing, nodeClassMissing, eachGrowth(partitionedTwice), eachGrowth(newNodesDoNotWork)),
}, {
	ID: "overlays-conflict", Severity: diag.Warning,
	Why:   "Of two NodeOverlays with one weight that set one resource of an instance type, Karpenter drops one whole, even if they agree.",
	Fix:   "give them different weights; the highest wins",
	check: overlaysConflict,
}}

// A growth is a template from which an autoscaler adds GPU nodes, with what those nodes will be.
type growth struct {
	*site.NodeTemplate
	futures []future
	// example is one of its GPU nodes, or nil.
	example *site.Node
}

// A future is a GPU node that a template can launch, once it is set up.
type future struct {
	shape *site.Shape
	// node is nil if the input does not decide its devices.
	node *allocation.Node
}

// eachGrowth returns a check that runs on each of the growths.
func eachGrowth(check func(s *Subject, g growth, report Reporter)) func(*Subject, Reporter) {
	return func(s *Subject, report Reporter) {
		for _, g := range s.growths() {
			check(s, g, report.At(g.Pos))
		}
	}
}

// grows reports whether the input shows that an autoscaler acts on a template. A range that starts at zero is made for one.
func (s *Subject) grows(t *site.NodeTemplate) bool {
	_, runs := s.Site.Scaling.Evidence[t.Autoscaler]
	fromZero := site.Is(t.Min, 0) == site.Yes && t.Max.Value > 0 && t.Provider == site.AWSManaged
	return t.Autoscaled == site.Yes || t.Autoscaled == site.Unknown && (runs || fromZero)
}

func (s *Subject) growths() []growth {
	var all []growth
	for _, t := range s.Site.Scaling.Templates {
		if !s.grows(t) {
			continue
		}
		if g := s.growthOf(t); len(g.futures) > 0 {
			all = append(all, g)
		}
	}
	return all
}

func (s *Subject) growthOf(t *site.NodeTemplate) growth {
	type machine struct {
		model *gpu.Model
		gpus  int
		pool  *site.Pool
	}
	g := growth{NodeTemplate: t}
	var present []*allocation.Node
	for _, name := range t.Nodes {
		if n := s.Node(name); n != nil && !slices.Contains(present, n) {
			present = append(present, n)
		}
	}
	g.example = s.gpuNodeOf(t)
	meant := len(present) > 0 || isForGPUs(t)
	predicted := map[machine]*allocation.Node{}
	for _, shape := range t.GPUShapes() {
		m := machine{model: shape.Hardware.Model, gpus: shape.Hardware.GPUs}
		if pool, selects := allocation.PoolOf(s.Site, t, shape); selects == site.Yes {
			m.pool = pool
		}
		if !meant && m.pool == nil {
			continue
		}
		n, done := predicted[m]
		if !done {
			n = s.futureNode(t, shape, m.pool, present)
			predicted[m] = n
		}
		g.futures = append(g.futures, future{shape: shape, node: n})
	}
	return g
}

func (s *Subject) gpuNodeOf(t *site.NodeTemplate) *site.Node {
	if len(t.Nodes) == 0 {
		return nil
	}
	for _, n := range s.Site.Nodes {
		if _, found := slices.BinarySearch(t.Nodes, n.Name); found && n.HasGPU() {
			return n
		}
	}
	return nil
}

var namesGPUs = regexp.MustCompile(`(?i)gpu|nvidia`)

// isForGPUs is false for a general NodePool that only happens to allow machines with GPUs.
func isForGPUs(t *site.NodeTemplate) bool {
	words := slices.Concat([]string{t.Name}, slices.Collect(maps.Keys(t.Labels)))
	for _, taint := range slices.Concat(t.Taints, t.StartupTaints) {
		words = append(words, taint.Key)
	}
	return slices.ContainsFunc(words, namesGPUs.MatchString) || !slices.ContainsFunc(t.Shapes, func(s *site.Shape) bool { return s.HasGPUs == site.No })
}

// futureNode goes by the fleet's pool, or else by the template, or else by the nodes that it has made.
func (s *Subject) futureNode(t *site.NodeTemplate, shape *site.Shape, pool *site.Pool, present []*allocation.Node) *allocation.Node {
	hw := shape.Hardware
	alike := func(n *allocation.Node) bool {
		return len(n.Devices) > 0 && n.Hardware.GPUs == hw.GPUs && (hw.Model == nil || n.Hardware.Model == hw.Model)
	}
	if pool != nil {
		if i := slices.IndexFunc(s.Nodes, func(n *allocation.Node) bool { return n.Pool == pool && alike(n) }); i >= 0 {
			return s.Nodes[i]
		}
		return nil
	}
	n := s.Launched(t, shape)
	isChosenLater := func(key string) bool { return namesLabel(t, key) && n.Labels[key] == "" }
	decided := n.Predicted && len(n.Devices) > 0 && hw.GPUs > 0 && !t.AnyLabel && !slices.ContainsFunc(site.OwnedLabels(), isChosenLater)
	if decided && t.Complete {
		return n
	}
	if i := slices.IndexFunc(present, alike); i >= 0 {
		return present[i]
	}
	// What was not read, such as user data, is likely to be what configures a node that the template leaves plain.
	if decided && !maps.Equal(n.Expected().Plugin, map[string]int{gpu.Resource: hw.GPUs}) {
		return n
	}
	return nil
}

// namesLabel reports whether a template has a label among its labels or requirements.
func namesLabel(t *site.NodeTemplate, key string) bool {
	_, has := t.Labels[key]
	return has || slices.ContainsFunc(t.Requirements, func(r corev1.NodeSelectorRequirement) bool { return r.Key == key })
}

// startsFromTemplate reports whether the autoscaler may have to go by the template. The cluster autoscaler copies a node while there is one.
func (g growth) startsFromTemplate() bool { return g.Min.Known && g.Min.Value == 0 }

// whenEmpty qualifies what holds only while the cluster autoscaler has no node to copy.
func (g growth) whenEmpty() string {
	if g.Autoscaler == site.Karpenter {
		return ""
	}
	return " from zero"
}

func (g growth) note() diag.Note { return diag.Notef(g.Pos, "%s", g.NodeTemplate) }

func (g growth) isMachines() bool {
	return g.Provider == site.ClusterAPI || g.Provider == site.OpenShift
}

// spelling returns that of the group's tags, if its cloud has any.
func (g growth) spelling() (spelling autoscaler.Spelling, tagged bool) {
	if g.Provider == site.Azure {
		return autoscaler.AzureTags, true
	}
	return autoscaler.AWSTags, g.Provider == site.AWS || g.Provider == site.AWSManaged
}

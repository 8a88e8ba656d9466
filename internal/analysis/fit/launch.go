package fit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// A launch is a node that an autoscaler can create: one shape of a template, or any node of a template that the input lacks.
type launch struct {
	// template and shape are nil if unlisted is set.
	template *site.NodeTemplate
	shape    *site.Shape
	unlisted *site.UnlistedTemplates
	// pool is the fleet's pool that the node is sure to be in, or nil.
	pool *site.Pool
	// predicted is nil unless the node has GPUs, and is known to get those devices without apply.
	predicted *allocation.Node
	// speculative is set if nothing shows that such a node exists. It is tried only for a pod that fits nowhere else.
	speculative bool
}

// launchedNodes returns the nodes that autoscalers can add to the existing ones. Those of one template are together, the largest first.
func (c *catalog) launchedNodes(a *allocation.Allocation, existing []*node) []*node {
	var nodes []*node
	for _, t := range c.Scaling.Templates {
		if !c.mayAdd(t) {
			continue
		}
		knowsGPUs := len(t.GPUShapes()) > 0
		for _, shape := range slices.SortedStableFunc(slices.Values(t.Shapes), largestFirst) {
			l := &launch{template: t, shape: shape, speculative: knowsGPUs && shape.InstanceType == "" && shape.HasGPUs == site.Unknown}
			nodes = append(nodes, c.launchedNode(a, l, existing))
		}
	}
	for i := range c.Scaling.Unlisted {
		l := &launch{unlisted: &c.Scaling.Unlisted[i], speculative: true}
		n := &node{launch: l, gpus: c.unpredicted(true)}
		if l.unlisted.WithoutGPUs {
			n.gpus = &gpus{none: true}
		}
		nodes = append(nodes, n)
	}
	for _, n := range nodes {
		n.shape = fmt.Sprintf("%p", n.launch)
	}
	return nodes
}

func largestFirst(a, b *site.Shape) int {
	rank := map[site.Truth]int{site.No: 0, site.Yes: 1, site.Unknown: 2}
	return cmp.Or(cmp.Compare(rank[b.HasGPUs], rank[a.HasGPUs]),
		cmp.Compare(b.Hardware.GPUs, a.Hardware.GPUs), cmp.Compare(b.CPUs, a.CPUs), cmp.Compare(b.MemoryMiB, a.MemoryMiB))
}

// mayAdd reports whether a template stands for nodes besides those of the input.
func (c *catalog) mayAdd(t *site.NodeTemplate) bool {
	switch {
	case isFull(t):
		return false
	case t.Autoscaled == site.No:
		// The nodes of a group of a fixed size speak for it, unless they are yet to come.
		return len(t.Nodes) == 0 && (!c.HasAll(site.KindNode) || len(t.GPUShapes()) > 0)
	}
	return true
}

// isFull reports whether a template has all the nodes that it may. Karpenter may later put another size in the place of one.
func isFull(t *site.NodeTemplate) bool {
	replaces := t.Autoscaler == site.Karpenter && t.Autoscaled == site.Yes && len(t.Nodes) > 0 && t.Max.Value > 0
	return t.Max.Known && len(t.Nodes) >= t.Max.Value && !replaces
}

func (c *catalog) launchedNode(a *allocation.Allocation, l *launch, existing []*node) *node {
	t := l.template
	n := &node{launch: l, taints: barring(t, t.Taints), gpus: &gpus{none: true}}
	if l.shape.HasGPUs == site.No {
		return n
	}
	predicted := a.Launched(t, l.shape)
	_, inPool := allocation.PoolOf(c.Site, t, l.shape)
	l.pool = predicted.Pool
	n.taints = barring(t, predicted.Taints)
	// A pool's labels replace those that a node comes with, and a fleet declares all that runs on it.
	isExplained := t.Complete && (t.HostPlugin == site.No || predicted.Advertiser == site.External && c.maxReplicas() == 1)
	switch {
	case predicted.Predicted && (inPool == site.Yes || inPool == site.No && isExplained && (len(predicted.Devices) > 0 || len(t.Nodes) == 0)):
		n.group = &group{Node: predicted, labels: a.AllocationLabels(predicted)}
		if l.comesByItself() {
			l.predicted = predicted
		}
		n.gpus = c.gpusOf(predicted, nil)
		n.gpus.classesUnknown = n.gpus.classesUnknown && (c.DRA != nil || len(predicted.Devices) == 0)
	case t.Autoscaler == site.ClusterAutoscaler && len(t.Nodes) > 0 && len(t.Shapes) == 1 && l.shape.Hardware.GPUs == 0:
		// The cluster autoscaler, too, takes a new node to be like one that the group has.
		i, _ := slices.BinarySearchFunc(existing, t.Nodes[0], func(n *node, name string) int { return cmp.Compare(n.name, name) })
		n.gpus = existing[i].gpus
	default:
		n.gpus = c.unpredicted(inPool != site.No)
		n.gpus.most = c.mostDevices(t, l.shape)
	}
	return n
}

// barring returns the taints that a pod must tolerate to get a new node. To Karpenter those are all but the startupTaints.
func barring(t *site.NodeTemplate, taints []corev1.Taint) []corev1.Taint {
	if t.Autoscaler == site.Karpenter && t.Autoscaled == site.Yes {
		return taints
	}
	return permanentTaints(taints)
}

// unpredicted returns the devices of a new node whose advertiser or GPUs are not known. With a fleet, only its pools have DRA.
func (c *catalog) unpredicted(mayBeInPool bool) *gpus {
	g := &gpus{pluginUnknown: true, complete: c.Fleet != nil}
	if c.Fleet != nil {
		g.draUnknown = mayBeInPool && c.DRA != nil
		return g
	}
	g.draUnknown = c.DRA != nil || !c.HasAll(site.KindDaemonSet)
	g.classesUnknown = g.draUnknown && !c.HasAll(site.KindDeviceClass)
	return g
}

// mostDevices bounds nvidia.com/gpu on a new node, by what the input shows of MIG and sharing. It returns 0 for no bound.
func (c *catalog) mostDevices(t *site.NodeTemplate, shape *site.Shape) int64 {
	const mostMIGDevices = 7
	devices := shape.Hardware.GPUs
	if model := shape.Hardware.Model; (model == nil || model.SupportsMIG()) && c.mayPartition(t, shape) {
		devices *= mostMIGDevices
	}
	most := int64(max(devices, shape.MostDevices)) * c.maxReplicas()
	expected, expects := shape.Expected[gpu.Resource]
	if most == 0 || t.DividedBy != "" && t.HostPlugin == site.Yes || expects && !expected.Known && shape.MostDevices == 0 {
		return 0
	}
	return max(most, expected.Value)
}

func (c *catalog) mayPartition(t *site.NodeTemplate, shape *site.Shape) bool {
	if t.DividedBy != "" || autoscaler.WaitsForController(t) {
		return true
	}
	if config, has := autoscaler.Label(t, shape, site.LabelMIGConfig); has == site.Yes {
		return config != site.AllDisabled
	}
	if shape.MostDevices > 0 {
		return false // The cloud's own count allows for it.
	}
	_, inPool := allocation.PoolOf(c.Site, t, shape)
	return inPool != site.No || t.Autoscaler == site.Karpenter && autoscaler.Declares(t, site.LabelMIGConfig) || !t.Complete && len(t.Nodes) > 0
}

// maxReplicas returns how many times a device plugin may advertise one GPU as nvidia.com/gpu, or 0 if a config is unknown.
func (c *catalog) maxReplicas() int64 {
	configs := slices.Clone(c.PluginConfigs)
	for _, p := range c.Plugins {
		if p.ConfigMap.Opaque || p.ConfigMap.Name.Value != "" && p.ConfigMap.Found == site.Unknown {
			return 0
		}
		configs = slices.AppendSeq(configs, maps.Values(p.Configs))
	}
	most := 1
	for _, config := range configs {
		if config.Opaque {
			return 0
		}
		if config.Sharing == nil || config.Sharing.Rename {
			continue
		}
		for _, r := range config.Sharing.Resources {
			most = max(most, r.Replicas.Value)
		}
	}
	return int64(most)
}

// label returns a label of the new node. g is its prediction, or nil.
func (l *launch) label(g *group, key string) (string, site.Truth) {
	if l.unlisted != nil {
		return "", site.Unknown
	}
	if l.pool != nil && slices.Contains(site.OwnedLabels(), key) && l.pool.Labels[key] != "" {
		return l.pool.Labels[key], site.Yes
	}
	value, has := autoscaler.Label(l.template, l.shape, key)
	switch {
	case has != site.Unknown:
		return value, has
	case l.shape.HasGPUs == site.No && strings.HasPrefix(key, "nvidia.com/"):
		return "", site.No
	case g == nil:
		return "", site.Unknown
	}
	value, has, _ = g.label(key)
	return value, has
}

// WithoutSpeculation returns a copy of the Cluster in which a pod fits only on what the input shows: not on
// the templates that it lacks, nor on instance types that are not known.
func (c *Cluster) WithoutSpeculation() *Cluster {
	return c.withNodes(slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return n.launch != nil && n.launch.speculative }))
}

// WithoutUnsureGPUs is like WithoutSpeculation, and also counts on a template's GPUs only if a waiting pod adds
// a node, and that node is known to get its devices without apply. A rollout must not evict a pod for less.
func (c *Cluster) WithoutUnsureGPUs() *Cluster {
	nodes := c.WithoutSpeculation().nodes
	for i, n := range nodes {
		if n.launch != nil && n.launch.predicted == nil {
			emptied := *n
			emptied.gpus = &gpus{complete: true}
			nodes[i] = &emptied
		}
	}
	return c.withNodes(nodes)
}

func (l *launch) comesByItself() bool {
	if l.pool != nil && l.pool.StartupTaint {
		// The controller opens no node with other GPUs than its pool's.
		return l.template.Autoscaled == site.Yes && l.pool.Allows(l.shape.Hardware)
	}
	return l.template.Autoscaled == site.Yes && (l.pool == nil || l.pool.Rollout == site.Replace)
}

// withNodes must be called before WithRules, whose gate counts on the order of the nodes.
func (c *Cluster) withNodes(nodes []*node) *Cluster {
	changed := *c
	changed.nodes = nodes
	changed.views = lru.New(keptViews)
	changed.verdicts = lru.New(keptVerdicts)
	return &changed
}

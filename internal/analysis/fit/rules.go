package fit

import (
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/osmo"
)

// WithRules returns a copy of the Cluster in which pods must also pass a pool's admission rules.
// It visits every node, so keep the result.
func (c *Cluster) WithRules(pool *osmo.Pool) *Cluster {
	ruled := *c
	ruled.gate = c.Gate(pool)
	ruled.views = lru.New(keptViews)
	ruled.verdicts = lru.New(keptVerdicts)
	if c.otherwise != nil {
		ruled.otherwise = c.otherwise.WithRules(pool)
	}
	return &ruled
}

// Gate binds a pool's admission rules to the Cluster's nodes.
func (c *Cluster) Gate(pool *osmo.Pool) *osmo.Gate {
	used := map[string]corev1.ResourceList{}
	for _, pod := range c.catalog.Cluster.Pods {
		if on := pod.Spec.NodeName; on != "" && !site.Finished(pod) && !osmo.IsOSMOs(pod.Labels) {
			used[on] = sum(used[on], Requests(&pod.Spec))
		}
	}
	nodes := make([]osmo.Node, len(c.nodes))
	// Identical nodes share one set of devices, because classifying devices is costly.
	devices := map[string]*gpus{}
	for i, n := range c.nodes {
		if devices[n.shape] == nil {
			devices[n.shape] = n.gpus
		}
		nodes[i] = osmo.Node{Name: n.name, Label: n.label, Taints: n.taints, Used: used[n.name], Allocatable: corev1.ResourceList{}}
		if n.seen != nil {
			nodes[i].Allocatable = overlaid(n.seen.Status.Allocatable, nil)
		}
		delete(nodes[i].Allocatable, gpu.Resource)
		var named int64
		nodes[i].Devices, named = devices[n.shape].total()
		if nodes[i].Devices >= 0 {
			nodes[i].Allocatable[gpu.Resource] = *quantity(gpu.Resource, named)
		}
	}
	return pool.Over(nodes, c.catalog.classNames())
}

func sum(total, more corev1.ResourceList) corev1.ResourceList {
	total = overlaid(total, nil)
	for name, q := range more {
		q.Add(total[name])
		total[name] = q
	}
	return total
}

// total counts all of the node's devices, and those that are available as nvidia.com/gpu. all is -1 if they are unknown.
func (g *gpus) total() (all int, named int64) {
	if g.pluginUnknown || g.draUnknown {
		return -1, 0
	}
	named, _ = g.units(gpu.Resource)
	for _, d := range g.plugin {
		all += d.Units()
	}
	for _, d := range g.devices() {
		all += d.count
		for _, resource := range d.resources {
			if resource == gpu.Resource {
				named += int64(d.count)
				break
			}
		}
	}
	if g.today != nil {
		allToday, namedToday := g.today.total()
		return max(all, allToday), max(named, namedToday)
	}
	return all, named
}

// classNames maps each GPU resource name to its class.
func (c *catalog) classNames() map[string]string {
	names := map[string]string{}
	for _, class := range c.DeviceClasses {
		if !c.foreign[class.Name] {
			names[class.Resource.Value] = class.Name
			names[implicitResource(class.Name)] = class.Name
		}
	}
	if c.Fleet != nil {
		for _, class := range c.Fleet.Classes {
			names[class.Resource] = class.Name
		}
	}
	delete(names, "")
	return names
}

// applyRules evaluates the static admission rules for a demand. It returns nil if no rules apply.
func (t *trial) applyRules(d *demand) *osmo.Result {
	if t.gate == nil || d.Podless {
		return nil
	}
	var key []byte
	for _, r := range d.Requests {
		key = strconv.AppendInt(append(append(key, r.Name...), '='), r.Amount, 10)
	}
	claimed := t.catalog.claimedGPUs(d)
	if len(claimed) > 0 {
		key = fmt.Append(key, claimed)
	}
	if t.ruleCache[string(key)] == nil {
		pod := osmo.Pod{Requests: corev1.ResourceList{}, Claimed: claimed}
		for _, r := range d.Requests {
			pod.Requests[corev1.ResourceName(r.Name)] = *quantity(r.Name, r.Amount)
		}
		t.ruleCache[string(key)] = t.gate.Pod(pod)
	}
	return t.ruleCache[string(key)]
}

// claimedGPUs counts the GPUs in the first option of each request, by class.
func (c *catalog) claimedGPUs(d *demand) map[string]int {
	claimed := map[string]int{}
	for _, k := range d.Claims {
		for _, r := range k.Requests {
			first := options(r)[0]
			_, exists := c.classes[first.DeviceClassName]
			if exists && !c.foreign[first.DeviceClassName] || first.DeviceClassName == site.DRADriverName {
				claimed[first.DeviceClassName] += int(first.Count)
			}
		}
	}
	return claimed
}

// ruledOut refuses a pod that the rules keep off the nodes of that shape.
func (t *trial) ruledOut(shape int) outcome {
	if t.ruleResult == nil || t.ruleResult.On(shape) == "" {
		return outcome{}
	}
	return refusal(ByRule, t.ruleResult.On(shape), func() *change { return t.fewerGPUs(shape) })
}

// maxTries bounds the search for an amount that passes the rules, which answer only yes or no.
const maxTries = 8

// fewerGPUs returns the change to the largest smaller number of GPUs that the rules allow, or nil.
func (t *trial) fewerGPUs(shape int) *change {
	i := slices.IndexFunc(t.Requests, t.catalog.isGPU)
	if i < 0 || t.Requests[i].Amount < 2 {
		return nil
	}
	asked := resourceAsk(t.Requests[i])
	fewer := t.clone()
	with := func(count int64) string {
		fewer.set(asked.resource, count)
		return t.applyRules(fewer).On(shape)
	}
	for count := min(asked.amount-1, maxTries); count > 0; count-- {
		if with(count) == "" {
			return asked.reduce(count)
		}
		if with(1) == t.ruleResult.On(shape) {
			break // The rule is not about the number of GPUs.
		}
	}
	return nil
}

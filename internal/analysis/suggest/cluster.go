package suggest

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis"
	"gpufleet.dev/gpufleet/internal/analysis/capacity"
	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/upstream/autoscaler"
)

// A cluster is the nodes and pods that take part in the search.
type cluster struct {
	result *analysis.Result
	opts   Options
	// base is the plan of the fleet as it is.
	base   *plan.Plan
	nodes  []*node
	byName map[string]*node
	// families has, by pool, what its nodes could become. It lacks the pools whose nodes are never repartitioned.
	families map[*fleet.Pool]*family

	asksOf  func(*corev1.Pod) []capacity.Ask
	related *rollout.Related
	wants   wants
	// waiting are the pending pods. displaced are those that the fleet as it is evicts.
	waiting, displaced []pod
	// unservable counts, by what they ask for, the pending pods that no change could serve.
	unservable map[string]int
	// selectingPools counts the pending pods that select a pool.
	selectingPools int
	// queued names the Jobs that wait without pods, or is "".
	queued string
	// isCutShort is set if pods were set aside only to keep the program small.
	isCutShort bool
	offers     offers
	exceptions exceptions
}

// A node is a GPU node that takes pods.
type node struct {
	*capacity.Node
	pool *fleet.Pool
	// family is nil unless the node's pool could be repartitioned. spared is set if the node stays as it is all the same.
	family *family
	spared bool

	stocks []stock
	// evicts are the pods that a drain evicts, and running are those of them that need a device again.
	evicts  []*corev1.Pod
	running []pod
}

// A stock is a node's free devices of one kind.
type stock struct {
	device allocation.Device
	dra    bool
	free   int
}

// A pod is a pod that takes one device.
type pod struct {
	*corev1.Pod
	want *want
	// profile is that of the device which a running pod has.
	profile string
}

func newCluster(r *analysis.Result, opts Options) (*cluster, error) {
	c := &cluster{
		result: r, opts: opts, byName: map[string]*node{}, exceptions: exceptions{}, unservable: map[string]int{},
		related: rollout.NewRelated(r.Observed.Site.Cluster),
	}
	classes, err := c.findFamilies()
	if err != nil {
		return nil, err
	}
	usage := capacity.Of(withClasses(r.Proposed, slices.Concat(classes, r.Observed.Site.DeviceClasses)))
	c.opts.Plan.Force = opts.Plan.Force || hasOnlyBarePods(usage)
	c.base, err = r.Plan(c.opts.Plan)
	if err != nil {
		return nil, err
	}
	c.queued = usage.SuspendedNote()
	c.asksOf = usage.Replacements()
	c.addNodes(usage)
	c.addPending(usage)
	c.match()
	return c, nil
}

func (c *cluster) addPending(usage *capacity.Usage) {
	seen := map[*corev1.Pod]bool{}
	for _, p := range usage.Uncounted {
		seen[p] = true
		if n := c.byName[p.Spec.NodeName]; n != nil {
			c.spare(n, "has a pod whose ResourceClaim the input lacks", p)
		} else if p.Spec.NodeName == "" {
			c.exceptions.add(NotConsidered, "has a ResourceClaim that the input lacks", "", p)
		}
	}
	for _, w := range usage.Pending {
		if !seen[w.Pod] {
			c.addWaiting(w)
		}
		seen[w.Pod] = true
	}
	dump := c.result.Observed.Site.Cluster
	for _, p := range dump.Pods {
		isPending := p.Spec.NodeName == "" && p.DeletionTimestamp == nil && !site.Finished(p)
		if !isPending || seen[p] {
			continue
		}
		if asks := c.asksByClass(p); len(asks) > 0 || rollout.UsesGPU(p, dump.Claims) {
			c.addWaiting(capacity.Waiting{Pod: p, Asks: asks})
		}
	}
}

// asksByClass returns a pod's requests for the resources of the fleet's classes, which need not exist in the cluster.
func (c *cluster) asksByClass(p *corev1.Pod) []capacity.Ask {
	requests := fit.Requests(&p.Spec)
	var asks []capacity.Ask
	for _, k := range c.result.Fleet.Classes {
		if count := requests[corev1.ResourceName(k.ResourceName())]; count.Sign() > 0 {
			asks = append(asks, capacity.Ask{Resource: k.ResourceName(), Count: int(count.Value())})
		}
	}
	return asks
}

// withClasses returns a with the DeviceClasses that it lacks, so that pods which ask for those count as asking for GPUs.
func withClasses(a *allocation.Allocation, classes []site.DeviceClass) *allocation.Allocation {
	s := *a.Site
	s.DeviceClasses = slices.Clone(s.DeviceClasses)
	for _, class := range classes {
		if !slices.ContainsFunc(s.DeviceClasses, func(other site.DeviceClass) bool { return other.Name == class.Name }) {
			s.DeviceClasses = append(s.DeviceClasses, class)
		}
	}
	extended := *a
	extended.Site = &s
	return &extended
}

func (c *cluster) addNodes(usage *capacity.Usage) {
	drains := plan.Drains(c.result.Observed, c.opts.Plan)
	planned := map[string]plan.NodePlan{}
	for _, n := range c.base.Nodes {
		planned[n.Name] = n
	}
	for _, used := range usage.Nodes {
		n := &node{Node: used, pool: c.poolOf(used), evicts: drains[used.Name].Evict}
		change := planned[n.Name]
		switch {
		case n.Closed() != "":
			c.exceptions.add(NotUsed, "is "+n.Closed(), n.Name)
			continue
		case n.Overlaps():
			c.exceptions.add(NotUsed, "has dynamic MIG", n.Name)
			continue
		case change.UnderWay || change.Skipped || change.Target.Repair:
			c.exceptions.add(NotUsed, "lacks devices, or is in the middle of a change", n.Name)
			continue
		}
		n.family = c.families[n.pool]
		c.addBlockers(n, drains[n.Name])
		if change.Drain {
			c.exceptions.add(AlreadyDrained, whyDrained(change), n.Name)
		}
		if change.Drain && !keepsItsPods(n, change) {
			c.addDrained(n, change)
		} else {
			c.addStocks(n, drains[n.Name])
		}
		c.nodes = append(c.nodes, n)
		c.byName[n.Name] = n
	}
}

func (c *cluster) poolOf(n *capacity.Node) *fleet.Pool {
	for _, p := range c.result.Fleet.Pools {
		if n.Allocation.Pool != nil && p.Name == n.Allocation.Pool.Name {
			return p
		}
	}
	return nil
}

func whyDrained(change plan.NodePlan) string {
	if slices.Equal(change.Causes, []plan.Cause{plan.CauseUnknownGeometry}) {
		return "has a geometry that the input does not show"
	}
	return "is not yet as the fleet says"
}

// keepsItsPods reports whether a node that the fleet already drains will have the same devices for the same pods afterwards.
func keepsItsPods(n *node, change plan.NodePlan) bool {
	hasSameDevices := rollout.Describe(n.Allocation.Advertised) == rollout.Describe(change.Target.Devices)
	return hasSameDevices && !slices.Contains(change.Causes, plan.CauseTaint)
}

// addDrained adds a node whose devices the fleet already changes, as it will be. Its pods need room before any pending one.
func (c *cluster) addDrained(n *node, change plan.NodePlan) {
	for _, d := range n.Allocation.Devices {
		n.stocks = append(n.stocks, stock{device: d, dra: n.Allocation.Advertiser == site.DRA, free: d.Units()})
	}
	for _, p := range n.evicts {
		if !slices.Contains(change.Evicts, rollout.PodName(p)) || slices.Contains(c.base.Stranded, rollout.PodName(p)) {
			continue
		}
		// Counting a pod with several devices as several pods keeps its devices from being promised to others.
		for _, ask := range c.asksOf(p) {
			w := c.wantOf(p, ask, nil)
			c.displaced = append(c.displaced, slices.Repeat([]pod{{Pod: p, want: w}}, min(ask.Count, site.MaxGPUs))...)
		}
	}
}

func (c *cluster) addBlockers(n *node, drain plan.Drain) {
	if why := c.whyFixed(n); why != "" {
		n.family = nil
		c.exceptions.add(NotDrained, why, n.Name)
	}
	for p, why := range drain.Blockers {
		c.spare(n, "has a pod that "+why, p)
	}
}

func (c *cluster) addStocks(n *node, drain plan.Drain) {
	for _, s := range n.Stocks {
		free := s.Advertised
		for _, h := range s.Holdings {
			leaving := len(h.Pods) > 0 && !slices.ContainsFunc(h.Pods, func(p *corev1.Pod) bool { return p.DeletionTimestamp == nil })
			if !leaving {
				free -= h.Count
				c.addRunning(n, s, h, drain)
			}
		}
		n.stocks = append(n.stocks, stock{device: s.Device, dra: s.DRA, free: max(free, 0)})
	}
}

// whyFixed says why a node with MIG is never repartitioned, or returns "".
func (c *cluster) whyFixed(n *node) string {
	if model := n.Allocation.Hardware.Model; model == nil || !model.SupportsMIG() {
		return ""
	}
	_, group := autoscaler.NodeGroup(n.Labels)
	template := c.result.Observed.Site.Scaling.TemplateOf(n.Node.Node)
	isAutoscaled := n.Labels[autoscaler.LabelNodePool] != "" || template != nil && template.Autoscaled == site.Yes
	switch p := n.pool; {
	case p == nil:
		return "is in no pool"
	case p.Advertiser == site.External:
		return "is advertised by the platform"
	case p.Rollout == site.Replace:
		return "is in a pool with rollout: replace"
	case p.StartupTaint || isAutoscaled || group != "" && len(p.Selector) > 0:
		return "is from a node group, whose new nodes would differ from it"
	case p.Sharing != nil:
		return "is in a pool that shares its GPUs"
	}
	return ""
}

// spare keeps a node from being drained, and records why if it could have been.
func (c *cluster) spare(n *node, reason string, pods ...*corev1.Pod) {
	if n.family != nil {
		n.spared = true
		c.exceptions.add(NotDrained, reason, n.Name, pods...)
	}
}

func (c *cluster) addRunning(n *node, s *capacity.Stock, h capacity.Holding, drain plan.Drain) {
	if n.family == nil {
		return
	}
	if len(h.Pods) != 1 {
		c.spare(n, "has a ResourceClaim that is held by several pods, or by none", h.Pods...)
		return
	}
	p := h.Pods[0]
	if drain.Blockers[p] != "" {
		return
	}
	switch asks := c.asksOf(p); {
	case !slices.Contains(n.evicts, p):
		c.spare(n, "has a pod with a GPU that no drain evicts", p)
	case h.Count != 1 || whyOutside(asks) != "":
		c.spare(n, "has a pod that "+cmp.Or(whyOutside(asks), severalDevices), p)
	default:
		n.running = append(n.running, pod{p, c.wantOf(p, asks[0], s), s.Device.Profile})
	}
}

func (c *cluster) addWaiting(w capacity.Waiting) {
	switch {
	case len(w.Pod.Spec.SchedulingGates) > 0:
		c.exceptions.add(NotConsidered, "has a scheduling gate", "", w.Pod)
	case whyOutside(w.Asks) != "":
		c.exceptions.add(NotConsidered, whyOutside(w.Asks), "", w.Pod)
	default:
		c.waiting = append(c.waiting, pod{Pod: w.Pod, want: c.wantOf(w.Pod, w.Asks[0], nil)})
	}
}

const severalDevices = "takes several devices"

// whyOutside says why a pod with those asks is outside the model, or returns "".
func whyOutside(asks []capacity.Ask) string {
	switch {
	case len(asks) == 0:
		return "asks for no new device of a known class"
	case len(asks) > 1 || asks[0].Count > 1:
		return severalDevices
	case asks[0].Open:
		return "claims all devices, or one of several alternatives"
	}
	return ""
}

package analysis

import (
	"errors"
	"fmt"
	"slices"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// A Pruning is the outcome of --narrow, which drops the old configs that no node uses. At most one field is set.
type Pruning struct {
	Done bool
	// Unseen says why nothing was pruned, if the dump may lack some nodes.
	Unseen string
	// Refusal is set if the input cannot show at all which configs are in use.
	Refusal error
}

func (r *Result) pruning() Pruning {
	if err := r.canPrune(); err != nil {
		return Pruning{Refusal: err}
	}
	unseen := r.unseenNodes()
	return Pruning{Done: unseen == "", Unseen: unseen}
}

// unseenNodes says why the dump may lack some of the cluster's GPU nodes,
// whose configs are then unknown. It returns "" if the dump looks complete.
func (r *Result) unseenNodes() string {
	if r.Observed == nil || r.Observed.Site.Cluster.Live {
		return ""
	}
	s := r.Observed.Site
	if r.Fleet.UID != "" && s.Cluster.UID == "" {
		return "the dump lacks the namespace kube-system, and so may be of another cluster"
	}
	seen := map[string]bool{}
	for _, n := range s.Nodes {
		seen[n.Name] = true
	}
	for _, p := range r.Proposed.Site.Fleet.Pools {
		if i := slices.IndexFunc(p.Nodes, func(name string) bool { return !seen[name] }); i >= 0 {
			return fmt.Sprintf("node %s of pool %s is not in the dump", p.Nodes[i], p.Name)
		}
		if !slices.ContainsFunc(s.Nodes, p.Selects) {
			return fmt.Sprintf("no node of pool %s is in the dump", p.Name)
		}
		if len(p.Selector) > 0 && !s.HasAll(site.KindDaemonSet) && !s.HasAll(site.KindPod) {
			return fmt.Sprintf("the dump has neither DaemonSets nor pods, to show that it has every node of pool %s", p.Name)
		}
	}
	for _, p := range s.Cluster.Pods {
		ofGPUNode := rollout.UsesGPU(p, nil) || nvidia.ComponentOf(p.Labels, &p.Spec) != ""
		if ofGPUNode && p.Spec.NodeName != "" && !seen[p.Spec.NodeName] && !site.Finished(p) {
			return fmt.Sprintf("pod %s/%s runs on node %s, which is not in the dump", p.Namespace, p.Name, p.Spec.NodeName)
		}
	}
	gpuNodes := r.GPUNodes()
	for _, ds := range s.Cluster.DaemonSets {
		template := &ds.Spec.Template
		nodes := int(ds.Status.DesiredNumberScheduled)
		if nodes > gpuNodes && nvidia.ComponentOf(template.Labels, &template.Spec) != "" {
			return fmt.Sprintf("DaemonSet %s/%s has %d nodes, and the dump has %d with GPUs", ds.Namespace, ds.Name, nodes, gpuNodes)
		}
	}
	return ""
}

// canPrune returns an error if the given cluster cannot show which configs the fleet's nodes use.
func (r *Result) canPrune() error {
	if r.Observed == nil || !r.Observed.Site.HasAll(site.KindNode) {
		return errors.New("--narrow drops what no node uses, so it needs the nodes: give a dump or --live")
	}
	s := r.Observed.Site
	if _, err := earlierLabels(s); err != nil {
		return fmt.Errorf("--narrow cannot tell what is in use: %w", err)
	}
	pools := r.Proposed.Site.Fleet.Pools
	inFleet := func(n *site.Node) bool {
		if len(pools) == 0 {
			return n.HasGPU()
		}
		return slices.ContainsFunc(pools, func(p *site.Pool) bool { return p.Selects(n) })
	}
	// The node list of the fleet's own live cluster is complete, even if it is empty.
	whole := s.Cluster.Live && r.Fleet.UID != "" && r.Fleet.UID == s.Cluster.UID
	if !whole && !slices.ContainsFunc(s.Nodes, inFleet) {
		return fmt.Errorf("cluster %s: --narrow sees none of the fleet's nodes, so it cannot tell what is in use: give a whole dump of that cluster, or --live", r.Name)
	}
	return nil
}

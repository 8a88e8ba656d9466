package plan

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A PodFlag is a pod that is evicted only if the user passes Flag.
type PodFlag struct {
	Pod  string `json:"pod"`
	Node string `json:"node"`
	// Why completes "the pod ...".
	Why  string `json:"why"`
	Flag string `json:"flag"`
}

const ruleStranded = "stranded"

// findDisruptions finds the workloads that the change would hurt. end has every node in its
// desired state, which the nodes that are left out or skipped will not reach.
func (p *planner) findDisruptions(end *allocation.Allocation, leftOut map[string]bool) {
	unmoved := maps.Clone(leftOut)
	drained := map[string]rollout.Target{}
	draining := sets.New[string]()
	for _, n := range p.Nodes {
		stays := n.Skipped || n.spared
		// For a node that has lost a GPU, end already has today's state.
		if stays && n.Target.Lost == "" {
			unmoved[n.Name] = true
		}
		if !stays && n.Drain {
			drained[n.Name] = n.Target
		}
		if !n.drainList.Empty() {
			draining.Insert(n.Name)
		}
	}
	forecast := newForecast(overlay(end, p.observed, unmoved), p.observed.Site.Quotas, drained, p.opts.Options)
	forecast.reliable = reliableTemplates(end, p.observed)
	if !p.opts.AllowStranded && len(drained) > 0 {
		p.forecast = forecast
	}
	p.strandPods(forecast, draining)
	p.strandWorkloads(fit.New(p.observed).WithoutSpeculation(), fit.New(overlay(end, p.observed, leftOut)).WithoutUnsureGPUs())
	p.findBlockingBudgets()
	p.findNeededFlags(draining)
	p.warnOfUnseenJobs()
}

// findNeededFlags lists the pods whose eviction needs a flag. All of the plan's evictions count against a Job's retries.
func (p *planner) findNeededFlags(draining sets.Set[string]) {
	for _, n := range p.Nodes {
		seen := n.seen
		seen.Draining = draining
		for _, pod := range n.drainList.Evict {
			for _, c := range seen.MissingFlags(pod, p.opts.Options) {
				p.FlagsNeeded = append(p.FlagsNeeded, PodFlag{Pod: rollout.PodName(pod), Node: n.Name, Why: c.Why, Flag: c.Flag})
			}
		}
	}
}

// warnOfUnseenJobs warns of evicted pods whose Job is not in the input. Only apply, which reads the Job, can decide on them.
func (p *planner) warnOfUnseenJobs() {
	if p.opts.Force || p.observed.Site.Cluster.Live {
		return
	}
	var pods, nodes []string
	for _, n := range p.Nodes {
		for _, pod := range n.drainList.Evict {
			if rollout.JobOf(pod) != nil && p.related.JobOf(pod) == nil {
				pods = append(pods, rollout.PodName(pod))
				nodes = append(nodes, n.Name)
			}
		}
	}
	if len(pods) > 0 {
		f := warning("plan-incomplete", "add jobs to the dump, or plan against the cluster itself",
			"the input lacks the Job of %s, and one with no retry left needs --force: %s", diag.Count(len(pods), "evicted pod"), diag.List(sortedSet(pods)))
		p.warn(f, nodes...)
	}
}

func (p *planner) strandPods(forecast *Forecast, draining sets.Set[string]) {
	stranded := map[string][]*evictee{}
	var placeable, unsure []*evictee
	for _, n := range p.Nodes {
		if !draining.Has(n.Name) {
			continue
		}
		for _, e := range forecast.evictees(n.seen, n.Target) {
			if why := e.whyUnschedulable(); why != "" {
				stranded[why] = append(stranded[why], e)
				continue
			}
			placeable = append(placeable, e)
			if e.mayHaveLocalVolume() {
				unsure = append(unsure, e)
			}
		}
	}
	crowded := forecast.pack(needingRoom(placeable), draining, ClusterState{Observe: p.observe})
	if len(crowded) > 0 {
		stranded[forecast.noRoom()] = crowded
	}
	for _, why := range slices.Sorted(maps.Keys(stranded)) {
		pods, nodes := podsAndNodes(stranded[why])
		p.Stranded = append(p.Stranded, pods...)
		f := warning(ruleStranded, "change what these pods ask for, keep a node that serves them, or pass --allow-stranded to apply",
			"%s would be evicted with nowhere to go: %s. Afterwards: %s", diag.Count(len(pods), "pod"), diag.List(pods), why)
		p.warn(f, nodes...)
	}
	slices.Sort(p.Stranded)
	if pods, nodes := podsAndNodes(unsure); len(pods) > 0 {
		f := warning("plan-incomplete", "add persistentvolumes and persistentvolumeclaims to the dump, or plan against the cluster itself",
			"the input lacks the PersistentVolumes of %s that must change nodes, which a local volume would prevent: %s", diag.Count(len(pods), "pod"), diag.List(pods))
		p.warn(f, nodes...)
	}
}

func podsAndNodes(evicted []*evictee) (pods, nodes []string) {
	for _, e := range evicted {
		pods = append(pods, rollout.PodName(e.pod))
		nodes = append(nodes, e.pod.Spec.NodeName)
	}
	return sortedSet(pods), nodes
}

// strandWorkloads finds the workloads whose next pod would stay Pending, whether or not they have a pod today.
func (p *planner) strandWorkloads(before, after *fit.Cluster) {
	names := map[string][]string{}
	first := map[string]diag.Pos{}
	workloads := p.observed.Site.Cluster.Workloads
	for i, why := range after.Strands(before, workloads) {
		if why == "" {
			continue
		}
		w := &workloads[i]
		name := w.Kind + " " + w.Namespace + "/" + w.Name
		names[why] = append(names[why], name)
		first[why] = first[why].Or(w.Pos)
		p.StrandedWorkloads = append(p.StrandedWorkloads, name)
	}
	slices.Sort(p.StrandedWorkloads)
	for _, why := range slices.Sorted(maps.Keys(names)) {
		slices.Sort(names[why])
		f := warning("stranded-workload", "change what their pod templates ask for, or keep a node that serves them",
			"%s could never start a pod again: %s. Afterwards: %s", diag.Count(len(names[why]), "workload"), diag.List(names[why]), why)
		f.Pos = first[why]
		p.warn(f)
	}
}

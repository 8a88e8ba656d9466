// Package plan works out, node by node, the changes that bring a cluster to its fleet, and saves them.
package plan

import (
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/change"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A Plan says what would change on a cluster and which workloads that would disturb.
// Its JSON form is part of the command line's contract, and no list in it is null.
type Plan struct {
	Cluster string `json:"cluster"`
	// Nodes are the nodes that change, in the order in which to start them.
	Nodes []NodePlan `json:"nodes"`
	// LeftOut counts the nodes that would change and that the filters leave out.
	LeftOut      int           `json:"leftOut"`
	Replacements []Replacement `json:"replacements"`
	// Templates are the NodePools and node groups that must change.
	Templates []TemplateChange `json:"templates"`

	Capacity []Capacity `json:"capacity"`
	Renames  []Rename   `json:"renames"`

	// Stranded are the evicted pods that no node could take afterwards, or has room for.
	// StrandedWorkloads are the workloads that some node can run today and none could afterwards.
	Stranded          []string      `json:"stranded"`
	StrandedWorkloads []string      `json:"strandedWorkloads"`
	BlockingPDBs      []BlockingPDB `json:"blockingBudgets"`
	FlagsNeeded       []PodFlag     `json:"consent"`

	// Findings are the proposal's findings, and the plan's own, which are all warnings.
	Findings diag.Findings `json:"findings"`
	// Refusals are the preflights that fail. If there are any, apply starts no node,
	// and only continues with the Resumable ones.
	Refusals []Refusal `json:"refusals"`
	// Notes are things to know about the change that no input can confirm.
	Notes []string `json:"notes"`

	// Diff and Restarts are what installing the render changes and restarts. Only AddInstall sets them.
	change.Diff
	Restarts *Restarts `json:"restarts,omitempty"`
	// Against is set if the plan starts from an earlier fleet, and not from a cluster.
	Against *Against `json:"against,omitempty"`

	clusterUID string
	adoptedAs  string
	filtered   bool
	evict      rollout.EvictMode
	classes    []wantedClass
	forecast   *Forecast
}

// A NodePlan is one node's part in a Plan.
type NodePlan struct {
	Name string `json:"name"`
	// Pool is empty for a node that leaves every pool.
	Pool  string `json:"pool"`
	Drain bool   `json:"drain"`
	// Causes say why the node is drained.
	Causes []Cause `json:"causes"`
	// Steps are the steps that remain.
	Steps []rollout.Step `json:"steps"`
	// Evicts are today's pods that the drain evicts, and Awaits are those that it waits for.
	Evicts []string `json:"evicts"`
	Awaits []string `json:"awaits"`

	Before NodeState `json:"before"`
	After  NodeState `json:"after"`

	// UnderWay is set for a node with a journal, and Skipped for one that apply leaves alone.
	UnderWay bool `json:"underWay"`
	Skipped  bool `json:"skipped"`
	// Replaced is set for an entry of Against.Pools whose pool has rollout: replace.
	Replaced bool `json:"replaced,omitempty"`
	// Why says what blocks the node. Failure says why an earlier run gave up on it.
	Why     string           `json:"why"`
	Failure *rollout.Failure `json:"failure,omitempty"`

	Target rollout.Target `json:"-"`

	outcome   *outcome
	seen      rollout.Observed
	drainList rollout.DrainList
	// takes is the capacity removed when the node starts, and gives is the capacity added when it ends.
	takes, gives levels
	// unmovable is set for a node that cannot be moved at all.
	unmovable bool
	// cordoned is set if an earlier run cordoned the node. spared is set for a busy node that only lacks devices, and is not drained.
	cordoned, spared bool
}

// A NodeState is a node before or after its change.
type NodeState struct {
	Advertiser site.Advertiser   `json:"advertiser"`
	Resources  map[string]int    `json:"resources"`
	Labels     map[string]string `json:"labels"`
	// Taints are only those that belong to the pool.
	Taints []corev1.Taint `json:"taints"`
}

// Options say which nodes to plan for, and how apply would be run.
type Options struct {
	// FleetInvalid is set if part of the fleet could not be read. The rest is not what the
	// user meant, so no node is planned, not even one that is under way.
	FleetInvalid bool
	rollout.Options
	// Nodes and Pools each restrict the plan, unless empty.
	Nodes, Pools []string
	// Parallel is how many nodes are worked on at once. MaxUnavailable is how
	// many may be cordoned, with 0 for no limit.
	Parallel, MaxUnavailable int
	AllowStranded            bool
	// Now is the time of planning, as in rollout.Observed.
	Now time.Time
	// Measurements are the cluster's, with the clouds' node groups.
	Measurements snapshot.Measurements
	// Restarts is what the install that is yet to come restarts, or nil.
	Restarts *change.Restarts
}

// New returns the plan that takes a cluster from the observed Allocation to
// the one that a fleet proposes. The findings are those of the proposal.
func New(observed, proposed *allocation.Allocation, findings diag.Findings, opts Options) (*Plan, error) {
	switch {
	case proposed.Site.Fleet == nil:
		return nil, errors.New("a plan needs a fleet, and none of the paths is one")
	case observed == nil || len(observed.Site.Nodes) == 0:
		return nil, errors.New("a plan needs the cluster's nodes, and the input has no Node")
	}
	p := newPlanner(observed, opts)
	p.Cluster = proposed.Site.Name
	p.Findings = append(p.Findings, findings...)
	if opts.FleetInvalid {
		p.preflight()
		return p.Plan, nil
	}
	var pools []string
	for _, pool := range proposed.Site.Fleet.Pools {
		pools = append(pools, pool.Name)
	}
	if err := p.checkFilters(pools); err != nil {
		return nil, err
	}
	p.losses = allocation.Losses(observed, proposed)
	p.planTemplates(proposed)
	p.classes = wantedClasses(proposed.Site)
	p.finish(p.desiredByNode(proposed), proposed)
	return p.Plan, nil
}

// HasChanges reports whether any node, or anything that is installed, is not yet as the fleet says. Unless the
// plan is filtered, a resource that no node offers yet also counts, and so does a driver pod that apply leaves outdated.
// What only --narrow removes from a cluster does not.
func (p *Plan) HasChanges() bool {
	if a := p.Against; a != nil && (a.Added || a.Removed || len(p.Pruned) > 0) {
		return true
	}
	hasNewResource := slices.ContainsFunc(p.Capacity, func(c Capacity) bool { return c.Before == 0 })
	hasOutdatedDriver := slices.ContainsFunc(p.Findings, func(f diag.Finding) bool { return f.Rule == ruleDriverOutdated })
	return p.MovesNodes() || p.ReplacesNodes() || len(p.Templates) > 0 || p.installChanges() || !p.filtered && (hasNewResource || hasOutdatedDriver)
}

// Targets returns each node's target, in the order in which to start them.
func (p *Plan) Targets() []rollout.Target { return p.targets(func(NodePlan) bool { return true }) }

// Forecast returns the Forecast with which apply finds stranded pods. It is nil if they are allowed, or if no node is drained.
func (p *Plan) Forecast() *Forecast { return p.forecast }

// Resumable returns the targets of the nodes that are under way. Only a Refusal of its own target blocks such a node.
func (p *Plan) Resumable() []rollout.Target {
	return p.targets(func(n NodePlan) bool { return n.resumes() && !n.unmovable })
}

func (p *Plan) targets(keep func(NodePlan) bool) []rollout.Target {
	var targets []rollout.Target
	for _, n := range p.Nodes {
		if keep(n) {
			targets = append(targets, n.Target)
		}
	}
	return targets
}

// GateNodes returns the nodes yet to be started that will serve an extended
// resource through DRA. With any, the API server and their kubelets need the
// gate DRAExtendedResource.
func (p *Plan) GateNodes() []string {
	var names []string
	for _, n := range p.Nodes {
		named := slices.ContainsFunc(n.outcome.Devices, func(d outcomeDevice) bool { return len(d.Resources) > 0 })
		if n.starts() && n.Target.Advertiser == site.DRA && named {
			names = append(names, n.Name)
		}
	}
	return names
}

// starts reports whether apply would start the node afresh, and so only if the preflights pass.
func (n NodePlan) starts() bool { return !n.resumes() && !n.Skipped }

// resumes reports whether apply continues an earlier run on the node. It is false
// if that run was only renaming a config key and the node now needs a drain.
func (n NodePlan) resumes() bool { return n.UnderWay && (n.cordoned || !n.Drain) }

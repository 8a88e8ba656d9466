// Package suggest finds the change to a fleet's MIG geometries that serves the most pending pods with the fewest
// drains. It states the cluster as a repartition.Problem, and has check and plan judge the fleet that results.
package suggest

import (
	"context"
	"errors"
	"maps"
	"slices"

	"gpufleet.dev/gpufleet/internal/analysis"
	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/analysis/repartition"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/edit"
)

// Options say how the change would be applied, and how it is written.
type Options struct {
	Plan plan.Options
	// Revise makes changes in the fleet's files, without writing them.
	Revise func(...edit.Change) (*fleet.Revision, error)
}

// A Suggestion is a change to a fleet. Its JSON form is part of the command line's contract, and no list in it is null.
type Suggestion struct {
	Cluster string `json:"cluster"`
	repartition.Score
	// Optimal is set if Unserved and Drained are proven least. Bound has the proven least of each figure.
	Optimal bool              `json:"optimal"`
	Bound   repartition.Score `json:"bound"`
	// TimedOut is set if the time limit ended the search.
	TimedOut bool `json:"timedOut"`
	// Pending counts the pending pods that were considered, and UnservedToday those of them that the fleet as it is leaves unserved.
	Pending       int `json:"pending"`
	UnservedToday int `json:"unservedToday"`
	// Lacking divides Unserved by what the pods ask for.
	Lacking map[string]int `json:"lacking"`
	Nodes   []Move         `json:"nodes"`
	// NeedsForce are the evicted pods that would not run again, unless Force was given.
	NeedsForce []string `json:"needsForce"`
	// Exceptions say how the pods and nodes outside the model were treated.
	Exceptions []Exception `json:"exceptions"`
	Notes      []string    `json:"notes"`
	// Problems say how the changed fleet fails its verification. If there are any, it should not be used.
	Problems []string `json:"problems"`

	// Revision is nil if nothing changes. After is the evaluation of the fleet with it.
	Revision *fleet.Revision  `json:"-"`
	After    *analysis.Result `json:"-"`
}

// A Move takes a node from one pool to another. They are the same if the whole pool changes.
type Move struct {
	Name   string   `json:"name"`
	From   string   `json:"from"`
	Pool   string   `json:"pool"`
	Evicts []string `json:"evicts"`
}

// An Exception is pods or nodes that the search treated specially, for one reason.
type Exception struct {
	Treatment Treatment `json:"treatment"`
	// Reason has the node or the pod as its subject, as in "is cordoned".
	Reason string   `json:"reason"`
	Nodes  []string `json:"nodes"`
	Pods   []string `json:"pods"`
}

// A Treatment is what became of an Exception.
type Treatment string

// The treatments.
const (
	// NotConsidered pods are pending, and count in no figure.
	NotConsidered Treatment = "not-considered"
	// Unservable pods are pending, and count as unserved whatever is changed.
	Unservable Treatment = "unservable"
	// NotDrained nodes stay as they are, and their free devices count.
	NotDrained Treatment = "not-drained"
	// NotUsed nodes stay as they are, and their free devices do not count.
	NotUsed Treatment = "not-used"
	// AlreadyDrained nodes are drained by the fleet as it is. They count as it will leave them, and are in Drained only if they change again.
	AlreadyDrained Treatment = "already-drained"
)

// maxAttempts is how many changes are tried. Each leaves alone the nodes to which plan objected in those before.
const maxAttempts = 8

// New returns the suggestion for an evaluated fleet and cluster. The context limits the search, whose best answer is then used.
func New(ctx context.Context, r *analysis.Result, opts Options) (*Suggestion, error) {
	if r.Observed == nil || !r.Observed.Site.HasAll(site.KindPod) {
		return nil, errors.New("a suggestion needs the cluster's pods, and the input lists none: add pods to the dump, or leave it out to read the cluster itself")
	}
	c, err := newCluster(r, opts)
	if err != nil {
		return nil, err
	}
	best, err := c.search(ctx, (*problem).addNode)
	if err != nil {
		return nil, err
	}
	if len(c.offers.joining) > 0 {
		joined, err := c.search(ctx, (*problem).addJoiningNode)
		if err != nil {
			return nil, err
		}
		if joined.surpasses(best) {
			// Neither search tried the other's changes, so all that is proven is that a drain is needed.
			joined.Bound = repartition.Score{Unserved: best.Bound.Unserved, Drained: min(joined.Drained, 1)}
			best = joined
		}
	}
	c.conclude(best)
	if c.opts.Plan.Force && !opts.Plan.Force {
		best.noteForce(plan.Drains(r.Observed, opts.Plan))
	}
	return best, nil
}

// search returns the best of the changes that add allows. Its Bound is that of the first attempt, in which plan has ruled out no node.
func (c *cluster) search(ctx context.Context, add nodeAdder) (best *Suggestion, err error) {
	var bound repartition.Score
	timedOut := false
	for attempt := range maxAttempts {
		p := c.problem(add)
		answer := p.Solve(ctx)
		timedOut = ctx.Err() != nil
		if attempt == 0 {
			bound = answer.Bound
		}
		s, objections, err := p.suggestion(answer.Drains)
		if err != nil {
			return nil, err
		}
		if best == nil || s.surpasses(best) {
			best = s
		}
		if len(objections) == 0 {
			break
		}
		for name, reason := range objections {
			c.spare(c.byName[name], reason)
		}
	}
	best.Bound = bound
	best.TimedOut = timedOut
	return best, nil
}

func (s *Suggestion) surpasses(other *Suggestion) bool {
	return len(other.Problems) > 0 || len(s.Problems) == 0 && s.BetterThan(other.Score)
}

// conclude adds the pods that the search did not see to s, and says what the search's bound proves of the cluster.
func (c *cluster) conclude(s *Suggestion) {
	for resource, pods := range c.unservable {
		s.Lacking[resource] += pods
		for _, figure := range []*int{&s.Pending, &s.UnservedToday, &s.Unserved, &s.Bound.Unserved} {
			*figure += pods
		}
	}
	s.Bound.Unserved = max(s.Bound.Unserved-c.selectingPools, 0)
	if c.selectingPools > 0 && s.Unserved > s.Bound.Unserved {
		s.Notes = append(s.Notes, "Some pending pods select a pool or a MIG config. Only a pool that names its nodes was offered more of them.")
	}
	if c.isCutShort {
		s.Bound = repartition.Score{}
		s.Notes = append(s.Notes, "The pods have too many different node selectors and tolerations to search them all, so nothing is proven.")
	}
	if c.queued != "" {
		s.Notes = append(s.Notes, "Not considered: "+c.queued+".")
	}
	s.Optimal = len(s.Problems) == 0 && !c.isCutShort && s.Unserved == s.Bound.Unserved && s.Drained == s.Bound.Drained
}

// suggestion writes and verifies the change that makes the drains. The objections say, by node, why it should not be drained.
func (p *problem) suggestion(drains []repartition.Drain) (s *Suggestion, objections map[string]string, err error) {
	s = &Suggestion{
		Cluster: p.result.Name, After: p.result, Pending: p.considered, Exceptions: p.exceptions.list(),
		Lacking: map[string]int{}, Nodes: []Move{}, NeedsForce: []string{}, Notes: []string{}, Problems: []string{},
	}
	today, _, _ := p.Evaluate(nil)
	s.UnservedToday = today.Unserved

	// A drain that changes no GPU only moves pods out of the way of others, and no fleet can ask for that.
	idle := map[string]string{}
	var moves []move
	drains = slices.DeleteFunc(drains, func(d repartition.Drain) bool {
		m := p.moveOf(d)
		if m.changesNothing() {
			idle[m.node.Name] = "would be drained only to move its pods"
			return true
		}
		moves = append(moves, m)
		return false
	})
	score, unserved, ok := p.Evaluate(drains)
	if !ok {
		s.Problems = append(s.Problems, "an evicted pod would have no device")
		return s, idle, nil
	}
	s.Score = score
	for demand, pods := range unserved {
		if pods > 0 {
			s.Lacking[p.asked[demand]] += pods
		}
	}
	if len(moves) == 0 {
		return s, idle, nil
	}
	rewrite := p.rewrite(moves)
	s.Notes = append(s.Notes, rewrite.notes...)
	if s.Unserved > 0 && s.Evicted > 0 {
		s.Notes = append(s.Notes, "Some pods stay unserved, and one of them may take a device that was meant for an evicted pod.")
	}
	for _, m := range moves {
		s.Nodes = append(s.Nodes, Move{Name: m.node.Name, From: m.node.pool.Name, Pool: rewrite.poolOf[m.node.Name], Evicts: podNames(m.node.evicts)})
	}
	s.Revision, err = p.opts.Revise(rewrite.changes...)
	if err != nil {
		return nil, nil, err
	}
	objections, err = p.verify(s)
	maps.Copy(objections, idle)
	return s, objections, err
}

package apply

import (
	"time"

	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/rollout"
)

// A State is where a node is in a run.
type State string

// The states. A run ends with no node Working.
const (
	// Pending means that the run has not started on the node.
	Pending State = "pending"
	Working State = "working"
	// Waiting means that the node is blocked by something that may take days: pods, --max-unavailable or a driver upgrade.
	Waiting State = "waiting"
	Done    State = "done"
	// Skipped means that someone else cordoned the node, or that it has lost a GPU, was deleted,
	// or is too busy for a restart of its driver pod.
	Skipped State = "skipped"
	Failed  State = "failed"
	// Notice is the state of an Event about the whole run.
	Notice State = "notice"
)

// NodeStatus is where one node stands. Its JSON form is part of the command line's contract.
type NodeStatus struct {
	Node    string       `json:"node,omitempty"`
	State   State        `json:"state"`
	Step    rollout.Step `json:"step,omitempty"`
	Message string       `json:"message,omitempty"`
	// Cordoned is whether gpufleet is keeping the node out of service.
	Cordoned bool `json:"cordoned,omitempty"`
}

// An Event is a change in a node's status, or a Notice, which has no Node.
type Event struct {
	Time time.Time `json:"time"`
	NodeStatus
}

// A Result is where each node stands when a run ends, in the order of the targets.
type Result struct {
	Nodes []NodeStatus
	// Refusals are the preflight checks that failed, and Err is the error that ended the run early.
	Refusals []plan.Refusal
	Err      error
}

// Count returns how many nodes are in that state.
func (r Result) Count(state State) int {
	count := 0
	for _, n := range r.Nodes {
		if n.State == state {
			count++
		}
	}
	return count
}

// An Outcome sums up a run.
type Outcome string

// The outcomes.
const (
	// Complete means that every node is Done or Skipped.
	Complete Outcome = "complete"
	// Unfinished means that only waiting is left, and the next run carries on.
	Unfinished Outcome = "waiting"
	// Stopped means that a node failed, or that the run was interrupted.
	Stopped Outcome = "stopped"
	// Refused means that a preflight failed, so that no node was started.
	Refused Outcome = "refused"
)

// Outcome sums up the run.
func (r Result) Outcome() Outcome {
	switch {
	case len(r.Refusals) > 0:
		return Refused
	case r.Err != nil || r.Count(Failed)+r.Count(Pending) > 0:
		return Stopped
	case r.Count(Waiting) > 0:
		return Unfinished
	}
	return Complete
}

package apply

import (
	"time"

	"gpufleet.dev/gpufleet/internal/rollout"
)

// A task is one node in a run. It belongs to its worker while it has one, and
// otherwise to the scheduler.
type task struct {
	target rollout.Target
	status NodeStatus
	// next is the latest result of rollout.Next, without its node and pods.
	next rollout.Action
	// underWay is whether the node has a journal, hasCordon whether the journal records a cordon, and
	// retried whether it records a failure.
	underWay, hasCordon, retried bool
	// busy is whether the node has pods that a drain would wait for.
	busy bool
	// protectionEnd, unless it is zero, is when a pod that the node may be waiting for can be evicted.
	protectionEnd time.Time
}

// decide returns the node's next action, and records what the scheduler needs to know about it.
func (t *task) decide(seen rollout.Observed, opts rollout.Options) rollout.Action {
	a := rollout.Next(seen, t.target, opts)
	t.next = rollout.Action{Step: a.Step, Verb: a.Verb, Reason: a.Reason}
	t.note(seen)
	t.busy = a.Step == rollout.Cordon && t.target.Drain && len(seen.DrainList(t.target, opts).Await) > 0
	t.protectionEnd = seen.NextProtectionEnd()
	return a
}

func (t *task) note(seen rollout.Observed) {
	var journal *rollout.Journal
	if seen.Node != nil && seen.Node.UID == t.target.UID {
		journal, _ = rollout.ReadJournal(seen.Node) // rollout.Next refuses an unreadable journal.
	}
	if journal.Joining() {
		journal = nil // To take the node over from the controller is to start it.
	}
	t.underWay = journal != nil
	t.hasCordon = journal.HasCordon()
	t.retried = journal != nil && journal.Failure != nil
	t.status.Cordoned = t.hasCordon && seen.Node.Spec.Unschedulable
}

// workable reports whether a worker would have something to do.
func (t *task) workable() bool { return needsWorker(t.next.Verb) }

func needsWorker(v rollout.Verb) bool {
	return v == rollout.Write || v == rollout.Evict || v == rollout.Wait || v == rollout.Fail
}

// cordons reports whether the next action takes one more node out of service. Cordoning a node again after someone
// uncordoned it does not count, and never waits.
func (t *task) cordons() bool { return t.next.Step == rollout.Cordon && !t.hasCordon }

// holds reports whether the next action only holds the node's driver back. No limit applies to that.
func (t *task) holds() bool { return t.next.Step == rollout.Hold && t.target.Hold == rollout.HoldKeep }

// rank orders the tasks that could be started, lowest first: holds, since the operator may take any node
// that lacks one, then nodes under way, then failed, idle and busy ones.
func (t *task) rank() int {
	switch {
	case t.holds():
		return -1
	case t.underWay && !t.retried:
		return 0
	case t.underWay:
		return 1
	case !t.busy:
		return 2
	}
	return 3
}

// restingStates gives the state of a node that no worker can take further, by its next verb.
var restingStates = map[rollout.Verb]State{
	rollout.Finish: Done,
	rollout.Park:   Waiting,
	rollout.Skip:   Skipped,
	rollout.Replan: Waiting,
	rollout.Refuse: Failed,
}

// show reports the task's status, if it has changed.
func (r *run) show(t *task, state State, step rollout.Step, message string) (changed bool) {
	earlier := t.status
	t.status.State = state
	t.status.Step = step
	t.status.Message = message
	if t.status == earlier {
		return false
	}
	r.report(t.status)
	return true
}

// rest reports why a task has no worker, and marks the node as stuck unless it is finished or parked.
func (r *run) rest(t *task) (changed bool) {
	message := t.next.String()
	if t.next.Verb == rollout.Replan {
		message += "; the next run plans for it again"
	}
	r.cache.setStuck(t.target.Node, t.next.Verb != rollout.Finish && t.next.Verb != rollout.Park)
	return r.show(t, restingStates[t.next.Verb], t.next.Step, message)
}

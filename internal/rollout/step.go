package rollout

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// A Step is one stage of a node's change.
type Step string

// The steps of a node that is cordoned, in order, and those that need no cordon.
const (
	Cordon    Step = "cordon"
	Drain     Step = "drain"
	Driver    Step = "driver"   // Let the operator upgrade its driver.
	Withdraw  Step = "withdraw" // Stop the advertiser.
	Reshape   Step = "reshape"  // Reconfigure the GPUs: their MIG config and their sharing.
	Advertise Step = "advertise"
	Verify    Step = "verify"
	Release   Step = "release"

	Relabel Step = "relabel"
	Hold    Step = "hold" // Write or remove the label that keeps the operator from upgrading its driver.
)

// CordonSteps returns every step that a cordoned node can take, in order.
func CordonSteps() []Step {
	return []Step{Cordon, Drain, Driver, Withdraw, Reshape, Advertise, Verify, Release}
}

// DrainSteps returns the steps of a node that is drained and keeps its driver.
func DrainSteps() []Step {
	return slices.DeleteFunc(CordonSteps(), func(s Step) bool { return s == Driver })
}

// A Verb is what an Action asks for.
type Verb uint8

const (
	// Finish means that the node is at its target.
	Finish Verb = iota
	// Write asks for the node to be changed to Action.Node.
	Write
	// Evict asks for Action.Pods to be evicted.
	Evict
	// Wait waits for something that takes a bounded time.
	Wait
	// Park waits, with no deadline, for something that may take days.
	Park
	// Skip leaves alone a node that gpufleet should not change.
	Skip
	// Replan leaves alone a node that has changed since the plan was made.
	Replan
	// Refuse leaves a node untouched until the user gives a flag or fixes a problem.
	Refuse
	// Fail gives up on a node whose change has begun. See Abandon.
	Fail
)

// An Action is the one thing to do next for a node.
type Action struct {
	Step Step
	Verb Verb
	// Reason completes "waits for ..." under Wait and Park, and is otherwise a
	// clause that says what is done, or why not.
	Reason string
	Node   *corev1.Node
	Pods   []*corev1.Pod
}

func act(step Step, verb Verb, format string, args ...any) Action {
	return Action{Step: step, Verb: verb, Reason: fmt.Sprintf(format, args...)}
}

func (a Action) String() string {
	if a.Verb == Wait || a.Verb == Park {
		return "waits for " + a.Reason
	}
	return a.Reason
}

// A Status is where a node is on the way to its target.
type Status struct {
	// Steps are the remaining steps. A node at its target has none.
	Steps []Step
	// UnderWay is whether the node has a journal, and so is at Steps[0].
	UnderWay bool
	// Why says what blocks the node, and is "" if nothing does.
	Why string
	// Failure is why an earlier run gave up on the node, or nil.
	Failure *Failure
	// Skipped is set if apply would leave the node alone, and Refused if apply would refuse to run because of it.
	Skipped, Refused bool
	// Cordoned is set if the node is cordoned for an unfinished change. LacksDevices is set for a busy
	// node that only lacks devices, and so is left running.
	Cordoned, LacksDevices bool
}

// Status returns the node's remaining steps, and why it waits.
func (o Observed) Status(want Target, opts Options) Status {
	if o.Settled(want) {
		return Status{}
	}
	j, err := ReadJournal(o.Node)
	if err != nil {
		return Status{Steps: DrainSteps(), UnderWay: true, Cordoned: true, Why: err.Error(), Refused: true}
	}
	m := newMove(o, want, opts, j)
	if m.lacksHold(want) && !j.InTurn() && !j.Joining() {
		return m.statusAfter(m.hold())
	}
	a := m.next()
	if a.Verb == Write && (a.Step == Hold || a.Step == Relabel && j == nil) {
		return m.statusAfter(a)
	}
	s := Status{
		Steps:        m.remaining(a.Step),
		UnderWay:     j != nil,
		Skipped:      a.Verb == Skip,
		Refused:      a.Verb == Refuse,
		Cordoned:     j.HasCordon(),
		LacksDevices: !j.HasCordon() && m.want.Drain && m.busyAndLacksDevices(),
	}
	if j != nil {
		s.Failure = j.Failure
	}
	// A Wait before the change has begun is not reported: it is brief, or it is for a pod that a dump left out.
	if a.Verb != Write && (j != nil || a.Verb != Wait) {
		s.Why = a.String()
	}
	return s
}

// statusAfter returns the Status of a node whose next step is the one write a, which disturbs nothing.
func (m move) statusAfter(a Action) Status {
	written := m.Observed
	written.Node = a.Node
	if m.journal == nil {
		delete(written.Node.Annotations, site.AnnotationJournal) // That of a renamed MIG config is part of the same step.
	}
	s := written.Status(m.want, m.opts)
	if s.Skipped && a.Step == Relabel {
		return Status{Steps: []Step{Relabel}, Why: s.Why}
	}
	s.Steps = slices.Insert(s.Steps, 0, a.Step)
	return s
}

func (m move) remaining(from Step) []Step {
	if from == Relabel || from == Hold {
		return []Step{from}
	}
	ahead := m.turnAhead() && (m.want.Drain || !m.TurnEvicts(m.want) || m.journal == nil)
	// A turn marks the node as reshaped, though its advertiser may never stop.
	reshaped := m.journal != nil && m.journal.Reshaped && (m.journal.Turn == "" || m.journal.Rediscover || from == Advertise)
	restarts := reshaped || m.needsReshape() || ahead && m.turnRepartitions()
	steps := CordonSteps()[max(0, slices.Index(CordonSteps(), from)):]
	if m.want.Hold == HoldDrop && m.OwnsHold() {
		steps = append(steps, Hold)
	}
	return slices.DeleteFunc(steps, func(s Step) bool {
		switch s {
		case Drain:
			return !m.want.Drain && from != Drain
		case Driver:
			return !ahead && !m.journal.InTurn()
		case Withdraw, Reshape, Advertise:
			return !restarts
		}
		return false
	})
}

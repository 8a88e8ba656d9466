package fit

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/queue"
)

// A Verdict says where a pod could run. Identical pods share one, so callers must not modify it.
type Verdict struct {
	// Fits is also set if only a pool that has no nodes yet could take the pod.
	Fits bool `json:"fits"`
	// Nodes is how many nodes could take the pod.
	Nodes int `json:"nodes"`
	// Templates are those of which a new node could take it.
	Templates []Template `json:"templates,omitempty"`
	// Unproven is set if it fits only on a node that the input neither shows nor rules out. A warning then says so.
	Unproven bool `json:"unproven,omitempty"`
	// Reasons say why the other nodes could not, the most common first.
	Reasons []Reason `json:"reasons"`
	// Task is the task of a workflow that is refused.
	Task string `json:"task,omitempty"`
	// Nearest is the smallest change that makes a refused pod fit, if one was found.
	Nearest string `json:"nearest,omitempty"`
	// Warnings are what may go wrong for a pod that fits.
	Warnings []string `json:"warnings,omitempty"`
	// Unknown lists what the input does not show and was assumed in the pod's favour.
	Unknown []string `json:"unknown,omitempty"`
	// Provisional is set if a refusal rests on a queue that is missing, stopped or only implied.
	Provisional bool `json:"-"`
	// Hold has a Why if the pod fits, and its queue has too little quota left now.
	Hold queue.Hold `json:"-"`

	// queueUnseen is set if the input does not show all that Kueue adds to the pod.
	queueUnseen bool
}

// A Reason is the first thing that keeps a pod off some nodes.
type Reason struct {
	Message string `json:"message"`
	// Nodes is 0 for a pool that has no nodes yet.
	Nodes int   `json:"nodes"`
	Cause Cause `json:"cause"`
	// Pos locates the quota, rule or key that is the cause, if there is one.
	Pos diag.Pos `json:"-"`
}

// A Cause says who would refuse the pod.
type Cause string

// The causes, in the order in which a pod meets them.
const (
	Invalid       Cause = "invalid"
	ByRule        Cause = "rule"
	OverQuota     Cause = "quota"
	Unschedulable Cause = "scheduler"
	// NeverStarts means that the pod is scheduled, but does not get its devices.
	NeverStarts Cause = "kubelet"
)

// Cause returns the cause to fix first. Rules and quotas come before the scheduler, since they
// count only on nodes that would otherwise take the pod. NeverStarts is reported as Unschedulable.
func (v Verdict) Cause() Cause {
	for _, cause := range []Cause{Invalid, ByRule, OverQuota} {
		if slices.ContainsFunc(v.Reasons, func(r Reason) bool { return r.Cause == cause }) {
			return cause
		}
	}
	// A flavor that is ruled out is only a remark if the pod is admitted on another.
	if len(v.Reasons) > 0 && v.Reasons[0].Cause == ByQueue {
		return ByQueue
	}
	return Unschedulable
}

// Refusal completes "the workload ...", for one that does not fit.
func (v Verdict) Refusal() string {
	if v.Task != "" {
		return "can never run its task " + v.Task
	}
	return "can never run"
}

// Why joins the reasons into a clause.
func (v Verdict) Why() string {
	parts := make([]string, len(v.Reasons))
	for i, r := range v.Reasons {
		parts[i] = r.Message
		if r.Nodes > 0 && r.Cause != Invalid {
			parts[i] += " (" + diag.Count(r.Nodes, "node") + ")"
		}
	}
	return strings.Join(parts, "; ")
}

// Explain returns Why followed by the nearest change that would fit.
func (v Verdict) Explain() string {
	if v.Nearest == "" {
		return v.Why()
	}
	return v.Why() + ". It would fit if you " + v.Nearest
}

// length returns the total length of the verdict's texts.
func (v Verdict) length() int {
	return len(v.Explain()) + len(strings.Join(slices.Concat(v.Warnings, v.Unknown), ""))
}

// An outcome is the result for a pod on some nodes. They accept the pod if Message is empty.
type outcome struct {
	Reason
	// fix returns a change to the pod that removes the refusal. It may be nil.
	fix func() *change
	// unknown names the missing input, if the nodes accept the pod only by assumption.
	unknown string
	warning string
	// failure is the error of a selector on the nodes' devices, or nil.
	failure *failure
}

func refusal(cause Cause, message string, fix func() *change) outcome {
	return outcome{Reason: Reason{Cause: cause, Message: message}, fix: fix}
}

func (o outcome) refuses() bool { return o.Message != "" }

// unschedulable reports whether the pod is refused before it gets a node.
func (o outcome) unschedulable() bool { return o.refuses() && o.Cause != NeverStarts }

// A tally counts nodes by their outcome.
type tally struct {
	Verdict
	// certain is set once a node takes the pod with nothing unknown.
	certain bool
	refused map[Reason]int
	// failure is an error that the scheduler is sure to meet on some node, or nil.
	failure *failure
}

func (t *tally) add(o outcome, nodes int) {
	t.Warnings = appendUnique(t.Warnings, o.warning)
	if o.failure != nil && o.failure.Certain && t.failure == nil {
		t.failure = o.failure
	}
	if o.refuses() {
		t.refused[o.Reason] += nodes
		return
	}
	t.Fits = true
	t.Nodes += nodes
	t.certain = t.certain || o.unknown == ""
	t.Unknown = appendUnique(t.Unknown, o.unknown)
}

func appendUnique(notes []string, note string) []string {
	if note == "" || slices.Contains(notes, note) {
		return notes
	}
	return append(notes, note)
}

func (t *tally) verdict() Verdict {
	v := t.Verdict
	if t.certain || !v.Fits {
		v.Unknown = nil
	}
	if !v.Fits {
		v.Warnings = nil
	}
	v.Reasons = []Reason{}
	for r := range maps.Keys(t.refused) {
		r.Nodes = t.refused[r]
		if r.Nodes > 0 || !v.Fits {
			v.Reasons = append(v.Reasons, r)
		}
	}
	slices.SortFunc(v.Reasons, func(a, b Reason) int { return cmp.Or(cmp.Compare(b.Nodes, a.Nodes), cmp.Compare(a.Message, b.Message)) })
	v.Reasons = foldRarest(v.Reasons)
	return v
}

// maxReasons is how many reasons a long list keeps. A rule's message or a taint's value can differ on every node.
const maxReasons = 12

// foldRarest shortens a long list. It keeps the most common reasons and the first of each cause, and sums up the rest by cause.
func foldRarest(reasons []Reason) []Reason {
	if len(reasons) <= 2*maxReasons {
		return reasons
	}
	kept := slices.Clone(reasons[:maxReasons])
	nodes := map[Cause]int{}
	count := map[Cause]int{}
	for _, r := range reasons[maxReasons:] {
		if slices.ContainsFunc(kept, func(k Reason) bool { return k.Cause == r.Cause }) {
			nodes[r.Cause] += r.Nodes
			count[r.Cause]++
		} else {
			kept = append(kept, r)
		}
	}
	for _, cause := range slices.Sorted(maps.Keys(count)) {
		kept = append(kept, Reason{Cause: cause, Nodes: nodes[cause], Message: diag.Count(count[cause], "rarer reason")})
	}
	return kept
}

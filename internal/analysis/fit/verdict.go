package fit

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A Verdict says where a pod could run. Like pods share one, so it is not to be changed.
type Verdict struct {
	// Fits is also set where only a pool that has no nodes yet could take the pod.
	Fits bool `json:"fits"`
	// Nodes is how many nodes could take it.
	Nodes int `json:"nodes"`
	// Reasons are why the others could not, the commonest first.
	Reasons []Reason `json:"reasons"`
	// Task is the task of a workflow that is refused.
	Task string `json:"task,omitempty"`
	// Nearest is the least change that makes a refused pod fit, if one was found.
	Nearest string `json:"nearest,omitempty"`
	// Warnings are what may go wrong for a pod that fits.
	Warnings []string `json:"warnings,omitempty"`
	// Unknown is what the input does not show, and was taken in the pod's favour.
	Unknown []string `json:"unknown,omitempty"`
}

// A Reason is the first thing that keeps a pod off some nodes.
type Reason struct {
	Message string `json:"message"`
	// Nodes is 0 for a pool that has none yet.
	Nodes int   `json:"nodes"`
	Cause Cause `json:"cause"`
	// Pos is that of the quota, the rule or the key, where one is the cause.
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
	// NeverStarts is for a pod that gets a node, and not its devices.
	NeverStarts Cause = "kubelet"
)

// Cause returns whose refusal to fix: a rule's or a quota's counts only on nodes
// that would otherwise take the pod. NeverStarts is given as Unschedulable.
func (v Verdict) Cause() Cause {
	for _, cause := range []Cause{Invalid, ByRule, OverQuota} {
		if slices.ContainsFunc(v.Reasons, func(r Reason) bool { return r.Cause == cause }) {
			return cause
		}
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

// Explain is Why with the nearest thing that would fit.
func (v Verdict) Explain() string {
	if v.Nearest == "" {
		return v.Why()
	}
	return v.Why() + ". It would fit if you " + v.Nearest
}

// length is that of all its texts.
func (v Verdict) length() int {
	return len(v.Explain()) + len(strings.Join(slices.Concat(v.Warnings, v.Unknown), ""))
}

// An outcome is what some nodes make of a pod. They take it if there is no Message.
type outcome struct {
	Reason
	// fix returns a change to the pod that lifts the refusal. It may be nil.
	fix func() *change
	// unknown is set where they take it only for all that the input shows.
	unknown string
	warning string
}

func refusal(cause Cause, message string, fix func() *change) outcome {
	return outcome{Reason: Reason{Cause: cause, Message: message}, fix: fix}
}

func (o outcome) refuses() bool { return o.Message != "" }

// unschedulable leaves out the refusals that only a pod with a node meets.
func (o outcome) unschedulable() bool { return o.refuses() && o.Cause != NeverStarts }

// A tally counts nodes by their outcome.
type tally struct {
	Verdict
	// certain is set once a node takes the pod with nothing unknown.
	certain bool
	refused map[Reason]int
}

func (t *tally) add(o outcome, nodes int) {
	t.Warnings = noted(t.Warnings, o.warning)
	if o.refuses() {
		t.refused[o.Reason] += nodes
		return
	}
	t.Fits = true
	t.Nodes = t.Nodes + nodes
	t.certain = t.certain || o.unknown == ""
	t.Unknown = noted(t.Unknown, o.unknown)
}

func noted(notes []string, note string) []string {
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

// mostReasons is how many are spelt out. A rule's message or a taint's value can differ on every node.
const mostReasons = 12

// foldRarest keeps the first reason of each cause, and gives the rest of a long tail as one for each cause.
func foldRarest(reasons []Reason) []Reason {
	if len(reasons) <= 2*mostReasons {
		return reasons
	}
	kept := slices.Clone(reasons[:mostReasons])
	nodes := map[Cause]int{}
	count := map[Cause]int{}
	for _, r := range reasons[mostReasons:] {
		if slices.ContainsFunc(kept, func(k Reason) bool { return k.Cause == r.Cause }) {
			nodes[r.Cause] = nodes[r.Cause] + r.Nodes
			count[r.Cause] = count[r.Cause] + 1
		} else {
			kept = append(kept, r)
		}
	}
	for _, cause := range slices.Sorted(maps.Keys(count)) {
		kept = append(kept, Reason{Cause: cause, Nodes: nodes[cause], Message: diag.Count(count[cause], "rarer reason")})
	}
	return kept
}

package apply_test

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/live/apply"
	"gpufleet.dev/gpufleet/internal/rollout"
)

// fleet adds the nodes n0, n1 and so on.
func (w *world) fleet(count int, s state) []*machine {
	machines := make([]*machine, count)
	for i := range machines {
		machines[i] = w.add(fmt.Sprint("n", i), s)
	}
	return machines
}

// expect runs to s, and compares each node's last status with "state: part of its message".
func (p *process) expect(s state, statuses ...string) apply.Result {
	p.tb.Helper()
	result, err := p.apply(s)
	if err != nil || len(result.Nodes) != len(statuses) {
		p.tb.Fatalf("the run ended with %v: %+v", err, result)
	}
	for i, n := range result.Nodes {
		state, message, _ := strings.Cut(statuses[i], ": ")
		if string(n.State) != state || !strings.Contains(n.Message, message) {
			p.tb.Errorf("%s is %q, want %q", n.Node, fmt.Sprintf("%s: %s", n.State, n.Message), statuses[i])
		}
	}
	return result
}

// once calls f after the process's first node write of that step.
func (p *process) once(step rollout.Step, f func()) *process {
	earlier := p.after
	p.after = func(w write) error {
		if f != nil && w.kind == "node" && w.step == step {
			f()
			f = nil
		}
		return earlier(w)
	}
	return p
}

func (p *process) said(part string) bool {
	return slices.ContainsFunc(p.progress, func(e apply.Event) bool { return strings.Contains(e.Message, part) })
}

func (m *machine) expectUntouched() {
	m.tb.Helper()
	m.do(func() {
		if m.nodeWrites > 0 || len(m.evicted) > 0 {
			m.tb.Errorf("%s had %d writes and the evictions %v, want none", m.node.Name, m.nodeWrites, m.evicted)
		}
	})
}

func (m *machine) expectEvicted(names ...string) {
	m.tb.Helper()
	m.do(func() {
		if got := slices.Sorted(slices.Values(m.evicted)); !slices.Equal(got, names) {
			m.tb.Errorf("%s had the evictions %v, want %v", m.node.Name, got, names)
		}
	})
}

// expectCordoned checks that the node is cordoned, and that its journal contains reason.
func (m *machine) expectCordoned(reason string) {
	m.tb.Helper()
	m.do(func() {
		if journal := journalOf(m.node); !m.node.Spec.Unschedulable || journal == "" || !strings.Contains(journal, reason) {
			m.tb.Errorf("%s has unschedulable=%t and the journal %s, want it cordoned for %q", m.node.Name, m.node.Spec.Unschedulable, journal, reason)
		}
	})
}

// cordon is kubectl cordon on a schedulable node, and uncordon its opposite on any.
func (m *machine) cordon() {
	m.theirs = true
	m.editNode(func(n *corev1.Node) { n.Spec.Unschedulable = true })
}

func (m *machine) uncordon() {
	m.theirs, m.meddled = false, journalOf(m.node) != ""
	m.editNode(func(n *corev1.Node) { n.Spec.Unschedulable = false })
}

func (m *machine) finishPod(name string) {
	m.putPod(m.pods[name], func(p *corev1.Pod) { p.Status.Phase = corev1.PodSucceeded })
}

var writingSteps = []rollout.Step{rollout.Cordon, rollout.Withdraw, rollout.Reshape, rollout.Advertise}

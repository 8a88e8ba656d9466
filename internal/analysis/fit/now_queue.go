package fit

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/queue"
)

// evaluatorOf returns the Cluster as a stored pod meets it: under KAI's rules, or with the flavors that Kueue may yet give it.
func (p *Present) evaluatorOf(pod *corev1.Pod) *Cluster {
	w := workloadOf(pod)
	var choices []queue.Choice
	if sub := queue.SubmissionOf(&w, p.site); sub.Held == site.Yes {
		if a := queue.Admit(p.site, sub, p.cluster.podSets([]site.Workload{w}, []int{0})); len(a.Refusals) == 0 {
			choices = a.Choices[0]
		}
	}
	c, _ := p.cluster.forPodOf(&w, choices) // The verdict tells of a pod that is invalid.
	return c
}

// gateHold explains a scheduling gate. One of Kueue's is for Kueue to remove, and q says why it does not.
func gateHold(gate string, q queue.Hold) hold {
	switch {
	case gate == queue.AdmissionGate && q.Why != "":
		return queueHold(q)
	case gate == queue.AdmissionGate:
		return holdf(ByQueue, stepf(Wait, gate, "wait until Kueue admits it"), "Kueue has not admitted it, and keeps it behind the gate %s", gate)
	case strings.HasPrefix(gate, queue.KueueGroup+"/"):
		return holdf(ByQueue, stepf(Wait, gate, "wait until Kueue removes the gate %s", gate), "it has Kueue's scheduling gate %s", gate)
	}
	return holdf(Gated, stepf(RemoveGate, gate, "remove the scheduling gate %s", gate), "it has the scheduling gate %s", gate)
}

func queueHold(q queue.Hold) hold {
	return holdf(ByQueue, Step{Action: Admit, Message: q.Fix}, "it is not admitted: %s", q.Why)
}

const whyNotAdmitted = "what else keeps Kueue from admitting it, which the status of its Workload says"

// suspended reports whether a stored object is told to make no pods.
func (p *Present) suspended(w *site.Workload) bool {
	if job := p.jobs[types.NamespacedName{Namespace: w.Namespace, Name: w.Name}]; job != nil && w.Kind == site.KindJob {
		return ptr.Deref(job.Spec.Suspend, false)
	}
	if w.Object == nil || w.Kind == "CronJob" {
		return false
	}
	suspended, _ := cmp.Or(w.Object.Spec.Get("suspend"), w.Object.Spec.Get("runPolicy", "suspend")).Bool()
	return suspended
}

// ofSuspended explains a stored object that is suspended, as Kueue does until it admits one.
func (p *Present) ofSuspended(w *site.Workload, v Verdict, now *Now) {
	switch held := queue.SubmissionOf(w, p.site).Held; {
	case v.Hold.Why != "":
		p.ofHeld(w, v.Hold, now)
	case held == site.No:
		now.add([]hold{holdf(Suspended, stepf(Resume, w.Name, "set its suspend to false"), "it is suspended")})
	default:
		now.add([]hold{holdf(ByQueue, stepf(Wait, w.Name, "wait until Kueue admits it"), "it is suspended, as Kueue has not admitted it")})
		now.Unknown = append(now.Unknown, whyNotAdmitted)
	}
}

// ofHeld explains a workload that has no pods, and for which its queue has too little quota left. A quota
// commonly equals what the nodes have, and more of it then only gets the pods as far as Pending.
func (p *Present) ofHeld(w *site.Workload, q queue.Hold, now *Now) {
	s := p.waiterOf(nextPod(w, p.site), q).survey()
	h := queueHold(q)
	if s.suited == 0 || s.open > 0 || slices.ContainsFunc(s.growth, func(g hold) bool { return g.step.Action != "" }) {
		now.add([]hold{h})
		if s.open < now.Pods || len(p.unseen) > 0 {
			now.Unknown = append(now.Unknown, "whether the nodes have room for all its pods once it is admitted")
		}
		return
	}
	h.step = stepf(Wait, w.Name, "wait for other workloads of its queue to end, or end some: no node takes its pods now, so more quota would not start it")
	now.add([]hold{h})
	now.Reasons = append(now.Reasons, s.obstacles...)
}

// nextPod returns a pod of a workload, as it would be just before its queue admits it.
func nextPod(w *site.Workload, s *site.Site) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: w.Template.ObjectMeta, Spec: w.Template.Spec}
	pod.Namespace = w.Namespace
	pod.Spec.SchedulerName = queue.SchedulerOf(w)
	if sub := queue.SubmissionOf(w, s); sub.Held != site.No {
		pod.Labels = labels.Merge(pod.Labels, labels.Set{queue.LabelQueueName: sub.Queue})
		pod.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: queue.AdmissionGate}}
	}
	return pod
}

package fit

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// OfPod says where a stored pod stands and, if it waits, why. v is the verdict on it.
func (p *Present) OfPod(pod *corev1.Pod, v Verdict) *Now {
	now := &Now{State: stateOf(pod), Pod: rollout.PodName(pod), Pods: 1, Node: pod.Spec.NodeName, Reasons: []Obstacle{}}
	switch now.State {
	case Pending:
		p.explainPending(pod, v, now)
	case Bound:
		p.explainBound(pod, now)
	}
	return now
}

func stateOf(pod *corev1.Pod) State {
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
		return Succeeded
	case pod.Status.Phase == corev1.PodFailed:
		return Failed
	case pod.DeletionTimestamp != nil:
		return Terminating
	case pod.Status.Phase == corev1.PodRunning:
		return Running
	case pod.Spec.NodeName == "":
		return Pending
	}
	return Bound
}

func (p *Present) explainBound(pod *corev1.Pod, now *Now) {
	if i, exists := p.index[now.Node]; exists && site.NotReady(p.cluster.nodes[i].seen.Node) {
		now.add([]hold{holdf(NotReady, stepf(Repair, now.Node, "get %s Ready", now.Node), "its node is NotReady")})
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := c.State.Waiting; waiting != nil && waiting.Reason != "" {
			now.Reasons = append(now.Reasons, Obstacle{Cause: Starting, Message: "container " + c.Name + " waits with the reason " + waiting.Reason})
		}
	}
}

func (p *Present) explainPending(pod *corev1.Pod, v Verdict, now *Now) {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			now.SchedulerMessage = c.Message
		}
	}
	w := p.waiterOf(pod, v.Hold)
	s := w.survey()
	now.Open = s.open
	now.Unknown = slices.Concat(p.unseen, w.unknown, s.unknown, w.notEvaluated())
	removable := now.add(w.holds)
	for _, e := range w.overQuota {
		now.Reasons = append(now.Reasons, e.hold().Obstacle)
	}
	steps, found := w.wayToNode(s, now)
	now.Remedy = append(now.Remedy, steps...)
	if !removable || !found || !v.Fits && v.Cause() == ByQueue {
		now.Remedy = nil
	}
	if name := pod.Spec.SchedulerName; site.HasOwnScheduler(&pod.Spec) {
		now.Reasons = append(now.Reasons, Obstacle{Cause: OtherScheduler, Message: "it is left to the scheduler " + name})
		now.Unknown = append(now.Unknown, "whether the scheduler "+name+" runs, and what its own rules say")
	}
	if len(now.Reasons) == 0 {
		now.Unknown = append(now.Unknown, "whether the scheduler runs, what its configuration adds, and any DeviceTaintRule")
	}
}

// wayToNode adds why no node takes the pod, if none does, and returns the steps after which one would.
func (w *waiter) wayToNode(s *survey, now *Now) (steps []Step, found bool) {
	p := w.present
	var quotaSteps []Step
	for _, h := range holdsOf(w.overQuota) {
		quotaSteps = append(quotaSteps, h.step)
	}
	if len(p.index) == 0 && !p.site.HasAll(site.KindNode) {
		return quotaSteps, true
	}
	if s.open > 0 {
		return s.best.steps, true
	}
	now.Reasons = append(now.Reasons, s.obstacles...)
	if s.suited == 0 {
		now.Reasons = append(now.Reasons, Obstacle{Cause: NoNode, Message: w.whyNoNode()})
	}
	now.Reasons = append(now.Reasons, w.ties...)
	if s.crowded && len(w.unallocated) > 0 {
		now.Reasons = append(now.Reasons, Obstacle{Cause: ByClaim, Message: "its ResourceClaim " + diag.List(w.unallocated) + " is unallocated"})
	}
	if node := w.pod.Status.NominatedNodeName; node != "" {
		now.Reasons = append(now.Reasons, Obstacle{Cause: Nominated, Message: "it is nominated to " + node + ", where the scheduler expects room"})
	}
	for _, h := range s.growth {
		now.Reasons = append(now.Reasons, h.Obstacle)
	}
	if s.best != nil {
		return s.best.steps, true
	}
	// A cloud may have no machine to give, so a new node comes last.
	if i := slices.IndexFunc(s.growth, func(h hold) bool { return h.step.Action != "" }); i >= 0 {
		return append(quotaSteps, s.growth[i].step), true
	}
	return nil, false
}

// whyNoNode says why no node suits the pod. The cluster of today may differ from the one that its Verdict is about.
func (w *waiter) whyNoNode() string {
	const message = "no node that exists now suits it"
	if w.hasInvalidClaim() {
		return message
	}
	if len(w.ties) > 0 {
		return message + " among those that its claims and volumes allow"
	}
	if why := w.trial.run().Why(); why != "" {
		return message + ": " + why
	}
	return message
}

// EvaluatePods returns a Result for each stored pod, as if it had no node yet.
func (c *Cluster) EvaluatePods(pods []*corev1.Pod) []Result {
	workloads := make([]site.Workload, len(pods))
	for i, pod := range pods {
		workloads[i] = workloadOf(pod)
		workloads[i].Status = &pod.Status
	}
	return c.EvaluateAll(workloads)
}

func workloadOf(pod *corev1.Pod) site.Workload {
	w := site.Workload{Kind: site.KindPod, Namespace: pod.Namespace, Name: pod.Name, Admitted: pod.Spec.NodeName == ""}
	w.Object = &site.Object{Name: pod.Name, Labels: pod.Labels, Annotations: pod.Annotations}
	w.Template = corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: *placedAsStored(pod)}
	w.Template.Spec.NodeName = ""
	return w
}

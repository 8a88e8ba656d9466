package fit

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/upstream/queue"
)

// A Report is the result of the command fit. Its JSON form is part of the command line's contract.
type Report struct {
	Workloads []Result `json:"workloads"`
}

// A Result is the verdict on one workload.
type Result struct {
	Name      string `json:"name"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	// NotJudged says why the workload's pod is not known. Its Verdict then proves nothing.
	NotJudged string `json:"notJudged,omitempty"`
	// FromDirectory is set for a workload that the user did not name.
	FromDirectory bool `json:"-"`
	diag.Pos
	Verdict
	// Now is set for a workload that waits, and for a pod that was asked about by name.
	Now *Now `json:"now,omitempty"`
}

// String names the workload as in "Job ml/train".
func (r Result) String() string {
	return (&site.Workload{Kind: r.Kind, Namespace: r.Namespace, Name: r.Name}).String()
}

// EvaluateAll returns a Result for each workload. Pods can refer to the ResourceClaims
// and ResourceClaimTemplates that are among the workloads.
func (c *Cluster) EvaluateAll(workloads []site.Workload) []Result {
	given := claimIndex{}
	for _, w := range workloads {
		if w.Claim != nil {
			given[[3]string{w.Kind, w.Namespace, w.Name}] = w.Claim
		}
	}
	c = c.WithClaims(given.find)
	results := make([]Result, len(workloads))
	for i, v := range c.evaluateQueued(workloads) {
		w := &workloads[i]
		results[i] = Result{Name: w.Name, Kind: w.Kind, Namespace: w.Namespace, FromDirectory: w.FromDirectory, Pos: w.Pos, Verdict: v}
	}
	c.warnOfChannels(workloads, results)
	leaveWarningsToPods(workloads, results)
	noteWhatIsUnknown(workloads, results)
	return results
}

// leaveWarningsToPods clears the warnings of each claim that a pod which fits uses. The pod
// has those that apply on the nodes that it selects.
func leaveWarningsToPods(workloads []site.Workload, results []Result) {
	used := map[[2]string]bool{}
	for i := range workloads {
		for _, ref := range workloads[i].Template.Spec.ResourceClaims {
			if name := cmp.Or(ref.ResourceClaimName, ref.ResourceClaimTemplateName); name != nil && results[i].Fits {
				used[[2]string{workloads[i].Namespace, *name}] = true
			}
		}
	}
	for i := range workloads {
		if w := &workloads[i]; w.Claim != nil && used[[2]string{w.Namespace, w.Name}] {
			results[i].Warnings = nil
		}
	}
}

// evaluateWorkload returns the verdict on a workload's pod, which Kueue admits on one of the choices, if there are any.
func (c *Cluster) evaluateWorkload(w *site.Workload, choices []queue.Choice) Verdict {
	switch {
	case len(w.Problems) > 0:
		return c.refuse(Reason{Cause: Invalid, Message: w.Problems[0].Message, Pos: w.Problems[0].Pos})
	case w.Claim != nil:
		// Taints are ignored, since tolerations belong to the pod that uses the claim.
		return c.evaluate(w.Namespace, &corev1.PodSpec{Tolerations: anyTaint()}, []claim{{DeviceClaim: w.Claim.Devices}})
	}
	c, problem := c.forPodOf(w, choices)
	if problem != "" {
		return c.refuse(Reason{Cause: Invalid, Message: problem})
	}
	spec := w.Template.Spec
	spec.SchedulerName = queue.SchedulerOf(w)
	v := c.underNRI(w, c.Evaluate(w.Namespace, &spec))
	if usesKAI(w) && site.SharesGPU(&w.Template) {
		return c.withShare(w, v)
	}
	return v
}

// forPodOf returns a copy of the Cluster that knows how a workload's pod is admitted and scheduled, and why it is refused as invalid, if it is.
func (c *Cluster) forPodOf(w *site.Workload, choices []queue.Choice) (evaluator *Cluster, problem string) {
	with := *c
	with.admitted = w.Admitted
	with.stored = w.Status
	if len(choices) > 0 || usesKAI(w) {
		with.queued = &queueing{Choices: choices}
	}
	if usesKAI(w) {
		with.queued.KAI, problem = c.kaiPodOf(w)
	}
	if problem != "" {
		return &with, "KAI refuses it: " + problem
	}
	return &with, ""
}

func anyTaint() []corev1.Toleration {
	return []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
}

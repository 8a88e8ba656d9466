package fit

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// Explain sets Now in the result of each workload that waits: one that has a Pending pod, or whose pods cannot be
// created. ofDump says that the workloads are the dump's own, where a pod stands for all those of its controller.
func (p *Present) Explain(workloads []site.Workload, results []Result, ofDump bool) {
	given := claimIndex{}
	for _, w := range workloads {
		if w.Claim != nil {
			given[[3]string{w.Kind, w.Namespace, w.Name}] = w.Claim
		}
	}
	p.cluster = p.cluster.WithClaims(given.find)
	stored := map[[3]string]*site.Workload{}
	for i, w := range p.site.Cluster.Workloads {
		stored[[3]string{w.Kind, w.Namespace, w.Name}] = &p.site.Cluster.Workloads[i]
	}
	for i := range workloads {
		w := &workloads[i]
		if w.Claim != nil || len(w.Problems) > 0 {
			continue
		}
		pods := p.podsOf(w, ofDump)
		pending := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return stateOf(pod) != Pending })
		switch {
		case w.Admitted && !ofDump && len(pods) > 0:
			results[i].Now = p.OfPod(pods[0], results[i].Verdict)
		case ofDump && len(pending) > 0: // A manifest, in contrast, may be an edit of what made those pods.
			pod := slices.MinFunc(pending, byName)
			results[i].Now = p.OfPod(pod, p.cluster.EvaluatePods([]*corev1.Pod{pod})[0].Verdict)
			results[i].Now.Pods = len(pending)
		case results[i].Fits:
			results[i].Now = p.ofUncreated(w, results[i].Verdict, len(pods), stored[[3]string{w.Kind, w.Namespace, w.Name}])
		}
	}
}

func (p *Present) podsOf(w *site.Workload, ofDump bool) []*corev1.Pod {
	name := types.NamespacedName{Namespace: w.Namespace, Name: w.Name}
	if w.Kind != site.KindPod {
		return slices.DeleteFunc(slices.Clone(p.owned[name]), func(pod *corev1.Pod) bool { return !belongsTo(pod, w) })
	}
	pod := p.pods[name]
	switch {
	case pod == nil:
		return nil
	case ofDump && ownerKind(pod) != "":
		return p.owned[types.NamespacedName{Namespace: w.Namespace, Name: ownerNames(pod)[0]}]
	}
	return []*corev1.Pod{pod}
}

// intermediates gives the kind through which a controller makes its pods.
var intermediates = map[string]string{"Deployment": "ReplicaSet", "CronJob": site.KindJob}

func belongsTo(pod *corev1.Pod, w *site.Workload) bool {
	names := ownerNames(pod)
	if kind, indirect := intermediates[w.Kind]; indirect {
		return ownerKind(pod) == kind && names[len(names)-1] == w.Name
	}
	return ownerKind(pod) == w.Kind && names[0] == w.Name
}

// ofUncreated says what keeps a workload's missing pods or their claims from being created, or returns nil.
// inDump is the workload of that name in the cluster, or nil.
func (p *Present) ofUncreated(w *site.Workload, v Verdict, existing int, inDump *site.Workload) *Now {
	stored := inDump != nil
	now := &Now{State: NotCreated, Pods: p.missingPods(w, existing, stored)}
	switch {
	case stored && existing == 0 && p.suspended(inDump):
		now.Pods = w.Pods
		p.ofSuspended(w, v, now)
	case now.Pods > 0 && existing == 0 && !stored && v.Hold.Why != "":
		// The queue's use includes a workload that it has admitted, so only a new one is known to need more.
		p.ofHeld(w, v.Hold, now)
	}
	if now.Pods > 0 && len(p.cluster.catalog.quotas[w.Namespace]) > 0 {
		claims, _ := p.cluster.claimsFor(w.Namespace, &w.Template.Spec)
		t := p.cluster.trial(p.cluster.catalog.demandOf(w.Namespace, &w.Template.Spec, claims))
		now.add(holdsOf(p.exceeded(t, int64(now.Pods), int64(now.Pods), p.anywhere)))
	}
	if len(now.Reasons) == 0 {
		return nil
	}
	if !stored && !p.site.HasAllIn(site.KindPod, w.Namespace) {
		now.Unknown = append(now.Unknown, "whether its pods exist already, as the input does not list the pods")
	}
	return now
}

// missingPods returns how many pods a workload lacks, or 0 if the input does not show that.
func (p *Present) missingPods(w *site.Workload, existing int, stored bool) int {
	switch {
	case stored && !p.site.HasAllIn(site.KindPod, w.Namespace), w.Kind == site.KindDaemonSet:
		return 0
	case w.Kind == site.KindPod:
		return 1 - existing
	case w.Kind == "Deployment", w.Kind == "StatefulSet":
		return w.Pods - existing
	case w.Kind == site.KindJob:
		return p.wantedByJob(w) - existing
	}
	// Other controllers make pods in their own time, and name them after the object.
	object, _, _ := strings.Cut(w.Name, "/")
	if stored || slices.ContainsFunc(p.inNamespace[w.Namespace], func(pod *corev1.Pod) bool { return strings.HasPrefix(pod.Name, object+"-") }) {
		return 0
	}
	return w.Pods
}

// wantedByJob returns how many pods a Job would run now.
func (p *Present) wantedByJob(w *site.Workload) int {
	job := p.jobs[types.NamespacedName{Namespace: w.Namespace, Name: w.Name}]
	switch {
	case job == nil:
		return w.Pods
	case ptr.Deref(job.Spec.Suspend, false), job.Spec.Completions == nil && job.Status.Succeeded > 0:
		return 0
	case job.Spec.Completions != nil:
		return min(w.Pods, int(*job.Spec.Completions-job.Status.Succeeded))
	}
	return w.Pods
}

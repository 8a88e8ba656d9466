package server

import (
	"bytes"
	"cmp"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"

	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/loader"
)

// submitted returns the workloads that a request creates or changes. An update that leaves the pod template alone has
// none, so an existing object can always be scaled, labelled or deleted.
func submitted(r *admissionv1.AdmissionRequest) ([]site.Workload, error) {
	isPod := r.Kind.Group == "" && r.Kind.Kind == site.KindPod
	mayChangeSpec := r.Operation == admissionv1.Create || r.Operation == admissionv1.Update && !isPod
	if r.SubResource != "" || !mayChangeSpec {
		return nil, nil
	}
	if isPod {
		return submittedPod(r)
	}
	workloads, err := loader.ReadWorkloads("the object", bytes.NewReader(r.Object.Raw))
	if err == nil && r.Operation == admissionv1.Update {
		var before []site.Workload
		before, err = loader.ReadWorkloads("the old object", bytes.NewReader(r.OldObject.Raw))
		workloads = slices.DeleteFunc(workloads, func(w site.Workload) bool {
			return slices.ContainsFunc(before, func(old site.Workload) bool {
				return equality.Semantic.DeepEqual(old.Template.Spec, w.Template.Spec) && equality.Semantic.DeepEqual(old.Claim, w.Claim)
			})
		})
	}
	for i := range workloads {
		// The API server has accepted every key, and may know some that we do not.
		workloads[i].Namespace = r.Namespace
		workloads[i].Problems = nil
	}
	return workloads, err
}

func submittedPod(r *admissionv1.AdmissionRequest) ([]site.Workload, error) {
	var pod corev1.Pod
	if err := json.Unmarshal(r.Object.Raw, &pod); err != nil {
		return nil, err
	}
	if pod.Annotations[corev1.MirrorPodAnnotationKey] != "" {
		return nil, nil // A static pod is already running.
	}
	return []site.Workload{{
		Kind: site.KindPod, Namespace: r.Namespace, Name: cmp.Or(pod.Name, pod.GenerateName),
		Template: corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec},
	}}, nil
}

// decide refuses an object if any of its workloads is certain never to run.
func decide(evaluator *fit.Cluster, workloads []site.Workload) answer {
	a := answer{decision: admitted}
	for i, result := range evaluator.EvaluateAll(workloads) {
		w := &workloads[i]
		switch {
		case result.Fits:
			if w.UsesGPUs() {
				a.warnings = append(a.warnings, result.Warnings...)
			}
			if (len(result.Unknown) > 0 || result.NotJudged != "") && a.decision == admitted {
				a.decision = undecided
			}
		case certain(evaluator, w, result.Verdict):
			return answer{decision: refused, culprit: w, refusal: w.String() + " can never run: " + result.Explain()}
		default:
			a.decision = warned
			a.warnings = append(a.warnings, w.String()+asItStands(result.Verdict)+result.Explain())
		}
	}
	return a
}

// certain reports whether a workload that fits no node will still fit none, whatever happens after admission.
func certain(evaluator *fit.Cluster, w *site.Workload, v fit.Verdict) bool {
	spec := &w.Template.Spec
	switch {
	case v.Provisional:
		return false // Its queue may be applied a moment after it, or be released.
	case v.Cause() == fit.ByQueue:
		return true
	}
	if w.Claim == nil && (w.Kind != site.KindPod || len(spec.SchedulingGates) > 0) {
		// A mutating webhook or a queue may yet give its pods tolerations.
		tolerant := *w
		tolerant.Template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		v = evaluator.EvaluateAll([]site.Workload{tolerant})[0].Verdict
		if v.Fits {
			return false
		}
	}
	if len(v.Reasons) > 0 && !slices.ContainsFunc(v.Reasons, func(r fit.Reason) bool { return r.Cause == fit.Unschedulable }) {
		return true
	}
	owner := metav1.GetControllerOfNoCopy(&w.Template)
	switch {
	case w.Kind == site.KindDaemonSet, owner != nil && owner.Kind == site.KindDaemonSet, spec.NodeName != "":
		return false // Its node may be yet to come, or too new to be in the cache.
	case site.HasOwnScheduler(spec):
		return false // That scheduler may count devices in its own way.
	}
	// An autoscaler may have node groups at zero nodes. Only those with GPUs can be declared, so only a GPU workload is certain.
	return w.Claim != nil || evaluator.WantsGPU(w.Namespace, spec)
}

func asItStands(v fit.Verdict) string {
	if v.Cause() == fit.ByQueue {
		return " is not admitted as its queue stands: "
	}
	return " fits no node as it stands: "
}

package queue

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/model/site"
)

// Kueue's keys on workloads and pods.
const (
	LabelQueueName = KueueGroup + "/queue-name"
	// AdmissionGate keeps a pod from the scheduler until Kueue admits it.
	AdmissionGate = KueueGroup + "/admission"

	labelPodGroup = KueueGroup + "/pod-group-name"
	// labelPodSet and annotationWorkload are added on admission.
	labelPodSet        = KueueGroup + "/podset"
	annotationWorkload = KueueGroup + "/workload"
	labelJobSet        = "jobset.sigs.k8s.io/jobset-name"

	annotationMinParallelism   = KueueGroup + "/job-min-parallelism"
	annotationRequiredLevel    = KueueGroup + "/podset-required-topology"
	annotationPreferredLevel   = KueueGroup + "/podset-preferred-topology"
	annotationUnconstrained    = KueueGroup + "/podset-unconstrained-topology"
	annotationSliceLevel       = KueueGroup + "/podset-slice-required-topology"
	annotationSliceConstraints = KueueGroup + "/podset-slice-required-topology-constraints"

	controllerMultiKueue = KueueGroup + "/multikueue"

	defaultLocalQueue = "default"
	frameworkJob      = "batch/job"
	frameworkPod      = "pod"
)

var kueueAnnotations = []string{
	annotationWorkload, annotationMinParallelism, annotationRequiredLevel, annotationPreferredLevel,
	annotationUnconstrained, annotationSliceLevel, annotationSliceConstraints,
}

// frameworks has Kueue's name for each kind that it can manage, from pkg/controller/jobs. A CronJob stands for its Jobs.
var frameworks = map[schema.GroupKind]string{
	{Kind: site.KindPod}:                                         frameworkPod,
	{Group: "batch", Kind: site.KindJob}:                         frameworkJob,
	{Group: "batch", Kind: "CronJob"}:                            frameworkJob,
	{Group: "apps", Kind: "Deployment"}:                          "deployment",
	{Group: "apps", Kind: "StatefulSet"}:                         "statefulset",
	{Group: "jobset.x-k8s.io", Kind: "JobSet"}:                   "jobset.x-k8s.io/jobset",
	{Group: "leaderworkerset.x-k8s.io", Kind: "LeaderWorkerSet"}: "leaderworkerset.x-k8s.io/leaderworkerset",
	{Group: "ray.io", Kind: "RayCluster"}:                        "ray.io/raycluster",
	{Group: "ray.io", Kind: "RayJob"}:                            "ray.io/rayjob",
	{Group: "ray.io", Kind: "RayService"}:                        "ray.io/rayservice",
	{Group: "kubeflow.org", Kind: "MPIJob"}:                      "kubeflow.org/mpijob",
	{Group: "kubeflow.org", Kind: "PyTorchJob"}:                  "kubeflow.org/pytorchjob",
	{Group: "kubeflow.org", Kind: "TFJob"}:                       "kubeflow.org/tfjob",
	{Group: "kubeflow.org", Kind: "XGBoostJob"}:                  "kubeflow.org/xgboostjob",
	{Group: "kubeflow.org", Kind: "JAXJob"}:                      "kubeflow.org/jaxjob",
	{Group: "kubeflow.org", Kind: "PaddleJob"}:                   "kubeflow.org/paddlejob",
	{Group: "trainer.kubeflow.org", Kind: "TrainJob"}:            "trainer.kubeflow.org/trainjob",
	{Group: "workload.codeflare.dev", Kind: "AppWrapper"}:        "workload.codeflare.dev/appwrapper",
}

// A Submission says whether Kueue is yet to admit a workload, and through which queue.
type Submission struct {
	// Held is Unknown if the workload may as well run without Kueue.
	Held site.Truth
	// Queue names the LocalQueue. It is "" if Kueue holds a workload that names none, or one whose owner names it.
	Queue string
	// Whole is set if the pod sets of the object are admitted together, and not each pod alone.
	Whole bool
	// PodGroup is shared by the plain pods of a namespace that are admitted together.
	PodGroup string

	// implied is set if the workload does not name its queue, and ofOwner if its owner may.
	implied, ofOwner bool
}

// SubmissionOf says what Kueue has to do with a workload.
func SubmissionOf(w *site.Workload, s *site.Site) Submission {
	k := s.Queues.Kueue
	object := objectOf(w)
	onObject := object.Labels[LabelQueueName]
	onPods := w.Template.Labels[LabelQueueName]
	gated := slices.Contains(w.Template.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: AdmissionGate})
	switch {
	case w.Claim != nil, k == nil && onObject == "" && onPods == "" && !gated:
		return Submission{Held: site.No}
	case gated && w.Kind == site.KindPod:
		return Submission{Held: site.Yes, Queue: onPods, PodGroup: w.Template.Labels[labelPodGroup], ofOwner: onPods == ""}
	case w.Admitted, w.Template.Labels[labelPodSet] != "", w.Template.Annotations[annotationWorkload] != "":
		return Submission{Held: site.No}
	case isStored(w) && onPods == "":
		return Submission{Held: site.No} // Kueue's webhook has seen it, and has not gated it.
	case isStored(w) && len(w.Template.OwnerReferences) > 0:
		return Submission{Held: site.Unknown, Queue: onPods}
	}
	framework := frameworks[schema.GroupKind{Group: object.Group, Kind: w.Kind}]
	ofObject := Submission{Held: manages(s, framework, w.Namespace), Queue: onObject, Whole: framework != "" && framework != "deployment"}
	if framework == frameworkPod {
		ofObject.PodGroup = w.Template.Labels[labelPodGroup]
	}
	ofPods := Submission{Held: manages(s, frameworkPod, w.Namespace), Queue: onPods}
	switch {
	case onObject != "" && ofObject.Held != site.No:
		return ofObject
	case onPods != "":
		ofPods.Held = ofPods.Held.And(certainWithConfig(k))
		return ofPods
	case onObject != "" && framework == "":
		return Submission{Held: site.Unknown, Queue: onObject} // Its controller may pass the label on, or bring its own integration.
	case k == nil:
		return Submission{Held: site.No}
	case object.Labels[labelJobSet] != "":
		return Submission{Held: site.Unknown, ofOwner: true}
	case ofObject.Held != site.No:
		return unnamed(ofObject, framework, w.Namespace, k)
	}
	return unnamed(ofPods, frameworkPod, w.Namespace, k)
}

// unnamed completes the Submission of a workload that names no queue.
func unnamed(sub Submission, framework, namespace string, k *site.Kueue) Submission {
	sub.implied = true
	if framework != frameworkJob {
		sub.Held = sub.Held.And(certainWithConfig(k))
	}
	if _, exists := k.LocalQueues.Find(types.NamespacedName{Namespace: namespace, Name: defaultLocalQueue}); exists == site.Yes {
		sub.Queue = defaultLocalQueue
	} else if k.Config == nil || !k.Config.ManagesAll {
		sub.Held = site.No
	}
	return sub
}

// certainWithConfig is for an integration that only the Configuration shows to be on.
func certainWithConfig(k *site.Kueue) site.Truth {
	if k == nil || k.Config == nil {
		return site.Unknown
	}
	return site.Yes
}

// manages reports whether Kueue manages the objects of a framework in a namespace. Without its
// Configuration, an object that names a queue is taken to be of a kind that it manages.
func manages(s *site.Site, framework, namespace string) site.Truth {
	k := s.Queues.Kueue
	switch {
	case framework == "":
		return site.No
	case k == nil || k.Config == nil:
		if namespace == metav1.NamespaceSystem || slices.Contains(Namespaces, namespace) {
			return site.Unknown
		}
		return site.Yes
	}
	enabled := slices.Contains(k.Config.Frameworks, framework)
	if framework == frameworkPod && !enabled && slices.ContainsFunc(k.Config.Frameworks, needsPods) {
		return site.Unknown
	}
	if !enabled {
		return site.No
	}
	if selects(k.Config.Namespaces, namespace, s) != site.Yes {
		return site.Unknown // Older releases manage a job that names a queue in any namespace.
	}
	return site.Yes
}

// needsPods reports whether a framework is built on that of pods, which some releases then turn on.
func needsPods(framework string) bool {
	return framework == "deployment" || framework == "statefulset" || framework == "leaderworkerset.x-k8s.io/leaderworkerset"
}

// selects reports whether a selector, which was validated when it was read, matches a namespace.
func selects(selector *metav1.LabelSelector, namespace string, s *site.Site) site.Truth {
	parsed, _ := metav1.LabelSelectorAsSelector(selector)
	requirements, selectsAny := parsed.Requirements()
	known, given := s.Cluster.NamespaceLabels[namespace]
	all := site.TruthOf(selectsAny)
	for _, r := range requirements {
		switch {
		case r.Key() == corev1.LabelMetadataName && namespace != "":
			all = all.And(site.TruthOf(r.Matches(labels.Set{r.Key(): namespace})))
		case given:
			all = all.And(site.TruthOf(r.Matches(labels.Set(known))))
		default:
			all = all.And(site.Unknown)
		}
	}
	return all
}

// count returns the fewest pods of a set with which Kueue admits its workload.
func (sub Submission) count(w *site.Workload) int64 {
	if !sub.Whole {
		return 1
	}
	object := objectOf(w)
	pods := podsOf(w)
	if w.Kind == "LeaderWorkerSet" {
		// Each group is admitted alone.
		replicas, _ := object.Spec.Get("replicas").Int()
		return pods / int64(max(replicas, 1))
	}
	least, err := strconv.ParseInt(object.Annotations[annotationMinParallelism], 10, 32)
	if err == nil && object.Group == "batch" {
		return min(pods, max(least, 1))
	}
	return pods
}

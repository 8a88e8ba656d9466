package site

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// Queues are what the input shows of Kueue, KAI and Volcano. Each is nil if the input has none of its objects.
// Their amounts are in the scheduler's units: thousandths of a core, bytes, or devices.
type Queues struct {
	Kueue   *Kueue
	KAI     *KAI
	Volcano *Volcano
	// Invalid are the problems for which the API server or a webhook refuses one of their objects.
	Invalid []diag.Note
}

// Any reports whether the input has an object of one of them.
func (q Queues) Any() bool { return q.Kueue != nil || q.KAI != nil || q.Volcano != nil }

// Unbounded is an amount that no request exceeds. Sums of a few such amounts do not overflow.
const Unbounded = 1 << 60

// A QueueObject identifies an object of a queueing system.
type QueueObject struct {
	Kind, Name string
	Pos        diag.Pos
	// Live is set for an object of a dump or a cluster, and not for a manifest.
	Live bool
}

// String names the object as in "ClusterQueue research".
func (o QueueObject) String() string { return o.Kind + " " + o.Name }

// Listed has the objects of one kind by name.
type Listed[K comparable, V any] struct {
	ByName map[K]*V
	// Whole is set if an object that is not in ByName does not exist.
	Whole bool
}

// Find returns the object of that name, or nil, and whether the cluster has it.
func (l Listed[K, V]) Find(name K) (*V, Truth) {
	if object := l.ByName[name]; object != nil {
		return object, Yes
	}
	if l.Whole {
		return nil, No
	}
	return nil, Unknown
}

// Kueue is the objects and the settings of Kueue.
type Kueue struct {
	Flavors       Listed[string, Flavor]
	ClusterQueues Listed[string, ClusterQueue]
	LocalQueues   Listed[types.NamespacedName, LocalQueue]
	Cohorts       Listed[string, Cohort]
	Checks        Listed[string, AdmissionCheck]
	Topologies    Listed[string, Topology]
	// Config is nil if the input lacks the controller's Configuration.
	Config *KueueConfig
	// Claims is whether Kueue counts a pod's claims, and ExtendedResources whether it counts the
	// resource of a DeviceClass as that class. Both depend on its release and its feature gates.
	Claims, ExtendedResources Truth
}

// A Flavor is a ResourceFlavor.
type Flavor struct {
	QueueObject
	// Labels and Tolerations are added to each pod that is admitted on the flavor. Taints are only compared with its tolerations.
	Labels               map[string]string
	Tolerations          []corev1.Toleration
	Taints               []corev1.Taint
	LabelsPos, TaintsPos diag.Pos
	Topology             string
}

// A ClusterQueue admits workloads against its quota.
type ClusterQueue struct {
	QueueObject
	// Namespaces selects no namespace if it is nil.
	Namespaces    *metav1.LabelSelector
	NamespacesPos diag.Pos
	Groups        []ResourceGroup
	Cohort        string
	// Checks names its AdmissionChecks.
	Checks []string
	// Stopped has a message if its stopPolicy holds new workloads. Inactive are the other reasons for which it admits none.
	Stopped  diag.Note
	Inactive []diag.Note
}

// A ResourceGroup is resources for which a pod set gets one flavor.
type ResourceGroup struct {
	Pos     diag.Pos
	Covered []string
	// Flavors are in the order in which Kueue tries them.
	Flavors []FlavorQuota
}

// A FlavorQuota is the quota of a ClusterQueue or a Cohort on one flavor.
type FlavorQuota struct {
	Flavor    string
	Pos       diag.Pos
	Resources map[string]*QueueQuota
}

// A QueueQuota is the quota for one resource on one flavor.
type QueueQuota struct {
	Pos diag.Pos
	// BorrowingLimit and LendingLimit are Unbounded where they are not set.
	Nominal, BorrowingLimit, LendingLimit int64
	// Reserved is what admitted workloads hold, by the ClusterQueue's status.
	Reserved int64
	// Sure is what a ClusterQueue can get with the part of its cohort that the input shows. Most
	// is what it could get whatever the rest is, and Free is how much of that is left now.
	Sure, Most, Free int64
}

// A LocalQueue leads from a namespace to a ClusterQueue.
type LocalQueue struct {
	QueueObject
	ClusterQueue Fact[string]
	// Stopped has a message if its stopPolicy holds new workloads.
	Stopped diag.Note
}

// A Cohort has quota of its own, or a parent. ClusterQueues can name a cohort that has no such object.
type Cohort struct {
	QueueObject
	Parent string
	Groups []ResourceGroup
}

// An AdmissionCheck lets another controller hold a workload, and change its pods.
type AdmissionCheck struct {
	QueueObject
	Controller string
	// Inactive is set if its status says so.
	Inactive bool
}

// A Topology lists the node labels by which Kueue can place pods together.
type Topology struct {
	QueueObject
	Levels []string
}

// KueueConfig is the part of Kueue's Configuration that decides which workloads it admits, and what it counts.
type KueueConfig struct {
	Pos diag.Pos
	// Frameworks are the kinds that Kueue manages, by its own names for them.
	Frameworks []string
	// ManagesAll is set if Kueue also holds the workloads that name no queue.
	ManagesAll bool
	Namespaces *metav1.LabelSelector
	Gates      map[string]bool

	IgnoresUndeclared bool
	ExcludedPrefixes  []string
	// Transformations are keyed by their input, and Mappings by DeviceClass.
	Transformations map[string]Transformation
	Mappings        map[string]ClassMapping
}

// A Transformation counts a requested resource as others.
type Transformation struct {
	// Outputs has the amounts for one unit of the input.
	Outputs    corev1.ResourceList
	MultiplyBy string
	Replaces   bool
}

// A ClassMapping counts the devices of a DeviceClass as a resource.
type ClassMapping struct {
	Pos      diag.Pos
	Resource string
	// HasSources is set if they count by a driver's counter or capacity, and not by number.
	HasSources bool
}

// KAI is the objects of the KAI scheduler.
type KAI struct {
	Queues Listed[string, KAIQueue]
	Shards Listed[string, Shard]
}

// A KAIQueue is a Queue of KAI. Only one without children takes pods.
type KAIQueue struct {
	QueueObject
	Parent   Fact[string]
	Children []string
	// NodePool names the shard that sees the queue, and is "" for the default one.
	NodePool Fact[string]
	// Resources has the keys cpu, memory and gpu.
	Resources map[string]KAIResource
}

// A KAIResource is a Queue's share of one resource. A negative Quota or Limit is no bound.
type KAIResource struct {
	Quota, Limit Fact[float64]
	// Allocated is what its pods hold, by its status.
	Allocated float64
}

// A Shard is a SchedulingShard: one of KAI's schedulers.
type Shard struct {
	QueueObject
	NodePool string
}

// Volcano is the objects of the Volcano scheduler.
type Volcano struct {
	Queues Listed[string, VolcanoQueue]
}

// A VolcanoQueue is a Queue of Volcano.
type VolcanoQueue struct {
	QueueObject
	Parent   string
	Children []string
	// State is that of its status, or unknown.
	State      Fact[string]
	Capability map[string]Fact[int64]
	// Allocated is what its pods hold, by its status.
	Allocated map[string]int64
}

// The annotations by which a pod asks KAI for a share of a GPU.
const (
	AnnotationGPUFraction = "gpu-fraction"
	AnnotationGPUMemory   = "gpu-memory"
)

// SharesGPU reports whether a pod asks its own scheduler for a share of a GPU. It then requests no resource.
func SharesGPU(pod *corev1.PodTemplateSpec) bool {
	return HasOwnScheduler(&pod.Spec) && (pod.Annotations[AnnotationGPUFraction] != "" || pod.Annotations[AnnotationGPUMemory] != "")
}

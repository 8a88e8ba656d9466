// Package site is gpufleet's central model: one cluster's GPU set-up, whether it was read from a
// fleet, from Helm values or from the cluster itself. Every value records where it came from.
package site

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A Site is one cluster's GPU set-up. It is not changed once it is built.
type Site struct {
	// Name is the fleet's name for the cluster, if there is one.
	Name string

	// Operator and DRA are nil if the input does not mention them. That means not installed if
	// HasAll(KindDaemonSet), and otherwise unknown.
	Operator *Operator
	DRA      *DRADriver
	// Plugins are the device plugins, whoever runs them.
	Plugins []*Plugin
	// Installers are the DaemonSets, other than the operator's, that install a driver on nodes.
	Installers []Daemon
	// Discovery lists the worker DaemonSets of Node Feature Discovery.
	Discovery []Daemon
	// Conflicts are pairs of installs that cannot share a cluster.
	Conflicts []Conflict
	// Releases are the charts that the input installs.
	Releases []*Release
	// FailedInstalls are the failures that the statuses of Argo CD Applications and HelmReleases report.
	FailedInstalls []FailedInstall
	// Invalid are the settings with a value that their component does not accept.
	Invalid []diag.Note
	// UnsetRepositories are the sources of Argo CD Applications that still name UnsetGitRepository or UnsetChartRepository.
	UnsetRepositories []diag.Note
	// Refusals say why a tool will fail to deploy one of the components.
	Refusals []diag.Note

	// MIGConfigFiles and PluginConfigs list every config in the input, used or not.
	MIGConfigFiles []*MIGConfigFile
	PluginConfigs  []*PluginConfig
	DeviceClasses  []DeviceClass

	// Fleet is what a fleet, or the files rendered from one, declare.
	Fleet *Fleet

	// Nodes are all the nodes in the input, with or without GPUs, sorted by name. If there is a
	// Fleet, they have the labels and taints that it gives them.
	Nodes []*Node
	// Groups are the GPU nodes, with identical nodes grouped together.
	Groups []*Group

	// Unchanged is set if the input proposes no change to the GPU stack in the dump.
	Unchanged bool

	// Submitted are the workloads that the input proposes, in input order.
	Submitted []Workload
	Quotas    []Quota
	Scaling   Scaling
	Queues    Queues

	Cluster Cluster
}

// The kinds for which it matters whether a dump lists every object. See Site.HasAll.
const (
	KindNode          = "Node"
	KindPod           = "Pod"
	KindDaemonSet     = "DaemonSet"
	KindConfigMap     = "ConfigMap"
	KindClusterPolicy = "ClusterPolicy"
	KindDeviceClass   = "DeviceClass"
	KindResourceSlice = "ResourceSlice"

	KindResourceClaim         = "ResourceClaim"
	KindResourceClaimTemplate = "ResourceClaimTemplate"
	KindResourceQuota         = "ResourceQuota"

	KindJob                   = "Job"
	KindPersistentVolume      = "PersistentVolume"
	KindPersistentVolumeClaim = "PersistentVolumeClaim"
)

// HasAll reports whether the input has every object of that kind, so that an object that is not in the input does not exist.
func (s *Site) HasAll(kind string) bool { return s.Cluster.Kinds[kind] }

// HasAllIn is HasAll for the objects of one namespace.
func (s *Site) HasAllIn(kind, namespace string) bool {
	listed := s.Cluster.OnlyIn[kind]
	return s.HasAll(kind) && (listed == nil || slices.Contains(listed, namespace))
}

// Cluster is the content of a dump or a live cluster, apart from the GPU set-up. It is the
// same in the observed and the proposed Site.
type Cluster struct {
	// UID is the UID of the namespace kube-system, and Version is the API server's version. Each is empty if it was not read.
	UID, Version string
	// AdoptedAs is the value of AnnotationCluster. It is empty if no fleet was ever applied to the cluster.
	AdoptedAs string
	// PodSecurity has the level that each dumped Namespace enforces, which is empty if it has no such label.
	PodSecurity map[string]Fact[string]
	// NamespaceLabels has the labels of each dumped Namespace.
	NamespaceLabels map[string]map[string]string
	// Kinds are the kinds that were listed completely.
	Kinds map[string]bool
	// OnlyIn has the namespaces for which a kind was listed, if each of its dumps may be the output of kubectl get -n.
	// It means nothing for a kind without namespaces.
	OnlyIn map[string][]string
	// Live is set if the objects came from an API server. A kind that is not in Kinds is then one that the server would not list.
	Live bool

	Pods []*corev1.Pod
	// StackPods are those of Pods that belong to the GPU stack.
	StackPods []StackPod
	// AilingPods are the others that may show a failure of the stack: NVIDIA's auxiliary programs, and pods that its runtime refuses.
	AilingPods []StackPod
	// PolicySchema is the schema of a ClusterPolicy's spec in the cluster's CRD, or nil if the input lacks the CRD.
	PolicySchema *values.Value
	// Workloads are the pod controllers other than DaemonSets. Pending are the pods that wait to be scheduled.
	Workloads, Pending []Workload

	// Jobs include finished Jobs and the Jobs of CronJobs.
	Jobs         []*batchv1.Job
	Volumes      []*corev1.PersistentVolume
	VolumeClaims []*corev1.PersistentVolumeClaim

	PDBs           []*policyv1.PodDisruptionBudget
	Claims         []*resourcev1.ResourceClaim
	ClaimTemplates []*resourcev1.ResourceClaimTemplate
	DaemonSets     []*appsv1.DaemonSet
	// Fences are those that chart fence wrote.
	Fences []Fence
	// AutoscalerStatus is where the cluster autoscaler's status ConfigMap is, or nil.
	AutoscalerStatus *diag.Pos
}

// A Conflict is two installs of a component that a cluster can have only once.
type Conflict struct {
	Chart         Chart
	First, Second diag.Note
}

// A FailedInstall is a GitOps controller's own report that it could not install or upgrade a chart.
type FailedInstall struct {
	Chart Chart
	// Object is the kind and name of the Application or HelmRelease.
	Object string
	diag.Note
}

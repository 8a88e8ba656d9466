// Package site is the model in the middle of gpufleet: one cluster's GPU
// set-up, whether it was read from a fleet, from Helm values or from the
// cluster itself. Every value remembers where it came from.
package site

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A Site is one cluster's GPU set-up. It is not changed once it is built.
type Site struct {
	// Name is the fleet's name for the cluster, if there is one.
	Name string

	// Operator and DRA are nil where the input does not mention them. They are
	// then absent if Holds(KindDaemonSet), and otherwise unknown.
	Operator *Operator
	DRA      *DRADriver
	// Plugins are the device plugins, whoever runs them.
	Plugins []*Plugin
	// Installers put a driver on nodes, apart from the operator.
	Installers []Daemon
	// Discovery holds the workers of Node Feature Discovery.
	Discovery []Daemon
	// Conflicts are pairs of installs that cannot share a cluster.
	Conflicts []Conflict
	// Releases are the charts that the input installs.
	Releases []*Release
	// Invalid are the settings whose value is not one that their component takes.
	Invalid []diag.Note
	// UnsetRepositories are the sources of Applications that name one of render's stand-ins for a repository.
	UnsetRepositories []diag.Note

	// MIGConfigFiles and PluginConfigs hold every config in the input, used or not.
	MIGConfigFiles []*MIGConfigFile
	PluginConfigs  []*PluginConfig
	DeviceClasses  []DeviceClass

	// Fleet is what a fleet, or the files rendered from one, declare.
	Fleet *Fleet

	// Nodes are all the nodes that were seen, with or without GPUs, sorted by
	// name. Under a Fleet they carry the labels and taints that it gives them.
	Nodes []*Node
	// Groups are the GPU nodes, like nodes together.
	Groups []*Group

	// AsFound is set where nothing that is proposed changes the GPU stack of the dump.
	AsFound bool

	// Submitted are the workloads that the input proposes, in its order.
	Submitted []Workload
	Quotas    []Quota
	// EmptyPools are the GPU pools that a cloud lists and that have no nodes.
	EmptyPools []NodeTemplate

	Cluster Cluster
}

// The kinds whose absence from a dump tells something.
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

// HasAll reports whether the input has every object of that kind, so that what
// it lacks does not exist.
func (s *Site) HasAll(kind string) bool { return s.Cluster.Kinds[kind] }

// Cluster is what a dump or a live cluster holds, apart from the GPU set-up.
// It is the same in the observed and the proposed Site.
type Cluster struct {
	// UID is that of the namespace kube-system, and Version that of the API
	// server. Either is empty where it was not read.
	UID, Version string
	// AdoptedAs is the value of AnnotationCluster, and is empty for a cluster that was never applied to.
	AdoptedAs string
	// Kinds are the kinds that were read whole.
	Kinds map[string]bool
	// Live is set where an API server was asked. A kind that is not among Kinds is then one that it withheld.
	Live bool

	Pods []*corev1.Pod
	// Workloads are the controllers but for DaemonSets, and Pending the pods that wait for a node.
	Workloads, Pending []Workload

	// Jobs include those that have ended and those of CronJobs.
	Jobs         []*batchv1.Job
	Volumes      []*corev1.PersistentVolume
	VolumeClaims []*corev1.PersistentVolumeClaim

	Budgets        []*policyv1.PodDisruptionBudget
	Claims         []*resourcev1.ResourceClaim
	ClaimTemplates []*resourcev1.ResourceClaimTemplate
	DaemonSets     []*appsv1.DaemonSet
	// NodeTemplates are what an autoscaler makes nodes from.
	NodeTemplates []NodeTemplate
}

// A NodeTemplate is a Karpenter NodePool: the labels that new nodes are born with.
type NodeTemplate struct {
	Name   string
	Pos    diag.Pos
	Labels map[string]string
	Taints []corev1.Taint
	// StartupTaints is whether a new node is held back until something lifts a taint.
	StartupTaints bool
	// GPUs is the most GPUs, MIG devices or replicas that a cloud gives one node, or 0 where that is unknown.
	GPUs int
}

// A Conflict is two installs of a component that a cluster can have only once.
type Conflict struct {
	Chart         Chart
	First, Second diag.Note
}

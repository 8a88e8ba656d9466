package autoscaler

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/upstream/cloud"
)

// A Spelling is how the cluster autoscaler wants the nodes of an empty group described in a cloud's tags.
// The source is cloudprovider/aws and cloudprovider/azure of cluster-autoscaler 1.36.1.
type Spelling struct {
	prefix, separator string
	// escapes turn a Kubernetes name into a part of a tag's key.
	escapes []string
	// LongestKey and MostTags are the cloud's documented limits. MostTags counts the group's other tags too.
	LongestKey, MostTags int
}

// The spellings of the clouds that have tags.
var (
	AWSTags   = Spelling{prefix: cloud.AWSTemplateTag, separator: "/", LongestKey: 128, MostTags: 50}
	AzureTags = Spelling{
		prefix: cloud.AzureTemplateTag, separator: "_", escapes: []string{"_", "~2", "/", "_"},
		LongestKey: 512, MostTags: 50,
	}
)

// Label returns the key of the tag that describes a label.
func (s Spelling) Label(key string) string { return s.key("label", key) }

// Taint returns the key of the tag that describes a taint. Its value is TaintValue.
func (s Spelling) Taint(key string) string { return s.key("taint", key) }

// Resource returns the key of the tag that describes an extended resource.
func (s Spelling) Resource(name string) string { return s.key("resources", name) }

func (s Spelling) key(kind, name string) string {
	return s.prefix + kind + s.separator + strings.NewReplacer(s.escapes...).Replace(name)
}

// TaintValue returns what follows a taint's key, in a tag and in gcloud's flags.
func TaintValue(t corev1.Taint) string { return t.Value + ":" + string(t.Effect) }

// A Description is what an autoscaler must know of a node before it exists.
type Description struct {
	Labels map[string]string
	Taints []corev1.Taint
	// Resources is empty for a node with one nvidia.com/gpu for each GPU, which every autoscaler assumes.
	Resources map[string]int
}

// Tags spells a Description, and says what the cloud has no room for. Labels are the first to be left out.
func (s Spelling) Tags(d Description) (tags map[string]string, omitted []string) {
	tags = map[string]string{}
	add := func(what, key, value string) {
		_, taken := tags[key]
		switch {
		case taken:
			omitted = append(omitted, what+", since one tag cannot have two values")
		case len(key) > s.LongestKey:
			omitted = append(omitted, fmt.Sprintf("%s, since the key of a tag has at most %d characters", what, s.LongestKey))
		case len(tags) == s.MostTags:
			omitted = append(omitted, fmt.Sprintf("%s, since a group has at most %d tags", what, s.MostTags))
		default:
			tags[key] = value
		}
	}
	for _, name := range slices.Sorted(maps.Keys(d.Resources)) {
		add("the resource "+name, s.Resource(name), strconv.Itoa(d.Resources[name]))
	}
	for _, t := range d.Taints {
		add("the taint "+t.ToString(), s.Taint(t.Key), TaintValue(t))
	}
	for _, key := range slices.Sorted(maps.Keys(d.Labels)) {
		add("the label "+key, s.Label(key), d.Labels[key])
	}
	return tags, omitted
}

// The annotations that describe the nodes of a MachineDeployment or a MachineSet. They have room for one resource.
const (
	CapacityLabels   = "capacity.cluster-autoscaler.kubernetes.io/labels"
	CapacityTaints   = "capacity.cluster-autoscaler.kubernetes.io/taints"
	CapacityGPUType  = "capacity.cluster-autoscaler.kubernetes.io/gpu-type"
	CapacityGPUCount = "capacity.cluster-autoscaler.kubernetes.io/gpu-count"
)

// GCEResourceLabel returns the node label that describes an extended resource on Google Cloud.
func GCEResourceLabel(name string) string { return "clusterautoscaler-nodetemplate-resources." + name }

// The labels of processors/customresources/gpu_processor.go. To the cluster autoscaler, a node that has its
// provider's GPU label is unready until it advertises nvidia.com/gpu, unless LabelGKEDRA is "true".
const (
	LabelClusterAPIGPU = "cluster-api/accelerator"
	LabelAWSGPU        = "k8s.amazonaws.com/accelerator"
	LabelGKEDRA        = "cloud.google.com/gke-gpu-dra-driver"
)

// ReadinessLabel returns the GPU label of a provider of the cluster autoscaler, or "".
func ReadinessLabel(p site.Provider) string {
	return map[site.Provider]string{
		site.AWS: LabelAWSGPU, site.AWSManaged: LabelAWSGPU, site.Azure: site.LabelAKSAccelerator, site.GCE: site.LabelGKEAccelerator,
		site.ClusterAPI: LabelClusterAPIGPU, site.OpenShift: LabelClusterAPIGPU,
	}[p]
}

// SizeSelector returns the labels that a provider of Karpenter gives the instance types with that many NVIDIA GPUs.
func SizeSelector(p site.Provider, gpus int) map[string]string {
	prefix := "karpenter.k8s.aws/instance-gpu-"
	if p == site.Azure {
		prefix = "karpenter.azure.com/sku-gpu-"
	}
	return map[string]string{prefix + "manufacturer": "nvidia", prefix + "count": strconv.Itoa(gpus)}
}

// ReadinessLabelOf returns the ReadinessLabel for which the cluster autoscaler waits on a node with those labels, or "".
func ReadinessLabelOf(labels map[string]string) string {
	for _, key := range []string{LabelAWSGPU, site.LabelAKSAccelerator, site.LabelGKEAccelerator, LabelClusterAPIGPU} {
		if _, has := labels[key]; has && labels[LabelGKEDRA] != "true" {
			return key
		}
	}
	return ""
}

// KeepsUnready reports whether a taint has one of the prefixes by which the cluster autoscaler knows a startup taint.
func KeepsUnready(t corev1.Taint) bool {
	return slices.Contains([]string{"startup-taint.cluster-autoscaler.kubernetes.io", "ignore-taint.cluster-autoscaler.kubernetes.io"}, domainOf(t.Key))
}

// MayLabel reports whether the template names a label with that value, or leaves it to its cloud or to the GPU stack.
// Unlike Label, it gives no credit for user data that was not read.
func MayLabel(t *site.NodeTemplate, key, value string) bool {
	values, named := allowed(normalized(key), t.Labels, t.Requirements)
	if named {
		return values.has(value)
	}
	return t.AnyLabel || !isUsersOwn(key) || t.Autoscaler != site.Karpenter && !t.Complete
}

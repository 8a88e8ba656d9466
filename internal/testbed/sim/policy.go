package sim

import (
	"cmp"
	_ "embed" // for the CRD

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ClusterPolicies is the resource that configures the operator.
var ClusterPolicies = schema.GroupVersionResource{Group: "nvidia.com", Version: "v1", Resource: "clusterpolicies"}

// PolicyCRD defines ClusterPolicies.
//
//go:embed clusterpolicy.yaml
var PolicyCRD []byte

// NamespaceAnnotation on the ClusterPolicy names the namespace in which the
// operator runs. Helm writes it.
const NamespaceAnnotation = "meta.helm.sh/release-namespace"

// policy is the part of a ClusterPolicy that the simulated operator reads.
type policy struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     policySpec        `json:"spec"`
	Status   struct {
		State string `json:"state"`
	} `json:"status"`
}

type policySpec struct {
	Operator struct {
		RuntimeClass string `json:"runtimeClass"`
	} `json:"operator"`
	CDI struct {
		NRI bool `json:"nriPluginEnabled"`
	} `json:"cdi"`
	DaemonSets struct {
		Labels         map[string]string   `json:"labels"`
		Annotations    map[string]string   `json:"annotations"`
		Tolerations    []corev1.Toleration `json:"tolerations"`
		PriorityClass  string              `json:"priorityClassName"`
		UpdateStrategy string              `json:"updateStrategy"`
		RollingUpdate  struct {
			MaxUnavailable string `json:"maxUnavailable"`
		} `json:"rollingUpdate"`
	} `json:"daemonsets"`
	MIG struct {
		Strategy string `json:"strategy"`
	} `json:"mig"`
	Driver             driverSpec `json:"driver"`
	GDS                driverPart `json:"gds"`
	GDRCopy            driverPart `json:"gdrcopy"`
	Toolkit            component  `json:"toolkit"`
	Validator          component  `json:"validator"`
	DevicePlugin       component  `json:"devicePlugin"`
	GFD                component  `json:"gfd"`
	MIGManager         component  `json:"migManager"`
	DCGM               component  `json:"dcgm"`
	DCGMExporter       component  `json:"dcgmExporter"`
	NodeStatusExporter component  `json:"nodeStatusExporter"`
}

type component struct {
	Enabled *bool           `json:"enabled"`
	Version string          `json:"version"`
	Env     []corev1.EnvVar `json:"env"`
	Config  struct {
		Name    string `json:"name"`
		Default string `json:"default"`
	} `json:"config"`
}

func (c component) enabled() bool { return c.Enabled == nil || *c.Enabled }

func (p *policy) namespace() string {
	return cmp.Or(p.Metadata.Annotations[NamespaceAnnotation], "gpu-operator")
}

func (p *policy) owner() []metav1.OwnerReference {
	return []metav1.OwnerReference{
		{APIVersion: "nvidia.com/v1", Kind: "ClusterPolicy", Name: p.Metadata.Name, UID: p.Metadata.UID, Controller: new(true)},
	}
}

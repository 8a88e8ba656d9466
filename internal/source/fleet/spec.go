package fleet

import (
	"errors"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/osmo"
)

// Format is the newest version of the fleet format that this release reads.
const Format = 1

// Spec is the tree under "gpu" once a cluster's layers are merged. An editor shows
// the jsonschema tags of this type and the types below as help.
type Spec struct {
	values.Source
	Format      int                       `json:"format" jsonschema:"The version of the fleet format"`
	Profile     string                    `json:"profile" jsonschema:"Who owns the driver: NAME or NAME=VALUE"`
	Profiles    map[string]ProfileSpec    `json:"profiles" jsonschema:"Profiles of your own, by name"`
	Constraints []Constraint              `json:"constraints" jsonschema:"Conditions that the cluster must satisfy"`
	Components  Components                `json:"components" jsonschema:"The charts"`
	Models      map[string]ModelSpec      `json:"models" jsonschema:"GPUs that the catalogue lacks, by the id that pools and classes use"`
	Pools       map[string]PoolSpec       `json:"pools" jsonschema:"Sets of nodes with one model and one set-up, by name"`
	MIGStrategy string                    `json:"migStrategy" jsonschema:"How the device plugin names MIG devices"`
	Classes     map[string]ClassSpec      `json:"classes" jsonschema:"The names under which users ask for devices"`
	Quotas      map[string]map[string]int `json:"quotas" jsonschema:"For each namespace, a count for each class"`
	Hosts       map[string]Host           `json:"hosts" jsonschema:"What the machines of a pool run, and which of their GPUs MIG may partition, by name"`
	Rules       Rules                     `json:"rules" jsonschema:"Site policies, each off unless it is set"`
	Admission   Admission                 `json:"admission" jsonschema:"OSMO's resource validation sets"`
	Waivers     []Waiver                  `json:"waivers" jsonschema:"Findings that you accept"`
	ArgoCD      ArgoCD                    `json:"argocd" jsonschema:"Settings of the Argo CD Applications that are rendered"`
	Flux        Flux                      `json:"flux" jsonschema:"Settings of the Flux objects that are rendered"`
	Controller  *Controller               `json:"controller" jsonschema:"Renders gpufleet controller, which sets up the nodes that join"`
	Fence       *Fence                    `json:"fence" jsonschema:"Set where the cluster has the admission policies of chart fence"`
}

// Components are the charts that a cluster can use.
type Components struct {
	values.Source
	Operator    *Component `json:"gpu-operator" jsonschema:"The GPU Operator"`
	OperatorOCP *Component `json:"gpu-operator-ocp" jsonschema:"The GPU Operator on OpenShift"`
	DRA         *Component `json:"nvidia-dra-driver-gpu" jsonschema:"The DRA driver"`
	DRAOCP      *Component `json:"nvidia-dra-driver-gpu-ocp" jsonschema:"The DRA driver on OpenShift"`
}

// A Component is one chart.
type Component struct {
	values.Source
	Version    string        `json:"version" jsonschema:"The chart's exact version"`
	Release    string        `json:"release" jsonschema:"The name of the Helm release"`
	Namespace  string        `json:"namespace" jsonschema:"Where it is installed"`
	Repository string        `json:"repository" jsonschema:"The https:// or oci:// repository of the upstream chart"`
	SHA256     string        `json:"sha256" jsonschema:"The digest of the upstream archive"`
	Origin     *Origin       `json:"source" jsonschema:"The upstream commit that was reviewed. An archive does not name its commit, so this is a record and no proof"`
	Derived    *Derived      `json:"derived" jsonschema:"Set where the cluster runs what chart derive made of the chart"`
	Values     *values.Value `json:"values" jsonschema:"Your own Helm values, beside those that the pools derive"`
}

// An Origin is the upstream commit that a chart is said to be packaged from.
type Origin struct {
	values.Source
	Commit    string `json:"commit" jsonschema:"The commit, as 40 hexadecimal digits"`
	TagObject string `json:"tagObject" jsonschema:"The annotated tag that points to it, as 40 hexadecimal digits"`
}

// Derived says where a derived chart is kept.
type Derived struct {
	values.Source
	Repository string `json:"repository" jsonschema:"The https:// or oci:// repository that contains the derived chart"`
	Version    string `json:"version" jsonschema:"The derived chart's own version, as chart derive prints it"`
	SHA256     string `json:"sha256" jsonschema:"The digest of the derived archive"`
}

// A ModelSpec describes a GPU that the catalogue lacks. It cannot be partitioned by MIG.
type ModelSpec struct {
	values.Source
	Product           string `json:"product" jsonschema:"The name that nvidia-smi -L prints; without DRA, the label nvidia.com/gpu.product will do"`
	MemoryGB          int    `json:"memoryGB" jsonschema:"The memory of one GPU"`
	ComputeCapability string `json:"computeCapability" jsonschema:"The compute capability, such as 8.6"`
}

// A PoolSpec is a set of nodes that differ at most in their number of GPUs.
type PoolSpec struct {
	values.Source
	Nodes        []string          `json:"nodes" jsonschema:"The names of its nodes"`
	Selector     map[string]string `json:"selector" jsonschema:"The labels of its nodes, in place of names"`
	Model        string            `json:"model" jsonschema:"The model of its GPUs"`
	Product      string            `json:"product" jsonschema:"The name that the driver reports, for a board that the catalogue has no name for"`
	GPUs         site.GPUCounts    `json:"gpus" jsonschema:"How many GPUs each node has, or a list of the numbers that a node may have"`
	Advertiser   site.Advertiser   `json:"advertiser" jsonschema:"Who advertises the GPUs"`
	MIG          []Partition       `json:"mig" jsonschema:"How GPUs are partitioned; the others stay whole. Where GKE advertises them, it states what GKE does"`
	Sharing      *Sharing          `json:"sharing" jsonschema:"Advertises each device several times, through the device plugin. Where GKE advertises them, it states what GKE does"`
	Taints       []Taint           `json:"taints" jsonschema:"Taints that keep other pods off its nodes"`
	Host         string            `json:"host" jsonschema:"An entry of gpu.hosts. Its migDevices keeps MIG off the GPUs on which it fails"`
	Rollout      site.Rollout      `json:"rollout" jsonschema:"Whether nodes are changed in place, or created with their labels and replaced"`
	StartupTaint bool              `json:"startupTaint" jsonschema:"New nodes join with a taint, which gpufleet controller removes once they advertise the right devices"`
}

// A Partition partitions some of a node's GPUs into MIG devices.
type Partition struct {
	values.Source
	Devices Devices      `json:"devices" jsonschema:"The indices of the GPUs, or all. A smaller node ignores those that it lacks"`
	Slices  gpu.Geometry `json:"slices" jsonschema:"A count for each MIG profile, such as 1g.10gb"`
}

// Devices are GPU indices. Nil, written "all" or left out, is every GPU.
type Devices []int

// UnmarshalValue reads "all" or a list.
func (d *Devices) UnmarshalValue(v *values.Value) error {
	if v.Text() == "all" {
		return nil
	}
	if len(v.Items()) == 0 || len(values.Decode(v, "", (*[]int)(d))) > 0 {
		return errors.New("must be all or a list of GPU indices such as [0, 1]")
	}
	return nil
}

// Sharing advertises each of a pool's devices as several replicas.
type Sharing struct {
	values.Source
	Strategy site.SharingStrategy `json:"strategy" jsonschema:"How a device is shared"`
	Replicas int                  `json:"replicas" jsonschema:"How many replicas each device gives"`
	Rename   *bool                `json:"rename" jsonschema:"Adds .shared to the resource's name; on unless it is set"`
}

// A Taint keeps other pods off a pool's nodes.
type Taint struct {
	values.Source
	Key    string `json:"key" jsonschema:"The taint's key"`
	Value  string `json:"value" jsonschema:"The taint's value"`
	Effect string `json:"effect" jsonschema:"What it does to pods that do not tolerate it"`
}

// A ClassSpec names a kind of device.
type ClassSpec struct {
	values.Source
	Model       Names                `json:"model" jsonschema:"The model of the GPUs, or a list of models"`
	MIG         string               `json:"mig" jsonschema:"The MIG profile, for a class of MIG devices"`
	Sharing     site.SharingStrategy `json:"sharing" jsonschema:"The strategy, for a class of shared devices"`
	Pools       []string             `json:"pools" jsonschema:"The only pools that it takes devices from"`
	Resource    string               `json:"resource" jsonschema:"The resource name that pods ask for"`
	Description string               `json:"description" jsonschema:"What the offering tells users"`
}

// Names are written as one name or a list of them.
type Names []string

// UnmarshalValue reads one name or a list.
func (n *Names) UnmarshalValue(v *values.Value) error {
	if v.IsScalar() {
		*n = Names{v.Text()}
	} else if len(values.Decode(v, "", (*[]string)(n))) > 0 {
		return errors.New("must be a name or a list of names")
	}
	return nil
}

// Rules are site policies, each off unless it is set.
type Rules struct {
	values.Source
	FullGeometry      bool `json:"fullGeometry" jsonschema:"A partitioned GPU may have no room left"`
	ForbidTimeSlicing bool `json:"forbidTimeSlicing" jsonschema:"No GPU may be shared by time-slicing"`
	ManualSync        bool `json:"manualSync" jsonschema:"No GitOps controller may change the GPU stack without a person"`
	NoGPUs            bool `json:"noGPUs" jsonschema:"The cluster must never get the GPU stack"`
}

// Admission contains OSMO's resource validation sets, in OSMO's own form.
type Admission struct {
	ResourceValidations *values.Value `json:"resource_validations" jsonschema:"Sets of rules, by name"`
	Pools               *values.Value `json:"pools" jsonschema:"The pools and platforms that the sets apply to"`
	PodTemplates        *values.Value `json:"pod_templates" jsonschema:"The pod templates that say which nodes a platform has"`
}

// Config compiles the rules. It returns nil if there are none.
func (a Admission) Config() *osmo.Config {
	if a.ResourceValidations == nil && a.Pools == nil {
		return nil
	}
	return osmo.Compile(a.ResourceValidations, a.Pools, a.PodTemplates)
}

// A Constraint is a condition that a snapshot must satisfy.
type Constraint struct {
	values.Source
	Name        string `json:"name" jsonschema:"The measurement, such as K8s.server.version"`
	Value       string `json:"value" jsonschema:"What it must be, such as >= 1.34"`
	Remediation string `json:"remediation" jsonschema:"What to do where it is not"`
}

// A Waiver accepts the findings of a rule, on some nodes or on all.
type Waiver struct {
	values.Source
	Rule   string   `json:"rule" jsonschema:"The id of the rule"`
	Nodes  []string `json:"nodes" jsonschema:"The nodes on which it is waived; all unless it is set"`
	Reason string   `json:"reason" jsonschema:"Why the finding is accepted"`
}

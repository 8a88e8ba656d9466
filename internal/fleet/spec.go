package fleet

import (
	"errors"

	"gpufleet.dev/gpufleet/internal/gpu"
	"gpufleet.dev/gpufleet/internal/site"
	"gpufleet.dev/gpufleet/internal/values"
)

// Format is the newest version of the fleet format that this release reads.
const Format = 1

// Spec is what stands under "gpu" once a cluster's layers are merged.
type Spec struct {
	values.Source
	Format      int                       `json:"format"`
	Profile     string                    `json:"profile"`
	Profiles    map[string]ProfileSpec    `json:"profiles"`
	Constraints []Constraint              `json:"constraints"`
	Components  Components                `json:"components"`
	Pools       map[string]PoolSpec       `json:"pools"`
	MIGStrategy string                    `json:"migStrategy"`
	Classes     map[string]ClassSpec      `json:"classes"`
	Quotas      map[string]map[string]int `json:"quotas"`
	Hosts       map[string]Host           `json:"hosts"`
	Rules       Rules                     `json:"rules"`
	Admission   Admission                 `json:"admission"`
	Waivers     []Waiver                  `json:"waivers"`
}

// Components are the charts that a cluster can use.
type Components struct {
	values.Source
	Operator    *Component `json:"gpu-operator"`
	OperatorOCP *Component `json:"gpu-operator-ocp"`
	DRA         *Component `json:"nvidia-dra-driver-gpu"`
	DRAOCP      *Component `json:"nvidia-dra-driver-gpu-ocp"`
}

// A Component is one chart.
type Component struct {
	values.Source
	Version    string `json:"version"`
	Release    string `json:"release"`
	Namespace  string `json:"namespace"`
	Repository string `json:"repository"`
	SHA256     string `json:"sha256"`
	// Derived is set where the cluster runs what chart derive made of the chart.
	Derived *Derived `json:"derived"`
	// Values are the user's own, beside those that the pools derive.
	Values *values.Value `json:"values"`
}

// Derived says where a derived chart is kept.
type Derived struct {
	values.Source
	Repository string `json:"repository"`
	SHA256     string `json:"sha256"`
}

// A PoolSpec is a set of like nodes.
type PoolSpec struct {
	values.Source
	Nodes    []string          `json:"nodes"`
	Selector map[string]string `json:"selector"`
	Model    string            `json:"model"`
	// Product is the name that the driver reports, for a board that the catalogue has no name for.
	Product    string          `json:"product"`
	GPUs       int             `json:"gpus"`
	Advertiser site.Advertiser `json:"advertiser"`
	MIG        []Cut           `json:"mig"`
	Sharing    *Sharing        `json:"sharing"`
	Taints     []Taint         `json:"taints"`
	Host       string          `json:"host"`
	Rollout    site.Rollout    `json:"rollout"`
}

// A Cut gives some of a node's cards a geometry.
type Cut struct {
	values.Source
	Devices Devices      `json:"devices"`
	Slices  gpu.Geometry `json:"slices"`
}

// Devices are card indices. Nil, written "all" or left out, is every card.
type Devices []int

// UnmarshalValue reads "all" or a list.
func (d *Devices) UnmarshalValue(v *values.Value) error {
	if v.Text() == "all" {
		return nil
	}
	if len(v.Items()) == 0 || len(values.Decode(v, "", (*[]int)(d))) > 0 {
		return errors.New("must be all or a list of card indices such as [0, 1]")
	}
	return nil
}

// Sharing publishes each of a pool's devices several times.
type Sharing struct {
	values.Source
	Strategy site.SharingStrategy `json:"strategy"`
	Replicas int                  `json:"replicas"`
	// Rename adds ".shared" to the resource's name, and is on unless it is set.
	Rename *bool `json:"rename"`
}

// A Taint keeps other pods off a pool's nodes.
type Taint struct {
	values.Source
	Key    string `json:"key"`
	Value  string `json:"value"`
	Effect string `json:"effect"`
}

// A ClassSpec names a kind of device.
type ClassSpec struct {
	values.Source
	Model       Names                `json:"model"`
	MIG         string               `json:"mig"`
	Sharing     site.SharingStrategy `json:"sharing"`
	Pools       []string             `json:"pools"`
	Resource    string               `json:"resource"`
	Description string               `json:"description"`
}

// Names are written as one name or a list of them.
type Names []string

// UnmarshalValue reads either form.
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
	FullGeometry      bool `json:"fullGeometry"`
	ForbidTimeSlicing bool `json:"forbidTimeSlicing"`
}

// Admission holds OSMO's resource validation sets, in OSMO's own form.
type Admission struct {
	ResourceValidations *values.Value `json:"resource_validations"`
	Pools               *values.Value `json:"pools"`
	PodTemplates        *values.Value `json:"pod_templates"`
}

// A Constraint is a condition that a snapshot must satisfy.
type Constraint struct {
	values.Source
	Name        string `json:"name"`
	Value       string `json:"value"`
	Remediation string `json:"remediation"`
}

// A Waiver lifts a rule, on some nodes or on all.
type Waiver struct {
	values.Source
	Rule   string   `json:"rule"`
	Nodes  []string `json:"nodes"`
	Reason string   `json:"reason"`
}

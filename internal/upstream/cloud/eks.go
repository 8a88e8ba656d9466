package cloud

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
)

var eks = Provider{
	Name:    "EKS",
	Flag:    "eks-gpu-pools",
	Help:    "a `FILE` with the output of aws eks describe-nodegroup",
	Command: "aws eks describe-nodegroup --cluster-name CLUSTER --nodegroup-name GROUP --output json (once for each GPU node group, appended)",
	Keys:    []string{KeyPoolCount, KeyPools, KeyPoolSizes, keyHiddenTypes, keyDriver},
	parse:   parseEKS,
	groups:  eksGroups,
	Scales:  site.AWSManaged,
	resolve: resolveEKS,

	PoolLabels:      []string{labelEKSGroup, "alpha.eksctl.io/nodegroup-name"},
	KubeletMark:     "-eks-",
	AddsTolerations: true,

	Profiles:     []string{"eks=ami-driver", "eks=bottlerocket", "eks=operator-driver"},
	detect:       detectEKS,
	detectLabels: []string{labelEKSCompute},
}

const (
	labelEKSCompute = "eks.amazonaws.com/compute-type"
	labelEKSGroup   = "eks.amazonaws.com/nodegroup"
	// keyHiddenTypes lists, as name=mode, the groups whose instance types are in a launch template.
	keyHiddenTypes = "launch-template-pools"
)

func detectEKS(_ *site.Site, labels map[string]string) Platform {
	if labels[labelEKSCompute] == "auto" {
		return Platform{Plugin: "EKS Auto Mode runs a device plugin on the host"}
	}
	return Platform{}
}

type eksGroup struct {
	Name          string            `json:"nodegroupName"`
	AMIType       string            `json:"amiType"`
	InstanceTypes []string          `json:"instanceTypes"`
	Labels        map[string]string `json:"labels"`
	Taints        apiTaints         `json:"taints"`
	Tags          map[string]string `json:"tags"`
	Scaling       struct {
		Min *int `json:"minSize"`
		Max *int `json:"maxSize"`
	} `json:"scalingConfig"`
	// A launch template may have any user data.
	LaunchTemplate *struct{} `json:"launchTemplate"`
}

// An eksOutput is one output of describe-nodegroup: a node group under the key "nodegroup",
// or bare as "--query nodegroup" prints it.
type eksOutput struct {
	eksGroup
	Wrapped *eksGroup `json:"nodegroup"`
}

func parseEKS(content []byte) (snapshot.Data, error) {
	outputs, err := decodeEKS(content)
	if err != nil {
		return nil, err
	}
	groups := map[string]*eksGroup{}
	for _, o := range outputs {
		g := cmp.Or(o.Wrapped, &o.eksGroup)
		if g.Name == "" {
			return nil, errors.New("expected node groups, each with a nodegroupName")
		}
		groups[g.Name] = g // Outputs are appended, so a group may be there twice.
	}
	modes := byPool{}
	sizes := byPool{}
	hidden := byPool{}
	for _, g := range groups {
		if len(g.InstanceTypes) == 0 {
			hidden[g.Name] = g.driverMode()
		}
		if g.mayHaveGPUs() {
			modes[g.Name] = g.driverMode()
			sizes.setSize(g.Name, mostGPUs(g.InstanceTypes, isAWSGPUInstance, gpusOfAWSInstance)*devicesPerGPU("", g.Labels))
		}
	}
	d := poolData(keyDriver, modes, sizes)
	hidden.writeTo(d, keyHiddenTypes)
	return d, nil
}

func eksGroups(content []byte) []NodeGroup {
	outputs, _ := decodeEKS(content)
	var groups []NodeGroup
	for _, o := range outputs {
		e := cmp.Or(o.Wrapped, &o.eksGroup)
		g := NodeGroup{
			Name: e.Name, InstanceTypes: e.InstanceTypes, Labels: e.Labels, Taints: e.Taints.taints(), Tags: e.Tags,
			Min: e.Scaling.Min, Max: e.Scaling.Max, Customized: e.LaunchTemplate != nil,
		}
		if mode := e.driverMode(); mode != "Unknown" {
			family, _, _ := strings.Cut(e.AMIType, "_")
			g.Image = strings.ToLower(family)
			g.HostPlugin = site.TruthOf(mode == "Bottlerocket")
		}
		groups = slices.DeleteFunc(groups, func(earlier NodeGroup) bool { return earlier.Name == g.Name })
		groups = append(groups, g)
	}
	return groups
}

// resolveEKS lets a group's nodes say whether it has GPUs, where a launch template hides its instance types.
func resolveEKS(d snapshot.Data, c cluster) {
	hidden := readByPool(d, keyHiddenTypes)
	if len(hidden) == 0 {
		return
	}
	hasGPUs := map[string]bool{}
	for _, n := range c.nodes {
		group := n.Labels[labelEKSGroup]
		instanceType := n.Labels[corev1.LabelInstanceTypeStable]
		if n.HasGPU() || isAWSGPUInstance(instanceType) {
			hasGPUs[group] = true
		} else if instanceType != "" && !hasGPUs[group] {
			hasGPUs[group] = false
		}
	}
	modes := readByPool(d, KeyPools)
	for group, mode := range hidden {
		if has, known := hasGPUs[group]; has {
			modes[group] = mode
		} else if known {
			delete(modes, group)
		}
	}
	writeModes(d, keyDriver, modes)
}

// decodeEKS reads a sequence of JSON values, each of which is one output or an array of outputs.
func decodeEKS(content []byte) ([]eksOutput, error) {
	var outputs []eksOutput
	decoder := json.NewDecoder(bytes.NewReader(content))
	for {
		var raw json.RawMessage
		err := decoder.Decode(&raw)
		switch {
		case errors.Is(err, io.EOF):
			return outputs, nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			return nil, errors.New("invalid JSON: unexpected end of JSON input")
		case err != nil:
			return nil, err
		}
		var more []eksOutput
		if err := json.Unmarshal(asArray(raw), &more); err != nil {
			return nil, err
		}
		if more == nil {
			return nil, errors.New("expected node groups, and found null")
		}
		outputs = append(outputs, more...)
	}
}

var awsGPUInstance = regexp.MustCompile(`^(p|g|gr)\d`)

// mayHaveGPUs reports whether the group may have NVIDIA GPUs. If a launch template hides the instance
// types, the AMI type decides until the group has nodes. A custom AMI then counts, since otherwise a GPU pool could go unchecked.
func (g eksGroup) mayHaveGPUs() bool {
	if len(g.InstanceTypes) == 0 {
		return g.driverMode() != "NotInstalled"
	}
	return slices.ContainsFunc(g.InstanceTypes, isAWSGPUInstance)
}

func isAWSGPUInstance(t string) bool {
	return awsGPUInstance.MatchString(t) && !strings.HasPrefix(t, "g4ad.") // G4ad has AMD GPUs.
}

func (g eksGroup) driverMode() string {
	nvidia := strings.Contains(g.AMIType, "_NVIDIA") || g.AMIType == "AL2_x86_64_GPU"
	switch {
	case g.AMIType == "CUSTOM" || g.AMIType == "":
		return "Unknown"
	case !nvidia:
		return "NotInstalled"
	case strings.HasPrefix(g.AMIType, "BOTTLEROCKET_"):
		return "Bottlerocket"
	}
	return "Installed"
}

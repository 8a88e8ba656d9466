package adopt_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"
)

// An object is a Kubernetes object, or any part of one.
type object = map[string]any

// A cluster is an invented, working cluster. What its nodes advertise is worked
// out here, independently of the product's prediction.
type cluster struct {
	strategy, pluginDefault       string
	hostDriver, hostToolkit       bool
	customMIG, mps, draOnly       bool
	draTakesName, tolerateAnyKind bool
	nodes                         []node
}

type node struct {
	name, nodeGroup, taint string
	model                  model
	gpus                   int
	dra                    bool
	// migConfig and config are its labels, or empty.
	migConfig, config string
}

type model struct {
	product, small, half string
}

var models = []model{
	{product: "NVIDIA L4"},
	{product: "Tesla T4"},
	{"NVIDIA A100-SXM4-40GB", "1g.5gb", "3g.20gb"},
	{"NVIDIA H100 80GB HBM3", "1g.10gb", "3g.40gb"},
}

// sharingConfigs are the plugin's configs: the block, the replicas, and whether it renames.
var sharingConfigs = map[string]struct {
	block    string
	replicas int
	rename   bool
}{
	"plain": {}, "quarters": {"timeSlicing", 4, false}, "renamed": {"timeSlicing", 2, true}, "mps": {"mps", 3, false},
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func generate(seed uint64) *cluster {
	r := rand.New(rand.NewPCG(seed, 0))
	flip := func() bool { return r.IntN(2) == 0 }
	c := &cluster{
		strategy: pick(r, "single", "mixed"), hostDriver: flip(), hostToolkit: flip(), customMIG: flip(),
		mps: r.IntN(4) == 0, draOnly: r.IntN(8) == 0, draTakesName: flip(), tolerateAnyKind: flip(),
	}
	configs := []string{"", "", "plain", "quarters", "renamed"}
	if c.mps {
		configs = append(configs, "mps", "mps")
	}
	c.pluginDefault = pick(r, configs...)
	for kind := range 1 + r.IntN(4) {
		n := node{model: pick(r, models...), gpus: pick(r, 1, 2, 8), dra: c.draOnly || r.IntN(5) == 0, taint: pick(r, "", "", "ml", "lab")}
		n.nodeGroup = pick(r, "", "", "karpenter.sh/nodepool", "eks.amazonaws.com/nodegroup")
		if n.nodeGroup != "" {
			n.nodeGroup += "=made-" + strconv.Itoa(pick(r, kind, 0))
		}
		if !n.dra {
			n.config = pick(r, configs...)
		}
		if n.model.small != "" {
			n.migConfig = pick(r, c.migConfigsFor(n)...)
		}
		for i := range 1 + r.IntN(2) {
			n.name = fmt.Sprintf("n%d-%d", kind, i)
			c.nodes = append(c.nodes, n)
		}
	}
	return c
}

func (c *cluster) migConfigsFor(n node) []string {
	migConfigs := []string{"all-disabled"}
	switch uniform := !n.dra && c.strategy == "single"; {
	case !n.dra && c.mps && (c.strategy == "mixed" || cmp.Or(n.config, c.pluginDefault) == "mps"):
	case !c.customMIG:
		migConfigs = append(migConfigs, "all-"+n.model.small, "all-"+n.model.half)
	case uniform || n.gpus != 2 || !n.dra && sharingConfigs[cmp.Or(n.config, c.pluginDefault)].block != "":
		migConfigs = append(migConfigs, "small-"+n.model.small)
	default:
		migConfigs = append(migConfigs, "small-"+n.model.small, "first-"+n.model.half, "first-"+n.model.half)
	}
	return migConfigs
}

// devices counts the node's devices by profile.
func (n node) devices() map[string]int {
	switch n.migConfig {
	case "", "all-disabled":
		return map[string]int{"": n.gpus}
	case "all-" + n.model.half:
		return map[string]int{n.model.half: 2 * n.gpus}
	case "first-" + n.model.half:
		return map[string]int{n.model.half: 2, "": 1}
	}
	return map[string]int{n.model.small: 7 * n.gpus}
}

// resources returns what a pod can ask of the node.
func (c *cluster) resources(n node) map[string]int {
	resources, sharing := map[string]int{}, sharingConfigs[cmp.Or(n.config, c.pluginDefault)]
	for profile, count := range n.devices() {
		name := "nvidia.com/gpu"
		if profile != "" && c.strategy == "mixed" {
			name = "nvidia.com/mig-" + profile
		}
		switch {
		case n.dra && (profile != "" || !c.draTakesName):
			continue
		case !n.dra && sharing.block != "" && name == "nvidia.com/gpu":
			if count *= sharing.replicas; sharing.rename {
				name += ".shared"
			}
		}
		resources[name] = count
	}
	return resources
}

func (c *cluster) dump() []byte {
	items := []object{c.policy(), daemonSet("gpu-stack-node-feature-discovery-worker", object{"tolerations": c.tolerations()}), c.pluginConfigs()}
	if c.customMIG {
		items = append(items, migConfig())
	}
	for _, n := range c.nodes {
		items = append(items, c.nodeObject(n))
		if n.dra {
			items = append(items, n.resourceSlice())
		}
	}
	if slices.ContainsFunc(c.nodes, func(n node) bool { return n.dra }) {
		items = append(items, c.draObjects()...)
	}
	return []byte(toYAML(object{"apiVersion": "v1", "kind": "List", "items": items}))
}

func toYAML(o object) string {
	text, err := yaml.Marshal(o)
	if err != nil {
		panic(err)
	}
	return string(text)
}

func (c *cluster) tolerations() []object {
	if c.tolerateAnyKind {
		return []object{{"operator": "Exists"}}
	}
	return []object{{"key": "example.com/team", "value": "ml", "effect": "NoSchedule"}, {"key": "example.com/team", "value": "lab", "effect": "NoSchedule"}}
}

func (c *cluster) policy() object {
	plugin := object{"enabled": !c.draOnly, "config": object{"name": "sharing", "default": c.pluginDefault}}
	if c.mps && c.strategy == "mixed" {
		plugin["env"] = []object{{"name": "MIG_STRATEGY", "value": "none"}}
	}
	manager := object{"default": "all-disabled"}
	if c.customMIG {
		manager["name"] = "custom-mig"
	}
	return object{
		"apiVersion": "nvidia.com/v1", "kind": "ClusterPolicy",
		"metadata": object{
			"name": "cluster-policy", "labels": object{"helm.sh/chart": "gpu-operator-v25.10.1"},
			"annotations": object{"meta.helm.sh/release-name": "gpu-stack", "meta.helm.sh/release-namespace": "nvidia"},
		},
		"spec": object{
			"driver": object{"enabled": !c.hostDriver}, "toolkit": object{"enabled": !c.hostToolkit}, "mig": object{"strategy": c.strategy},
			"daemonsets": object{"tolerations": c.tolerations()}, "devicePlugin": plugin, "migManager": object{"config": manager},
		},
	}
}

func daemonSet(name string, pod object) object {
	return object{"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": object{"name": name, "namespace": "nvidia"}, "spec": object{"template": object{"spec": pod}}}
}

func configMap(name string, data object) object {
	return object{"apiVersion": "v1", "kind": "ConfigMap", "metadata": object{"name": name, "namespace": "nvidia"}, "data": data}
}

func (c *cluster) pluginConfigs() object {
	data := object{}
	for key, s := range sharingConfigs {
		config := object{"version": "v1"}
		if s.block != "" {
			config["sharing"] = object{s.block: object{"renameByDefault": s.rename, "resources": []object{{"name": "nvidia.com/gpu", "replicas": s.replicas}}}}
		}
		if key != "mps" || c.mps {
			data[key] = toYAML(config)
		}
	}
	return configMap("sharing", data)
}

func migConfig() object {
	migConfigs := object{"all-disabled": []object{{"devices": "all", "mig-enabled": false}}}
	for _, c := range models[2:] {
		migConfigs["small-"+c.small] = []object{{"devices": "all", "mig-enabled": true, "mig-devices": object{c.small: 7}}}
		migConfigs["first-"+c.half] = []object{{"devices": []int{0}, "mig-enabled": true, "mig-devices": object{c.half: 2}}, {"devices": []int{1}, "mig-enabled": false}}
	}
	return configMap("custom-mig", object{"config.yaml": toYAML(object{"version": "v1", "mig-configs": migConfigs})})
}

func (c *cluster) draObjects() []object {
	root := "/run/nvidia/driver"
	if c.hostDriver {
		root = "/"
	}
	pod := object{"tolerations": c.tolerations(), "containers": []object{{
		"name": "gpus", "image": "registry.example/dra-driver-nvidia-gpu:v0.4.0", "env": []object{{"name": "NVIDIA_DRIVER_ROOT", "value": root}},
	}}}
	if !c.draOnly {
		pod["nodeSelector"] = object{"example.com/dra": "true"}
	}
	class := object{"selectors": []object{{"cel": object{"expression": "device.attributes['gpu.nvidia.com'].type == 'gpu'"}}}}
	if c.draTakesName {
		class["extendedResourceName"] = "nvidia.com/gpu"
	}
	return []object{
		daemonSet("dra-driver-nvidia-gpu-kubelet-plugin", pod),
		{"apiVersion": "resource.k8s.io/v1", "kind": "DeviceClass", "metadata": object{"name": "gpu.nvidia.com"}, "spec": class},
	}
}

func (c *cluster) nodeObject(n node) object {
	labels := map[string]string{
		"nvidia.com/gpu.present": "true", "nvidia.com/gpu.count": strconv.Itoa(n.gpus), "nvidia.com/gpu.product": strings.ReplaceAll(n.model.product, " ", "-"),
		"nvidia.com/gpu.deploy.device-plugin": strconv.FormatBool(!n.dra || c.draOnly),
		"nvidia.com/mig.config":               n.migConfig, "nvidia.com/device-plugin.config": n.config,
	}
	for profile, count := range n.devices() {
		switch {
		case profile == "":
		case c.strategy == "single" && len(n.devices()) == 1:
			labels["nvidia.com/gpu.product"], labels["nvidia.com/gpu.count"] = labels["nvidia.com/gpu.product"]+"-MIG-"+profile, strconv.Itoa(count)
		default:
			labels["nvidia.com/mig-"+profile+".count"] = strconv.Itoa(count)
		}
	}
	if key, value, inGroup := strings.Cut(n.nodeGroup, "="); inGroup {
		labels[key] = value
	}
	if n.migConfig != "" {
		labels["nvidia.com/mig.config.state"] = "success"
	}
	allocatable, spec := object{"cpu": "8"}, object{}
	if n.dra {
		labels["example.com/dra"] = "true"
	} else {
		for name, count := range c.resources(n) {
			allocatable[name] = count
		}
	}
	if n.taint != "" {
		spec["taints"] = []object{{"key": "example.com/team", "value": n.taint, "effect": "NoSchedule"}}
	}
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
	return object{"apiVersion": "v1", "kind": "Node", "metadata": object{"name": n.name, "labels": labels}, "spec": spec, "status": object{"allocatable": allocatable}}
}

func (n node) resourceSlice() object {
	var devices []object
	for _, profile := range slices.Sorted(maps.Keys(n.devices())) {
		for i := range n.devices()[profile] {
			attributes := object{"type": object{"string": "gpu"}, "productName": object{"string": n.model.product}}
			if profile != "" {
				attributes["type"], attributes["profile"] = object{"string": "mig"}, object{"string": profile}
				attributes["parentUUID"] = object{"string": strconv.Itoa(i % (n.gpus - n.devices()[""]))}
			}
			devices = append(devices, object{"name": "gpu-" + strconv.Itoa(len(devices)), "attributes": attributes})
		}
	}
	return object{
		"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": object{"name": n.name},
		"spec": object{"driver": "gpu.nvidia.com", "nodeName": n.name, "pool": object{"name": n.name}, "devices": devices},
	}
}

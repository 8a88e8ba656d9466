package instances

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/gpu"
)

// An object is JSON, as the API server sends it.
type object = map[string]any

func asJSON(v any) []byte {
	text, _ := json.Marshal(v) // Maps, lists, strings and numbers always encode.
	return text
}

type dump struct {
	Instance
	dra  bool
	w    *bufio.Writer
	pods int
}

func (in Instance) writeDump(path string, dra bool) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	d := &dump{Instance: in, dra: dra, w: bufio.NewWriter(file)}
	_, _ = d.w.WriteString(`{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "ml"}}`)
	d.stack()
	for _, n := range in.Nodes {
		d.node(n)
	}
	for _, class := range slices.Sorted(maps.Keys(in.Pending)) {
		for range in.Pending[class] {
			d.pod(class, "", "", false)
		}
	}
	_, _ = d.w.WriteString("]}\n") // Flush returns any error of a write.
	return errors.Join(d.w.Flush(), file.Close())
}

func (d *dump) add(apiVersion, kind string, metadata, rest object) {
	o := object{"apiVersion": apiVersion, "kind": kind, "metadata": metadata}
	maps.Copy(o, rest)
	_, _ = fmt.Fprintf(d.w, ",\n%s", asJSON(o))
}

func (d *dump) stack() {
	configs := object{}
	for name, gpus := range d.Layouts {
		var entries []object
		for i, g := range gpus {
			entries = append(entries, object{"devices": []int{i}, "mig-enabled": len(g) > 0, "mig-devices": g})
		}
		configs[strings.ReplaceAll(name, "/", "-")] = entries
	}
	d.add("v1", "ConfigMap", object{"name": "layouts", "namespace": "gpu-operator"},
		object{"data": object{"config.yaml": string(asJSON(object{"version": "v1", "mig-configs": configs}))}})
	d.add("nvidia.com/v1", "ClusterPolicy", object{"name": "cluster-policy", "labels": object{"helm.sh/chart": "gpu-operator-v26.7.0"}}, object{"spec": object{
		"driver": object{"enabled": false}, "toolkit": object{"enabled": false}, "devicePlugin": object{"enabled": true},
		"mig": object{"strategy": "mixed"}, "migManager": object{"enabled": true, "config": object{"name": "layouts", "default": ""}},
	}})
	if !d.dra {
		return
	}
	d.add("apps/v1", "DaemonSet", object{"name": "nvidia-dra-driver-gpu-kubelet-plugin", "namespace": "nvidia-dra-driver-gpu"}, object{"spec": object{"template": object{"spec": object{
		"nodeSelector": object{"gpufleet.dev/dra": "true"},
		"containers":   []object{{"name": "gpus", "image": "registry.k8s.io/dra-driver-nvidia/dra-driver-nvidia-gpu:v0.4.1", "command": []string{"gpu-kubelet-plugin"}}},
	}}}})
	for _, class := range slices.Sorted(maps.Keys(d.Classes)) {
		d.add("resource.k8s.io/v1", "ResourceClaimTemplate", object{"name": class, "namespace": "ml"}, object{"spec": object{"spec": claimFor(class)}})
	}
}

func claimFor(class string) object {
	return object{"devices": object{"requests": []object{{"name": "gpu", "exactly": object{"deviceClassName": class}}}}}
}

func (d *dump) node(n Node) {
	product := gpu.ByID(n.Model).Products[0]
	gpus := d.Layouts[n.Layout]
	labels := map[string]string{
		"kubernetes.io/hostname": n.Name, "feature.node.kubernetes.io/pci-10de.present": "true", "nvidia.com/gpu.present": "true",
		"nvidia.com/gpu.product": product.Label(), "nvidia.com/gpu.count": strconv.Itoa(len(gpus)), "nvidia.com/mig.capable": "true",
		"nvidia.com/mig.config": strings.ReplaceAll(n.Layout, "/", "-"), "nvidia.com/mig.config.state": "success", "nvidia.com/mig.strategy": "mixed",
		"nvidia.com/gpu.deploy.device-plugin": strconv.FormatBool(!d.dra), "nvidia.com/gpu.deploy.mig-manager": "true",
	}
	names := map[string][]string{}
	var devices []object
	for i, g := range gpus {
		for class, count := range d.Devices(n.Model, g) {
			for k := range count {
				name := fmt.Sprintf("gpu-%d-%s-%d", i, strings.ReplaceAll(class, ".", ""), k)
				attributes := object{"type": object{"string": "gpu"}, "productName": object{"string": product.Name}}
				if profile := d.Classes[class].MIG; profile != "" {
					attributes["type"] = object{"string": "mig"}
					attributes["profile"] = object{"string": profile}
				}
				names[class] = append(names[class], name)
				devices = append(devices, object{"name": name, "attributes": attributes})
			}
		}
	}
	allocatable := map[string]string{"cpu": "192", "memory": "2Ti", "pods": "110"}
	for class, all := range names {
		if d.Classes[class].MIG != "" {
			labels[d.resource(class, false)+".count"] = strconv.Itoa(len(all))
		}
		if !d.dra {
			allocatable[d.resource(class, false)] = strconv.Itoa(len(all))
		}
	}
	if d.dra {
		labels["gpufleet.dev/dra"] = "true"
		slices.SortFunc(devices, func(a, b object) int { return strings.Compare(fmt.Sprint(a["name"]), fmt.Sprint(b["name"])) })
		d.add("resource.k8s.io/v1", "ResourceSlice", object{"name": n.Name + "-gpu"}, object{"spec": object{
			"driver": "gpu.nvidia.com", "nodeName": n.Name, "pool": object{"name": n.Name, "generation": 1, "resourceSliceCount": 1}, "devices": devices,
		}})
	}
	d.add("v1", "Node", object{"name": n.Name, "labels": labels},
		object{"status": object{"allocatable": allocatable, "capacity": allocatable, "conditions": []object{{"type": "Ready", "status": "True"}}}})
	protected := n.Protected
	for _, class := range slices.Sorted(maps.Keys(n.Running)) {
		for _, device := range names[class][:n.Running[class]] {
			d.pod(class, n.Name, device, protected > 0)
			protected--
		}
	}
}

// pod adds a pod, which is pending if it has no node.
func (d *dump) pod(class, node, device string, protected bool) {
	d.pods++
	name := fmt.Sprintf("work-%05d", d.pods)
	metadata := object{
		"name": name, "namespace": "ml", "uid": name,
		"ownerReferences": []object{{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": class, "uid": class, "controller": true}},
	}
	if protected {
		metadata["annotations"] = object{"gpufleet.dev/do-not-evict": "true"}
	}
	resources := object{"requests": object{"cpu": "1", "memory": "8Gi"}}
	spec := object{"nodeName": node, "containers": []object{{"name": "main", "image": "example.org/work:1", "resources": resources}}}
	if c := d.Classes[class]; !d.dra && len(c.Models) < len(d.modelsWith(c.MIG)) {
		spec["nodeSelector"] = object{"nvidia.com/gpu.product": gpu.ByID(c.Models[0]).Products[0].Label()}
	}
	status := object{"phase": "Pending"}
	if node != "" {
		status["phase"] = "Running"
	}
	if d.dra && d.pods%2 == 0 {
		spec["resourceClaims"] = []object{{"name": "gpu", "resourceClaimTemplateName": class}}
		resources["claims"] = []object{{"name": "gpu"}}
		status["resourceClaimStatuses"] = []object{{"name": "gpu", "resourceClaimName": name}}
	} else {
		resources["limits"] = object{d.resource(class, d.dra): "1"}
	}
	if d.dra && d.pods%2 == 1 && node != "" {
		status["extendedResourceClaimStatus"] = object{"resourceClaimName": name}
	}
	if d.dra && (d.pods%2 == 0 || node != "") {
		claim := object{"spec": claimFor(class)}
		if node != "" {
			result := object{"request": "gpu", "driver": "gpu.nvidia.com", "pool": node, "device": device}
			claim["status"] = object{"allocation": object{"devices": object{"results": []object{result}}}}
		}
		d.add("resource.k8s.io/v1", "ResourceClaim", object{"name": name, "namespace": "ml"}, claim)
	}
	d.add("v1", "Pod", metadata, object{"spec": spec, "status": status})
}

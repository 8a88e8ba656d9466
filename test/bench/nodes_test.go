//go:build unix

package bench

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	fleetSize     = 5000
	labelsPerNode = 100
	imagesPerNode = 20
	featurePrefix = "feature.node.kubernetes.io/"
)

// A pool is a type of machine, and how its GPUs are offered.
type pool struct {
	name, product, family string
	cpus, memoryGiB       int64
	gpus, gpuMiB          int
	// If profile is set, each GPU is partitioned into migDevices devices of that profile.
	profile    string
	migDevices int
}

var pools = []pool{
	{"train", "NVIDIA-H100-80GB-HBM3", "hopper", 192, 2048, 8, 81559, "", 0},
	{"sliced", "NVIDIA-A100-SXM4-80GB", "ampere", 96, 1152, 8, 81920, "1g.10gb", 7},
	{"serve", "NVIDIA-L40S", "ada-lovelace", 48, 384, 4, 46068, "", 0},
	{"video", "NVIDIA-L4", "ada-lovelace", 16, 64, 1, 23034, "", 0},
	{name: "general", cpus: 64, memoryGiB: 256},
}

// A generator makes one node. Its random numbers are seeded with the node's number.
type generator struct {
	*rand.Rand
	pool
	ip, host, zone string
	created        time.Time
}

// newNode returns the i'th node of the generated cluster. No two share a name, an
// address, an id, a time or a list of images, and they are partway through an upgrade.
func newNode(i int) *corev1.Node {
	g := generator{Rand: rand.New(rand.NewPCG(1, uint64(i))), pool: pools[i%len(pools)], ip: fmt.Sprintf("10.%d.%d.%d", 16+i%3, i/250, 4+i%250)}
	g.host, g.zone = g.name+"-"+strings.ReplaceAll(g.ip, ".", "-")+".dc1.example.org", fmt.Sprintf("dc1-%c", 'a'+i%3)
	g.created = time.Date(2026, 1, 1, 0, 0, g.IntN(200*24*3600), 0, time.UTC)
	n := &corev1.Node{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"},
		ObjectMeta: metav1.ObjectMeta{
			Name: g.host, UID: types.UID(g.uuid()), ResourceVersion: fmt.Sprint(4e8 + g.IntN(1e7)), CreationTimestamp: metav1.NewTime(g.created), Labels: g.labels(),
		},
		Spec:   corev1.NodeSpec{ProviderID: "metal://" + g.zone + "/" + g.uuid(), PodCIDR: fmt.Sprintf("100.%d.%d.0/24", 64+i/256, i%256)},
		Status: g.status(),
	}
	n.Annotations, n.Spec.PodCIDRs = annotations(n.Labels), []string{n.Spec.PodCIDR}
	if g.gpus > 0 {
		n.Spec.Taints = []corev1.Taint{{Key: "nvidia.com/gpu", Value: "present", Effect: corev1.TaintEffectNoSchedule}}
	}
	return n
}

func (g generator) uuid() string {
	return fmt.Sprintf("%08x-%04x-4%03x-a%03x-%012x", g.Uint32(), g.IntN(1<<16), g.IntN(1<<12), g.IntN(1<<12), g.Int64N(1<<48))
}

func (g generator) labels() map[string]string {
	labels := map[string]string{
		corev1.LabelHostname: g.host, corev1.LabelArchStable: "amd64", corev1.LabelOSStable: "linux",
		corev1.LabelTopologyRegion: "dc1", corev1.LabelTopologyZone: g.zone, corev1.LabelInstanceTypeStable: g.name + ".metal",
		"example.org/pool": g.name, "example.org/rack": fmt.Sprint("r", g.IntN(400)), "example.org/serial": fmt.Sprintf("S%09X", g.Int64N(1<<36)),
		featurePrefix + "system-os_release.ID": "ubuntu", featurePrefix + "system-os_release.VERSION_ID": "24.04",
	}
	if g.gpus > 0 {
		g.addGPULabels(labels)
	}
	for i := 0; len(labels) < labelsPerNode; i++ {
		sets := []string{"AVX512", "AMX", "SSE", "SEV", "IBS", "XSAVE", "VMX", "SHA", "FMA", "BMI"}
		labels[fmt.Sprint(featurePrefix, "cpu-cpuid.", sets[i%len(sets)], "_", i/len(sets))] = "true"
	}
	return labels
}

func (g generator) addGPULabels(labels map[string]string) {
	labels[featurePrefix+"pci-10de.present"] = "true"
	set := func(name string, value any) { labels["nvidia.com/"+name] = fmt.Sprint(value) }
	for _, operand := range strings.Fields("container-toolkit dcgm dcgm-exporter device-plugin driver gpu-feature-discovery node-status-exporter operator-validator") {
		set("gpu.deploy."+operand, true)
	}
	mig := g.gpuMiB > 80000
	for name, value := range map[string]any{
		"gpu.present": true, "gpu.product": g.product, "gpu.family": g.family, "gpu.count": g.gpus, "gpu.memory": g.gpuMiB,
		"gpu.machine": g.name + ".metal", "gpu.replicas": 1, "gpu.sharing-strategy": "none", "mps.capable": false,
		"mig.capable": mig, "mig.strategy": "mixed", "gfd.timestamp": g.created.Unix() + 300,
		"cuda.driver-version.full": []string{"580.82.07", "580.95.05"}[g.IntN(2)], "cuda.runtime-version.full": "13.0",
	} {
		set(name, value)
	}
	if mig {
		set("gpu.deploy.mig-manager", true)
		set("mig.config", "all-disabled")
		set("mig.config.state", "success")
	}
	if g.profile != "" {
		set("mig.config", "all-"+g.profile)
		set("mig-"+g.profile+".count", g.gpus*g.migDevices)
		set("mig-"+g.profile+".product", g.product+"-MIG-"+g.profile)
	}
}

func annotations(labels map[string]string) map[string]string {
	var features []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if name, is := strings.CutPrefix(key, featurePrefix); is {
			features = append(features, name)
		}
	}
	return map[string]string{
		"nfd.node.kubernetes.io/feature-labels":                  strings.Join(features, ","),
		"csi.volume.kubernetes.io/nodeid":                        fmt.Sprintf(`{"block.csi.example.org":%q}`, labels[corev1.LabelHostname]),
		"node.alpha.kubernetes.io/ttl":                           "300",
		"volumes.kubernetes.io/controller-managed-attach-detach": "true",
	}
}

func (g generator) status() corev1.NodeStatus {
	kubelet := []string{"v1.36.2", "v1.36.3"}[g.IntN(2)]
	s := corev1.NodeStatus{
		Capacity: corev1.ResourceList{
			"cpu": *resource.NewQuantity(g.cpus, resource.DecimalSI), "pods": resource.MustParse("110"), "hugepages-2Mi": resource.MustParse("0"),
			// Firmware keeps a different amount on each machine.
			"memory":            *resource.NewQuantity(g.memoryGiB<<30-g.Int64N(1<<16)<<12, resource.BinarySI),
			"ephemeral-storage": resource.MustParse("1844284980Ki"),
		},
		Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: g.ip}, {Type: corev1.NodeHostName, Address: g.host}},
		DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: 10250}},
		NodeInfo: corev1.NodeSystemInfo{
			MachineID: strings.ReplaceAll(g.uuid(), "-", ""), SystemUUID: g.uuid(), BootID: g.uuid(),
			KernelVersion: fmt.Sprintf("6.8.0-%d-generic", 83+g.IntN(3)), OSImage: "Ubuntu 24.04.3 LTS", OperatingSystem: "linux", Architecture: "amd64",
			ContainerRuntimeVersion: "containerd://2.2.1", KubeletVersion: kubelet,
		},
		Conditions: g.conditions(),
		Images:     g.images(),
	}
	if g.profile != "" {
		s.Capacity[corev1.ResourceName("nvidia.com/mig-"+g.profile)] = *resource.NewQuantity(int64(g.gpus*g.migDevices), resource.DecimalSI)
	} else if g.gpus > 0 {
		s.Capacity["nvidia.com/gpu"] = *resource.NewQuantity(int64(g.gpus), resource.DecimalSI)
	}
	s.Allocatable = s.Capacity.DeepCopy()
	s.Allocatable["cpu"] = *resource.NewMilliQuantity(g.cpus*1000-250, resource.DecimalSI)
	s.Allocatable["memory"] = *resource.NewQuantity(s.Capacity.Memory().Value()-4<<30, resource.BinarySI)
	return s
}

func (g generator) conditions() []corev1.NodeCondition {
	conditions := []corev1.NodeCondition{
		{Type: corev1.NodeMemoryPressure, Status: "False", Reason: "KubeletHasSufficientMemory", Message: "kubelet has sufficient memory available"},
		{Type: corev1.NodeDiskPressure, Status: "False", Reason: "KubeletHasNoDiskPressure", Message: "kubelet has no disk pressure"},
		{Type: corev1.NodePIDPressure, Status: "False", Reason: "KubeletHasSufficientPID", Message: "kubelet has sufficient PID available"},
		{Type: corev1.NodeReady, Status: "True", Reason: "KubeletReady", Message: "kubelet is posting ready status"},
	}
	heard := metav1.Date(2026, 9, 1, 12, 0, g.IntN(300), 0, time.UTC)
	for i := range conditions {
		conditions[i].LastHeartbeatTime, conditions[i].LastTransitionTime = heard, metav1.NewTime(g.created.Add(time.Duration(g.IntN(90))*time.Second))
	}
	return conditions
}

// images picks at random from the 400 images that the cluster's teams run.
func (g generator) images() []corev1.ContainerImage {
	var images []corev1.ContainerImage
	for _, id := range g.Perm(400)[:imagesPerNode] {
		image := rand.New(rand.NewPCG(2, uint64(id)))
		name := fmt.Sprintf("cr.example.org/ml/model-%d", id)
		names := []string{fmt.Sprintf("%s@sha256:%016x%016x%016x%016x", name, image.Uint64(), image.Uint64(), image.Uint64(), image.Uint64())}
		if id%2 == 0 { // The others were pulled by digest.
			names = append(names, fmt.Sprintf("%s:v%d.%d.%d", name, image.IntN(4), image.IntN(30), image.IntN(10)))
		}
		images = append(images, corev1.ContainerImage{Names: names, SizeBytes: image.Int64N(2e10)})
	}
	return images
}

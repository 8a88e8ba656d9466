package distribution

import "gpufleet.dev/gpufleet/internal/upstream/cloud"

// Where containerd and the kubelet are, unless a distribution moves them.
const (
	StockSocket      = "/run/containerd/containerd.sock"
	StockConfig      = "/etc/containerd/config.toml"
	StockKubeletRoot = "/var/lib/kubelet"
)

const k3sSocket = "/run/k3s/containerd/containerd.sock"

// table has the distributions of Kubernetes, then the operating systems, then the managed services.
var table = []*Distribution{{
	// k3s-io/k3s#8700, #9702 and #3290. It finds the toolkit's runtime by itself, so its config need not be named.
	Name: "K3s", kubeletMark: "+k3s",
	Socket: k3sSocket, RuntimeMark: "k3s", HidesContainerd: true,
	DefaultsToRunc: true, argsAnnotation: "k3s.io/node-args", ShipsRuntimeClass: true,
}, {
	// rancher/rke2-docs, gpu_operators.md; the GPU Operator's release notes of v24.9.0 and v25.3.2.
	Name: RKE2, kubeletMark: "+rke2",
	Socket: k3sSocket, RuntimeMark: "k3s", HidesContainerd: true,
	DefaultsToRunc: true, argsAnnotation: "rke2.io/node-args", ShipsRuntimeClass: true,
}, {
	// k0sproject/k0s, docs/runtime.md and docs/directories.md. Its guides differ on the config, and none has the stock one.
	Name: "k0s", kubeletMark: "+k0s",
	Socket: "/run/k0s/containerd.sock", Config: "/etc/k0s/containerd.d/nvidia.toml", KubeletRoot: "/var/lib/k0s/kubelet",
	MayUseStockPaths: true, HidesContainerd: true,
	ConfigSource: ConfigSource{OnlyWithoutDropIn: true, Harm: "may be another containerd than that of k0s"},
}, {
	// The GPU Operator's getting-started.rst and release notes of v24.9.1; NVIDIA/gpu-operator#1367. The stock kubelet root links to its own.
	Name: "MicroK8s", label: "microk8s.io/cluster",
	Socket: "/var/snap/microk8s/common/run/containerd.sock", Config: "/var/snap/microk8s/current/args/containerd-template.toml",
	HidesContainerd: true,
	ConfigSource:    ConfigSource{Value: "file=/var/snap/microk8s/current/args/containerd.toml", Harm: "may be another containerd than that of MicroK8s"},
}, {
	// The GPU Operator's controllers/object_controls.go, transformOpenShiftDriverToolkitContainer.
	Name: "OpenShift", osID: "rhcos", label: "node.openshift.io/os_id",
	DriverPerOSVersion: true,
}, {
	// siderolabs/docs, nvidia-gpu.mdx. System extensions bring the driver and the toolkit.
	Name: "Talos", osID: "talos",
	DriverRoot: "/usr/local", DefaultsToRunc: true, ReadOnly: true, PodSecurity: "baseline",
}, {
	// bottlerocket-os/bottlerocket#4309.
	Name: "Bottlerocket", osID: "bottlerocket",
	ReadOnly: true, gpuVariant: "nvidia", pluginOptionalFrom: "1.63",
}, {
	// The GPU Operator's google-gke.rst.
	Name: "Container-Optimized OS", osID: "cos",
	DriverRoot: cloud.GKEDriverRoot, ToolkitDir: cloud.GKEDriverRoot,
}, {
	// NVIDIA/gpu-operator#755.
	Name: "Amazon Linux 2", osID: "amzn", osVersion: "2",
	ToolkitVariant: "centos7",
}, {
	// The GPU Operator's google-gke.rst; NVIDIA/gpu-operator#660; NVIDIA/nvidia-container-toolkit#1222.
	Name: "GKE", managed: true,
	LimitsCriticalPods: true,
	ConfigSource:       ConfigSource{Value: "file", kubernetesFrom: "1.33", Harm: "on GKE from 1.33 misconfigures containerd, so that no pod starts"},
}, {
	// The GPU Operator's microsoft-aks.rst; Azure/AgentBaker, pkg/agent/baker.go; NVIDIA/aicr#1688; NVIDIA/gpu-operator#2646.
	Name: "AKS", managed: true, label: "kubernetes.azure.com/cluster",
	Handler: "nvidia-container-runtime",
	ConfigSource: ConfigSource{
		Value: "file", containerdFrom: "2.3", OnlyWithDropIn: true,
		Harm: "from containerd 2.3 reports a newer config version than AKS's file has, so that containerd exits",
	},
}}

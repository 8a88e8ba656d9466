package sim

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

const (
	appDriver              = "nvidia-driver-daemonset"
	containerDriverManager = "k8s-driver-manager"
	envDigest              = "DRIVER_CONFIG_DIGEST"
	// driverOS is the suffix of the driver's tag, which the real operator takes from the nodes' labels.
	driverOS = "ubuntu24.04"
)

// driverSpec is the part of a ClusterPolicy's driver that shapes the driver's pod or its upgrade.
type driverSpec struct {
	Enabled      *bool                       `json:"enabled"`
	Repository   string                      `json:"repository"`
	Image        string                      `json:"image"`
	Version      string                      `json:"version"`
	PullSecrets  []string                    `json:"imagePullSecrets"`
	Args         []string                    `json:"args"`
	Env          []corev1.EnvVar             `json:"env"`
	ModuleType   string                      `json:"kernelModuleType"`
	Resources    corev1.ResourceRequirements `json:"resources"`
	StartupProbe *corev1.Probe               `json:"startupProbe"`
	RDMA         driverPart                  `json:"rdma"`
	Manager      driverPart                  `json:"manager"`
	// UpgradePolicy is read by NVIDIA's state machine, into its own type.
	UpgradePolicy map[string]any `json:"upgradePolicy"`
}

// A driverPart configures another container of the driver's pod.
type driverPart struct {
	Enabled bool            `json:"enabled"`
	Version string          `json:"version"`
	Env     []corev1.EnvVar `json:"env"`
}

func (d driverSpec) component() component {
	return component{Enabled: d.Enabled, Version: d.Version, Env: d.Env}
}

func (d driverSpec) autoUpgrade() bool { return d.UpgradePolicy["autoUpgrade"] == true }

func shapeDriver(s policySpec, pod *corev1.PodSpec) {
	d := s.Driver
	image := fmt.Sprintf("%s/%s:%s-%s", cmp.Or(d.Repository, "nvcr.io/nvidia"), cmp.Or(d.Image, "driver"), cmp.Or(d.Version, defaultDriver), driverOS)
	main := corev1.Container{Name: containerDriver, Image: image, Args: d.Args, Resources: d.Resources}
	if d.StartupProbe != nil {
		main.StartupProbe = d.StartupProbe.DeepCopy()
		main.StartupProbe.Exec = &corev1.ExecAction{Command: []string{"true"}}
	}
	if d.ModuleType != "" {
		setEnv(&main, corev1.EnvVar{Name: "KERNEL_MODULE_TYPE", Value: d.ModuleType})
	}
	var sidecars []corev1.Container
	for _, extra := range []struct {
		driverPart
		container, image, variable string
	}{
		{d.RDMA, "nvidia-peermem-ctr", image, "GPU_DIRECT_RDMA_ENABLED"},
		{s.GDS, "nvidia-fs-ctr", "nvcr.io/nvidia/cloud-native/nvidia-fs:" + cmp.Or(s.GDS.Version, "latest"), "GDS_ENABLED"},
		{s.GDRCopy, "nvidia-gdrcopy-ctr", "nvcr.io/nvidia/cloud-native/gdrdrv:" + cmp.Or(s.GDRCopy.Version, "latest"), "GDRCOPY_ENABLED"},
	} {
		if extra.Enabled {
			setEnv(&main, corev1.EnvVar{Name: extra.variable, Value: "true"})
			sidecars = append(sidecars, corev1.Container{Name: extra.container, Image: extra.image, Env: extra.Env})
		}
	}
	setEnv(&main, d.Env...)
	pod.Containers = append([]corev1.Container{main}, sidecars...)
	pod.InitContainers = []corev1.Container{managerContainer(d.Manager)}
	for _, name := range d.PullSecrets {
		pod.ImagePullSecrets = append(pod.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}

	covered := describe(pod.InitContainers) + describe(pod.Containers)
	digest := corev1.EnvVar{Name: envDigest, Value: fmt.Sprintf("%.8x", sha256.Sum256([]byte(covered)))}
	setEnv(&pod.InitContainers[0], digest)
	setEnv(&pod.Containers[0], digest)
}

func managerContainer(spec driverPart) corev1.Container {
	manager := corev1.Container{
		Name:  containerDriverManager,
		Image: "nvcr.io/nvidia/cloud-native/k8s-driver-manager:" + cmp.Or(spec.Version, "v0.12.0"),
		Env:   []corev1.EnvVar{{Name: envEvict, Value: "true"}, {Name: "ENABLE_AUTO_DRAIN", Value: "false"}},
	}
	setEnv(&manager, spec.Env...)
	return manager
}

// describe lists what the digest covers of each container: the image, the arguments, and the variables in any order.
func describe(containers []corev1.Container) string {
	var parts []any
	for _, container := range containers {
		env := environment(container)
		delete(env, envDigest)
		parts = append(parts, container.Image, container.Args, env)
	}
	return fmt.Sprint(parts)
}

// DriverDigest returns the digest of a driver pod's configuration, or "" if it has none.
// The kernel modules are unloaded when it changes.
func DriverDigest(pod *corev1.PodSpec) string {
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		if digest := environment(container)[envDigest]; digest != "" {
			return digest
		}
	}
	return ""
}

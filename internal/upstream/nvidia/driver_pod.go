package nvidia

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	driverContainer = "nvidia-driver-ctr"
	digestVariable  = "DRIVER_CONFIG_DIGEST"
	// annotationDriverConfig keeps the DriverConfig of a pod or template whose environment gpufleet drops. It is never written to a cluster.
	annotationDriverConfig = "gpufleet.dev/driver-config"
)

// IsOperatorDriver reports whether spec is that of the operator's driver pod, whether a ClusterPolicy or an NVIDIADriver made it.
func IsOperatorDriver(spec *corev1.PodSpec) bool {
	return slices.ContainsFunc(spec.Containers, func(c corev1.Container) bool { return c.Name == driverContainer })
}

// DriverImage returns the image of the operator's driver in spec, or "".
func DriverImage(spec *corev1.PodSpec) string {
	for _, c := range spec.Containers {
		if c.Name == driverContainer {
			return c.Image
		}
	}
	return ""
}

// A DriverConfig identifies what a driver pod does to its node.
type DriverConfig struct {
	// Loads is a hash of what decides the kernel modules: the driver's containers, without the driver manager, and their config files.
	Loads string
	// Digest is the operator's own hash, which covers the driver manager too. Older releases have none.
	// While it stays the same, the driver manager keeps the modules loaded.
	Digest string
}

// DriverConfigOf returns the DriverConfig of a driver pod or its DaemonSet's template.
func DriverConfigOf(annotations map[string]string, spec *corev1.PodSpec) DriverConfig {
	if loads, digest, recorded := strings.Cut(annotations[annotationDriverConfig], "/"); recorded {
		return DriverConfig{loads, digest}
	}
	var config DriverConfig
	var loaded []string
	for _, c := range spec.Containers {
		// Any other container was added by an admission webhook, and so is in the pod and not in the template.
		if !strings.HasPrefix(c.Name, "nvidia-") && c.Name != "openshift-driver-toolkit-ctr" {
			continue
		}
		loaded = append(loaded, fmt.Sprintf("%s runs %q %q %q", c.Name, c.Image, c.Command, c.Args))
		for _, v := range c.Env {
			if v.Name == digestVariable {
				config.Digest = v.Value
			} else if v.ValueFrom == nil {
				loaded = append(loaded, fmt.Sprintf("%s has %s=%q", c.Name, v.Name, v.Value))
			}
		}
		for _, from := range c.EnvFrom {
			if from.SecretRef != nil {
				loaded = append(loaded, c.Name+" reads "+from.SecretRef.Name)
			}
		}
	}
	for _, v := range spec.Volumes {
		if v.ConfigMap != nil {
			loaded = append(loaded, "ConfigMap "+v.ConfigMap.Name)
		}
		if v.Secret != nil {
			loaded = append(loaded, "Secret "+v.Secret.SecretName)
		}
	}
	slices.Sort(loaded)
	config.Loads = fmt.Sprintf("%.6x", sha256.Sum256([]byte(strings.Join(loaded, "\n"))))
	return config
}

// Record returns the annotation from which DriverConfigOf reads c once the spec is trimmed.
func (c DriverConfig) Record() (key, value string) {
	return annotationDriverConfig, c.Loads + "/" + c.Digest
}

// UpgradeEvicts reports whether the upgrade controller takes the pod for a GPU pod by its resource names. Unlike
// the scheduler, it counts a request for 0.
//
// Source: gpuPodSpecFilter in the operator's cmd/gpu-operator/main.go.
func UpgradeEvicts(spec *corev1.PodSpec) bool {
	for _, c := range spec.Containers {
		for _, resources := range []corev1.ResourceList{c.Resources.Limits, c.Resources.Requests} {
			for name := range resources {
				if strings.HasPrefix(string(name), "nvidia.com/gpu") || strings.HasPrefix(string(name), "nvidia.com/mig-") {
					return true
				}
			}
		}
	}
	return false
}

package sim

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// A program is what runs in a pod. A crashed one is stepped like any other, as
// if the kubelet restarted it without back-off.
type program interface {
	// step does the work that is possible now. An error comes from the API server, and causes a retry.
	step(ctx context.Context, m *machine, p *pod) (health, error)
}

// The container names by which the simulator recognises a pod's program.
const (
	containerPlugin     = "nvidia-device-plugin"
	containerFeatures   = "gpu-feature-discovery"
	containerMPS        = "mps-control-daemon-ctr"
	containerMIG        = "nvidia-mig-manager"
	containerValidator  = "nvidia-operator-validator"
	containerDriver     = "nvidia-driver-ctr"
	containerSidecar    = "config-manager"
	containerDRA        = "gpus"
	containerSample     = "cuda-sample"
	containerCRDHook    = "upgrade-crd"
	containerDeleteHook = "cleanup-gpucluster"

	containerPluginValidation = "plugin-validation"
)

func programOf(p *corev1.Pod) program {
	for _, container := range p.Spec.Containers {
		env := environment(container)
		switch container.Name {
		case containerPlugin:
			return &devicePlugin{configured: newConfigured(p, env)}
		case containerFeatures:
			return &featureDiscovery{configured: newConfigured(p, env)}
		case containerMPS:
			return &mpsDaemon{configured: newConfigured(p, env)}
		case containerMIG:
			return &migManager{env: env, relabels: -1}
		case containerValidator:
			return &validator{passed: findContainer(p.Spec.InitContainers, containerPluginValidation) == nil}
		case containerDriver:
			return &driver{manager: newDriverManager(p)}
		case containerDRA:
			return &draPlugin{root: env["NVIDIA_DRIVER_ROOT"]}
		case containerSample:
			return cudaSample{container}
		case containerCRDHook, containerDeleteHook:
			return hook{}
		}
		if slices.Contains(container.Args, "-prune") { // Node Feature Discovery's post-delete hook
			return hook{}
		}
	}
	return workload{}
}

func environment(container corev1.Container) map[string]string {
	env := map[string]string{}
	for _, variable := range container.Env {
		env[variable.Name] = variable.Value
	}
	return env
}

func findContainer(containers []corev1.Container, name string) *corev1.Container {
	for i := range containers {
		if containers[i].Name == name {
			return &containers[i]
		}
	}
	return nil
}

// running finds the machine's program of type P, in the newest pod if there are several.
func running[P program](m *machine) (found P, ok bool) {
	var newest *pod
	for _, p := range m.pods {
		if program, is := p.program.(P); is && (newest == nil || p.bound.After(newest.bound)) {
			found, newest = program, p
		}
	}
	return found, newest != nil
}

// A workload is any other pod. It is Ready until it is deleted.
type workload struct{}

func (workload) step(context.Context, *machine, *pod) (health, error) { return health{}, nil }

// A hook is a pod that the operator's chart waits for, on an upgrade or a removal. It succeeds without doing anything.
type hook struct{}

func (hook) step(_ context.Context, _ *machine, p *pod) (health, error) {
	if p.exit == nil {
		p.exit = &corev1.ContainerStateTerminated{Reason: "Completed"}
	}
	return health{}, nil
}

// A validator waits for GPU capacity, not allocatable, so it still passes for a while after
// the plugin has stopped. Once it has passed, it never checks again.
type validator struct{ passed bool }

func (v *validator) step(_ context.Context, m *machine, _ *pod) (health, error) {
	for key, capacity := range m.node().Status.Capacity {
		name := string(key)
		if capacity.Value() > 0 && (strings.HasPrefix(name, "nvidia.com/gpu") || strings.HasPrefix(name, "nvidia.com/mig-")) {
			v.passed = true
		}
	}
	if !v.passed {
		return waiting("PodInitializing", "%s finds no GPU capacity", containerPluginValidation), nil
	}
	return health{}, nil
}

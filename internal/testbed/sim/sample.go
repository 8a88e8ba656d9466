package sim

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// A cudaSample ends by itself, and succeeds only if its container was given a device.
type cudaSample struct{ container corev1.Container }

func (s cudaSample) step(_ context.Context, m *machine, p *pod) (health, error) {
	switch {
	case m.faults.CUDAHangs || p.exit != nil:
	case !s.hasDevice():
		p.exit = &corev1.ContainerStateTerminated{ExitCode: 1, Reason: "Error", Message: "no CUDA-capable device is detected"}
	case m.faults.CUDAFails:
		p.exit = &corev1.ContainerStateTerminated{ExitCode: 1, Reason: "Error", Message: "uncorrectable ECC error on " + m.name}
	default:
		p.exit = &corev1.ContainerStateTerminated{Reason: "Completed"}
	}
	return health{}, nil
}

func (s cudaSample) hasDevice() bool {
	for name, count := range s.container.Resources.Limits {
		if strings.Contains(string(name), "/") && count.Value() > 0 {
			return true
		}
	}
	return len(s.container.Resources.Claims) > 0
}

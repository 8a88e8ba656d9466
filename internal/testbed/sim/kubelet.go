package sim

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// A pod is the kubelet's record of a Pod that is bound to its node.
type pod struct {
	object   *corev1.Pod
	bound    time.Time
	deleted  time.Time
	rejected error
	stopped  bool
	program  program // nil until the pod starts
	health   health
	exit     *corev1.ContainerStateTerminated // of a program that has ended by itself
	files    lagged[map[string]string]        // of the program's ConfigMap volume
}

// health says why a pod is not Ready. The zero value is Ready.
type health struct {
	started bool
	reason  string
	message string
	// restarts are those of the init containers, until the pod has started.
	restarts int32
}

func waiting(reason, format string, args ...any) health {
	return health{reason: reason, message: fmt.Sprintf(format, args...)}
}

func crashing(err error) health {
	return health{started: true, reason: "CrashLoopBackOff", message: err.Error()}
}

func (p *pod) halt() { p.program, p.health = nil, waiting("ContainerCreating", "") }

func (m *machine) syncPods() {
	bound := map[types.UID]bool{}
	for _, object := range m.sim.caches.pods.on(m.name) {
		bound[object.UID] = true
		p := m.pods[object.UID]
		if p == nil {
			p = &pod{bound: time.Now(), rejected: m.admit(object)}
			p.halt()
			m.pods[object.UID] = p
		}
		p.object = object
		m.syncPod(p)
	}
	maps.DeleteFunc(m.pods, func(uid types.UID, _ *pod) bool { return !bound[uid] })
}

func (m *machine) syncPod(p *pod) {
	switch {
	case p.object.DeletionTimestamp != nil:
		m.stopPod(p)
	case finished(p.object) || p.rejected != nil:
		p.program = nil
	case p.program == nil:
		m.startPod(p)
	case !m.faults.MountsLag:
		if files, err := m.configFiles(p.object); err == nil {
			p.files.follow(m.loop, "a ConfigMap mount", files, m.delays.MountSync)
		}
	}
}

func (m *machine) startPod(p *pod) {
	if !m.loop.elapsed("a pod to start", p.bound, m.delays.PodStart) {
		return
	}
	program := programOf(p.object)
	files, err := m.configFiles(p.object)
	switch {
	case m.awaitsDriver(program):
		p.health = health{reason: "PodInitializing"}
	case err != nil:
		p.health = waiting("ContainerCreating", "%v", err)
	case hasClaims(p.object) && !m.draServes():
		p.health = waiting("ContainerCreating", "no DRA plugin to prepare the pod's claims")
	default:
		p.program, p.files.value = program, files
	}
}

func (m *machine) stopPod(p *pod) {
	if p.deleted.IsZero() {
		p.deleted = time.Now()
	}
	// Only the DRA plugin can unprepare a pod's claims.
	blocked := p.program != nil && (hasClaims(p.object) && !m.draServes() || m.faults.PodsLinger && !ofDaemonSet(p.object))
	if !blocked && m.loop.elapsed("a pod to stop", p.deleted, m.delays.PodStop) {
		if p.program != nil && p.exit == nil && p.object.Spec.RestartPolicy != corev1.RestartPolicyAlways {
			// A batch program does not catch SIGTERM.
			p.exit = &corev1.ContainerStateTerminated{ExitCode: 143, Reason: "Error"}
		}
		p.program, p.stopped = nil, true
	}
}

func hasClaims(p *corev1.Pod) bool {
	return len(p.Spec.ResourceClaims) > 0 || p.Status.ExtendedResourceClaimStatus != nil
}

// admit rejects a pod whose devices the plugin does not advertise at this moment, even
// if the scheduler saw them as allocatable.
func (m *machine) admit(p *corev1.Pod) error {
	if hasClaims(p) {
		return nil
	}
	offer := m.offer()
	for _, container := range p.Spec.Containers {
		for key, limit := range container.Resources.Limits {
			switch name, count := string(key), int(limit.Value()); {
			case strings.HasPrefix(name, "nvidia.com/") && count > offer.Resources[name]:
				return fmt.Errorf("%d of %s asked for, %d registered", count, name, offer.Resources[name])
			case count > 1 && offer.OnlySingle[name]:
				return fmt.Errorf("a container may have only one of %s", name)
			}
		}
	}
	return nil
}

// configFiles reads the ConfigMap volumes of a pod from the cluster.
func (m *machine) configFiles(p *corev1.Pod) (map[string]string, error) {
	files := map[string]string{}
	for _, volume := range p.Spec.Volumes {
		source := volume.ConfigMap
		if source == nil {
			continue
		}
		if configMap, ok := m.sim.caches.configMaps.get(p.Namespace, source.Name); ok {
			maps.Copy(files, configMap.Data)
		} else if source.Optional == nil || !*source.Optional {
			return nil, fmt.Errorf("no ConfigMap %s to mount", source.Name)
		}
	}
	return files, nil
}

func (m *machine) runPrograms(ctx context.Context) error {
	var errs []error
	for _, p := range m.pods {
		if p.program == nil {
			continue
		}
		health, err := p.program.step(ctx, m, p)
		if health != p.health {
			p.health = health
			m.loop.again("a pod's change of health")
			if health.message != "" {
				m.sim.logf("%s: pod %s: %s", m.name, p.object.Name, health.message)
			}
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

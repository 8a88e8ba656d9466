// Package sim simulates the parts of a cluster that need a GPU: the kubelets, the GPU Operator,
// and the programs in the pods of the operator and the DRA driver. It acts through a real API
// server, and keeps the awkward behaviour of the real parts.
package sim

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"gpufleet.dev/gpufleet/internal/testbed/nvidia"
)

// A Sim runs every node of one cluster. Its methods are safe for concurrent use.
type Sim struct {
	client   kubernetes.Interface
	dynamic  dynamic.Interface
	caches   *caches
	operator *operator
	upgrades atomic.Pointer[upgrades]
	cancel   context.CancelFunc
	loops    sync.WaitGroup

	mu       sync.Mutex
	delays   Delays
	hosts    map[string]nvidia.Host
	faults   map[string]Faults
	machines map[string]*machine
	changes  []Change
	onChange func(Change)
	log      []string
}

// Start runs the simulation until Stop. The ClusterPolicy CRD must be served.
func Start(ctx context.Context, admin *rest.Config) (*Sim, error) {
	client, clientErr := kubernetes.NewForConfig(admin)
	dynamicClient, dynamicErr := dynamic.NewForConfig(admin)
	if err := errors.Join(clientErr, dynamicErr); err != nil {
		return nil, err
	}
	s := &Sim{
		client: client, dynamic: dynamicClient, delays: DefaultDelays(),
		hosts: map[string]nvidia.Host{}, faults: map[string]Faults{}, machines: map[string]*machine{},
	}
	ctx, s.cancel = context.WithCancel(ctx)
	s.operator = &operator{sim: s, loop: newLoop()}
	if err := s.watch(ctx); err != nil {
		s.Stop()
		return nil, err
	}
	s.loops.Go(func() { s.operator.loop.run(ctx, s.operator.sync) })
	return s, nil
}

// Stop ends the simulation, and waits for its goroutines.
func (s *Sim) Stop() {
	s.cancel()
	s.caches.shutdown()
	s.loops.Wait()
}

// Plug gives GPUs to every Node of this name that is created from now on.
func (s *Sim) Plug(node string, host nvidia.Host) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hosts[node] = host
}

// Log returns what the simulated parts have done, oldest first.
func (s *Sim) Log() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return append([]string(nil), s.log...)
}

func (s *Sim) logf(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.note(format, args...)
}

// note is logf for a caller that holds the lock.
func (s *Sim) note(format string, args ...any) {
	s.log = append(s.log, time.Now().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

func (s *Sim) machine(name string) *machine {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.machines[name]
}

func (s *Sim) wake(node string) {
	if m := s.machine(node); m != nil {
		m.loop.wake()
	}
}

func (s *Sim) wakeAll() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.machines {
		m.loop.wake()
	}
}

// nodeSeen starts a machine for each new UID, because a Node that is recreated under
// an old name is different hardware.
func (s *Sim) nodeSeen(ctx context.Context, node *corev1.Node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	old := s.machines[node.Name]
	if old != nil && old.uid == node.UID {
		if state := node.Labels[labelUpgradeState]; state != old.upgradeState {
			old.upgradeState = state
			s.note("%s: driver upgrade state %q", node.Name, state)
		}
		old.observe(node)
		old.loop.wake()
		return
	}
	if old != nil {
		old.powerOff()
	}
	m := newMachine(s, node, s.hosts[node.Name])
	s.machines[node.Name] = m
	powered, powerOff := context.WithCancel(ctx)
	m.powerOff = powerOff
	s.loops.Go(func() {
		m.loop.run(powered, m.sync)
		m.collectPods(ctx)
	})
}

func (s *Sim) nodeGone(name string, uid types.UID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m := s.machines[name]; m != nil && m.uid == uid {
		m.powerOff()
		delete(s.machines, name)
	}
}

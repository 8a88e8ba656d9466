package apply_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/live/apply"
	"gpufleet.dev/gpufleet/internal/rollout"
)

// A write is one request that would change the cluster.
type write struct {
	// Number counts a process's writes from 1. Kind is "node", "eviction" or "lease".
	number int
	kind   string
	// machine is nil for the Lease.
	machine *machine
	// step is the step of a node write, inferred from what the write changes.
	step rollout.Step
}

// A process is one run of gpufleet, and its connection to the world.
type process struct {
	*world
	identity string
	// before and after are called around each write, with the world locked. An error from either becomes the reply, so
	// an error from after simulates a lost reply.
	before, after func(write) error
	stop          chan struct{}

	cancel context.CancelFunc
	dead   bool
	// frozenUntil delays every request, as if the process were paused.
	frozenUntil time.Time
	// absentUntil fails every request, as if the API server were down.
	absentUntil time.Time
	writes      int
	progress    []apply.Event
}

var (
	errKilled = errors.New("killed")
	errAbsent = errors.New("connection refused")
)

func (w *world) process() *process {
	w.runs++
	nothing := func(write) error { return nil }
	return &process{world: w, identity: fmt.Sprint("run-", w.runs), before: nothing, after: nothing, stop: make(chan struct{})}
}

// kill is SIGKILL: no later request of this process arrives.
func (p *process) kill() error {
	p.dead = true
	p.cancel()
	return errKilled
}

// apply plans for the named nodes, or for all, and runs.
func (p *process) apply(to state, names ...string) (apply.Result, error) {
	return p.run(p.plan(to, names...))
}

func (w *world) plan(to state, names ...string) (targets []rollout.Target) {
	w.do(func() {
		if len(names) == 0 {
			names = w.names()
		}
		for _, name := range names {
			if m := w.machines[name]; !m.observe().Settled(to.targetFor(m)) {
				targets = append(targets, to.targetFor(m))
			}
		}
	})
	return targets
}

func (p *process) run(targets []rollout.Target) (apply.Result, error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var settings apply.Settings
	p.do(func() { p.cancel, p.failed, settings = cancel, false, p.settings })
	result := apply.Rollout{
		Cluster: p, Targets: targets, Settings: settings, Identity: p.identity, Stop: p.stop,
		Report: func(e apply.Event) { p.progress = append(p.progress, e) },
	}.Run(ctx)
	return result, result.Err
}

// request runs f in the world, after the simulated latency.
func (p *process) request(ctx context.Context, f func() error) (err error) {
	var delay time.Duration
	p.do(func() { delay = max(p.pace.request, time.Until(p.frozenUntil)) })
	time.Sleep(delay)
	p.do(func() {
		if err = ctx.Err(); p.dead {
			err = errKilled
		}
		if err == nil && time.Now().Before(p.absentUntil) {
			err = errAbsent
		}
		if err == nil {
			err = f()
		}
	})
	return err
}

func (p *process) commit(w write, f func() error) error {
	p.writes++
	w.number = p.writes
	if err := p.before(w); err != nil {
		return err
	}
	if err := f(); err != nil {
		return err
	}
	return p.after(w)
}

func (p *process) Watch(ctx context.Context, followed func(string) bool, sink kube.Sink) error {
	return p.request(ctx, func() error {
		f := &feed{ctx: ctx, followed: followed, sink: sink}
		p.feeds = append(p.feeds, f)
		for _, ds := range p.stack {
			f.notify(ds, false)
		}
		if p.driver != nil {
			f.notify(p.driver, false)
		}
		for _, m := range p.machines {
			f.notify(m.node, false)
			for _, pod := range m.pods {
				f.notify(pod, false)
			}
			if m.slice != nil {
				f.notify(m.slice, false)
			}
		}
		return nil
	})
}

func (m *machine) observe() rollout.Observed {
	o := rollout.Observed{Node: m.node, Pods: slices.Collect(maps.Values(m.pods)), Now: time.Now()}
	if m.driver != nil {
		o.DaemonSets = append(o.DaemonSets, m.driver)
	}
	if m.slice != nil {
		o.Slices = append(o.Slices, m.slice)
	}
	return o
}

func (p *process) Observe(ctx context.Context, name string) (o rollout.Observed, err error) {
	err = p.request(ctx, func() error {
		if p.reads++; p.machines[name] != nil {
			o = p.machines[name].observe()
			if _, due := o.DriverSetToRead(); !due {
				o.DaemonSets = nil
			}
		}
		return nil
	})
	return o, err
}

func conflict(what string) error {
	return apierrors.NewConflict(corev1.Resource(what), "", errors.New("it has changed"))
}

func (p *process) WriteNode(ctx context.Context, from, to *corev1.Node) (written *corev1.Node, err error) {
	err = p.request(ctx, func() error {
		return p.commit(write{kind: "node", machine: p.machines[from.Name], step: stepOf(from, to)}, func() error {
			m := p.machines[from.Name]
			if m == nil {
				return apierrors.NewNotFound(corev1.Resource("nodes"), from.Name)
			} else if m.node.UID != from.UID || m.node.ResourceVersion != from.ResourceVersion {
				return conflict("nodes")
			}
			m.checkWrite(p, to)
			m.editNode(func(n *corev1.Node) { n.Labels, n.Annotations, n.Spec = to.Labels, to.Annotations, to.Spec })
			written = m.node
			return nil
		})
	})
	return written, err
}

func (p *process) Evict(ctx context.Context, pod *corev1.Pod, mayWrite func() error) error {
	if err := mayWrite(); err != nil {
		return err
	}
	return p.request(ctx, func() error {
		return p.commit(write{kind: "eviction", machine: p.machines[pod.Spec.NodeName]}, func() error {
			m := p.machines[pod.Spec.NodeName]
			if m == nil || m.pods[shortName(pod)] == nil {
				return nil
			}
			switch now := m.pods[shortName(pod)]; {
			case now.UID != pod.UID || now.ResourceVersion != pod.ResourceVersion:
				return conflict("pods")
			case m.blockedByPDB && shortName(pod) == "trainer":
				return &kube.PDBError{Pod: rollout.PodName(pod), Detail: "PodDisruptionBudget trainer needs 1 healthy pod"}
			}
			m.checkEviction(p, pod)
			m.terminate(pod)
			return nil
		})
	})
}

func (p *process) Record(ctx context.Context, n *corev1.Node, _, reason, _ string) error {
	return p.request(ctx, func() error {
		p.events = append(p.events, n.Name+" "+reason)
		return nil
	})
}

func (p *process) Lease(ctx context.Context) (lease *coordinationv1.Lease, err error) {
	lease = &coordinationv1.Lease{}
	return lease, p.request(ctx, func() error {
		if p.lease != nil {
			p.lease.DeepCopyInto(lease)
		}
		return nil
	})
}

func (p *process) WriteLease(ctx context.Context, lease *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	lease = lease.DeepCopy()
	return lease, p.request(ctx, func() error {
		commit := func() error {
			if p.lease == nil && lease.ResourceVersion != "" || p.lease != nil && p.lease.ResourceVersion != lease.ResourceVersion {
				return conflict("leases")
			}
			p.version++
			lease.ResourceVersion = fmt.Sprint(p.version)
			p.lease = lease.DeepCopy()
			return nil
		}
		// Renewals come every few seconds and are all alike, so they are not numbered.
		if lease.Spec.HolderIdentity != nil && p.holder() == p.identity {
			return commit()
		}
		return p.commit(write{kind: "lease"}, commit)
	})
}

func (w *world) holder() string {
	if w.lease == nil || w.lease.Spec.HolderIdentity == nil {
		return ""
	}
	return *w.lease.Spec.HolderIdentity
}

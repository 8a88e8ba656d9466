package server

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/upstream/osmo"
)

// A mirror is a kube.Mirror, or a test's cluster.
type mirror interface {
	Inventory(ctx context.Context) (*kube.Inventory, error)
	Nodes(names []string) []runtime.Object
	Claim(kind, namespace, name string) *resourcev1.ResourceClaimSpec
}

// A state is the cluster and the rules at one moment. It does not change.
type state struct {
	// changes is how many of the Server's it has taken in.
	changes int64
	// replaced is closed once there is a newer world.
	replaced chan struct{}
	// err says why nothing can be judged.
	err error

	// judge is plain under the rules that apply to pods.
	judge, plain *fit.Cluster
	rules        *osmo.Config
	// gates are made when a workflow is first sent to their pool.
	gates    map[*osmo.Pool]func() *osmo.Gate
	warnings []string
	// preview is nil where a dump stands in for the cluster.
	preview *preview
}

func newState(changes int64, err error) *state {
	return &state{changes: changes, err: err, replaced: make(chan struct{})}
}

func (s *Server) loadConfig(ctx context.Context) error {
	standing, err := s.Input.Load(ctx)
	if err != nil {
		return err
	}
	if last := s.standing.Load(); last != nil && (last.Fit == nil) != (standing.Fit == nil) {
		return errors.New("a dump has come or gone, which takes a restart")
	}
	if standing.Rules != nil {
		for _, p := range standing.Rules.Problems {
			s.Log.Warn(p.Message, "at", p.Pos.String())
		}
	}
	s.standing.Store(standing)
	s.changed("")
	return nil
}

func (s *Server) changed(node string) {
	s.changes.add(node)
	select {
	case s.stale <- struct{}{}:
	default:
	}
}

const (
	// refreshEvery bounds the age of what is read and not watched, and retryEvery follows a failure to read it.
	refreshEvery = time.Minute
	retryEvery   = 2 * time.Second
	// leastRest lets a burst of changes make one rebuild.
	leastRest = 50 * time.Millisecond
)

// follow keeps the world up to date until ctx ends.
func (s *Server) follow(ctx context.Context) {
	var live mirror
	if s.connect != nil {
		live = s.connect(ctx, s.changed)
	}
	for wait := refreshEvery; ; {
		select {
		case <-ctx.Done():
			return
		case <-s.stale:
		case <-time.After(wait):
		}
		started := time.Now()
		next := s.build(ctx, live)
		if ctx.Err() != nil {
			return
		}
		if next.err == nil {
			// The first verdict sorts the nodes, which every request that was waiting would otherwise do at once.
			next.judge.Evaluate("", &corev1.PodSpec{})
		}
		s.replace(next)
		took := time.Since(started)
		wait = retryEvery
		if next.err == nil {
			wait = refreshEvery
			s.metrics.rebuilds.Observe(took.Seconds())
		}
		// A cluster that never stops changing leaves most of a core to the requests.
		time.Sleep(min(max(3*took, leastRest), time.Second))
	}
}

func (s *Server) build(ctx context.Context, live mirror) *state {
	w := newState(s.changes.count.Load(), nil)
	standing := s.standing.Load()
	w.judge = standing.Fit
	if live != nil {
		inventory, err := live.Inventory(ctx)
		if err != nil {
			return newState(w.changes, fmt.Errorf("the cluster is not known: %w", err))
		}
		w.judge, err = NewEvaluator(inventory.Objects, inventory.Kinds, standing.Fleet, standing.Cloud)
		if err != nil {
			return newState(w.changes, fmt.Errorf("the cluster cannot be understood: %w", err))
		}
		w.judge = w.judge.WithClaims(live.Claim)
		w.warnings = inventory.Warnings
		w.preview = newPreview(live, inventory, standing)
	}
	w.plain = w.judge
	w.rules = standing.Rules
	if w.rules == nil {
		return w
	}
	w.judge = w.judge.Under(standing.Pool)
	w.gates = map[*osmo.Pool]func() *osmo.Gate{}
	for _, name := range w.rules.Pools() {
		pool, _ := w.rules.Pool(name) // A Standing's rules have no error.
		w.gates[pool] = sync.OnceValue(func() *osmo.Gate { return w.plain.Gate(pool) })
	}
	return w
}

func newPreview(live mirror, inventory *kube.Inventory, standing *Config) *preview {
	var common []runtime.Object
	for _, o := range inventory.Objects {
		if kube.NodeOf(o) == "" {
			common = append(common, o)
		}
	}
	kinds := inventory.Kinds
	return &preview{build: func(names []string) (*fit.Cluster, error) {
		// The clouds' pools are left out, as most would seem to be empty.
		judge, err := NewEvaluator(slices.Concat(common, live.Nodes(names)), kinds, standing.Fleet, nil)
		if err != nil {
			return nil, err
		}
		if standing.Rules != nil {
			judge = judge.Under(standing.Pool)
		}
		return judge.WithClaims(live.Claim), nil
	}}
}

func (s *Server) replace(next *state) {
	last := s.world.Swap(next)
	s.changes.forget(next.changes)
	close(last.replaced)
	for _, warning := range next.warnings {
		if !slices.Contains(last.warnings, warning) {
			s.Log.Warn(warning)
		}
	}
	switch {
	case next.err == nil && last.err != nil:
		s.Log.Info("ready")
	case next.err != nil && !errors.Is(next.err, kube.ErrNotListed) && fmt.Sprint(last.err) != next.err.Error():
		s.Log.Warn("admitting everything", "reason", next.err)
	}
}

// current waits for a world that has taken in every change so far.
func (s *Server) current(ctx context.Context) (*state, error) {
	for changes := s.changes.count.Load(); ; {
		w := s.world.Load()
		if w.changes >= changes {
			return w, w.err
		}
		select {
		case <-w.replaced:
		case <-ctx.Done():
			return nil, errors.New("the cluster has just changed")
		}
	}
}

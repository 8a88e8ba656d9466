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

// A clusterCache is a *kube.Cache, or a test's fake.
type clusterCache interface {
	Inventory(ctx context.Context) (*kube.Inventory, error)
	Nodes(names []string) []runtime.Object
	Claim(kind, namespace, name string) *resourcev1.ResourceClaimSpec
}

// A state is the cluster and the rules at one moment. It does not change.
type state struct {
	// changes is the number of the last change that the state includes.
	changes int64
	// replaced is closed once there is a newer state.
	replaced chan struct{}
	// err says why nothing can be evaluated.
	err error

	// evaluator is plain with the admission rules for pods applied.
	evaluator, plain *fit.Cluster
	rules            *osmo.Config
	// gates are made when a workflow is first sent to their pool.
	gates    map[*osmo.Pool]func() *osmo.Gate
	warnings []string
	// preview is nil if a dump is used instead of a live cluster.
	preview *preview
}

func newState(changes int64, err error) *state {
	return &state{changes: changes, err: err, replaced: make(chan struct{})}
}

func (s *Server) loadConfig(ctx context.Context) error {
	config, err := s.Input.Load(ctx)
	if err != nil {
		return err
	}
	if last := s.config.Load(); last != nil && (last.Fit == nil) != (config.Fit == nil) {
		return errors.New("a dump has come or gone, which takes a restart")
	}
	if config.Rules != nil {
		for _, p := range config.Rules.Problems {
			s.Log.Warn(p.Message, "at", p.Pos.String())
		}
	}
	s.config.Store(config)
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
	// refreshEvery bounds the age of the objects that are read but not watched. retryEvery applies after a failed read.
	refreshEvery = time.Minute
	retryEvery   = 2 * time.Second
	// minPause is the shortest pause between rebuilds, so that a burst of changes causes only one.
	minPause = 50 * time.Millisecond
)

// follow keeps the state up to date until ctx ends.
func (s *Server) follow(ctx context.Context) {
	var live clusterCache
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
			// The first evaluation sorts the nodes. Do it now, or every waiting request would do it at the same time.
			next.evaluator.Evaluate("", &corev1.PodSpec{})
		}
		s.replace(next)
		took := time.Since(started)
		wait = retryEvery
		if next.err == nil {
			wait = refreshEvery
			s.metrics.rebuilds.Observe(took.Seconds())
		}
		// Pause, so that most of a core is left to the requests even if the cluster never stops changing.
		time.Sleep(min(max(3*took, minPause), time.Second))
	}
}

func (s *Server) build(ctx context.Context, live clusterCache) *state {
	st := newState(s.changes.count.Load(), nil)
	config := s.config.Load()
	st.evaluator = config.Fit
	if live != nil {
		inventory, err := live.Inventory(ctx)
		if err != nil {
			return newState(st.changes, fmt.Errorf("the cluster is not known: %w", err))
		}
		st.evaluator, err = NewEvaluator(inventory.Objects, inventory.Kinds, config.Fleet, config.Cloud)
		if err != nil {
			return newState(st.changes, fmt.Errorf("the cluster cannot be understood: %w", err))
		}
		st.evaluator = st.evaluator.WithClaims(live.Claim)
		st.warnings = inventory.Warnings
		st.preview = newPreview(live, inventory, config)
	}
	st.plain = st.evaluator
	st.rules = config.Rules
	if st.rules == nil {
		return st
	}
	st.evaluator = st.evaluator.WithRules(config.Pool)
	st.gates = map[*osmo.Pool]func() *osmo.Gate{}
	for _, name := range st.rules.Pools() {
		pool, _ := st.rules.Pool(name) // Load has refused rules with errors.
		st.gates[pool] = sync.OnceValue(func() *osmo.Gate { return st.plain.Gate(pool) })
	}
	return st
}

func newPreview(live clusterCache, inventory *kube.Inventory, config *Config) *preview {
	var common []runtime.Object
	for _, o := range inventory.Objects {
		if kube.NodeOf(o) == "" {
			common = append(common, o)
		}
	}
	kinds := inventory.Kinds
	return &preview{build: func(names []string) (*fit.Cluster, error) {
		// The clouds' pools are left out, as most would seem to be empty.
		evaluator, err := NewEvaluator(slices.Concat(common, live.Nodes(names)), kinds, config.Fleet, nil)
		if err != nil {
			return nil, err
		}
		if config.Rules != nil {
			evaluator = evaluator.WithRules(config.Pool)
		}
		return evaluator.WithClaims(live.Claim), nil
	}}
}

func (s *Server) replace(next *state) {
	last := s.state.Swap(next)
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

// current waits for a state that includes every change so far.
func (s *Server) current(ctx context.Context) (*state, error) {
	for changes := s.changes.count.Load(); ; {
		st := s.state.Load()
		if st.changes >= changes {
			return st, st.err
		}
		select {
		case <-st.replaced:
		case <-ctx.Done():
			return nil, errors.New("the cluster has just changed")
		}
	}
}

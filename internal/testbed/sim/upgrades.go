package sim

import (
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

const (
	annotationAutoUpgrade = "nvidia.com/gpu-driver-upgrade-enabled"
	annotationValidating  = "nvidia.com/gpu-driver-upgrade-validation-start-time"
	labelUpgradeState     = "nvidia.com/gpu-driver-upgrade-state"
	labelUpgradeSkip      = "nvidia.com/gpu-driver-upgrade.skip"
)

// An Upgrade is what one pass of the upgrade controller takes from the ClusterPolicy.
type Upgrade struct {
	Namespace string
	// Version is that of the operator's chart, or empty.
	Version string
	// Policy is spec.driver.upgradePolicy.
	Policy map[string]any
}

// upgrades calls a driver upgrade state machine when the operator's upgrade controller would.
type upgrades struct {
	sim       *Sim
	loop      *loop
	reconcile func(context.Context, Upgrade) error
	// watched is the state, at the last pass, of what wakes the real controller. It does not watch pods.
	watched map[types.UID]string
	passed  time.Time
}

// RunUpgrades gives the operator an upgrade controller, which makes each pass by calling reconcile. Call it once.
func (s *Sim) RunUpgrades(ctx context.Context, reconcile func(context.Context, Upgrade) error) {
	u := &upgrades{sim: s, loop: newLoop(), reconcile: reconcile}
	s.upgrades.Store(u)
	s.loops.Go(func() { u.loop.run(ctx, u.sync) })
	s.loops.Go(func() {
		for ctx.Err() == nil {
			time.Sleep(20 * time.Millisecond)
			if u.due() {
				u.loop.wake()
			}
		}
	})
}

// due reports whether a watched object has changed since it last did, or the time for a periodic pass has come.
func (u *upgrades) due() bool {
	watched := map[types.UID]string{}
	for _, p := range u.sim.caches.policies.all() {
		watched[p.GetUID()] = fmt.Sprint(p.GetGeneration())
	}
	for _, ds := range u.sim.caches.daemonSets.all() {
		if ds.Name == appDriver {
			watched[ds.UID] = fmt.Sprint(ds.Generation)
		}
	}
	for _, node := range u.sim.caches.nodes.all() {
		watched[node.UID] = node.Labels[labelUpgradeState] + " " + node.Labels[labelUpgradeSkip]
	}
	delays, _ := u.sim.settings("")
	if maps.Equal(watched, u.watched) && time.Since(u.passed) < delays.UpgradeRequeue {
		return false
	}
	u.watched = watched
	u.passed = time.Now()
	return true
}

func (u *upgrades) sync(ctx context.Context) error {
	policies := u.sim.caches.policies.all()
	if len(policies) == 0 {
		return nil
	}
	var p policy
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(policies[0].Object, &p); err != nil {
		return fmt.Errorf("reading the ClusterPolicy: %w", err)
	}
	if !p.Spec.Driver.autoUpgrade() {
		return u.removeStates(ctx)
	}
	if err := u.ageValidations(ctx); err != nil {
		return err
	}
	version := strings.TrimPrefix(p.Metadata.Labels["helm.sh/chart"], "gpu-operator-")
	return u.reconcile(ctx, Upgrade{Namespace: p.namespace(), Version: version, Policy: p.Spec.Driver.UpgradePolicy})
}

func (u *upgrades) removeStates(ctx context.Context) error {
	for _, node := range u.sim.caches.nodes.all() {
		if m := u.sim.machine(node.Name); m != nil && node.Labels[labelUpgradeState] != "" {
			if err := m.setLabels(ctx, map[string]*string{labelUpgradeState: nil}); err != nil {
				return err
			}
		}
	}
	return nil
}

// ageValidations lets the ten minutes pass for which the state machine waits for a validator. They pass only
// while nothing else happens in the cluster, so that a slow machine fails no validation.
func (u *upgrades) ageValidations(ctx context.Context) error {
	for _, node := range u.sim.caches.nodes.all() {
		m := u.sim.machine(node.Name)
		if m == nil || !validating(node) || u.sim.faultsOf(node.Name).ValidationHangs || u.sim.unsettled(ctx, nil) != nil {
			continue
		}
		u.sim.logf("%s: ten minutes pass without a Ready validator", node.Name)
		meta := map[string]any{"resourceVersion": node.ResourceVersion, "annotations": map[string]string{annotationValidating: "0"}}
		if err := ignoreStale(m.patch(ctx, map[string]any{"metadata": meta})); err != nil {
			return err
		}
	}
	return nil
}

func validating(node *corev1.Node) bool {
	return node.Labels[labelUpgradeState] == "validation-required" && node.Annotations[annotationValidating] != ""
}

// busy makes a pass, as if the time for one had come. The state machine evicts in the background.
func (u *upgrades) busy() error {
	if err := u.loop.busy(); err != nil {
		return err
	}
	for _, node := range u.sim.caches.nodes.all() {
		state := node.Labels[labelUpgradeState]
		timesOut := validating(node) && !u.sim.faultsOf(node.Name).ValidationHangs
		if state == "pod-deletion-required" || state == "drain-required" || timesOut {
			return fmt.Errorf("node %s is in the state %s", node.Name, state)
		}
	}
	return nil
}

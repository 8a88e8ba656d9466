package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// Unsettled returns an error that describes work in progress, or nil if the simulated parts, the DaemonSets and the
// scheduler are all idle. A node that an injected fault blocks counts as idle. The answer does not depend on
// timing: it comes from one pass of every loop, during which no object changed.
func (s *Sim) Unsettled(ctx context.Context) error { return s.unsettled(ctx, s.upgrades.Load()) }

// unsettled leaves the upgrade controller out if upgrades is nil.
func (s *Sim) unsettled(ctx context.Context, upgrades *upgrades) error {
	// Make the cheap checks first.
	if err := s.controllersBusy(); err != nil {
		return err
	}
	if err := s.loopsBusy(); err != nil {
		return err
	}
	before, err := s.revision(ctx)
	if err != nil {
		return err
	}
	if err := errors.Join(s.controllersBusy(), s.loopsBusy()); err != nil {
		return err
	}
	if upgrades != nil {
		if err := upgrades.busy(); err != nil {
			return fmt.Errorf("upgrade controller: %w", err)
		}
	}
	after, err := s.revision(ctx)
	if err == nil && after != before {
		return errors.New("objects are still changing")
	}
	return err
}

func (s *Sim) revision(ctx context.Context) (string, error) {
	var all strings.Builder
	for _, m := range s.caches.informers() {
		revision, err := m.revision(ctx)
		if err != nil {
			return "", err
		}
		all.WriteString(revision)
	}
	return all.String(), nil
}

// revision identifies the store's content. It fails if the store is behind the API server.
func (s store[T]) revision(ctx context.Context) (string, error) {
	list, err := s.fetch(ctx, metav1.ListOptions{})
	if err != nil {
		return "", err
	}
	var served, cached []string
	err = meta.EachListItem(list, func(item runtime.Object) error {
		served = append(served, item.(T).GetResourceVersion())
		return nil
	})
	for _, object := range s.all() {
		cached = append(cached, object.GetResourceVersion())
	}
	slices.Sort(served)
	slices.Sort(cached)
	if !slices.Equal(served, cached) {
		return "", fmt.Errorf("the cache of %T is behind", list)
	}
	return fmt.Sprint(served), err
}

func (s *Sim) loopsBusy() error {
	for _, node := range s.caches.nodes.all() {
		m := s.machine(node.Name)
		if m == nil || m.node().ResourceVersion != node.ResourceVersion {
			return fmt.Errorf("node %s has a change that its machine has not seen", node.Name)
		}
		if err := m.loop.busy(); err != nil {
			return fmt.Errorf("node %s: %w", node.Name, err)
		}
	}
	if err := s.operator.loop.busy(); err != nil {
		return fmt.Errorf("operator: %w", err)
	}
	return nil
}

func (s *Sim) controllersBusy() error {
	for _, node := range s.caches.nodes.all() {
		if tainted(node, corev1.TaintNodeNotReady) != (nodeReady(node) == corev1.ConditionFalse) ||
			tainted(node, corev1.TaintNodeUnschedulable) != node.Spec.Unschedulable {
			return fmt.Errorf("node %s: its taints lag its state", node.Name)
		}
	}
	for _, p := range s.caches.pods.on("") {
		if len(p.Status.Conditions) == 0 && !finished(p) {
			return fmt.Errorf("pod %s has not been through the scheduler", p.Name)
		}
	}
	for _, ds := range s.caches.daemonSets.all() {
		if err := s.daemonSetBusy(ds); err != nil {
			return fmt.Errorf("DaemonSet %s: %w", ds.Name, err)
		}
	}
	return nil
}

func tainted(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}

func (s *Sim) daemonSetBusy(ds *appsv1.DaemonSet) error {
	foreign := func(p *corev1.Pod) bool { return !metav1.IsControlledBy(p, ds) }
	for _, node := range s.caches.nodes.all() {
		must, may := belongs(ds, node)
		pods := len(slices.DeleteFunc(s.caches.pods.on(node.Name), foreign))
		if nodeReady(node) == corev1.ConditionTrue && (must && pods == 0 || !may && pods > 0) {
			return fmt.Errorf("%d pods on %s", pods, node.Name)
		}
	}
	status := ds.Status
	if status.ObservedGeneration != ds.Generation {
		return errors.New("its status is behind")
	}
	// A pod that is not Ready can block a rolling update for ever. The status counts are compared
	// only with each other, because a NoSchedule taint does not refresh them.
	stuck := slices.ContainsFunc(s.caches.pods.all(), func(p *corev1.Pod) bool { return !foreign(p) && !podReady(p) })
	rolling := ds.Spec.UpdateStrategy.RollingUpdate != nil && status.UpdatedNumberScheduled < status.CurrentNumberScheduled
	if !stuck && (rolling || status.NumberReady < status.CurrentNumberScheduled) {
		return errors.New("it is rolling")
	}
	return nil
}

// belongs reports whether the DaemonSet controller would create a pod on node (must),
// and whether it would keep an existing one (may).
func belongs(ds *appsv1.DaemonSet, node *corev1.Node) (must, may bool) {
	pod := &corev1.Pod{Spec: ds.Spec.Template.Spec}
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node)
	must, may = matches, matches
	for _, taint := range node.Spec.Taints {
		if taint.Key != corev1.TaintNodeUnschedulable && !scheduling.TolerationsTolerateTaint(klog.Background(), pod.Spec.Tolerations, &taint, false) {
			must = must && taint.Effect == corev1.TaintEffectPreferNoSchedule
			may = may && taint.Effect != corev1.TaintEffectNoExecute
		}
	}
	return must, may
}

func podReady(p *corev1.Pod) bool {
	return slices.ContainsFunc(p.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

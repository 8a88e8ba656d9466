package apply

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// A stackWait delays the first node until the advertisers and the MIG manager run with the settings that were just installed. A
// MIG manager that restarts in the middle of a rollout reconfigures at once, and an old one lacks the new MIG configs.
type stackWait struct {
	over, expired bool
	// what describes the DaemonSet that is being waited for. failure is set once the wait has timed out.
	what    string
	failure error
}

// awaitStack says which DaemonSet is not yet up to date, or returns "".
func (s *scheduler) awaitStack() string {
	if s.stack.over {
		return ""
	}
	what := s.outdated()
	switch {
	case what == "":
		s.stack.over = true
		s.stack.failure = nil
	case s.stack.expired:
		s.stack.failure = fmt.Errorf("no node was started: timed out after %s waiting for %s", s.Timeout, what)
	case what != s.stack.what:
		s.notice("waiting for %s", what)
	}
	s.stack.what = what
	return what
}

// outdated describes a DaemonSet that is not up to date on the nodes that would be started, or returns "". The
// DaemonSet's own counts are not enough: one dead or previously failed node can keep them short forever.
func (s *scheduler) outdated() string {
	starting := slices.DeleteFunc(slices.Clone(s.tasks), func(t *task) bool {
		return s.queue[t.target.Node] == nil || t.underWay || !t.workable()
	})
	var late []string
	for _, ds := range s.cache.stack() {
		if nvidia.IsOperatorDriver(&ds.Spec.Template.Spec) {
			continue // Its pods are replaced only in their nodes' turns.
		}
		outdatedOn := func(t *task) bool {
			return ds.Status.ObservedGeneration < ds.Generation || runsOldPod(s.cache.observe(t.target.Node), ds)
		}
		if slices.ContainsFunc(starting, outdatedOn) {
			late = append(late, nameOf(ds).String())
		}
	}
	if len(late) == 0 {
		return ""
	}
	return "the pods of DaemonSet " + slices.Min(late) + " to be up to date"
}

func runsOldPod(seen rollout.Observed, ds *appsv1.DaemonSet) bool {
	return seen.Node != nil && rollout.Ready(seen.Node) && slices.ContainsFunc(seen.Pods, func(p *corev1.Pod) bool {
		return metav1.IsControlledBy(p, ds) && rollout.MayBeOutdated(p, ds)
	})
}

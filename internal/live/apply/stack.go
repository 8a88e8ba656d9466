package apply

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/rollout"
)

// A stackWait holds back the first start until the advertisers and the MIG
// manager run the settings that were just installed. A manager that is
// restarted midway runs at once, and an old one lacks the new keys.
type stackWait struct {
	over, expired bool
	// what is being waited for, and failure is set once that took too long.
	what    string
	failure error
}

// awaitStack says what is not yet up to date, or is "".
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

// outdated looks only at the nodes that would be started. The DaemonSet's own
// counts can stay short for ever, over one dead node or one that failed before.
func (s *scheduler) outdated() string {
	starting := slices.DeleteFunc(slices.Clone(s.tasks), func(t *task) bool {
		return s.queue[t.target.Node] == nil || t.underWay || !t.workable()
	})
	var late []string
	for _, ds := range s.mirror.stack() {
		updating := ds.Status.UpdatedNumberScheduled < ds.Status.DesiredNumberScheduled
		if slices.ContainsFunc(starting, func(t *task) bool {
			return ds.Status.ObservedGeneration < ds.Generation || updating && runsOldPod(s.mirror.observe(t.target.Node), ds)
		}) {
			late = append(late, nameOf(ds).String())
		}
	}
	if len(late) == 0 {
		return ""
	}
	return "the pods of DaemonSet " + slices.Min(late) + " to be up to date"
}

// templateGeneration is the label by which the DaemonSet controller marks a pod with its template.
const templateGeneration = "pod-template-generation"

func runsOldPod(seen rollout.Observed, ds *appsv1.DaemonSet) bool {
	return seen.Node != nil && rollout.Ready(seen.Node) && slices.ContainsFunc(seen.Pods, func(p *corev1.Pod) bool {
		return metav1.IsControlledBy(p, ds) && p.Labels[templateGeneration] != ds.Annotations[appsv1.DeprecatedTemplateGeneration]
	})
}

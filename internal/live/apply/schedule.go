package apply

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A scheduler assigns nodes to workers. A worker hands back a node that can only wait, so that the
// node does not count against --parallel.
type scheduler struct {
	*run
	tasks []*task
	// queue contains the tasks that have no worker and may yet get one, by node name.
	queue    map[string]*task
	workers  int
	returned chan *worker
	// stale are the nodes that changed while they had a worker.
	stale sets.Set[string]
	stack stackWait
	// waitingFor is what the queued nodes waited for when the run last had no worker.
	waitingFor string
}

func newScheduler(r *run) *scheduler {
	s := &scheduler{run: r, queue: map[string]*task{}, returned: make(chan *worker), stale: sets.New[string]()}
	for _, target := range r.Targets {
		t := &task{target: target, status: NodeStatus{Node: target.Node, State: Pending}}
		s.tasks = append(s.tasks, t)
		s.queue[target.Node] = t
	}
	return s
}

func (s *scheduler) schedule(ctx context.Context) error {
	stop := s.Stop
	stackDeadline := time.NewTimer(s.Timeout)
	defer stackDeadline.Stop()
	for ctx.Err() == nil {
		s.refresh()
		for t := s.pick(); t != nil; t = s.pick() {
			s.launch(ctx, t)
		}
		if s.workers == 0 && !s.keepsWaiting() {
			if s.pick() != nil {
				continue // The task was unblocked while keepsWaiting ran.
			}
			return s.stack.failure
		}
		select {
		case w := <-s.returned:
			s.collect(w)
		case <-s.cache.changes:
		case <-s.protectionEnds():
		case <-stackDeadline.C:
			s.stack.expired = true
		case <-stop:
			stop = nil
		case <-ctx.Done():
		}
	}
	for s.workers > 0 {
		s.collect(<-s.returned)
	}
	return context.Cause(ctx)
}

// refresh decides again for the queued nodes that have changed, or on which a pod's protection has run out.
func (s *scheduler) refresh() {
	now := time.Now()
	for name, t := range s.queue {
		if !t.protectionEnd.IsZero() && !now.Before(t.protectionEnd) {
			s.stale.Insert(name)
		}
	}
	for name := range s.cache.takeDirty() {
		s.stale.Insert(name)
	}
	for _, name := range sets.List(s.stale) {
		t := s.queue[name]
		if t == nil {
			continue
		}
		s.stale.Delete(name)
		t.decide(s.cache.observe(name), s.Options)
		if !t.workable() {
			s.rest(t)
		}
	}
}

// protectionEnds returns a channel that is ready when the first protection runs out on a queued node, since no watch
// reports that. It is nil if none will.
func (s *scheduler) protectionEnds() <-chan time.Time {
	var ends []time.Time
	for _, t := range s.queue {
		if !t.protectionEnd.IsZero() {
			ends = append(ends, t.protectionEnd)
		}
	}
	if len(ends) == 0 {
		return nil
	}
	return time.After(time.Until(slices.MinFunc(ends, time.Time.Compare)))
}

// pick returns the task to start next, or nil.
func (s *scheduler) pick() *task {
	if s.workers >= s.Parallel || closed(s.Stop) {
		return nil
	}
	open := !s.limiter.stopped() && s.startBlocker() == ""
	room := s.limiter.room()
	var best *task
	for _, t := range s.tasks {
		if s.queue[t.target.Node] == nil {
			continue // A task outside the queue may belong to a worker, and must not be read here.
		}
		outranked := best != nil && best.rank() <= t.rank()
		if !t.workable() || outranked {
			continue
		}
		// A node whose MIG config was only being renamed can need a drain after all. Its cordon is then limited like any other.
		mayStart := open || (t.underWay || t.holds()) && !s.limiter.stopped()
		if s.resumes(t) || mayStart && (!t.cordons() || room.admits(t.target.Node)) {
			best = t
		}
	}
	return best
}

// resumes reports whether the task is under way and may continue. After a failure or an interrupt no drain is resumed,
// since that node may fail in the same way.
func (s *scheduler) resumes(t *task) bool {
	return t.underWay && !t.cordons() && (!s.limiter.stopped() || t.next.Step != rollout.Drain)
}

// startBlocker says what keeps all new nodes from starting, or returns "".
func (s *scheduler) startBlocker() string {
	_, _, failed := s.cache.census()
	for _, name := range sets.List(failed) {
		if s.cache.follows(name) {
			return fmt.Sprintf("the node that failed before (%s)", name)
		}
	}
	if len(failed) > 0 && s.workers+len(failed) >= s.Parallel {
		return fmt.Sprintf("room under --parallel %d (failed: %s)", s.Parallel, diag.List(sets.List(failed)))
	}
	return s.awaitStack()
}

func (s *scheduler) launch(ctx context.Context, t *task) {
	delete(s.queue, t.target.Node)
	if t.cordons() {
		s.limiter.reserve(t.target.Node)
	}
	s.workers++
	w := newWorker(s.run, t)
	go func() {
		w.work(ctx)
		s.returned <- w
	}()
}

func (s *scheduler) collect(w *worker) {
	s.workers--
	s.limiter.free(w.target.Node)
	if !w.ended {
		s.queue[w.target.Node] = w.task
	}
}

// keepsWaiting reports whether the run continues although no node is being worked on.
func (s *scheduler) keepsWaiting() bool {
	if s.limiter.stopped() {
		return false
	}
	blocker := s.queueBlocker()
	if blocker != "" && blocker == s.stack.what {
		s.waitingFor = ""
		return s.stack.failure == nil
	}
	if blocker != "" && s.Wait && blocker != s.waitingFor {
		s.notice("the remaining nodes wait for %s", blocker)
	}
	s.waitingFor = blocker
	return s.Wait && (blocker != "" || slices.ContainsFunc(s.tasks, func(t *task) bool { return t.next.Verb == rollout.Park }))
}

// queueBlocker says what keeps the workable tasks from getting a worker, or returns "" if there are no such tasks.
func (s *scheduler) queueBlocker() string {
	for _, t := range s.queue {
		if !t.workable() {
			continue
		}
		if why := s.startBlocker(); why != "" {
			return why
		}
		return s.limiter.room().String()
	}
	return ""
}

func (s *scheduler) statuses() []NodeStatus {
	all := []NodeStatus{}
	for _, t := range s.tasks {
		status := t.status
		switch queued := s.queue[t.target.Node] != nil && t.workable(); {
		case queued && s.waitingFor != "" && !s.limiter.stopped():
			status.State = Waiting
			status.Step = t.next.Step
			status.Message = "waits for " + s.waitingFor
		case queued:
			status.State = Pending
			status.Step = t.next.Step
			status.Message = ""
		}
		all = append(all, status)
	}
	return all
}

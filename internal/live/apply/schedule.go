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

// A scheduler hands nodes to workers. A node that can only wait is handed
// back, so that it takes up no place under --parallel.
type scheduler struct {
	*run
	tasks []*task
	// queue holds the tasks that have no worker and may yet get one, by node.
	queue    map[string]*task
	workers  int
	returned chan *worker
	// stale are the nodes that changed while they had a worker.
	stale sets.Set[string]
	stack stackWait
	// staying is what the run last said that it stays for.
	staying string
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
		if s.workers == 0 && !s.stays() {
			if s.pick() != nil {
				continue // What held it up went while stays was looking.
			}
			return s.stack.failure
		}
		select {
		case w := <-s.returned:
			s.collect(w)
		case <-s.mirror.changes:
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

// refresh decides again for the queued nodes that have changed.
func (s *scheduler) refresh() {
	for name := range s.mirror.takeDirty() {
		s.stale.Insert(name)
	}
	for _, name := range sets.List(s.stale) {
		t := s.queue[name]
		if t == nil {
			continue
		}
		s.stale.Delete(name)
		t.decide(s.mirror.observe(name), s.Options)
		if !t.workable() {
			s.rest(t)
		}
	}
}

// pick returns the task to take up next, or nil.
func (s *scheduler) pick() *task {
	if s.workers >= s.Parallel || closed(s.Stop) {
		return nil
	}
	open := !s.budget.shut() && s.holdBack() == ""
	room := s.budget.room()
	var best *task
	for _, t := range s.tasks {
		if s.queue[t.target.Node] == nil || !t.workable() || best != nil && best.rank() <= t.rank() {
			continue
		}
		// A node whose key was being renamed can need a drain after all, and is then started like any other.
		mayStart := open || t.underWay && !s.budget.shut()
		if s.resumes(t) || mayStart && (!t.cordons() || room.admits(t.target.Node)) {
			best = t
		}
	}
	return best
}

// resumes reports whether the task is under way and may go on. After a failure
// nothing more is evicted, since the same failure may await that node.
func (s *scheduler) resumes(t *task) bool {
	return t.underWay && !t.cordons() && (!s.budget.shut() || t.next.Step != rollout.Drain)
}

// holdBack says what every node that is not under way waits for, or is "".
func (s *scheduler) holdBack() string {
	_, _, failed := s.mirror.census()
	for _, name := range sets.List(failed) {
		if s.mirror.follows(name) {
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
		s.budget.reserve(t.target.Node)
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
	s.budget.free(w.target.Node)
	if !w.ended {
		s.queue[w.target.Node] = w.task
	}
}

// stays reports whether the run goes on although no node is being worked on.
func (s *scheduler) stays() bool {
	if s.budget.shut() {
		return false
	}
	held := s.heldUp()
	if held != "" && held == s.stack.what {
		s.staying = ""
		return s.stack.failure == nil
	}
	if held != "" && s.Wait && held != s.staying {
		s.notice("the remaining nodes wait for %s", held)
	}
	s.staying = held
	return s.Wait && (held != "" || slices.ContainsFunc(s.tasks, func(t *task) bool { return t.next.Verb == rollout.Park }))
}

// heldUp says what keeps the workable tasks from a worker, or is "" where there are none.
func (s *scheduler) heldUp() string {
	for _, t := range s.queue {
		if !t.workable() {
			continue
		}
		if why := s.holdBack(); why != "" {
			return why
		}
		return s.budget.room().String()
	}
	return ""
}

func (s *scheduler) statuses() []NodeStatus {
	all := []NodeStatus{}
	for _, t := range s.tasks {
		status := t.status
		switch queued := s.queue[t.target.Node] != nil && t.workable(); {
		case queued && s.staying != "" && !s.budget.shut():
			status.State = Waiting
			status.Step = t.next.Step
			status.Message = "waits for " + s.staying
		case queued:
			status.State = Pending
			status.Step = t.next.Step
			status.Message = ""
		}
		all = append(all, status)
	}
	return all
}

package cli

import (
	"errors"
	"io"
	"sync"
	"syscall"
	"time"

	"gpufleet.dev/gpufleet/internal/live/apply"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

// A relay queues a rollout's events for the view, so that a stalled reader blocks only the output and
// not the rollout. The queue is unbounded, since each node sends few events.
type relay struct {
	mu     sync.Mutex
	events []apply.Event
	// more signals that events are queued.
	more   chan struct{}
	result chan apply.Result
	ended  chan struct{}
}

func startRelay(to view.Progress) *relay {
	r := &relay{more: make(chan struct{}, 1), result: make(chan apply.Result, 1), ended: make(chan struct{})}
	go r.feed(to)
	return r
}

// Event never blocks.
func (r *relay) Event(e apply.Event) {
	r.mu.Lock()
	r.events = append(r.events, e)
	r.mu.Unlock()
	select {
	case r.more <- struct{}{}:
	default:
	}
}

func (r *relay) Notice(message string) {
	r.Event(apply.Event{Time: time.Now(), NodeStatus: apply.NodeStatus{State: apply.Notice, Message: message}})
}

// End returns once everything has been written.
func (r *relay) End(result apply.Result) {
	r.result <- result
	<-r.ended
}

func (r *relay) feed(to view.Progress) {
	defer close(r.ended)
	clock := time.Tick(time.Second)
	for {
		select {
		case <-r.more:
			r.flush(to)
		case now := <-clock:
			to.Tick(now)
		case result := <-r.result:
			r.flush(to)
			to.End(result)
			return
		}
	}
}

func (r *relay) flush(to view.Progress) {
	r.mu.Lock()
	events := r.events
	r.events = nil
	r.mu.Unlock()
	for _, e := range events {
		to.Event(e)
	}
}

// A pipeWriter calls closed when a write finds that the reader has gone.
type pipeWriter struct {
	io.Writer
	closed func()
}

func (w pipeWriter) Write(p []byte) (int, error) {
	n, err := w.Writer.Write(p)
	if errors.Is(err, syscall.EPIPE) {
		w.closed()
	}
	return n, err
}

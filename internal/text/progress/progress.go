// Package progress tells whoever waits what is taking so long. Work says what it
// does through its context, and costs next to nothing where nobody watches.
package progress

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"
)

const (
	// patience is how long a command may take before it says why.
	patience = time.Second
	refresh  = 100 * time.Millisecond
)

// A meter shows one Task at a time.
type meter struct {
	show  func(status string)
	quiet time.Time
	busy  atomic.Bool
}

type meterKey struct{}

// Watch has the Tasks of the returned context call show with their status, from a
// second after this call. As a Task ends it calls show with "", if it had shown anything.
func Watch(ctx context.Context, show func(status string)) context.Context {
	return context.WithValue(ctx, meterKey{}, &meter{show: show, quiet: time.Now().Add(patience)})
}

// A Task is a stretch of work during which nothing is printed. A nil Task does nothing.
type Task struct {
	done        atomic.Int64
	stop, ended chan struct{}
}

// An Amount says how a Task's work is counted. Total is 0 where it is not known.
type Amount struct {
	Total int64
	Unit  string
}

// Bytes is the Unit that is shown in megabytes.
const Bytes = "MB"

// Begin starts a Task that has no measure.
func Begin(ctx context.Context, what string) *Task { return BeginCounted(ctx, what, Amount{}) }

// BeginCounted returns nil where nobody watches, and within another Task, which speaks for both.
func BeginCounted(ctx context.Context, what string, amount Amount) *Task {
	m, watched := ctx.Value(meterKey{}).(*meter)
	if !watched || !m.busy.CompareAndSwap(false, true) {
		return nil
	}
	t := &Task{stop: make(chan struct{}), ended: make(chan struct{})}
	go func() {
		defer close(t.ended)
		defer m.busy.Store(false)
		m.follow(t, what, amount)
	}()
	return t
}

func (m *meter) follow(t *Task, what string, amount Amount) {
	began := time.Now()
	shown := ""
	for clock := time.Tick(refresh); ; {
		select {
		case now := <-clock:
			if status := what + amount.tell(t.done.Load(), now.Sub(began)); status != shown && !now.Before(m.quiet) {
				shown = status
				m.show(status)
			}
		case <-t.stop:
			if shown != "" {
				m.show("")
			}
			return
		}
	}
}

func (a Amount) tell(done int64, taken time.Duration) string {
	total := a.Total
	if a.Unit == Bytes {
		done = done / 1e6
		total = total / 1e6
	}
	switch {
	case total > 1:
		return fmt.Sprintf(": %d of %d %s", min(done, total), total, a.Unit)
	case done > 1:
		return fmt.Sprintf(": %d %s", done, a.Unit)
	case taken >= time.Second:
		return fmt.Sprintf(": %s", taken.Truncate(time.Second))
	}
	return ""
}

// Add counts work that is done. Any goroutine may call it.
func (t *Task) Add(n int) {
	if t != nil {
		t.done.Add(int64(n))
	}
}

// Counting returns a reader that adds the bytes read from r.
func (t *Task) Counting(r io.Reader) io.Reader { return io.TeeReader(r, byteCounter{t}) }

type byteCounter struct{ *Task }

func (c byteCounter) Write(p []byte) (int, error) {
	c.Add(len(p))
	return len(p), nil
}

// End returns once the status has been taken away, so that output can follow.
func (t *Task) End() {
	if t != nil {
		close(t.stop)
		<-t.ended
	}
}

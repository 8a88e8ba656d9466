// Package progress shows the user what a slow command is doing. Code reports its work
// through the context, which costs almost nothing unless Watch was called.
package progress

import (
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"
)

const (
	// quietPeriod is how long a command may run before its progress is shown.
	quietPeriod = time.Second
	refresh     = 100 * time.Millisecond
)

// A meter shows one Task at a time.
type meter struct {
	show       func(status string)
	quietUntil time.Time
	busy       atomic.Bool
}

type meterKey struct{}

// Watch returns a context whose Tasks call show with their status, starting one second after
// this call. A Task that has shown a status calls show with "" when it ends.
func Watch(ctx context.Context, show func(status string)) context.Context {
	return context.WithValue(ctx, meterKey{}, &meter{show: show, quietUntil: time.Now().Add(quietPeriod)})
}

// A Task is a stretch of work during which nothing is printed. A nil Task does nothing.
type Task struct {
	done        atomic.Int64
	stop, ended chan struct{}
}

// An Amount says how a Task's work is counted. Total is 0 if it is unknown.
type Amount struct {
	Total int64
	Unit  string
}

// Bytes is the Unit for work that is counted in bytes and shown in megabytes.
const Bytes = "MB"

// Begin starts a Task whose work is not counted.
func Begin(ctx context.Context, what string) *Task { return BeginCounted(ctx, what, Amount{}) }

// BeginCounted starts a Task whose work is counted. It returns nil if the context is not
// watched, or if another Task is running, whose status then covers both.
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
			status := what + amount.format(t.done.Load(), now.Sub(began))
			if status != shown && !now.Before(m.quietUntil) {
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

func (a Amount) format(done int64, taken time.Duration) string {
	total := a.Total
	if a.Unit == Bytes {
		done /= 1e6
		total /= 1e6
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

// Add records n more units of finished work. Any goroutine may call it.
func (t *Task) Add(n int) {
	if t != nil {
		t.done.Add(int64(n))
	}
}

// Counting returns a reader that reads from r and adds the number of bytes to the Task.
func (t *Task) Counting(r io.Reader) io.Reader { return io.TeeReader(r, byteCounter{t}) }

type byteCounter struct{ *Task }

func (c byteCounter) Write(p []byte) (int, error) {
	c.Add(len(p))
	return len(p), nil
}

// End ends the Task. It returns once the status has been cleared, so that other output can follow.
func (t *Task) End() {
	if t != nil {
		close(t.stop)
		<-t.ended
	}
}

package sim

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
)

// A loop runs one level-triggered sync function whenever it is woken or a delay expires.
// Only the loop's goroutine may touch that function's state.
type loop struct {
	woken   chan struct{}
	probes  chan chan error
	stopped chan struct{}

	// due is when the earliest delay of the current pass expires, and awaited describes that delay.
	due     time.Time
	awaited string
}

const retryAfter = 50 * time.Millisecond

func newLoop() *loop {
	return &loop{woken: make(chan struct{}, 1), probes: make(chan chan error), stopped: make(chan struct{})}
}

func (l *loop) wake() {
	select {
	case l.woken <- struct{}{}:
	default:
	}
}

func (l *loop) run(ctx context.Context, sync func(context.Context) error) {
	defer close(l.stopped)
	var probe chan error
	for ctx.Err() == nil {
		l.due = time.Time{}
		err := sync(ctx)
		if err != nil {
			l.elapsed("a retry", time.Now(), retryAfter)
		}
		var alarm <-chan time.Time
		if !l.due.IsZero() {
			alarm, err = time.After(time.Until(l.due)), errors.Join(fmt.Errorf("waiting for %s", l.awaited), err)
		}
		if probe != nil {
			probe <- err
			probe = nil
		}
		select {
		case probe = <-l.probes:
		case <-l.woken:
		case <-alarm:
		case <-ctx.Done():
		}
	}
	if probe != nil {
		probe <- ctx.Err()
	}
}

// busy runs one more pass, and returns an error that says what the loop still waits for, or nil if it is idle.
func (l *loop) busy() error {
	reply := make(chan error, 1)
	select {
	case l.probes <- reply:
		return <-reply
	case <-l.stopped:
		return errors.New("stopped")
	}
}

// elapsed reports whether delay has passed. If not, it schedules a pass for when it will have.
func (l *loop) elapsed(what string, since time.Time, delay time.Duration) bool {
	due := since.Add(delay)
	if !time.Now().Before(due) {
		return true
	}
	l.passAt(due, what)
	return false
}

// again schedules another pass at once, for a change that causes no API event.
func (l *loop) again(what string) { l.passAt(time.Now(), what) }

func (l *loop) passAt(due time.Time, what string) {
	if l.due.IsZero() || due.Before(l.due) {
		l.due, l.awaited = due, what
	}
}

// A lagged value follows its source after a delay.
type lagged[T any] struct {
	value  T
	behind time.Time
}

func (v *lagged[T]) follow(l *loop, what string, source T, delay time.Duration) T {
	if equality.Semantic.DeepEqual(v.value, source) {
		v.behind = time.Time{}
		return v.value
	}
	if v.behind.IsZero() {
		v.behind = time.Now()
	}
	if l.elapsed(what, v.behind, delay) {
		v.value, v.behind = source, time.Time{}
	}
	return v.value
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const (
	// sameRequestWindow is the time within which a hangup or a closed pipe and an interrupt count as one request to
	// stop: Ctrl-C also closes the pipe to tee, and systemd can send SIGHUP with SIGTERM.
	sameRequestWindow = 200 * time.Millisecond
	// exitGrace is how long a run has, after the second interrupt, to release its Lease and print its result.
	exitGrace = 2 * time.Second
)

// A stopper ends a rollout on signals and closed pipes. The first request lets the
// nodes under way finish, and a second interrupt exits at once.
type stopper struct {
	// stop is closed once no new node may start.
	stop chan struct{}
	// why is the reason, and is set before stop is closed.
	why     string
	signals chan os.Signal
	// closedPipes receives the name of a stream whose reader has closed it.
	closedPipes chan string
}

func newStopper() *stopper {
	return &stopper{stop: make(chan struct{}), signals: make(chan os.Signal, 4), closedPipes: make(chan string, 1)}
}

// pipeClosed returns the function to call when the stream's reader has closed it.
func (s *stopper) pipeClosed(stream string) func() {
	return func() {
		select {
		case s.closedPipes <- stream:
		default:
		}
	}
}

// cause returns why the rollout was asked to stop, or nil.
func (s *stopper) cause() error {
	select {
	case <-s.stop:
		return fmt.Errorf("the rollout was stopped (%s); the same command carries on from here", s.why)
	default:
		return nil
	}
}

// listen starts handling signals, and returns a context that a second interrupt cancels. notice must not block.
func (s *stopper) listen(ctx context.Context, notice func(string)) (_ context.Context, done func()) {
	// With SIGPIPE ignored, a write to a closed pipe returns an error. The signal is of no
	// use here, since a socket can raise it too.
	signal.Ignore(syscall.SIGPIPE)
	signal.Notify(s.signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // nohup has it ignored.
		signal.Notify(s.signals, syscall.SIGHUP)
	}
	ctx, abandon := context.WithCancelCause(ctx)
	go func() {
		if !s.awaitSecond(ctx, notice) {
			return
		}
		// The remaining output may block for ever, so a timer forces the exit.
		time.AfterFunc(exitGrace, func() { os.Exit(exitFinding) })
		abandon(errors.New("interrupted; the same command carries on from here"))
	}()
	return ctx, func() {
		signal.Stop(s.signals)
		abandon(nil)
	}
}

// awaitSecond closes stop on the first request to stop, and reports whether an interrupt followed before ctx ended.
// A hangup or a closed pipe never counts as the second request, since no user typed it.
func (s *stopper) awaitSecond(ctx context.Context, notice func(string)) bool {
	var stoppedAt time.Time
	interrupted := false
	for {
		why := "interrupted"
		interrupt := false
		select {
		case <-ctx.Done():
			return false
		case stream := <-s.closedPipes:
			why = stream + " was closed"
		case received := <-s.signals:
			interrupt = received != syscall.SIGHUP
			if !interrupt {
				why = "received SIGHUP"
			}
		}
		if stoppedAt.IsZero() {
			stoppedAt = time.Now()
			s.why = why
			close(s.stop)
			notice(why + ": starting no new node, and finishing those under way; interrupt again to exit at once")
		} else if interrupt && (interrupted || time.Since(stoppedAt) > sameRequestWindow) {
			return true
		}
		interrupted = interrupted || interrupt
	}
}

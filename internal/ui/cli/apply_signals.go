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
	// oneGesture is the time within which a hangup and an interrupt are one request to
	// stop: Ctrl-C also closes the pipe to tee, and systemd can send SIGHUP with SIGTERM.
	oneGesture = 200 * time.Millisecond
	// lastWords is how long an abandoned run has to give back its Lease and to say so.
	lastWords = 2 * time.Second
)

// A stopper turns signals and closed pipes into the two ways of ending a rollout.
type stopper struct {
	// stop is closed once no new node may start.
	stop chan struct{}
	// why is set before that.
	why     string
	signals chan os.Signal
	// closedPipes takes the name of a stream whose reader has gone.
	closedPipes chan string
}

func newStopper() *stopper {
	return &stopper{stop: make(chan struct{}), signals: make(chan os.Signal, 4), closedPipes: make(chan string, 1)}
}

// pipeClosed returns what to call when that stream's reader has gone.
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

// listen returns a context that a second interrupt ends. notice must not block.
func (s *stopper) listen(ctx context.Context, notice func(string)) (_ context.Context, done func()) {
	// A closed pipe is then an error of the write. The signal could also be a socket's.
	signal.Ignore(syscall.SIGPIPE)
	signal.Notify(s.signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // As it is under nohup.
		signal.Notify(s.signals, syscall.SIGHUP)
	}
	ctx, abandon := context.WithCancelCause(ctx)
	go func() {
		if !s.awaitSecond(ctx, notice) {
			return
		}
		// Whatever is still to be written may block for ever.
		time.AfterFunc(lastWords, func() { os.Exit(exitFinding) })
		abandon(errors.New("interrupted; the same command carries on from here"))
	}()
	return ctx, func() {
		signal.Stop(s.signals)
		abandon(nil)
	}
}

// awaitSecond closes stop on the first request, and reports whether an interrupt
// followed before ctx ended. A hangup or a closed pipe is never the second: nobody typed it.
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
		} else if interrupt && (interrupted || time.Since(stoppedAt) > oneGesture) {
			return true
		}
		interrupted = interrupted || interrupt
	}
}

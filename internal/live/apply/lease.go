package apply

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"gpufleet.dev/gpufleet/internal/kube"
)

const (
	// leaseDuration is the Lease's term, unless the API server is slow.
	leaseDuration = 15 * time.Second
	leaseRenewal  = 3 * time.Second
	// tripsPerTerm is how many round trips a term must last. A renewal is trusted for two thirds of a term from when it
	// was sent, and the reply to the next renewal comes two round trips after that send.
	tripsPerTerm = 4
	// longestTerm bounds how long the next run waits for a dead one.
	longestTerm = 2 * time.Minute
	// leaseTries bounds the consecutive errors while the Lease is acquired or released.
	leaseTries = 8
)

var (
	errInterrupted = errors.New("interrupted")
	errLeaseStale  = errors.New("the Lease is overdue for renewal")
	errLeaseTaken  = errors.New("another run took the Lease while this one was paused or disconnected")
	errLeaseGone   = errors.New("the Lease is gone: someone deleted it")
)

type notifier func(format string, args ...any)

// A LeaseClient reads and writes one Lease.
type LeaseClient interface {
	Lease(ctx context.Context) (*coordinationv1.Lease, error)
	WriteLease(ctx context.Context, lease *coordinationv1.Lease) (*coordinationv1.Lease, error)
}

// A lease acquires, renews and releases the Lease that keeps other runs from writing to the cluster.
type lease struct {
	cluster        LeaseClient
	name, identity string
	notice         notifier
	// standby is set to wait for as long as another holder lives.
	standby bool
	// stored is the Lease as it was last written.
	stored  *coordinationv1.Lease
	renewed atomic.Pointer[renewal]
	// term is the duration that the next write states. It never shrinks, since a write that seemed to fail may have taken effect.
	term time.Duration
	// lastTrip is how long the latest request for the Lease took.
	lastTrip time.Duration
	// lapses counts the renewals that came late.
	lapses atomic.Int64
}

// A renewal is a write of the Lease that is known to have taken effect.
type renewal struct {
	sent time.Time
	term time.Duration
}

func newLease(cluster LeaseClient, name, identity string, notice notifier) *lease {
	return &lease{cluster: cluster, name: name, identity: identity, notice: notice, term: leaseDuration}
}

func holderOf(l *coordinationv1.Lease) string { return ptr.Deref(l.Spec.HolderIdentity, "") }

func (l *lease) vacant(ctx context.Context) bool {
	found, err := l.read(ctx)
	return err == nil && holderOf(found) == ""
}

func (l *lease) read(ctx context.Context) (*coordinationv1.Lease, error) {
	sent := time.Now()
	found, err := l.cluster.Lease(ctx)
	if err == nil {
		l.noteTrip(time.Since(sent))
	}
	return found, err
}

// noteTrip lengthens the term once two round trips in a row have been too slow for the current term.
func (l *lease) noteTrip(trip time.Duration) {
	needed := (tripsPerTerm * min(trip, l.lastTrip)).Round(time.Second)
	l.term = min(max(l.term, needed), longestTerm)
	l.lastTrip = trip
}

// acquire takes the Lease, and calls begin before it writes. Another holder counts as dead if it does not renew for a
// whole term by this machine's clock, so the machines' clocks need not agree.
func (l *lease) acquire(ctx context.Context, stop <-chan struct{}, begin func() error) error {
	var other *coordinationv1.Lease // The Lease as it was first seen with another holder.
	var expiry time.Time
	for errs := 0; ; {
		found, err := l.read(ctx)
		free := false
		if err == nil {
			term := time.Duration(ptr.Deref(found.Spec.LeaseDurationSeconds, 0)) * time.Second
			switch holder := holderOf(found); {
			case holder == "" || holder == l.identity:
				free = true
			case other != nil && equality.Semantic.DeepEqual(found.Spec, other.Spec):
				free = time.Now().After(expiry)
			case other != nil && !l.standby:
				return fmt.Errorf("another run is under way: %s holds the Lease %s", holder, l.name)
			default:
				l.noteHolder(other, holder, term)
				other = found
				expiry = time.Now().Add(term)
			}
		}
		if free {
			if err := begin(); err != nil {
				return err
			}
			err = l.write(ctx, found)
		}
		if l.stored != nil {
			return nil
		}
		pause := time.Second / 2
		if l.standby {
			pause = time.Second
		}
		if err == nil {
			errs = 0
		} else {
			errs++
			if errs == leaseTries || !kube.Transient(err) {
				return fmt.Errorf("taking the Lease %s: %w", l.name, err)
			}
			pause = backoff(errs)
		}
		if errs == noticeAfter {
			l.notice("waiting for the API server, to take the Lease %s: %v", l.name, err)
		}
		if !sleep(ctx, pause, stop) || closed(stop) {
			return errInterrupted
		}
	}
}

// noteHolder names a holder, unless it was the holder of the earlier Lease too. That may be nil.
func (l *lease) noteHolder(earlier *coordinationv1.Lease, holder string, term time.Duration) {
	switch {
	case earlier != nil && holderOf(earlier) == holder:
		return
	case l.standby:
		l.notice("%s holds the Lease %s; standing by", holder, l.name)
	default:
		l.notice("%s holds the Lease %s; waiting up to %s to see whether it is still running", holder, l.name, term)
	}
}

// noticeAfter is the number of consecutive errors at which the user is told.
const noticeAfter = 3

func (l *lease) write(ctx context.Context, found *coordinationv1.Lease) error {
	now := time.Now()
	next := found.DeepCopy()
	if holderOf(found) != l.identity {
		next.Spec.AcquireTime = new(metav1.NewMicroTime(now))
	}
	next.Spec.HolderIdentity = &l.identity
	next.Spec.RenewTime = new(metav1.NewMicroTime(now))
	next.Spec.LeaseDurationSeconds = new(int32(l.term / time.Second))
	stored, err := l.cluster.WriteLease(ctx, next)
	if err != nil {
		return err
	}
	if l.stored != nil && l.check() != nil {
		l.lapses.Add(1)
	}
	l.stored = stored
	l.renewed.Store(&renewal{sent: now, term: l.term})
	l.noteTrip(time.Since(now))
	return nil
}

// age uses both the monotonic and the wall clock, as the monotonic one stands still while a laptop sleeps.
func (r *renewal) age() time.Duration {
	return max(time.Since(r.sent), time.Since(r.sent.Round(0)))
}

// check must pass before each write to a node or a pod. It fails in the last third of the term, which
// is left for the write to arrive.
func (l *lease) check() error {
	if r := l.renewed.Load(); r.age() > r.term*2/3 {
		return errLeaseStale
	}
	return nil
}

// stopwatch waits until check passes, and returns a function that gives the time since. Time in which the run was paused or
// disconnected must not count against a node's timeout, so that function returns 0 if the Lease has lapsed meanwhile.
func (l *lease) stopwatch(ctx context.Context) (elapsed func() time.Duration) {
	for l.check() != nil && ctx.Err() == nil {
		sleep(ctx, time.Second/4, nil)
	}
	began := time.Now()
	lapses := l.lapses.Load()
	return func() time.Duration {
		if l.check() != nil || l.lapses.Load() != lapses {
			return 0
		}
		return time.Since(began)
	}
}

// keep renews the Lease in the background until release is called. It calls lost if another run takes the Lease, or if
// no renewal succeeds within patience.
func (l *lease) keep(ctx context.Context, lost context.CancelCauseFunc, patience time.Duration) (release func()) {
	renewing, stop := context.WithCancel(ctx)
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		if err := l.renewAll(renewing, max(patience, leaseDuration)); err != nil {
			lost(err)
		}
	}()
	return func() {
		stop()
		<-stopped
		if err := l.release(ctx); err != nil {
			l.notice("the Lease %s could not be given back, and expires in %s: %v", l.name, l.term, err)
		}
	}
}

// renewAll renews the Lease until ctx ends. It counts patience from the first failure, so that a machine that wakes
// from sleep has time to reconnect.
func (l *lease) renewAll(ctx context.Context, patience time.Duration) error {
	var failingSince time.Time
	errs := 0
	for pause := l.untilRenewal(); sleep(ctx, pause, nil); {
		err := l.renew(ctx)
		if err == nil || ctx.Err() != nil {
			if err == nil && errs >= noticeAfter {
				l.notice("the API server has renewed the Lease %s, and the run goes on", l.name)
			}
			errs = 0
			pause = l.untilRenewal()
			continue
		}
		if errors.Is(err, errLeaseTaken) || errors.Is(err, errLeaseGone) {
			return err
		}
		if errs == 0 {
			failingSince = time.Now()
		}
		if !kube.Transient(err) || time.Since(failingSince) > patience {
			return fmt.Errorf("renewing the Lease %s: %w", l.name, err)
		}
		errs++
		if errs == noticeAfter {
			l.notice("waiting up to %s for the API server, which has to renew the Lease %s before more is written: %v", patience, l.name, err)
		}
		pause = time.Second / 2
	}
	return nil
}

// untilRenewal returns the time until the next renewal. Like check, it counts from when the last one was sent.
func (l *lease) untilRenewal() time.Duration { return leaseRenewal - l.renewed.Load().age() }

func (l *lease) renew(ctx context.Context) error {
	err := l.write(ctx, l.stored)
	if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		return err
	}
	found, err := l.read(ctx)
	if err != nil {
		return err
	}
	switch {
	case holderOf(found) == l.identity: // The conflict was with our own renewal, whose reply was lost.
		return l.write(ctx, found)
	case found.ResourceVersion == "":
		return l.recreate(ctx, found)
	case found.UID != l.stored.UID:
		return fmt.Errorf("%w, and another run has created it again", errLeaseGone)
	}
	return errLeaseTaken
}

// recreate creates a deleted Lease again, unless its term had run out: another run may then have changed nodes meanwhile.
func (l *lease) recreate(ctx context.Context, empty *coordinationv1.Lease) error {
	if l.renewed.Load().age() > l.term {
		return fmt.Errorf("%w while this run was paused or disconnected; the same command carries on from here", errLeaseGone)
	}
	if err := l.write(ctx, empty); err != nil {
		return err
	}
	l.notice("%v; this run has created it again, and goes on", errLeaseGone)
	return nil
}

// release clears the Lease's holder. If ctx has ended, it tries for only a second.
func (l *lease) release(ctx context.Context) (err error) {
	limit := l.term
	if ctx.Err() != nil {
		limit = time.Second
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	for try := 1; ; try++ {
		var found *coordinationv1.Lease
		found, err = l.cluster.Lease(ctx)
		if err == nil && holderOf(found) == l.identity {
			found = found.DeepCopy()
			found.Spec.HolderIdentity = nil
			_, err = l.cluster.WriteLease(ctx, found)
		}
		if err == nil || try == leaseTries || !kube.Transient(err) || !sleep(ctx, backoff(try), nil) {
			return err
		}
	}
}

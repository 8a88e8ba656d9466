package deliver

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
	leaseDuration = 15 * time.Second
	leaseRenewal  = 3 * time.Second
	// leaseTrust is how long after a renewal a write may be sent. The rest of
	// leaseDuration is for it to arrive.
	leaseTrust = 10 * time.Second
	// leaseTries bounds the errors in a row while the Lease is taken or given back.
	leaseTries = 8
)

var (
	errInterrupted = errors.New("interrupted")
	errLeaseStale  = errors.New("the Lease " + kube.LeaseName + " is overdue for renewal")
	errLeaseTaken  = errors.New("another run took the Lease " + kube.LeaseName + " while this one was paused or cut off")
)

type notifier func(format string, args ...any)

// A lease is this run's hold on the cluster.
type lease struct {
	cluster  Cluster
	identity string
	// stored is the Lease as it was last written, and renewed when that was sent.
	stored  *coordinationv1.Lease
	renewed atomic.Pointer[time.Time]
	// lapses counts the renewals that came late.
	lapses atomic.Int64
}

func holderOf(l *coordinationv1.Lease) string { return ptr.Deref(l.Spec.HolderIdentity, "") }

func (l *lease) vacant(ctx context.Context) bool {
	found, err := l.cluster.Lease(ctx)
	return err == nil && holderOf(found) == ""
}

// acquire takes the Lease. Another holder is dead if it lets a whole term pass
// by our own clock, so no two machines need agree on the time.
func (l *lease) acquire(ctx context.Context, stop <-chan struct{}, notice notifier) error {
	var rival *coordinationv1.Lease
	var expiry time.Time
	for errs := 0; ; {
		found, err := l.cluster.Lease(ctx)
		switch {
		case err != nil:
		case holderOf(found) == "" || holderOf(found) == l.identity:
			err = l.write(ctx, found)
		case rival == nil:
			term := time.Duration(ptr.Deref(found.Spec.LeaseDurationSeconds, 0)) * time.Second
			rival, expiry = found, time.Now().Add(term)
			notice("%s holds the Lease %s; waiting up to %s to see whether it is still running", holderOf(found), kube.LeaseName, term)
		case !equality.Semantic.DeepEqual(found.Spec, rival.Spec):
			return fmt.Errorf("another run is under way: %s holds the Lease %s", holderOf(found), kube.LeaseName)
		case time.Now().After(expiry):
			err = l.write(ctx, found)
		}
		if l.stored != nil {
			return nil
		}
		pause := time.Second / 2
		if errs++; err == nil {
			errs = 0
		} else if pause = backoff(errs); errs == leaseTries || !kube.Transient(err) {
			return fmt.Errorf("taking the Lease %s: %w", kube.LeaseName, err)
		}
		if !sleep(ctx, pause, stop) || closed(stop) {
			return errInterrupted
		}
	}
}

func (l *lease) write(ctx context.Context, found *coordinationv1.Lease) error {
	now, next := time.Now(), found.DeepCopy()
	if holderOf(found) != l.identity {
		next.Spec.AcquireTime = new(metav1.NewMicroTime(now))
	}
	next.Spec.HolderIdentity, next.Spec.RenewTime = &l.identity, new(metav1.NewMicroTime(now))
	next.Spec.LeaseDurationSeconds = new(int32(leaseDuration / time.Second))
	stored, err := l.cluster.WriteLease(ctx, next)
	if err != nil {
		return err
	}
	if l.stored != nil && l.check() != nil {
		l.lapses.Add(1)
	}
	l.stored = stored
	l.renewed.Store(&now)
	return nil
}

// age asks both clocks, as the monotonic one stands still while a laptop sleeps.
func (l *lease) age() time.Duration {
	renewed := *l.renewed.Load()
	return max(time.Since(renewed), time.Since(renewed.Round(0)))
}

// check is asked before each write to a node or a pod.
func (l *lease) check() error {
	if l.age() > leaseTrust {
		return errLeaseStale
	}
	return nil
}

// stopwatch waits until the Lease is sure, and returns a function that says how
// long it has been since. Time in which the run was paused or cut off is no
// node's fault, so a span with any counts as none.
func (l *lease) stopwatch(ctx context.Context) (elapsed func() time.Duration) {
	for l.check() != nil && ctx.Err() == nil {
		sleep(ctx, time.Second/4, nil)
	}
	began, lapses := time.Now(), l.lapses.Load()
	return func() time.Duration {
		if l.check() != nil || l.lapses.Load() != lapses {
			return 0
		}
		return time.Since(began)
	}
}

// keep renews the Lease until the function that it returns gives it back. It
// calls lost if another run takes it, or if no renewal succeeds within patience.
func (l *lease) keep(ctx context.Context, lost context.CancelCauseFunc, patience time.Duration, notice notifier) (release func()) {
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
			notice("the Lease %s could not be given back, and expires in %s: %v", kube.LeaseName, leaseDuration, err)
		}
	}
}

// renewAll counts its patience from the first failure, so that a machine that
// wakes from sleep has time to find its network again.
func (l *lease) renewAll(ctx context.Context, patience time.Duration) error {
	var failing time.Time
	for pause := leaseRenewal; sleep(ctx, pause, nil); {
		switch err := l.renew(ctx); {
		case err == nil || ctx.Err() != nil:
			pause, failing = leaseRenewal, time.Time{}
		case errors.Is(err, errLeaseTaken):
			return err
		case !kube.Transient(err) || !failing.IsZero() && time.Since(failing) > patience:
			return fmt.Errorf("renewing the Lease %s: %w", kube.LeaseName, err)
		case failing.IsZero():
			pause, failing = time.Second/2, time.Now()
		}
	}
	return nil
}

func (l *lease) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, leaseRenewal)
	defer cancel()
	err := l.write(ctx, l.stored)
	if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
		return err
	}
	// The conflict may be with our own renewal, whose reply was lost.
	found, err := l.cluster.Lease(ctx)
	if err != nil {
		return err
	}
	if holderOf(found) != l.identity {
		return errLeaseTaken
	}
	return l.write(ctx, found)
}

// release gives the Lease back. A run that was cut short spends only a moment on it.
func (l *lease) release(ctx context.Context) (err error) {
	limit := leaseTrust
	if ctx.Err() != nil {
		limit = time.Second
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), limit)
	defer cancel()
	for try := 1; ; try++ {
		var found *coordinationv1.Lease
		if found, err = l.cluster.Lease(ctx); err == nil && holderOf(found) == l.identity {
			found = found.DeepCopy()
			found.Spec.HolderIdentity = nil
			_, err = l.cluster.WriteLease(ctx, found)
		}
		if err == nil || try == leaseTries || !kube.Transient(err) || !sleep(ctx, backoff(try), nil) {
			return err
		}
	}
}

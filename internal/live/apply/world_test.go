package apply_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/live/apply"
)

// A world is a cluster in memory, with simulated GPU nodes. Objects are never
// changed in place: each change stores a new one, as an API server does.
type world struct {
	tb   testing.TB
	pace pace
	// settings are those of the next run, and the limits that the promises are checked against.
	settings apply.Settings

	mu       sync.Mutex
	version  int
	machines map[string]*machine
	lease    *coordinationv1.Lease
	stack    []*appsv1.DaemonSet
	operator
	feeds []*feed
	// failed is set once this run has recorded a failure, and ended once the test is over.
	failed, ended bool
	runs, reads   int
	events        []string
}

// A pace is how long each simulated thing takes.
type pace struct {
	request, watch, podStart, podStop, advertise, wipe, migNotice, migRun time.Duration
}

// lifelike has the proportions of a real cluster.
var lifelike = pace{
	request: 5 * time.Millisecond, watch: 50 * time.Millisecond, podStart: 2 * time.Second, podStop: time.Second,
	advertise: 10 * time.Second, wipe: 30 * time.Second, migNotice: time.Second, migRun: 40 * time.Second,
}

func newWorld(tb testing.TB) *world {
	w := &world{tb: tb, pace: lifelike, machines: map[string]*machine{}, settings: apply.Settings{
		Parallel: 1, MaxUnavailable: apply.Limit{N: 100, Percent: true}, DrainTimeout: 10 * time.Minute, Timeout: 5 * time.Minute,
	}}
	tb.Cleanup(func() { w.do(func() { w.ended = true }) })
	return w
}

// do runs f with the world to itself.
func (w *world) do(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

// after runs f when d has passed.
func (w *world) after(d time.Duration, f func()) {
	time.AfterFunc(d, func() {
		w.do(func() {
			if !w.ended {
				f()
			}
		})
	})
}

func (w *world) uid() types.UID {
	w.version++
	return types.UID(fmt.Sprintf("uid-%d", w.version))
}

type object interface {
	runtime.Object
	metav1.Object
}

// stored gives an object its resource version, and sends it to the watches.
func (w *world) stored(o object) {
	w.version++
	o.SetResourceVersion(strconv.Itoa(w.version))
	w.broadcast(o, false)
}

func (w *world) broadcast(o object, removed bool) {
	for _, f := range w.feeds {
		if f.ctx.Err() == nil {
			f.send(o, removed, w.pace.watch)
		}
	}
}

func (w *world) names() []string { return slices.Sorted(maps.Keys(w.machines)) }

// A feed is one run's watch. It keeps order, and lags.
type feed struct {
	ctx      context.Context
	followed func(string) bool
	sink     kube.Sink

	mu    sync.Mutex
	queue []func()
}

func (f *feed) send(o object, removed bool, lag time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.queue = append(f.queue, func() { f.notify(o, removed) })
	time.AfterFunc(lag, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.queue[0]()
		f.queue = f.queue[1:]
	})
}

func (f *feed) notify(o object, removed bool) {
	if p, isPod := o.(*corev1.Pod); isPod && !f.followed(p.Spec.NodeName) {
		return
	}
	if removed {
		f.sink.Remove(o)
	} else {
		f.sink.Put(o)
	}
}

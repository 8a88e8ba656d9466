package apply_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"

	"gpufleet.dev/gpufleet/internal/live/apply"
	"gpufleet.dev/gpufleet/internal/testbed/need"
)

// inWorld runs a test in virtual time.
func inWorld(t *testing.T, name string, test func(*testing.T, *world)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, newWorld(t)) }) })
}

func forEachPair(t *testing.T, test func(t *testing.T, from, to state)) {
	for _, from := range states {
		for _, to := range states {
			if from.name != to.name {
				t.Run(from.name+" to "+to.name, func(t *testing.T) {
					t.Parallel()
					test(t, from, to)
				})
			}
		}
	}
}

// A moment is just before or just after a process's nth write.
type moment struct {
	n     int
	after bool
}

func (at moment) String() string {
	return fmt.Sprint(map[bool]string{false: "before", true: "after"}[at.after], " write ", at.n)
}

// at calls f at that moment, and gives its error as the reply.
func (p *process) at(at moment, f func(write) error) *process {
	hook := func(w write) error {
		if w.number != at.n {
			return nil
		}
		return f(w)
	}
	if at.after {
		p.after = hook
	} else {
		p.before = hook
	}
	return p
}

func (w *world) killedAt(at moment, to state) {
	p := w.process()
	_, _ = p.at(at, func(write) error { return p.kill() }).apply(to) // A killed run has no result.
}

// moments returns every moment of an uninterrupted run that moves one busy node.
func moments(t *testing.T, from, to state) (all []moment) {
	inWorld(t, "unbroken", func(t *testing.T, w *world) {
		m, p := w.add("n", from).with("trainer"), w.process()
		if result, err := p.apply(to); err != nil || result.Outcome() != apply.Complete {
			t.Fatalf("the run ended with %v: %+v", err, result)
		}
		m.expectAt(to)
		if m.nodeWrites != 5 || !slices.Equal(m.evicted, []string{"trainer"}) {
			t.Errorf("%d writes to the node and the evictions %v, want 5 and the trainer's", m.nodeWrites, m.evicted)
		}
		for n := 1; n <= p.writes; n++ {
			all = append(all, moment{n, false}, moment{n, true})
		}
	})
	return all
}

func TestKilledAtAnyWriteEndsWhereAnUnbrokenRunEnds(t *testing.T) {
	need.Time(t)
	forEachPair(t, func(t *testing.T, from, to state) {
		for _, at := range moments(t, from, to) {
			inWorld(t, at.String(), func(_ *testing.T, w *world) {
				w.add("n", from).with("trainer")
				w.killedAt(at, to)
				w.finish(to)
			})
			inWorld(t, at.String()+", and again at each write of the recovery", func(_ *testing.T, w *world) {
				w.add("n", from).with("trainer")
				w.killedAt(at, to)
				for range 8 { // The first write of each run takes the Lease.
					w.killedAt(moment{2, false}, to)
					w.killedAt(moment{2, true}, to)
				}
				w.finish(to)
			})
		}
	})
}

func TestTheFleetCanChangeAtAnyWrite(t *testing.T) {
	need.Time(t)
	forEachPair(t, func(t *testing.T, from, to state) {
		for _, at := range moments(t, from, to) {
			for _, then := range states {
				if at.after && then.name != to.name {
					inWorld(t, fmt.Sprint(at, " then ", then.name), func(_ *testing.T, w *world) {
						w.add("n", from).with("trainer")
						w.killedAt(at, to)
						w.do(func() { w.lease = nil }) // So that the next run meets the node in motion.
						w.finish(then)
					})
				}
			}
		}
	})
}

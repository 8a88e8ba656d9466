package apply_test

import (
	"testing"
	"time"

	"gpufleet.dev/gpufleet/internal/live/apply"
)

// workPerNode is the sum of the simulated delays on one node's path: the
// trainer stops, the plugin stops and its devices go, the manager notices and
// partitions, and the DRA plugin starts and publishes.
const workPerNode = 2 * time.Second

var brisk = pace{
	request: time.Millisecond, watch: 2 * time.Millisecond, wipe: time.Second,
	podStop: 200 * time.Millisecond, advertise: 200 * time.Millisecond, podStart: 200 * time.Millisecond,
	migNotice: 200 * time.Millisecond, migRun: 800 * time.Millisecond,
}

// measure moves a busy fleet, 25 nodes at a time. It returns the time taken
// over that of the ideal schedule, and the most writes to any one node.
func measure(w *world, size int) (ofIdeal float64, writes int) {
	w.pace, w.settings.Parallel, w.settings.MaxUnavailable = brisk, 25, apply.Limit{N: 25, Percent: true}
	nodes := w.fleet(size, whole)
	for _, m := range nodes {
		m.with("trainer")
	}
	began := time.Now()
	if result, err := w.process().apply(draSevens); err != nil || result.Count(apply.Done) != size {
		w.tb.Fatalf("%d of %d nodes are done, and the run ended with %v", result.Count(apply.Done), size, err)
	}
	took := time.Since(began)
	for _, m := range nodes {
		writes = max(writes, m.nodeWrites)
	}
	return float64(took) / float64(workPerNode*time.Duration(size/w.settings.Parallel)), writes
}

// In virtual time only waiting counts, so this shows that nothing sleeps or polls.
func TestTheScheduleHasNoIdleTime(t *testing.T) {
	inWorld(t, "200 nodes", func(t *testing.T, w *world) {
		if ofIdeal, writes := measure(w, 200); ofIdeal < 1 || ofIdeal > 1.15 || writes > 6 || w.reads > 200*10 {
			t.Errorf("%.3f times the ideal schedule, up to %d writes to a node, and %d reads", ofIdeal, writes, w.reads)
		}
	})
}

func BenchmarkRolloutOf500Nodes(b *testing.B) {
	for b.Loop() {
		w := newWorld(b)
		ofIdeal, writes := measure(w, 500)
		b.ReportMetric(ofIdeal, "x-ideal")
		b.ReportMetric(float64(writes), "writes/node")
		b.ReportMetric(float64(w.reads)/500, "reads/node")
	}
}

//go:build unix

package bench

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"gpufleet.dev/gpufleet/internal/testbed/program"
)

func TestMain(m *testing.M) { program.Main(m) }

// A cost is what one run of a program took.
type cost struct {
	wall, cpu time.Duration
	// mib is the peak resident memory. The kernel includes this process's memory in it, so
	// inputs are written as they are generated, and not kept in memory.
	mib float64
}

// run runs a program that must succeed, and drops its output.
func run(b *testing.B, name string, args ...string) cost {
	b.Helper()
	cmd := exec.CommandContext(b.Context(), name, args...)
	var stderr bytes.Buffer
	// No program may reach a cluster of whoever runs the benchmarks.
	cmd.Stderr, cmd.Env = &stderr, append(os.Environ(), "KUBECONFIG="+os.DevNull)
	began := time.Now()
	if err := cmd.Run(); err != nil {
		b.Fatalf("%s %v: %v\n%.2000s", name, args, err, &stderr)
	}
	wall, state := time.Since(began), cmd.ProcessState
	peak := float64(state.SysUsage().(*syscall.Rusage).Maxrss) / 1024
	if runtime.GOOS == "darwin" {
		peak /= 1024 // it counts bytes
	}
	return cost{wall: wall, cpu: state.UserTime() + state.SystemTime(), mib: peak}
}

// typical returns the median of several runs.
func typical(runs int, once func(i int) cost) cost {
	costs := make([]cost, runs)
	for i := range costs {
		costs[i] = once(i)
	}
	return median(costs)
}

// inTurn is like typical, for two programs. They alternate, so that a slow period of the machine affects both.
func inTurn(runs int, first, second func() cost) (cost, cost) {
	var firsts, seconds []cost
	for range runs {
		firsts, seconds = append(firsts, first()), append(seconds, second())
	}
	return median(firsts), median(seconds)
}

// median returns the median of each time, and the highest memory.
func median(costs []cost) cost {
	var walls, cpus []time.Duration
	var mib float64
	for _, c := range costs {
		walls, cpus, mib = append(walls, c.wall), append(cpus, c.cpu), max(mib, c.mib)
	}
	slices.Sort(walls)
	slices.Sort(cpus)
	return cost{wall: walls[len(costs)/2], cpu: cpus[len(costs)/2], mib: mib}
}

func (c cost) reportAgainst(b *testing.B, baseline cost) {
	b.ReportMetric(ratio(c.wall, baseline.wall), "x-time")
	b.ReportMetric(ratio(c.cpu, baseline.cpu), "x-cpu")
	b.ReportMetric(c.wall.Seconds(), "s")
	b.ReportMetric(baseline.wall.Seconds(), "baseline-s")
	b.ReportMetric(c.mib, "MiB")
}

func ratio(a, b time.Duration) float64 { return float64(a) / float64(b) }

func write(b *testing.B, path, text string) {
	check(b, os.MkdirAll(filepath.Dir(path), 0o755))
	check(b, os.WriteFile(path, []byte(text), 0o644))
}

func check(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

//go:build unix

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"gpufleet.dev/gpufleet/internal/analysis/repartition/instances"
	"gpufleet.dev/gpufleet/internal/testbed/program"
)

func allInstances(b *testing.B) []instances.Instance {
	all, err := instances.All()
	check(b, err)
	return all
}

// solveAlone names the instance that BenchmarkRepartition solves when it runs itself, so that its memory can be measured.
const solveAlone = "GPUFLEET_BENCH_INSTANCE"

// BenchmarkRepartition solves each instance in a process of its own. The baseline is the greedy choice.
func BenchmarkRepartition(b *testing.B) {
	alone := os.Getenv(solveAlone)
	for _, in := range allInstances(b) {
		if alone == in.Name {
			if answer := in.Problem().Solve(b.Context()); !answer.Optimal() || answer.Score != in.Optimum {
				b.Fatalf("got %+v with the bounds %+v, want %+v", answer.Score, answer.Bound, in.Optimum)
			}
		}
		if alone != "" {
			continue
		}
		b.Run(in.Name, func(b *testing.B) {
			b.Setenv(solveAlone, in.Name)
			for b.Loop() {
				solved := run(b, os.Args[0], "-test.run=^$", "-test.bench=^BenchmarkRepartition$", "-test.benchtime=1x")
				began := time.Now()
				baseline := greedy(in)
				b.ReportMetric(time.Since(began).Seconds(), "greedy-s")
				if baseline != in.Greedy {
					b.Fatalf("the greedy choice scores %+v, want %+v", baseline, in.Greedy)
				}
				b.ReportMetric(solved.wall.Seconds(), "s")
				b.ReportMetric(solved.cpu.Seconds(), "cpu-s")
				b.ReportMetric(solved.mib, "MiB")
				b.ReportMetric(float64(in.Optimum.Unserved), "unserved")
				b.ReportMetric(float64(baseline.Unserved), "greedy-unserved")
				b.ReportMetric(float64(in.Optimum.Drained), "drained")
				b.ReportMetric(float64(baseline.Drained), "greedy-drained")
			}
		})
	}
}

// BenchmarkSuggest runs the whole command on the largest instance. The baseline is the plan of the fleet that it writes, which it also makes.
func BenchmarkSuggest(b *testing.B) {
	ours := program.Path(b)
	all := allInstances(b)
	for _, dra := range []bool{false, true} {
		b.Run(fmt.Sprintf("dra=%t", dra), func(b *testing.B) {
			fleet, dump, err := all[len(all)-1].Write(b.TempDir(), dra)
			check(b, err)
			out := filepath.Join(b.TempDir(), "new")
			for b.Loop() {
				suggested := run(b, ours, "suggest", fleet, dump, "--out", out)
				suggested.reportAgainst(b, run(b, ours, "plan", out, dump))
			}
		})
	}
}

package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTheWorstCaseCountsAndAMissIsReported(t *testing.T) {
	b := benchmark{work: "w", measures: []measure{
		{what: "ms", unit: "ns/op", per: 1e6, target: target{under, 2}},
		{what: "ms", unit: "ns/op", per: 1e6, only: "easy", target: target{atMost, 0.5}},
		{what: "rate", unit: "x/s", target: target{atLeast, 1000}},
		{what: "size", unit: "MiB"},
		{what: "absent", unit: "GiB", target: target{under, 1}},
	}}
	got := b.rows(parse(`BenchmarkW/easy
BenchmarkW/easy-2   	  10	    500000 ns/op	  1200 x/s	 12.34 MiB
BenchmarkW/hard-2   	   1	   2000000 ns/op	   900 x/s
PASS
`))
	want := `| w | ms | under 2 | 2 | **missed** |
|  | ms | at most 0.5 | 0.5 | met |
|  | rate | at least 1000 | 900 | **missed** |
|  | size |  | 12.3 |  |
|  | absent | under 1 |  | **not run** |
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestEveryBenchmarkExistsAndIsInTheManual(t *testing.T) {
	contains := func(pattern, text string) bool {
		paths, _ := filepath.Glob(filepath.Join("..", "..", pattern))
		return slices.ContainsFunc(paths, func(path string) bool {
			content, _ := os.ReadFile(path)
			return strings.Contains(string(content), text)
		})
	}
	for _, b := range benchmarks {
		if !contains(b.pkg+"/*_test.go", "func Benchmark"+b.name+"(") {
			t.Errorf("%s has no Benchmark%s", b.pkg, b.name)
		}
		for row := range strings.Lines(b.rows(nil)) {
			if head, _, _ := strings.Cut(row, "  | **not run**"); !contains("docs/performance.md", head) {
				t.Errorf("docs/performance.md has no row %q; take its table from make bench", head)
			}
		}
	}
}

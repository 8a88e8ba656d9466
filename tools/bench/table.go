package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const tableHead = "| Work | Measure | Target | Result | |\n|---|---|---|---|---|\n"

type benchmark struct {
	pkg, name, work string
	measures        []measure
}

// A measure is one metric of a benchmark. If the benchmark has several cases, the worst one counts.
type measure struct {
	what, unit string
	// only selects the cases whose names contain it.
	only   string
	target target
	// per divides the value before it is shown, such as 1e6 for ns to ms. Zero means 1.
	per float64
}

type target struct {
	relation string
	bound    float64
}

const (
	under   = "under"
	atMost  = "at most"
	atLeast = "at least"
)

// A result is one line of go test -bench.
type result struct {
	name    string
	metrics map[string]float64
}

func parse(output string) []result {
	var results []result
	for line := range strings.Lines(output) {
		fields := strings.Fields(line)
		if len(fields) < 4 || !strings.HasPrefix(fields[0], "Benchmark") {
			continue
		}
		r := result{name: fields[0], metrics: map[string]float64{}}
		for i := 2; i+1 < len(fields); i += 2 {
			if value, err := strconv.ParseFloat(fields[i], 64); err == nil {
				r.metrics[fields[i+1]] = value
			}
		}
		results = append(results, r)
	}
	return results
}

func (b benchmark) rows(results []result) string {
	var rows strings.Builder
	for i, m := range b.measures {
		work := ""
		shown := ""
		verdict := "**not run**"
		if i == 0 {
			work = b.work
		}
		if value, found := m.worst(results); found {
			shown = rounded(value)
			verdict = m.target.evaluate(value)
		}
		fmt.Fprintf(&rows, "| %s | %s | %s | %s | %s |\n", work, m.what, m.target, shown, verdict)
	}
	return rows.String()
}

func (m measure) worst(results []result) (value float64, found bool) {
	var values []float64
	for _, r := range results {
		if v, has := r.metrics[m.unit]; has && strings.Contains(r.name, m.only) {
			values = append(values, v/max(m.per, 1))
		}
	}
	switch {
	case len(values) == 0:
		return 0, false
	case m.target.relation == atLeast:
		return slices.Min(values), true
	}
	return slices.Max(values), true
}

func (t target) String() string {
	if t.relation == "" {
		return ""
	}
	return fmt.Sprint(t.relation, " ", t.bound)
}

func (t target) evaluate(value float64) string {
	switch {
	case t.relation == "":
		return ""
	case t.relation == under && value < t.bound, t.relation == atMost && value <= t.bound, t.relation == atLeast && value >= t.bound:
		return "met"
	}
	return "**missed**"
}

func rounded(value float64) string {
	if value >= 100 {
		return fmt.Sprintf("%.0f", value)
	}
	return fmt.Sprintf("%.3g", value)
}

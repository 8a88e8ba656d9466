package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/analysis/repartition"
	"gpufleet.dev/gpufleet/internal/analysis/repartition/instances"
	"gpufleet.dev/gpufleet/internal/testbed/need"
)

// mostNodesTested keeps the largest instances, whose dumps have 20,000 pods, for the benchmark.
const mostNodesTested = 150

func TestASuggestedFleetPassesCheckAndItsPlanDoesWhatWasSaid(t *testing.T) {
	all, err := instances.All()
	if err != nil {
		t.Fatal(err)
	}
	for i, in := range all {
		for _, dra := range []bool{false, true} {
			if len(in.Nodes) > mostNodesTested {
				continue
			}
			t.Run(fmt.Sprintf("%s/dra=%t", in.Name, dra), func(t *testing.T) {
				if i != 1 {
					need.Time(t)
				}
				t.Parallel()
				followSuggestion(t, in, dra)
			})
		}
	}
}

type suggestedNode struct {
	Name   string
	Drain  bool
	Evicts []string
}

type suggestedOutput struct {
	repartition.Score
	Optimal  bool
	Nodes    []suggestedNode
	Stranded []string
	Findings []struct{ Severity, Message string }
}

func followSuggestion(t *testing.T, in instances.Instance, dra bool) {
	dir := t.TempDir()
	fleet, _, err := in.Write(dir, dra)
	if err != nil {
		t.Fatal(err)
	}
	run := func(command string) (out suggestedOutput) {
		text := printedIn(dir, command+" cluster.json -o json")
		if err := json.Unmarshal([]byte(text), &out); err != nil {
			t.Fatalf("%s: %v\n%.3000s", command, err, text)
		}
		return out
	}
	suggested := run("suggest --out new gpus")
	if suggested.Score != in.Optimum || !suggested.Optimal {
		t.Errorf("got %+v, optimal %t; want %+v", suggested.Score, suggested.Optimal, in.Optimum)
	}
	planned := run("plan new")
	for _, f := range planned.Findings {
		if f.Severity == "error" {
			t.Error(f.Message)
		}
	}
	drains := slices.DeleteFunc(planned.Nodes, func(n suggestedNode) bool { return !n.Drain })
	slices.SortFunc(drains, func(a, b suggestedNode) int { return strings.Compare(a.Name, b.Name) })
	same := func(a, b suggestedNode) bool { return a.Name == b.Name && slices.Equal(a.Evicts, b.Evicts) }
	if !slices.EqualFunc(drains, suggested.Nodes, same) || len(drains) != suggested.Drained || len(planned.Stranded) > 0 {
		t.Errorf("the plan drains %v and strands %v, and the suggestion was %v", drains, planned.Stranded, suggested.Nodes)
	}
	before, _ := os.ReadFile(filepath.Join(fleet, "values/clusters/prod.yaml"))
	after, _ := os.ReadFile(filepath.Join(dir, "new/values/clusters/prod.yaml"))
	for line := range strings.Lines(string(before)) {
		if strings.Contains(line, "#") && !strings.Contains(string(after), line) {
			t.Errorf("the comment %q is lost", line)
		}
	}
}

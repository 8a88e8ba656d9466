//go:build unix

package bench

import (
	"bufio"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"gpufleet.dev/gpufleet/internal/testbed/need"
	"gpufleet.dev/gpufleet/internal/testbed/program"
)

// BenchmarkCheckJSON checks a dump of 5,000 nodes. The baseline only parses it.
func BenchmarkCheckJSON(b *testing.B) {
	ours, jq := program.Path(b), need.Program(b, "jq")
	dump := asJSON.dump(b, fleetSize)
	for b.Loop() {
		checked, parsed := inTurn(7, func() cost { return run(b, ours, "check", dump) }, func() cost { return run(b, jq, "empty", dump) })
		checked.reportAgainst(b, parsed)
		b.ReportMetric(megabytes(b, dump), "MB")
	}
}

func BenchmarkCheckYAML(b *testing.B) {
	ours, dump := program.Path(b), asYAML.dump(b, fleetSize)
	for b.Loop() {
		checked := typical(3, func(int) cost { return run(b, ours, "check", dump) })
		b.ReportMetric(checked.mib, "MiB")
		b.ReportMetric(checked.wall.Seconds(), "s")
		b.ReportMetric(megabytes(b, dump), "MB")
	}
}

func BenchmarkCheckTenfold(b *testing.B) {
	ours, large, small := program.Path(b), asJSON.dump(b, fleetSize), asJSON.dump(b, fleetSize/10)
	for b.Loop() {
		whole, tenth := inTurn(7, func() cost { return run(b, ours, "check", large) }, func() cost { return run(b, ours, "check", small) })
		whole.reportAgainst(b, tenth)
	}
}

// BenchmarkCheckCampus mostly measures the start-up time of each program.
func BenchmarkCheckCampus(b *testing.B) {
	ours, helm := program.Path(b), need.Program(b, "helm")
	campus := filepath.Join("..", "..", "examples", "campus")
	for b.Loop() {
		checked, started := inTurn(51, func() cost { return run(b, ours, "check", campus) }, func() cost { return run(b, helm, "version") })
		checked.reportAgainst(b, started)
	}
}

// A listFormat is one of the formats in which kubectl get writes a list.
type listFormat struct {
	file, head, between, tail string
	item                      func(object map[string]any) ([]byte, error)
}

var (
	asJSON = listFormat{
		file: "nodes.json", head: "{\n    \"apiVersion\": \"v1\",\n    \"items\": [\n        ", between: ",\n        ",
		tail: "\n    ],\n    \"kind\": \"List\",\n    \"metadata\": {\n        \"resourceVersion\": \"\"\n    }\n}\n",
		item: func(object map[string]any) ([]byte, error) { return json.MarshalIndent(object, "        ", "    ") },
	}
	asYAML = listFormat{
		file: "nodes.yaml", head: "apiVersion: v1\nitems:\n", tail: "kind: List\nmetadata:\n  resourceVersion: \"\"\n",
		item: func(object map[string]any) ([]byte, error) { return yaml.Marshal([]any{object}) },
	}
)

// dump writes a list of generated nodes to a file.
func (l listFormat) dump(b *testing.B, nodes int) (path string) {
	f, err := os.Create(filepath.Join(b.TempDir(), l.file))
	check(b, err)
	w, before := bufio.NewWriter(f), l.head
	for i := range nodes {
		object, err := runtime.DefaultUnstructuredConverter.ToUnstructured(newNode(i))
		check(b, err)
		text, err := l.item(object)
		check(b, err)
		_, _ = w.WriteString(before + string(text)) // Flush gives the error.
		before = l.between
	}
	_, _ = w.WriteString(l.tail)
	check(b, w.Flush())
	check(b, f.Close())
	return f.Name()
}

func megabytes(b *testing.B, path string) float64 {
	info, err := os.Stat(path)
	check(b, err)
	return float64(info.Size()) / 1e6
}

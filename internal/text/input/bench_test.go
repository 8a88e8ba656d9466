package input

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

const benchNodes = 5000

// nodeLists returns a list of nodes with 100 labels and 20 images each, in both of kubectl's formats.
func nodeLists(b *testing.B) (asJSON, asYAML []byte) {
	b.Helper()
	labels := map[string]string{}
	for i := range 100 {
		labels[fmt.Sprintf("feature.node.kubernetes.io/cpu-cpuid.FEATURE_NUMBER_%d", i)] = "true"
	}
	var images []any
	for i := range 20 {
		name := fmt.Sprintf("registry.example.com/team/with/a/long/path/image-%d", i)
		images = append(images, map[string]any{"names": []string{name + "@sha256:" + strings.Repeat("0a", 32), name + ":v1.2.3"}, "sizeBytes": 123456789})
	}
	node := map[string]any{"kind": "Node", "metadata": map[string]any{"labels": labels}, "status": map[string]any{"images": images}}
	j, err := json.MarshalIndent(node, "        ", "    ")
	if err != nil {
		b.Fatal(err)
	}
	y, err := yaml.Marshal([]any{node})
	if err != nil {
		b.Fatal(err)
	}
	return fmt.Appendf(nil, `{"items": [%s%s], "kind": "List"}`, bytes.Repeat(append(j, ",\n"...), benchNodes-1), j),
		fmt.Appendf(nil, "items:\n%skind: List\n", bytes.Repeat(y, benchNodes))
}

func split(dump []byte) error {
	count := 0
	for _, err := range Documents("dump", bytes.NewReader(dump)) {
		if count++; err != nil {
			return err
		}
	}
	if count != benchNodes+1 {
		return fmt.Errorf("got %d documents", count)
	}
	return nil
}

func jqEmpty(dump []byte) error {
	cmd := exec.Command("jq", "empty")
	cmd.Stdin = bytes.NewReader(dump)
	return cmd.Run()
}

func BenchmarkSplit(b *testing.B) {
	asJSON, asYAML := nodeLists(b)
	run := func(name string, dump []byte, read func([]byte) error) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(dump)))
			b.ReportAllocs()
			for b.Loop() {
				if err := read(dump); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	run("JSON", asJSON, split)
	run("YAML", asYAML, split)
	if _, err := exec.LookPath("jq"); err == nil {
		run("baseline jq empty", asJSON, jqEmpty)
	}
}

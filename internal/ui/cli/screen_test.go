package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed/need"
	"gpufleet.dev/gpufleet/internal/ui/view"
)

// largeCluster writes a fleet and a dump of 5,000 nodes, divided into the given number of kinds. Each
// kind has its own pool label, and its own taint that nothing tolerates.
func largeCluster(t *testing.T, kinds int) (dir string) {
	nodes := make([]string, 5000)
	for i := range nodes {
		nodes[i] = fmt.Sprintf(`{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n%04d", "labels": {"gpufleet.dev/pool": "p%d", "role": "gpu",
			"nvidia.com/gpu.present": "true", "nvidia.com/gpu.product": "NVIDIA-L40", "nvidia.com/gpu.count": "2"}},
			"spec": {"taints": [{"key": "t%[2]d", "effect": "NoSchedule"}]}, "status": {"allocatable": {"nvidia.com/gpu": "2"}}}`, i, i%kinds)
	}
	dir = t.TempDir()
	if err := os.MkdirAll(filepath.Join(dir, "f", "fleet"), 0o755); err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"dump.json":          `{"apiVersion": "v1", "kind": "List", "items": [` + strings.Join(nodes, ",\n") + "]}",
		"f/fleet/large.yaml": "",
		"f/values.yaml":      "gpu: {components: {gpu-operator: {version: v26.7.0}}, pools: {all: {selector: {role: gpu}, model: l40, gpus: 2}}}",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func printedIn(dir, command string) string {
	cmd := exec.Command("gpufleet", strings.Fields(command)...)
	cmd.Dir, cmd.Env = dir, []string{"GORACE=atexit_sleep_ms=0"}
	out, _ := cmd.CombinedOutput()
	return string(out)
}

func TestOneProblemOnFiveThousandNodesIsOneFinding(t *testing.T) {
	var report view.Report
	out := printedIn(largeCluster(t, 1), "check f dump.json -o json --ignore fleet-drift")
	if err := json.Unmarshal([]byte(out), &report); err != nil || len(report.Findings) != 1 || len(report.Findings[0].Nodes) != 5000 {
		t.Errorf("%d findings (%v):\n%.2000s", len(report.Findings), err, out)
	}
}

func TestTheTextOfFiveThousandNodesStaysOnAScreen(t *testing.T) {
	need.Time(t)
	const lines, columns = 60, 200
	identical, varied := largeCluster(t, 1), largeCluster(t, 100)
	for _, run := range []struct{ dir, command, want string }{
		{identical, "check f dump.json", "n0005 and 4994 more"},
		{identical, "show f dump.json", "10000  nvidia.com/gpu"},
		{identical, "plan f dump.json", "5000 nodes to"},
		{varied, "check f dump.json", "and 97 more warnings of the rule taint-not-tolerated"},
		{varied, "show dump.json", "and 94 more kinds of node, with 4700 nodes"},
		{varied, "plan f dump.json", "and 97 more warnings of the rule taint-not-tolerated"},
	} {
		out, widest := printedIn(run.dir, run.command), 0
		for line := range strings.Lines(out) {
			widest = max(widest, len([]rune(line)))
		}
		if count := strings.Count(out, "\n"); count > lines || widest > columns || !strings.Contains(out, run.want) {
			t.Errorf("%s prints %d lines of up to %d columns, and should say %q:\n%.6000s", run.command, count, widest, run.want, out)
		}
	}
}

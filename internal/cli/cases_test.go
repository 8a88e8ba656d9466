package cli

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// TestSharedCases runs the acceptance cases, which hold other people's files and
// so are kept outside the repository. Those about whether a workload fits are
// not check's to pass.
func TestSharedCases(t *testing.T) {
	shared := os.Getenv("GPUFLEET_SHARED")
	if shared == "" {
		t.Skip("skipped: GPUFLEET_SHARED does not name the folder with the acceptance cases")
	}
	binary, err := exec.LookPath("gpufleet")
	if err != nil {
		t.Fatal(err)
	}
	cases := filepath.Join(shared, "cases")
	out, err := exec.Command("python3", filepath.Join(cases, "run"), binary, "check", "wild").CombinedOutput()
	lines := strings.Split(strings.TrimSpace(string(out)), "\n")
	if summary := lines[len(lines)-1]; !strings.Contains(summary, " passed, ") || strings.HasPrefix(summary, "0 ") {
		t.Fatalf("the cases did not run: %v\n%s", err, out)
	}
	for _, line := range lines[:len(lines)-1] {
		var c struct{ Kind, Expect string }
		data, _ := os.ReadFile(filepath.Join(cases, "check", strings.TrimPrefix(line, "FAIL "), "case.json"))
		if json.Unmarshal(data, &c) != nil || c.Kind != "workload" || c.Expect == "pass" {
			t.Error(line)
		}
	}
}

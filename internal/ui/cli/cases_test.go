package cli

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

// TestSharedCases runs the acceptance cases, which hold other people's files and
// so are kept outside the repository.
func TestSharedCases(t *testing.T) {
	shared := os.Getenv("GPUFLEET_SHARED")
	if shared == "" {
		t.Skip("skipped: GPUFLEET_SHARED does not name the folder with the acceptance cases")
	}
	binary, err := exec.LookPath("gpufleet")
	if err != nil {
		t.Fatal(err)
	}
	// The race detector would otherwise wait a second at the end of every case.
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	for name, args := range map[string][]string{
		"check":       nil,
		"defaults":    {"--cases", "wanted/defaults"},
		"load":        {"--cases", "wanted/load"},
		"plans":       {"--cases", "wanted/plans", "--kind", "wrong-cluster,dead-card"},
		"saved files": {"--cases", "wanted/field", "--kind", "saved-files"},
	} {
		t.Run(name, func(t *testing.T) {
			run := exec.Command("python3", append([]string{filepath.Join("cases", "run"), binary}, args...)...)
			run.Dir = shared
			out, err := run.CombinedOutput()
			if err != nil || !regexp.MustCompile(`(?m)^[1-9]\d* passed, 0 failed$`).Match(out) {
				t.Fatalf("%v\n%s", err, out)
			}
		})
	}
}

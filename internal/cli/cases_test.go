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
	out, err := exec.Command("python3", filepath.Join(shared, "cases", "run"), binary).CombinedOutput()
	if err != nil || !regexp.MustCompile(`(?m)^[1-9]\d* passed, 0 failed$`).Match(out) {
		t.Fatalf("%v\n%s", err, out)
	}
}

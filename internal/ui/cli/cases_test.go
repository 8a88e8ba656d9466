package cli

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed/need"
)

// TestSharedCases runs the acceptance cases. They contain other people's files, so
// they are kept outside the repository.
func TestSharedCases(t *testing.T) {
	need.Time(t)
	shared := need.Shared(t)
	binary, err := exec.LookPath("gpufleet")
	if err != nil {
		t.Fatal(err)
	}
	// The race detector would otherwise wait a second at the end of every case.
	t.Setenv("GORACE", "atexit_sleep_ms=0")
	for name, args := range map[string][]string{
		"check":    nil,
		"defaults": {"--cases", "wanted/defaults"},
		"load":     {"--cases", "wanted/load"},
		"plans":    {"--cases", "wanted/plans"},
		"specs":    {"--cases", "wanted/specs"},
		"repos":    {"--cases", "wanted/repos"},
		"seeds":    {"--cases", "wanted/seeds"},
		"observed": {"--cases", "wanted/observed"},
		"versions": {"--cases", "wanted/versions"},
		"reports":  {"--cases", "wanted/reports"},
		"field":    {"--cases", "wanted/field"},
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

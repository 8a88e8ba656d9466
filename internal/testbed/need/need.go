// Package need skips a test whose requirements are missing, and says which. make test
// lists the skipped tests, and .ci/run fails if there are any.
package need

import (
	"os"
	"os/exec"
	"testing"
)

// Time skips a slow test under go test -short.
func Time(tb testing.TB) {
	tb.Helper()
	if testing.Short() {
		tb.Skip("it is too slow for -short")
	}
}

// Program returns the path of a program, or skips the test if it is not installed.
func Program(tb testing.TB, name string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		tb.Skipf("%s is not installed", name)
	}
	return path
}

// Shared returns the folder with NVIDIA's own files and other people's configurations, which are kept
// outside the repository. It skips the test if GPUFLEET_SHARED is not set.
func Shared(tb testing.TB) string {
	tb.Helper()
	dir := os.Getenv("GPUFLEET_SHARED")
	if dir == "" {
		tb.Skip("GPUFLEET_SHARED is not set")
	}
	return dir
}

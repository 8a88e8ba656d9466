// Package need skips a test that lacks what it needs, and says what that is.
// make test lists those tests, and .ci/run fails if there are any.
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

// Program returns the path of a program.
func Program(tb testing.TB, name string) string {
	tb.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		tb.Skipf("%s is not installed", name)
	}
	return path
}

// Shared returns the folder with NVIDIA's own files and other people's configurations,
// which are kept outside the repository.
func Shared(tb testing.TB) string {
	tb.Helper()
	dir := os.Getenv("GPUFLEET_SHARED")
	if dir == "" {
		tb.Skip("GPUFLEET_SHARED is not set")
	}
	return dir
}

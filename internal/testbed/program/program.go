// Package program builds gpufleet, once, for the tests that run it as a user would.
package program

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

var dir string

// Main is the TestMain of a package that calls Path.
func Main(m *testing.M) {
	var err error
	if dir, err = os.MkdirTemp("", "gpufleet-program-"); err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	m.Run()
}

var built = sync.OnceValues(func() (string, error) {
	path := filepath.Join(dir, "gpufleet")
	build := exec.Command("go", "build", "-o", path, "gpufleet.dev/gpufleet/cmd/gpufleet")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building gpufleet: %w\n%s", err, output)
	}
	return path, nil
})

// Path builds gpufleet on first use and returns its path. Nothing else is in its directory.
func Path(tb testing.TB) string {
	tb.Helper()
	path, err := built()
	if err != nil {
		tb.Fatal(err)
	}
	return path
}

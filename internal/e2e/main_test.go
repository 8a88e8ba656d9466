package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

var binDir string

func TestMain(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "gpufleet-e2e-"); err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(binDir) }()
	m.Run()
}

// binary builds gpufleet as it is released.
var binary = sync.OnceValues(func() (string, error) {
	path := filepath.Join(binDir, "gpufleet")
	build := exec.Command("go", "build", "-o", path, "gpufleet.dev/gpufleet/cmd/gpufleet")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building gpufleet: %w\n%s", err, output)
	}
	return path, nil
})

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

package e2e

import (
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed/program"
)

func TestMain(m *testing.M) { program.Main(m) }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

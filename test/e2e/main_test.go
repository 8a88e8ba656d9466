package e2e

import (
	"os"
	"os/signal"
	"syscall"
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed/program"
)

func TestMain(m *testing.M) {
	if signal.Ignored(syscall.SIGHUP) {
		// Under nohup the programs that the tests start would ignore hangups too. A handler is not inherited.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	program.Main(m)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

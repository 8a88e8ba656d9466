package controlplane

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

func TestAChildDiesWithItsParent(t *testing.T) {
	// The test runs itself again, as a parent that exits without cleaning up.
	if dir := os.Getenv("TESTBED_PARENT_DIR"); dir != "" {
		child, err := startProcess(dir, "sleep", "300")
		if err != nil {
			t.Fatal(err)
		}
		fmt.Print(child.cmd.Process.Pid)
		os.Exit(3)
	}
	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run="+t.Name())
	parent.Env = append(os.Environ(), "TESTBED_PARENT_DIR="+t.TempDir())
	out, _ := parent.Output()
	pid, err := strconv.Atoi(string(out))
	if err != nil {
		t.Fatalf("the parent said %q", out)
	}
	err = wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // A process that is gone has none.
		return len(stat) == 0 || strings.Contains(string(stat), ") Z "), nil
	})
	if err != nil {
		t.Errorf("process %d outlived its parent", pid)
	}
}

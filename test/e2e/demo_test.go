package e2e

import (
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/program"
)

var show = flag.Bool("show", false, "print the demo as it runs")

// TestDemo is `make demo`: the README's commands, on the example cluster.
func TestDemo(t *testing.T) {
	t.Parallel()
	var transcript strings.Builder
	var out io.Writer = &transcript
	if *show {
		out = os.Stdout
	}
	say := func(format string, args ...any) { _, _ = fmt.Fprintf(out, "\n"+format+"\n", args...) }

	say("# Starting a real control plane, with six nodes whose GPUs and NVIDIA components are simulated.")
	path := program.Path(t)
	bed, dir := testbed.New(t), t.TempDir()
	check(t, os.CopyFS(filepath.Join(dir, "campus"), os.DirFS("../../examples/campus")))
	bed.Load(filepath.Join(dir, "campus", "snapshots", "campus.yaml"))
	kubeconfig := bed.Kubeconfig(bed.Proxy().Config(bed.Admin))
	gpufleet := func(args string) {
		t.Helper()
		say("$ gpufleet %s", args)
		cmd := exec.Command(path, strings.Fields(args)...)
		cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, append(os.Environ(), "KUBECONFIG="+kubeconfig), out, out
		if err := cmd.Run(); err != nil {
			t.Fatalf("%v\n%s", err, transcript.String())
		}
	}

	gpufleet("show --live")
	gpufleet("plan campus --cluster campus")
	gpufleet("render campus --cluster campus --live --out rendered")
	say("# The test bed installs these files, as install.sh would through Helm.")
	bed.InstallRendered(filepath.Join(dir, "rendered", "campus"), "gpu-operator", "gpu-dra")
	gpufleet("apply campus --cluster campus --allow-stranded --yes")
	bed.Settle()
	gpufleet("show --live")
	gpufleet("check --live")
	gpufleet("plan campus --cluster campus --exit-code")

	say("# A pod now asks for one nvidia.com/gh200-mig-1g.18gb.")
	bed.Apply([]byte(`
apiVersion: v1
kind: Pod
metadata: {name: notebook, namespace: ml}
spec:
  containers: [{name: main, image: notebook, resources: {limits: {nvidia.com/gh200-mig-1g.18gb: 1}}}]`))
	node := bed.AwaitRunning("ml", "notebook").Spec.NodeName
	if node != "gh-22" && node != "gh-23" {
		t.Fatalf("the scheduler bound the pod to %s, which has no such MIG device", node)
	}
	say("# The real scheduler bound it to %s.\n", node)
}

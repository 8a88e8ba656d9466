package cli

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/proxy"
	"gpufleet.dev/gpufleet/internal/testbed/sim"
)

// A snapshotBed is the campus cluster, and a user with the roles from deploy/.
type snapshotBed struct {
	*testbed.Bed
	proxy      *proxy.Proxy
	kubeconfig string
}

func TestSnapshotOfALiveCluster(t *testing.T) {
	bed := &snapshotBed{Bed: testbed.New(t)}
	bed.Load("../../../examples/campus/snapshots/campus.yaml")
	for _, name := range []string{"rbac.yaml", "agent.yaml"} {
		manifests, err := os.ReadFile(filepath.Join("../../../deploy", name))
		if err != nil {
			t.Fatal(err)
		}
		bed.Apply(manifests)
	}
	bed.Apply([]byte(`{apiVersion: v1, kind: ConfigMap, metadata: {name: other, namespace: gpufleet}, data: {k: hunter2}}`))
	bed.proxy = bed.Proxy()
	bed.kubeconfig = bed.Kubeconfig(bed.proxy.Config(bed.User("someone", "gpufleet:readers", "gpufleet:host-readers")))
	bed.serveAgent(t)

	t.Run("gives the results of its source", bed.givesTheResultsOfItsSource)
	t.Run("records a forbidden kind as unknown", bed.recordsAForbiddenKind)
	t.Run("is kept only in a ConfigMap that it fits and owns", bed.protectsConfigMaps)
	t.Run("has the hosts that the agent could read", bed.readsHosts)
	t.Run("leaves nothing after a lost reply", bed.cleansUpAfterALostReply)
	t.Run("leaves nothing after a signal", bed.cleansUpAfterASignal)
}

func (b *snapshotBed) command(args ...string) *exec.Cmd {
	cmd := exec.Command("gpufleet", args...)
	cmd.Env = append(os.Environ(), "KUBECONFIG="+b.kubeconfig, "GORACE=atexit_sleep_ms=0")
	return cmd
}

// run returns what the program printed, and fails unless it ends with that status and its stderr matches.
func (b *snapshotBed) run(t *testing.T, status int, wantStderr string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := b.command(args...)
	cmd.Stderr = &stderr
	stdout, _ := cmd.Output()
	if cmd.ProcessState.ExitCode() != status || !regexp.MustCompile(wantStderr).Match(stderr.Bytes()) {
		t.Fatalf("%v: %v, want status %d and %q:\n%s%s", args, cmd.ProcessState, status, wantStderr, &stderr, stdout)
	}
	return string(stdout)
}

func (b *snapshotBed) givesTheResultsOfItsSource(t *testing.T) {
	file := filepath.Join(t.TempDir(), "snapshot.yaml")
	b.run(t, 0, "^wrote", "snapshot", "--out", file)
	b.run(t, 0, "^wrote", "snapshot", "--from", "../../../examples/campus/snapshots/burst.yaml", "--out", "cm://gpufleet/latest")
	b.run(t, 0, "^wrote", "snapshot", "--out", "cm://gpufleet/latest")
	// Only a file has lines to cite.
	places := regexp.MustCompile(`(?m)^ *"(file|line|column|filesRead)": .*\n`)
	for _, command := range [][]string{{"show"}, {"check", "../../../examples/campus"}, {"show", "../../../examples/campus"}, {"plan", "../../../examples/campus"}} {
		result := func(source string) string {
			return places.ReplaceAllString(b.run(t, 0, "^$", append(command, source, "--cluster", "campus", "-o", "json")...), "")
		}
		if live, stored := result("--live"), result(file); live != stored {
			t.Errorf("%v of the cluster:\n%s\nof its snapshot:\n%s", command, live, stored)
		}
	}
	written, _ := os.ReadFile(file)
	if stored := b.run(t, 0, "^$", "snapshot", "--from", "cm://gpufleet/latest"); !strings.Contains(stored, "gh-21") || bytes.Contains(written, []byte("hunter2")) {
		t.Errorf("the ConfigMap contains:\n%s\nthe file:\n%s", stored, written)
	}
	b.run(t, 0, "^$", "check", "../../../examples/campus", "cm://gpufleet/latest", "--cluster", "campus", "--kubeconfig", b.kubeconfig)
}

func (b *snapshotBed) recordsAForbiddenKind(t *testing.T) {
	defer b.proxy.BeforeRead(nil)
	b.proxy.BeforeRead(func(r proxy.Request) proxy.Fault {
		if r.Resource == "pods" {
			return proxy.Deny
		}
		return proxy.Pass
	})
	got := b.run(t, 0, "^warning: Pod is unknown", "snapshot")
	if !strings.Contains(got, "\nunknown:\n  - Pod\nobjects:") || !strings.Contains(got, "\n  - DeviceClass\n") {
		t.Errorf("want Pod unknown and DeviceClass read though empty, got:\n%s", got)
	}
}

func (b *snapshotBed) protectsConfigMaps(t *testing.T) {
	b.run(t, 2, "was not made for a snapshot", "snapshot", "--out", "cm://gpufleet/other")
	b.run(t, 2, "cm://gpufleet/other .* has neither snapshot.yaml", "check", "cm://gpufleet/other")
	b.run(t, 2, "cm://gpufleet/absent .* not found", "check", "cm://gpufleet/absent")
	large := filepath.Join(t.TempDir(), "large.json")
	var nodes bytes.Buffer
	for i := range 10_000 {
		fmt.Fprintf(&nodes, `{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n%d", "labels": {"rack": "%060d"}}}`+"\n", i, i)
	}
	if err := os.WriteFile(large, nodes.Bytes(), 0o644); err != nil {
		t.Fatal(err)
	}
	b.run(t, 2, "a ConfigMap can contain at most 1 MiB; write it to a file", "snapshot", "--from", large, "--out", "cm://gpufleet/large")
}

// serveAgent gives each node a root file system with its own kernel version. The root of gh-23 is empty.
func (b *snapshotBed) serveAgent(t *testing.T) {
	entrypoint, err := exec.LookPath("gpufleet")
	if err != nil {
		t.Fatal(err)
	}
	roots := map[string]string{"gh-23": t.TempDir()}
	for _, node := range []string{"gh-21", "gh-22", "gh-24", "l40-05", "l40-06"} {
		roots[node] = t.TempDir()
		file := filepath.Join(roots[node], "proc/sys/kernel/osrelease")
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte("6.0.0-"+node), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	b.Serve(testbed.Image{Name: "agent", Entrypoint: entrypoint, Roots: roots})
}

func (b *snapshotBed) readsHosts(t *testing.T) {
	hosts := func(snapshot string) string {
		return fmt.Sprint(regexp.MustCompile(`kernel: 6.0.0-\S+`).FindAllString(snapshot, -1))
	}
	all := b.run(t, 0, "the host of gh-23 is unknown: its pod is Failed: .* not the root of a Linux system",
		"snapshot", "--agent", "--image", "agent", "--aks-gpu-pools", "../../../examples/campus/snapshots/burst-pools.json")
	if want := "[kernel: 6.0.0-gh-21 kernel: 6.0.0-gh-22 kernel: 6.0.0-gh-24 kernel: 6.0.0-l40-05 kernel: 6.0.0-l40-06]"; hosts(all) != want ||
		!strings.Contains(all, "gpu-driver: Install") || strings.Contains(all, "gpufleet-agent") {
		t.Errorf("want %s, the cloud's measurements and nothing of the agent, got:\n%s", want, all)
	}
	b.expectNoAgent(t)

	b.Label("gh-24", "gpufleet.dev/pool=tuning")
	b.stopKubelet("gh-21")
	b.stopKubelet("gh-24")
	sampled := b.run(t, 0, "^reading 2 hosts.*\nwarning: the host of gh-24 is unknown: the node is not Ready\n$", "snapshot", "--agent", "--image", "agent", "--sample")
	if got, want := hosts(sampled), "[kernel: 6.0.0-gh-22 kernel: 6.0.0-l40-05]"; got != want {
		t.Errorf("sampled %s, want %s", got, want)
	}
	// A result from an earlier run must not be used for a Job that never reports.
	b.run(t, 2, "(?s)after 1s, .*the agent read no host", "snapshot", "--agent", "--image", "silent", "--sample", "--timeout", "1s")
	b.expectNoAgent(t)
}

func (b *snapshotBed) stopKubelet(node string) {
	b.Sim.SetFaults(node, sim.Faults{NotReady: true})
	b.Eventually(func() error {
		for _, c := range b.Node(node).Status.Conditions {
			if c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue {
				return errors.New(node + " is still Ready")
			}
		}
		return nil
	})
}

func (b *snapshotBed) cleansUpAfterALostReply(t *testing.T) {
	defer b.proxy.BeforeWrite(nil)
	var jobs atomic.Int32
	b.proxy.BeforeWrite(func(r proxy.Request) proxy.Fault {
		if r.Verb == "create" && r.Resource == "jobs" && jobs.Add(1) == 2 {
			return proxy.LoseReply
		}
		return proxy.Pass
	})
	b.run(t, 2, "creating the agent's Job in namespace gpufleet", "snapshot", "--agent", "--image", "silent")
	b.expectNoAgent(t)
}

// cleansUpAfterASignal signals the program while its second Job is on the way to the server.
func (b *snapshotBed) cleansUpAfterASignal(t *testing.T) {
	defer b.proxy.BeforeWrite(nil)
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		sent := make(chan struct{})
		var jobs atomic.Int32
		b.proxy.BeforeWrite(func(r proxy.Request) proxy.Fault {
			if r.Verb == "create" && r.Resource == "jobs" && jobs.Add(1) == 2 {
				<-sent
			}
			return proxy.Pass
		})
		cmd := b.command("snapshot", "--agent", "--image", "silent")
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		b.Eventually(func() error {
			if jobs.Load() < 2 {
				return errors.New("the second Job has not been sent")
			}
			return nil
		})
		err := cmd.Process.Signal(signal)
		close(sent)
		if err != nil || cmd.Wait() == nil {
			t.Fatalf("after %v: %v, %v", signal, err, cmd.ProcessState)
		}
		if signal == syscall.SIGINT {
			b.expectNoAgent(t)
		}
	}
	// Deleting the Jobs simulates the end of their TTL, after which Kubernetes garbage collects the rest.
	b.Eventually(func() error {
		options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}
		return errors.Join(b.Client.BatchV1().Jobs("gpufleet").DeleteCollection(t.Context(), options, metav1.ListOptions{}), b.leftovers(t))
	})
}

func (b *snapshotBed) expectNoAgent(t *testing.T) {
	t.Helper()
	if err := b.leftovers(t); err != nil {
		t.Error(err)
	}
}

func (b *snapshotBed) leftovers(t *testing.T) error {
	rbac := schema.GroupVersion{Group: "rbac.authorization.k8s.io", Version: "v1"}
	for _, resource := range []schema.GroupVersionResource{
		{Group: "batch", Version: "v1", Resource: "jobs"}, rbac.WithResource("roles"), rbac.WithResource("rolebindings"),
		corev1.SchemeGroupVersion.WithResource("configmaps"), corev1.SchemeGroupVersion.WithResource("serviceaccounts"),
	} {
		list, err := b.Dynamic.Resource(resource).List(t.Context(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, item := range list.Items {
			if strings.HasPrefix(item.GetName(), "gpufleet-agent") {
				return fmt.Errorf("%s %s is left", item.GetKind(), item.GetName())
			}
		}
	}
	return nil
}

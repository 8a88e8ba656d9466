package cli

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/testbed"
)

func TestALiveClusterAndItsSnapshotShowTheFirstBrokenLink(t *testing.T) {
	bed := testbed.New(t)
	bed.AddNode(testbed.Node{Name: "n1", Model: "l40", GPUs: 2})
	bed.InstallOperator("gpu-operator", []byte("driver: {enabled: false}"))
	bed.Settle()
	kubeconfig := bed.Kubeconfig(bed.User("reader", "system:masters"))
	run := func(args ...string) (string, error) {
		var stdout bytes.Buffer
		root := newRoot()
		root.SetOut(&stdout)
		root.SetArgs(args)
		err := root.ExecuteContext(t.Context())
		return stdout.String(), err
	}
	if out, err := run("check", "--live", "--kubeconfig", kubeconfig); err != nil || strings.Contains(out, "broken-link") {
		t.Fatalf("a healthy cluster: %v\n%s", err, out)
	}

	// The simulated toolkit never fails, so the test takes the kubelet's place.
	bed.Sim.Stop()
	pods := bed.Client.CoreV1().Pods("gpu-operator")
	list, err := pods.List(t.Context(), metav1.ListOptions{LabelSelector: "app=nvidia-container-toolkit-daemonset"})
	if err != nil || len(list.Items) != 1 {
		t.Fatalf("the toolkit's pods: %v, %v", list, err)
	}
	toolkit := &list.Items[0]
	toolkit.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse}}
	toolkit.Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: "nvidia-container-toolkit-ctr", RestartCount: 14,
		State:                corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}},
		LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 2, Message: "last words"}},
	}}
	if _, err := pods.UpdateStatus(t.Context(), toolkit, metav1.UpdateOptions{}); err != nil {
		t.Fatal(err)
	}
	node := bed.Node("n1")
	delete(node.Status.Allocatable, "nvidia.com/gpu")
	if _, err := bed.Client.CoreV1().Nodes().UpdateStatus(t.Context(), node, metav1.UpdateOptions{}); err != nil {
		t.Fatal(err)
	}

	file := filepath.Join(t.TempDir(), "cluster.yaml")
	if _, err := run("snapshot", "--kubeconfig", kubeconfig, "--out", file); err != nil {
		t.Fatal(err)
	}
	if text, err := os.ReadFile(file); err != nil || bytes.Contains(text, []byte("last words")) {
		t.Errorf("the snapshot has the termination message, or cannot be read: %v", err)
	}
	command := fmt.Sprintf("kubectl logs -n gpu-operator %s -c nvidia-container-toolkit-ctr --previous", toolkit.Name)
	for state, args := range map[string][]string{
		"14 restarts, last exit code 2 (Error): last words": {"check", "--live", "--kubeconfig", kubeconfig},
		"14 restarts, last exit code 2 (Error)\n":           {"check", file},
	} {
		out, err := run(args...)
		if err == nil || !strings.Contains(out, state) || !strings.Contains(out, command) {
			t.Errorf("%v: %v\n%s", args, err, out)
		}
	}
}

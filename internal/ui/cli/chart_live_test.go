package cli

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/need"
)

const gpuClusterCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gpuclusters.nvidia.com}
spec:
  group: nvidia.com
  scope: Cluster
  names: {kind: GPUCluster, plural: gpuclusters}
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`

func TestChartVerifyRejectsALiveClusterWithAGPUCluster(t *testing.T) {
	dir := t.TempDir()
	source, pins := filepath.Join(dir, "source.tgz"), filepath.Join(dir, "pins.yaml")
	pack := exec.Command(need.Program(t, "tar"), "czf", source, "-C", "../../trust/chart/testdata", "gpu-operator")
	pack.Env = append(os.Environ(), "COPYFILE_DISABLE=1")
	if err := pack.Run(); err != nil {
		t.Fatal(err)
	}
	run := func(args ...string) (string, error) {
		var out bytes.Buffer
		root := newRoot()
		root.SetOut(&out)
		root.SetErr(&out)
		root.SetArgs(append(append([]string{"chart"}, args...), "--pins", pins))
		err := root.ExecuteContext(t.Context())
		return out.String(), err
	}
	if out, err := run("derive", source, "--out", filepath.Join(dir, "derived.tgz")); err != nil {
		t.Fatal(err, out)
	}
	bed := testbed.New(t)
	kubeconfig := bed.Kubeconfig(bed.Admin)
	if out, err := run("verify", "--live", "--kubeconfig", kubeconfig); err != nil || strings.Contains(out, "GPUCluster") {
		t.Fatal(err, out)
	}
	bed.Apply([]byte(gpuClusterCRD))
	bed.Eventually(func() error {
		_, err := bed.Client.Discovery().ServerResourcesForGroupVersion("nvidia.com/v1alpha1")
		return err
	})
	bed.Apply([]byte("apiVersion: nvidia.com/v1alpha1\nkind: GPUCluster\nmetadata: {name: gpus}"))
	out, err := run("verify", "--live", "--kubeconfig", kubeconfig)
	if exit, _ := errors.AsType[exitError](err); exit.status != exitFinding || !strings.Contains(out, "GPUCluster gpus") {
		t.Errorf("got %v:\n%s", err, out)
	}
}

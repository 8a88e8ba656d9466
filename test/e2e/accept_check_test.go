package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"gpufleet.dev/gpufleet/internal/testbed/program"
	"gpufleet.dev/gpufleet/internal/trust/evidence"
)

func acceptChecks(t *testing.T, a *acceptRig) {
	a.run(t, "runs no Job on a cluster that is not its fleet's", func(t *testing.T, a *acceptRig) {
		a.accept("--set", "gpu.pools.plain.sharing.strategy=time-slicing", "--set", "gpu.pools.plain.sharing.replicas=2",
			"--set", "gpu.components.gpu-operator.version=v26.3.3", "--set", "gpu.components.gpu-operator.values.operator.runtimeClass=other").
			start().expect(1, "failed: charts, values, nodes", "is at v26.7.0, and the fleet says v26.3.3", "operator.runtimeClass").expectNoWrites()
		expectResults(t, a.verify(evidence.RecordsFailure), "plain/gpu-time-slicing not-tested the cluster is not as the fleet says")
	})
	a.run(t, "compares the cluster with a baseline", func(t *testing.T, a *acceptRig) {
		const waits = "nodeSelector: {example.org/none: 'true'}, " + usesNoGPU
		a.occupy("waited-before", waits)
		snapshot := filepath.Join(t.TempDir(), "before.yaml")
		a.command(readers, "snapshot", "--out", snapshot).start().expect(0)
		copied := filepath.Join(t.TempDir(), "copy.yaml")
		path := program.Path(t)
		check(t, exec.Command(path, "snapshot", "--from", snapshot, "--out", copied).Run())
		baseline := []string{"--baseline", snapshot}
		a.accept("--baseline", copied).start().expect(0, "same-namespaces")
		a.accept("--baseline", a.dump(schema.GroupVersionResource{Version: "v1", Resource: "namespaces"})).start().
			expect(1, "not tested: same-namespaces, same-cluster-policy, same-runtime-classes, no-new-pending-pods;")
		a.accept(baseline...).start().expect(0, "same-runtime-classes")
		a.verify(evidence.Valid, a.fleet)

		classes := a.Client.NodeV1().RuntimeClasses()
		check(t, classes.Delete(t.Context(), "nvidia", metav1.DeleteOptions{}))
		a.accept().start().expect(1, "RuntimeClass nvidia does not exist").expectNoWrites()

		a.Apply([]byte("{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: nvidia}, handler: nvidia}"))
		a.occupy("waits-now", waits)
		a.accept(baseline...).start().expect(1, "failed: same-runtime-classes, no-new-pending-pods\n", "1 pod newly Pending: ml/waits-now")
		expectResults(t, a.verify(evidence.RecordsFailure, a.fleet), "plain/gpu passed")
	})
}

// dump saves what kubectl get -o json would print.
func (a *acceptRig) dump(resource schema.GroupVersionResource) string {
	a.t.Helper()
	list, err := a.Dynamic.Resource(resource).List(a.t.Context(), metav1.ListOptions{})
	check(a.t, err)
	text, err := json.Marshal(list)
	check(a.t, err)
	path := filepath.Join(a.t.TempDir(), resource.Resource+".json")
	check(a.t, os.WriteFile(path, text, 0o600))
	return path
}

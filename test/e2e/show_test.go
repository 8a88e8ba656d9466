package e2e

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/testbed"
)

type useRow struct {
	Name                string
	Used, Free, Pending int
}

// The scheduler must bind exactly as many more pods as show says are free, whichever way the others got their devices.
func TestTheSchedulerAgreesOnWhatIsFree(t *testing.T) {
	t.Parallel()
	const small = "nvidia.com/mig-1g.18gb"
	r := newRig(t, testbed.Start(t), whole, "a", "b")
	r.writeFleet(fmt.Sprintf(`{a: {nodes: [a], model: gh200-144gb, gpus: 2, %s}, b: {nodes: [b], model: gh200-144gb, gpus: 2, %s}}
  classes:
    small: {model: gh200-144gb, mig: 1g.18gb, pools: [a]}
    whole: {model: gh200-144gb, pools: [a]}
    claimed: {model: gh200-144gb, mig: 1g.18gb, pools: [b], resource: example.org/small}
    large: {model: gh200-144gb, pools: [b]}`, pluginMIG.pool, draSevens.pool))
	r.install("lab")
	r.apply().start().expect(0)
	r.Settle()

	asks := func(resource string, count int) string {
		return fmt.Sprintf("containers: [{name: c, image: i, resources: {limits: {%s: %d}}}]", resource, count)
	}
	r.runPod("plugin", "", "", asks(small, 2)+", initContainers: [{name: i, image: i, resources: {limits: {"+small+": 3}}}]")
	r.runPod("ended", "", "", asks(small, 1))
	r.finishPod("ended")
	r.runPod("by-name", "", "", asks("example.org/small", 2))
	check(t, r.claim("ml", "shared", "exactly: {deviceClassName: mig.nvidia.com, count: 3}"))
	for _, name := range []string{"first", "second"} {
		r.runPod(name, "", "", "resourceClaims: [{name: gpu, resourceClaimName: shared}], "+usesNoGPU)
	}
	r.expectUse(useRow{"example.org/small", 5, 2, 0}, useRow{small, 3, 4, 0})

	for resource, pods := range map[string]int{small: 5, "example.org/small": 4} {
		for i := range pods {
			r.Apply(fmt.Appendf(nil, "{apiVersion: v1, kind: Pod, metadata: {name: more-%d-%d, namespace: default}, spec: {%s}}", pods, i, asks(resource, 1)))
		}
	}
	r.Eventually(func() error {
		pods, err := r.Client.CoreV1().Pods("default").List(t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName="})
		if err == nil && len(pods.Items) != 3 {
			return fmt.Errorf("%d pods have no node, want 3", len(pods.Items))
		}
		return err
	})
	r.expectUse(useRow{"example.org/small", 7, 0, 2}, useRow{small, 7, 0, 1})
}

func (r *rig) expectUse(want ...useRow) {
	r.t.Helper()
	var shown struct{ Clusters []struct{ Usage []useRow } }
	check(r.t, json.Unmarshal([]byte(r.command(readers, "show", "--live", "-o", "json").start().expect(0).output.String()), &shown))
	got := map[string]useRow{}
	for _, row := range shown.Clusters[0].Usage {
		got[row.Name] = row
	}
	for _, row := range want {
		if diff := cmp.Diff(row, got[row.Name]); diff != "" {
			r.t.Errorf("show has %v:\n%s", got, diff)
		}
	}
}

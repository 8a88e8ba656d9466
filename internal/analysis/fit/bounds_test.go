package fit_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/analysis/fit"
)

func TestWorkThatIsGivenUpRefusesNothingAndIsNotRemembered(t *testing.T) {
	cluster, done := fit.New(predict(t, list(smallCluster()...), setUp)), make(chan struct{})
	spec := podSpec(t, asks("nvidia.com/gpu: 7"))
	close(done)
	if v := cluster.Until(done).Evaluate("ml", spec); !v.Fits || len(v.Unknown) == 0 {
		t.Errorf("given up, it says %+v", v)
	}
	if v := cluster.Until(make(chan struct{})).Evaluate("ml", spec); v.Fits {
		t.Errorf("with time, it says %+v", v)
	}
}

func TestALongTailOfReasonsIsCounted(t *testing.T) {
	nodes := make([]string, 100)
	for i := range nodes {
		nodes[i] = node(fmt.Sprint("n", i), "", "8Gi", fmt.Sprintf("taints: [{key: owner, value: u%d, effect: NoSchedule}]", i))
	}
	v := fit.New(predict(t, list(nodes...))).Evaluate("ml", podSpec(t, asks("cpu: 1")))
	want := fit.Reason{Cause: fit.Unschedulable, Nodes: 88, Message: "88 rarer reasons"}
	if len(v.Reasons) != 13 || v.Reasons[12] != want {
		t.Errorf("got %+v", v.Reasons)
	}
}

func TestClaimsBeyondTheBoundAreUnknown(t *testing.T) {
	cluster := fit.New(predict(t, list(append(smallCluster(), claim("ResourceClaimTemplate", exactly("nic", 1)))...), setUp))
	v := cluster.Evaluate("ml", podSpec(t, asks("")+"\nresourceClaims: ["+strings.Repeat("{resourceClaimTemplateName: c},", 65)+"]"))
	if !v.Fits || !slices.Contains(v.Unknown, "what its claims after the first 64 ask for") {
		t.Errorf("got %+v", v)
	}
}

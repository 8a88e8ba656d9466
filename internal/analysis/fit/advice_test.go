package fit_test

import (
	"strings"
	"sync"
	"testing"

	"gpufleet.dev/gpufleet/internal/analysis/fit"
)

const usesClaim = "\nresourceClaims: [{name: c, resourceClaimTemplateName: c}]"

func TestTheNearestThingThatFits(t *testing.T) {
	for _, c := range []struct{ name, spec, requests, want string }{
		{"fewer", asks("nvidia.com/gh200: 2"), "", "ask for 1 of nvidia.com/gh200 in place of 2 (1 node)"},
		{"one replica", asks("nvidia.com/gpu.shared: 9"), "", "ask for 1 of nvidia.com/gpu.shared in place of 9 (1 node)"},
		{"memory in whole units", asks("memory: 1Ti"), "", "ask for 512Gi of memory in place of 1Ti (1 node)"},
		{"a toleration", asks("nvidia.com/gpu: 4"), "", "tolerate the taint team=class:NoExecute (1 node)"},
		{"a typo in the name", asks("nvidia.com/smal: 1"), "", "ask for 1 of nvidia.com/small in place of nvidia.com/smal (1 node)"},
		{"a MIG device that is at least as large", asks("nvidia.com/mig-1g.10gb: 1"), "", "ask for 1 of nvidia.com/small in place of nvidia.com/mig-1g.10gb (1 node)"},
		{"the label that sharing renamed", asks("nvidia.com/gpu: 4") + anywhere + "\nnodeSelector: {nvidia.com/gpu.product: NVIDIA-L40}", "",
			"select nvidia.com/gpu.product=NVIDIA-L40-SHARED in place of NVIDIA-L40 (1 node)"},
		{"two changes", asks("nvidia.com/gh200: 2, cpu: 9"), "", "ask for 1 of nvidia.com/gh200 in place of 2, and ask for 8 of cpu in place of 9 (1 node)"},
		{"a smaller claim", asks("") + usesClaim, exactly("small", 3), "claim 2 of class small in place of 3 (1 node)"},
		{"another class", asks("") + usesClaim, exactly("smal", 1), "claim 1 of class small in place of the claim for smal (1 node)"},
		{"the same class before another, if the selector must go", asks("") + usesClaim,
			selecting("small", "false"), "claim 1 of class small without the selector (1 node)"},
		{"nothing is like another vendor's resource", asks("example.org/nic: 1"), "", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			cluster := fit.New(predict(t, list(append(smallCluster(), claim("ResourceClaimTemplate", c.requests))...), setUp))
			if v := cluster.Evaluate("ml", podSpec(t, c.spec)); v.Fits || v.Nearest != c.want {
				t.Errorf("fits: %v, and the nearest is %q; want %q", v.Fits, v.Nearest, c.want)
			}
		})
	}
}

func TestRulesApplyToPods(t *testing.T) {
	cluster := fit.New(predict(t, list(append(smallCluster(), claim("ResourceClaimTemplate", exactly("any-mig", 3)))...), setUp)).
		WithRules(rulesOf(t, "{{USER_GPU}} LE 2", "{{USER_CPU}} LT {{K8_CPU}}"))
	for _, c := range []struct{ name, spec, want string }{
		{"within them", asks("cpu: 1, nvidia.com/gpu: 2"), ""},
		{"a static rule", asks("cpu: 1, nvidia.com/gpu: 5"), "not {{USER_GPU}} LE 2 (5 nodes). It would fit if you ask for 2 of nvidia.com/gpu in place of 5 (2 nodes)"},
		{"claimed devices count", asks("cpu: 1") + usesClaim, "not 3 LE 2"},
		{"a node rule", asks("cpu: 8, nvidia.com/gh200: 1"), "not 8.0 LT 8 (1 node)"},
	} {
		v, want := cluster.Evaluate("ml", podSpec(t, c.spec+anywhere)), strings.Replace(c.want, "{{USER_GPU}}", "5", 1)
		if v.Fits != (want == "") || !v.Fits && (v.Cause() != fit.ByRule || !strings.Contains(v.Explain(), want)) {
			t.Errorf("%s: fits: %v, %s; want %q", c.name, v.Fits, v.Explain(), want)
		}
	}
}

func TestOneClusterServesManyGoroutines(t *testing.T) {
	newCluster := func() *fit.Cluster {
		return fit.New(predict(t, list(smallCluster()...), setUp)).WithRules(rulesOf(t, "{{USER_GPU}} LE {{K8_GPU}}"))
	}
	alone, shared, w := newCluster(), newCluster(), newWorld(1)
	var group sync.WaitGroup
	for range 200 {
		text, _ := w.pod()
		spec := podSpec(t, text)
		want := alone.Evaluate("ml", spec).Explain()
		group.Go(func() {
			if got := shared.Evaluate("ml", spec).Explain(); got != want {
				t.Errorf("%s\ngot  %s\nwant %s", text, got, want)
			}
		})
	}
	group.Wait()
}

package osmo_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/upstream/osmo"
)

func TestAPodsVariables(t *testing.T) {
	n := node("n", amounts("cpu=7910m memory=64Gi nvidia.com/gpu=4"), map[string]string{"nvidia.com/gpu.memory": "46068"})
	n.Used = amounts("cpu=4 nvidia.com/gpu=4")
	for _, c := range []struct{ name, rule, requests, want string }{
		{"a fraction of a core counts", "{{USER_CPU}} LE 500m", "cpu=501m", "0.501 LE 500m"},
		{"G is decimal in a pod", "{{USER_MEMORY}} LT 3Gi", "memory=3G", ""},
		{"a size is in its largest unit", "{{USER_MEMORY}} LT 3Gi", "memory=3072Mi", "3Gi LT 3Gi"},
		{"no GPU is 0", "{{USER_GPU}} GT 0", "cpu=1", "0 GT 0"},
		{"MIG devices count as GPUs", "{{USER_GPU}} LE 2", "nvidia.com/mig-1g.10gb=2 example.com/slice=1 example.com/fpga=5", "3 LE 2"},
		{"every class is checked", "{{USER_GPU_CLASS}} NE slice", "nvidia.com/gpu=1 example.com/slice=1", "slice NE slice"},
		{"a rule about the class passes a pod that has none", "{{USER_GPU_CLASS}} EQ l40", "cpu=1", ""},
		{"neither a sidecar nor other pods take from the node", "{{USER_CPU}} LE {{K8_CPU}}", "cpu=7900m", ""},
		{"the node's fraction of a core counts", "{{USER_CPU}} LE {{K8_CPU}}", "cpu=8", "8.0 LE 7.91"},
		{"what is unknown of a node refuses nothing", "{{USER_STORAGE}} LT {{K8_STORAGE}}", "ephemeral-storage=9Ti", ""},
		{"a GPU's memory is a size", "{{K8_GPU_MEMORY}} GE 80Gi", "nvidia.com/gpu=1", "46068Mi GE 80Gi"},
	} {
		g := gate(t, "{r: "+rules(c.rule)+"}", n)
		r := g.Pod(osmo.Pod{Requests: amounts(c.requests)})
		if got := r.On(g.Shape(0)); got != c.want || len(r.Undecided()) > 0 {
			t.Errorf("%s: got %q and %q, want %q", c.name, got, r.Undecided(), c.want)
		}
	}
}

func TestClaimedDevicesCount(t *testing.T) {
	g := gate(t, "{r: "+rules("{{USER_GPU}} LE 2")+"}")
	if got := g.Pod(osmo.Pod{Requests: amounts("nvidia.com/gpu=1"), Claimed: map[string]int{"h100": 2}}).Refusal(); got != "3 LE 2" {
		t.Errorf("got %q", got)
	}
}

func TestARuleThatCannotBeEvaluatedRefusesNoPod(t *testing.T) {
	g := gate(t, "{r: "+rules("{{8/USER_GPU}} LE 4", "{{USER_CPU}} LE 4")+"}")
	r := g.Pod(osmo.Pod{Requests: amounts("cpu=1")})
	if undecided := strings.Join(r.Undecided(), "\n"); r.Refusal() != "" || undecided != "rules.yaml:1:6: rule r[0] cannot be evaluated: division by zero" {
		t.Errorf("got %q and %q", r.Refusal(), undecided)
	}
	if got := g.Pod(osmo.Pod{Requests: amounts("cpu=5")}).Refusal(); got != "5.0 LE 4" {
		t.Errorf("the next rule gives %q", got)
	}
}

func TestAPlatformsRulesApplyOnlyOnItsNodes(t *testing.T) {
	size := amounts("nvidia.com/gpu=8")
	tainted := node("tainted", size, map[string]string{"p": "small"})
	tainted.Taints = []corev1.Taint{{Key: "reserved", Effect: corev1.TaintEffectNoSchedule}}
	g := gate(t, `
resource_validations: {all: `+rules("{{USER_GPU}} LE 6")+`, small: `+rules("{{USER_GPU}} LE 2")+`}
pod_templates: {small: {spec: {nodeSelector: {p: small}}}, big: {spec: {nodeSelector: {big: "true"}}}}
pools:
  p:
    default_platform: small
    common_resource_validations: [all]
    platforms: {small: {resource_validations: [small], override_pod_template: [small]}, big: {override_pod_template: [big]}}`,
		node("small", size, map[string]string{"p": "small"}), node("both", size, map[string]string{"p": "small", "big": "true"}), node("outside", size, nil), tainted)
	for requests, want := range map[string]string{
		"nvidia.com/gpu=2": "||||",
		"nvidia.com/gpu=4": "|4 LE 2|||",
		"nvidia.com/gpu=7": "7 LE 6|7 LE 6|7 LE 6|7 LE 6|7 LE 6",
	} {
		r := g.Pod(osmo.Pod{Requests: amounts(requests)})
		got := r.Refusal()
		for i := range 4 {
			got += "|" + r.On(g.Shape(i))
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", requests, got, want)
		}
	}
}

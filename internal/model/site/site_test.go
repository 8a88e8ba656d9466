package site

import (
	"maps"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"sigs.k8s.io/yaml"
)

func parsed[T any](t *testing.T, text string) *T {
	t.Helper()
	var object T
	if err := yaml.UnmarshalStrict([]byte(text), &object); err != nil {
		t.Fatal(err)
	}
	return &object
}

func node(t *testing.T, text string) *Node {
	t.Helper()
	return &Node{Node: parsed[corev1.Node](t, text)}
}

func TestAnUnknownAnswerDecidesNothing(t *testing.T) {
	for _, c := range []struct{ a, b, and, or Truth }{
		{Yes, Yes, Yes, Yes},
		{Yes, No, No, Yes},
		{Yes, Unknown, Unknown, Yes},
		{No, No, No, No},
		{No, Unknown, No, Unknown},
		{Unknown, Unknown, Unknown, Unknown},
	} {
		if c.a.And(c.b) != c.and || c.b.And(c.a) != c.and || c.a.Or(c.b) != c.or || c.b.Or(c.a) != c.or {
			t.Errorf("%+v: And gives %d, and Or gives %d", c, c.a.And(c.b), c.a.Or(c.b))
		}
	}
	if got := On(Fact[bool]{}); got != Unknown {
		t.Errorf("a switch that was not given is %d", got)
	}
}

func TestHasGPU(t *testing.T) {
	for text, want := range map[string]bool{
		`metadata: {labels: {zone: a}}`: false,
		`metadata: {labels: {feature.node.kubernetes.io/pci-0302_10de.present: "true"}}`: true,
		`metadata: {labels: {nvidia.com/gpu.present: "false"}}`:                          false,
		`metadata: {labels: {nvidia.com/gpu.product: Tesla-T4}}`:                         true,
		`metadata: {labels: {cloud.google.com/gke-accelerator: nvidia-l4}}`:              true,
		`metadata: {labels: {kubernetes.azure.com/accelerator: amd}}`:                    false,
		`metadata: {labels: {karpenter.k8s.aws/instance-gpu-manufacturer: nvidia}}`:      true,
		`spec: {taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}`:                    true,
		`status: {allocatable: {nvidia.com/mig-1g.10gb: 7}}`:                             true,
		`status: {allocatable: {nvidia.com/gpu: 0, nvidia.com/hostdev: 2}}`:              false,
	} {
		if got := node(t, text).HasGPU(); got != want {
			t.Errorf("%s: %t", text, got)
		}
	}
	for _, label := range DiscoveryLabels() {
		if !IsGPULabel(label) {
			t.Errorf("HasGPU does not read %s", label)
		}
	}
}

func TestOnlyTheNewestGenerationOfNVIDIAsResourceSlicesCounts(t *testing.T) {
	const whole, mig = `{name: a, attributes: {type: {string: gpu}}}`, `{name: b, attributes: {gpu.nvidia.com/type: {string: mig}, profile: {string: 3g.40gb}}}`
	got := DRADevices(*parsed[[]*resourcev1.ResourceSlice](t, `
- spec: {driver: gpu.nvidia.com, pool: {name: p, generation: 1}, devices: [`+whole+`, `+whole+`]}
- spec: {driver: gpu.nvidia.com, pool: {name: p, generation: 2}, devices: [`+whole+`, `+mig+`]}
- spec: {driver: gpu.nvidia.com, pool: {name: p, generation: 2}, devices: [`+mig+`, {name: c, attributes: {type: {string: vfio}}}]}
- spec: {driver: other.example.org, pool: {name: p, generation: 3}, devices: [`+whole+`]}`))
	if want := map[string]int{"": 1, "3g.40gb": 2}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAPlacementIsUndecidedOnlyWhereALabelIs(t *testing.T) {
	labels := func(key string) (string, Truth) {
		if key == "unseen" {
			return "", Unknown
		}
		value, has := map[string]string{"zone": "a", "gpus": "8", NameLabel: "n1"}[key]
		return value, TruthOf(has)
	}
	for terms, want := range map[string]Truth{
		`[{matchExpressions: [{key: zone, operator: In, values: [b, a]}]}]`:                                            Yes,
		`[{matchExpressions: [{key: zone, operator: NotIn, values: [b, a]}]}]`:                                         No,
		`[{matchExpressions: [{key: rack, operator: DoesNotExist}]}]`:                                                  Yes,
		`[{matchExpressions: [{key: gpus, operator: Gt, values: ["4"]}]}]`:                                             Yes,
		`[{matchFields: [{key: metadata.name, operator: In, values: [n2]}]}]`:                                          No,
		`[{matchExpressions: [{key: unseen, operator: Exists}]}]`:                                                      Unknown,
		`[{matchExpressions: [{key: unseen, operator: Exists}, {key: rack, operator: Exists}]}]`:                       No,
		`[{matchExpressions: [{key: unseen, operator: Exists}]}, {matchExpressions: [{key: zone, operator: Exists}]}]`: Yes,
		`[{}]`: No,
	} {
		var p Placement
		p.Selector.Known = true
		p.Affinity = Fact[*corev1.NodeSelector]{Known: true, Value: parsed[corev1.NodeSelector](t, "nodeSelectorTerms: "+terms)}
		if got := p.Selects(labels); got != want {
			t.Errorf("%s: got %d, want %d", terms, got, want)
		}
		if got := p.Selecting("zone", "b").Selects(labels); got != No {
			t.Errorf("%s, with a selector that fails: got %d", terms, got)
		}
	}
}

func TestAPoolsTaintsReplaceOnlyThoseOfAnEarlierPool(t *testing.T) {
	const before = `{metadata: {annotations: {gpufleet.dev/taints: "old:NoSchedule,kept:NoSchedule"}},
  spec: {taints: [{key: theirs, effect: NoSchedule}, {key: old, effect: NoSchedule}, {key: kept, value: a, effect: NoSchedule}]}}`
	for taints, after := range map[string]string{
		`[]`: `{spec: {taints: [{key: theirs, effect: NoSchedule}]}}`,
		`[{key: new, effect: NoExecute}, {key: kept, value: b, effect: NoSchedule}]`: `{metadata: {annotations: {gpufleet.dev/taints: "new:NoExecute,kept:NoSchedule"}},
  spec: {taints: [{key: theirs, effect: NoSchedule}, {key: kept, value: b, effect: NoSchedule}, {key: new, effect: NoExecute}]}}`,
	} {
		n := parsed[corev1.Node](t, before)
		SetPoolTaints(n, *parsed[[]corev1.Taint](t, taints))
		if diff := cmp.Diff(parsed[corev1.Node](t, after), n, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s (-want +got):\n%s", taints, diff)
		}
	}
}

func TestWhatANodeBecomesOutsideEveryPool(t *testing.T) {
	for name, c := range map[string]struct{ node, labels string }{
		"one that was never managed stays": {
			`metadata: {labels: {nvidia.com/mig.config: all-1g.10gb}}`, `{nvidia.com/mig.config: all-1g.10gb}`,
		},
		"a managed one returns to whole GPUs under the device plugin": {
			`metadata: {labels: {zone: a, gpufleet.dev/pool: p, gpufleet.dev/dra: "true", nvidia.com/gpu.deploy.device-plugin: "false", nvidia.com/mig.config: x}}`,
			`{zone: a, nvidia.com/gpu.deploy.device-plugin: "true", nvidia.com/mig.config: all-disabled}`,
		},
		"one on its way to a first pool returns to what it was": {
			`metadata: {labels: {nvidia.com/mig.config: x}, annotations: {gpufleet.dev/delivery:
			  '{"cordon": "ours", "before": {"labels": {"nvidia.com/mig.config": "all-balanced", "nvidia.com/device-plugin.config": "shared"}}}'}}`,
			`{nvidia.com/gpu.deploy.device-plugin: "true", nvidia.com/mig.config: all-balanced, nvidia.com/device-plugin.config: shared}`,
		},
	} {
		n := node(t, c.node)
		if got, want := n.OutOfPools().Labels, *parsed[map[string]string](t, c.labels); !maps.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", name, got, want)
		}
		if diff := cmp.Diff(node(t, c.node).Node, n.Node); diff != "" {
			t.Errorf("%s: the node itself was changed:\n%s", name, diff)
		}
	}
}

func TestASelectorMatchesOnlyNodesWithGPUs(t *testing.T) {
	bySelector := &Pool{Selector: map[string]string{"zone": "a"}}
	byName := &Pool{Nodes: []string{"n1"}}
	for text, want := range map[string][2]bool{
		`metadata: {name: n1, labels: {zone: a}}`:                                 {false, true},
		`metadata: {name: n2, labels: {zone: a, nvidia.com/gpu.present: "true"}}`: {true, false},
		`metadata: {name: n3, labels: {zone: b, nvidia.com/gpu.present: "true"}}`: {false, false},
	} {
		n := node(t, text)
		if got := [2]bool{bySelector.Selects(n), byName.Selects(n)}; got != want {
			t.Errorf("%s: claimed by selector and by name: %v", text, got)
		}
	}
}

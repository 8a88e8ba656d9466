package manifest

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/model/gpu"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func add(in *Input, documents ...string) error {
	for _, text := range documents {
		tree, err := values.ParseYAML(diag.Pos{File: "f", Line: 1, Column: 1}, []byte(text))
		if err != nil {
			return err
		}
		if err := in.Add(tree); err != nil {
			return err
		}
	}
	return in.Flush()
}

func inputOf(t *testing.T, documents ...string) *Input {
	t.Helper()
	in := &Input{}
	if err := add(in, documents...); err != nil {
		t.Fatal(err)
	}
	return in
}

func nodeWith(name, labels string) string {
	return `{apiVersion: v1, kind: Node, metadata: {name: ` + name + `, labels: {nvidia.com/gpu.present: "true", ` + labels + `}}}`
}

func TestADocumentIsRecognisedByItsContent(t *testing.T) {
	const (
		policy = `{apiVersion: nvidia.com/v1, kind: ClusterPolicy, spec: {}, metadata: {name: p`
		pod    = `{apiVersion: v1, kind: Pod, spec: {containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 1}}}]}, metadata: {name: p`
	)
	for text, want := range map[string]string{
		`{driver: {enabled: false}, toolkit: {enabled: false}}`:                          "proposal",
		`{version: v1, mig-configs: {a: [{devices: all, mig-enabled: false}]}}`:          "proposal",
		`{version: v1, sharing: {timeSlicing: {resources: [{name: gpu, replicas: 2}]}}}`: "proposal",
		policy + `}}`:         "proposal",
		policy + `, uid: u}}`: "dump",
		nodeWith("a", ""):     "dump",
		pod + `}}`:            "workload",
		`{kind: NodeList, items: [{metadata: {name: a}}]}`:                             "dump",
		`{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p}}`:        "",
		`{apiVersion: longhorn.io/v1beta2, kind: Node, metadata: {name: a, uid: u}}`:   "",
		`{apiVersion: v1, kind: Service, metadata: {name: nvidia}, spec: {ports: []}}`: "",
	} {
		in := inputOf(t, text)
		roles := map[string]bool{"proposal": in.Proposes(), "dump": in.HasDump(), "workload": in.Submits()}
		maps.DeleteFunc(roles, func(_ string, has bool) bool { return !has })
		if got := strings.Join(slices.Sorted(maps.Keys(roles)), " "); got != want {
			t.Errorf("%s is taken for %q, want %q", text, got, want)
		}
	}
}

func TestABadDocumentIsRefusedWithItsCause(t *testing.T) {
	for text, want := range map[string]string{
		"apiVersion: v1\nitems: []":                                                      "f:1:1: the list has no kind",
		"{apiVersion: v1, kind: Node, metadata: {}}":                                     "a Node has no metadata.name",
		"apiVersion: v1\nkind: Node\nmetadata: {name: a}\nspec:\n  unschedulable: maybe": "f:5:18: unschedulable has a value of the wrong type",
		"{apiVersion: v1, kind: Node, status: {capacity: {cpu: '1e-999999999'}}}":        "the exponent of the quantity",
		"{apiVersion: gpufleet.dev/v9, kind: Snapshot}":                                  "gpufleet.dev/v9",
	} {
		if err := add(&Input{}, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v, want %s", text, err, want)
		}
	}
}

func TestASettingComesFromWhateverInstallsTheOperator(t *testing.T) {
	const unknown = "?"
	for name, c := range map[string]struct{ document, strategy string }{
		"the chart's default": {`{driver: {enabled: false}, toolkit: {enabled: false}}`, "single"},
		"bare values":         {`{mig: {strategy: mixed}}`, "mixed"},
		"a placeholder":       {`{mig: {strategy: "${strategy}"}, driver: {enabled: true}}`, unknown},
		"a ClusterPolicy":     {`{apiVersion: nvidia.com/v1, kind: ClusterPolicy, metadata: {name: p}, spec: {mig: {strategy: none}}}`, "none"},
	} {
		_, s := inputOf(t, c.document).Sites("")
		if s.Operator == nil {
			t.Errorf("%s: there is no operator", name)
			continue
		}
		got := unknown
		if s.Operator.Strategy.Known {
			got = s.Operator.Strategy.Value
		}
		if got != c.strategy {
			t.Errorf("%s: mig.strategy is %s, want %s", name, got, c.strategy)
		}
	}
}

func TestHardwareIsReadFromTheLabelsOfFeatureDiscovery(t *testing.T) {
	const product, count = "nvidia.com/gpu.product: ", ", nvidia.com/gpu.count: "
	for labels, want := range map[string]struct {
		model    string
		gpus     int
		geometry gpu.Geometry
		known    bool
	}{
		"":                                 {"", 0, nil, false},
		product + "Tesla-T4" + count + "4": {"t4", 4, nil, true},
		product + "Tesla-T4-SHARED" + count + "4":                    {"t4", 4, nil, true},
		product + "Tesla-T4" + count + "9999":                        {"t4", 0, nil, true},
		product + "NVIDIA-Z9" + count + "1":                          {"", 1, nil, true},
		product + "NVIDIA-A100-SXM4-80GB-MIG-1g.10gb" + count + "14": {"a100-80gb", 2, gpu.Geometry{"1g.10gb": 7}, true},
		product + "NVIDIA-A100-SXM4-80GB" + count + "2, nvidia.com/gpu.replicas: 0, nvidia.com/mig-3g.40gb.count: 4": {"a100-80gb", 2, gpu.Geometry{"3g.40gb": 2}, true},
		product + "NVIDIA-A100-SXM4-80GB" + count + "2, nvidia.com/gpu.replicas: 1, nvidia.com/mig-3g.40gb.count: 2": {"a100-80gb", 2, nil, false},
	} {
		s, _ := inputOf(t, nodeWith("a", labels)).Sites("")
		got := s.Groups[0].Hardware
		model := ""
		if got.Model != nil {
			model = got.Model.ID
		}
		if model != want.model || got.GPUs != want.gpus || !maps.Equal(got.Geometry, want.geometry) || got.GeometryKnown != want.known {
			t.Errorf("%s: got %s %+v, want %+v", labels, model, got, want)
		}
	}
}

func TestNodesAreGroupedByWhatAllocationReads(t *testing.T) {
	s, _ := inputOf(t,
		nodeWith("a", "rack: 1"), nodeWith("b", "rack: 2"), nodeWith("c", "nvidia.com/mig.config: all-balanced"),
		`{apiVersion: v1, kind: Node, metadata: {name: without-gpus}}`,
	).Sites("")
	var got []string
	for _, g := range s.Groups {
		got = append(got, strings.Join(g.Names, "+"))
	}
	if want := []string{"a+b", "c"}; !slices.Equal(got, want) || len(s.Nodes) != 4 {
		t.Errorf("%d nodes are in the groups %v, want %v", len(s.Nodes), got, want)
	}
}

func TestOnlyAListFromAServerProvesAKindAbsent(t *testing.T) {
	const daemonSet = `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: proxy`
	for text, want := range map[string]bool{
		`{kind: List, items: [` + daemonSet + `, uid: u}}]}`: true,
		daemonSet + `, uid: u}}`:                             false,
		`{kind: List, items: [` + nodeWith("a", "") + `]}`:   false,
	} {
		if got := inputOf(t, text).CompleteKinds()[site.KindDaemonSet]; got != want {
			t.Errorf("%s has every DaemonSet: %t", text, got)
		}
	}
}

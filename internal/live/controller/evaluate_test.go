package controller

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"gpufleet.dev/gpufleet/internal/analysis"
	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
)

// The controller's writes are tested in test/e2e, where no platform advertises GPUs.

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// onGKE returns the basis of a cluster whose platform advertises the GPUs of one pool.
func onGKE(t *testing.T, pool string) *basis {
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "fleet"), 0o700))
	must(t, os.WriteFile(filepath.Join(dir, "fleet", "c.yaml"), []byte("valueFiles: []"), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "values.yaml"),
		[]byte("gpu: {profile: gke, components: {gpu-operator: {version: v26.7.0}}, pools: {p: {selector: {group: p}, startupTaint: true, "+pool+"}}}"), 0o600))
	c := &Controller{Options: Options{Input: engine.Request{Paths: []string{dir}}, Log: slog.New(slog.DiscardHandler)}}
	c.basis.Store(&basis{})
	c.cluster = &kube.Cluster{}
	must(t, c.loadFleet(t.Context()))
	must(t, c.useStack(&kube.Inventory{
		Objects: []runtime.Object{&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metav1.NamespaceSystem, UID: "u"}}},
		Kinds:   []string{site.KindNode, site.KindDaemonSet, site.KindClusterPolicy},
	}))
	return c.basis.Load()
}

func gkeNode(name, accelerator string, capacity, allocatable int64) *corev1.Node {
	gpus := func(count int64) corev1.ResourceList {
		return corev1.ResourceList{"nvidia.com/gpu": *resource.NewQuantity(count, resource.DecimalSI)}
	}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"group": "p", site.LabelGKEAccelerator: accelerator}},
		Status:     corev1.NodeStatus{Capacity: gpus(capacity), Allocatable: gpus(allocatable)},
	}
}

func TestWhatAPlatformAdvertisesIsNotItsOwnPrediction(t *testing.T) {
	for name, c := range map[string]struct {
		pool string
		node *corev1.Node
		want string
	}{
		"before its plugin runs":  {"model: l4, gpus: 2", gkeNode("n", "nvidia-l4", 0, 0), "2 nvidia.com/gpu"},
		"with an unhealthy GPU":   {"model: l4, gpus: 2", gkeNode("n", "nvidia-l4", 2, 1), "2 nvidia.com/gpu"},
		"without a GPU":           {"model: l4, gpus: 2", gkeNode("n", "nvidia-l4", 1, 1), "MissingGPU"},
		"of another model":        {"model: l4, gpus: 2", gkeNode("n", "nvidia-tesla-t4", 2, 2), "WrongHardware"},
		"of a size not known yet": {"model: l4, gpus: [1, 2]", gkeNode("n", "nvidia-l4", 0, 0), "Unpredictable"},
		"of the smaller size":     {"model: l4, gpus: [1, 2]", gkeNode("n", "nvidia-l4", 1, 1), "1 nvidia.com/gpu"},
		"not shared as declared":  {"model: l4, gpus: 1, sharing: {strategy: time-slicing, replicas: 2}", gkeNode("n", "nvidia-l4", 1, 1), "WrongHardware"},
	} {
		t.Run(name, func(t *testing.T) {
			result, err := onGKE(t, c.pool).predict([]runtime.Object{analysis.AsArriving(c.node)})
			must(t, err)
			v := result.Arrivals()["n"]
			got := fmt.Sprint(v.Problem)
			if v.Problem.Reason == "" {
				got = rollout.Describe(v.Arrival.Devices)
			}
			if !strings.Contains(got, c.want) {
				t.Errorf("the verdict is %s, want %s", got, c.want)
			}
		})
	}
}

func TestOnlyNodesThatChangedAreEvaluated(t *testing.T) {
	b := onGKE(t, "model: l4, gpus: 2")
	var batches []int
	e := newEvaluator(func(r *analysis.Result) (map[string]analysis.Verdict, error) {
		batches = append(batches, len(r.Observed.Site.Nodes))
		return r.Arrivals(), nil
	}, nil)
	// round asks about 300 nodes, of which the first has that many GPUs.
	round := func(gpus int64) {
		for i := range 300 {
			n := gkeNode(fmt.Sprint("n", i), "nvidia-l4", gpus, gpus)
			n.ResourceVersion = fmt.Sprint(len(batches))
			e.verdict(question{basis: b, node: n})
			gpus = 2
		}
		for batch := e.take(); len(batch) > 0; batch = e.take() {
			must(t, e.answer(batch))
		}
	}
	round(2)
	round(2)
	round(1)
	if fmt.Sprint(batches) != "[250 50 1]" {
		t.Errorf("the batches had %v nodes", batches)
	}
}

func TestAnAnswerIsOnlyForTheNodeAsItWas(t *testing.T) {
	b := onGKE(t, "model: l4, gpus: 2")
	for name, edit := range map[string]func(*corev1.Node){
		"a label's value": func(n *corev1.Node) { n.Labels["group"] = "other" },
		"a new label":     func(n *corev1.Node) { n.Labels["new"] = "" },
		"a lost label":    func(n *corev1.Node) { delete(n.Labels, "group") },
		"an annotation":   func(n *corev1.Node) { n.Annotations = map[string]string{"a": "b"} },
		"the UID":         func(n *corev1.Node) { n.UID = "other" },
		"a cordon":        func(n *corev1.Node) { n.Spec.Unschedulable = true },
		"a taint":         func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: "k"}} },
		"the capacity":    func(n *corev1.Node) { n.Status.Capacity = nil },
		"the allocatable": func(n *corev1.Node) { n.Status.Allocatable = nil },
	} {
		e := newEvaluator(func(r *analysis.Result) (map[string]analysis.Verdict, error) { return r.Arrivals(), nil }, nil)
		e.verdict(question{basis: b, node: gkeNode("n", "nvidia-l4", 2, 2)})
		must(t, e.answer(e.take()))
		n := gkeNode("n", "nvidia-l4", 2, 2)
		_, before := e.verdict(question{basis: b, node: n})
		edit(n)
		if _, after := e.verdict(question{basis: b, node: n}); !before || after {
			t.Errorf("%s: the answer is known before: %v, and after: %v", name, before, after)
		}
	}
}

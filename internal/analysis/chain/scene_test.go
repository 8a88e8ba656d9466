package chain_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

// shapes has the init containers and the containers of NVIDIA's pods.
var shapes = map[string][2]string{
	"nfd":        {"", "nfd-worker"},
	"operator":   {"", "gpu-operator"},
	"driver":     {"k8s-driver-manager", "nvidia-driver-ctr"},
	"openshift":  {"k8s-driver-manager", "nvidia-driver-ctr openshift-driver-toolkit-ctr"},
	"toolkit":    {"driver-validation", "nvidia-container-toolkit-ctr"},
	"validator":  {"driver-validation toolkit-validation cuda-validation plugin-validation", "nvidia-operator-validator"},
	"cuda":       {"cuda-validation", "nvidia-cuda-validator"},
	"mig":        {"toolkit-validation", "nvidia-mig-manager"},
	"mps":        {"toolkit-validation mps-control-daemon-mounts", "mps-control-daemon-ctr"},
	"plugin":     {"toolkit-validation config-manager-init", "nvidia-device-plugin config-manager"},
	"standalone": {"", "nvidia-device-plugin-ctr"},
	"dra":        {"init-container", "compute-domains gpus"},
}

func running() corev1.ContainerStatus {
	return corev1.ContainerStatus{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}
}

func held(reason, message string) corev1.ContainerStatus {
	return corev1.ContainerStatus{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}}
}

// after gives a status its restarts and its last exit.
func after(s corev1.ContainerStatus, restarts, code int32, reason, message string) corev1.ContainerStatus {
	s.RestartCount = restarts
	s.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: code, Reason: reason, Message: message}
	return s
}

func crashing() corev1.ContainerStatus { return after(held("CrashLoopBackOff", ""), 9, 1, "Error", "") }

// A scene is a dump with the operator and one node, n1, whose stack is Ready and which advertises nothing.
type scene struct {
	policy     map[string]any
	nodes      []*corev1.Node
	pods       []*corev1.Pod
	daemonSets []*appsv1.DaemonSet
	others     []any
}

func newScene() *scene {
	s := &scene{policy: map[string]any{}}
	s.addNode("n1")
	return s
}

// addNode adds a node, to which the other methods then apply.
func (s *scene) addNode(name string) {
	n := &corev1.Node{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}, ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}}}
	n.Status.Allocatable = corev1.ResourceList{"cpu": resource.MustParse("8")}
	s.nodes = append(s.nodes, n)
	s.label("feature.node.kubernetes.io/pci-10de.present=true")
	for _, operand := range []string{"driver", "container-toolkit", "operator-validator", "device-plugin"} {
		s.label("nvidia.com/gpu.deploy." + operand + "=true")
	}
	for _, shape := range []string{"nfd", "operator", "driver", "toolkit", "validator", "plugin"} {
		s.pod(shape, "", running())
	}
}

func (s *scene) node() *corev1.Node { return s.nodes[len(s.nodes)-1] }

func (s *scene) label(labels ...string) {
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		s.node().Labels[key] = value
	}
}

func (s *scene) advertise(product, gpus string) {
	s.label("nvidia.com/gpu.product="+product, "nvidia.com/gpu.count="+gpus)
	s.node().Status.Allocatable["nvidia.com/gpu"] = resource.MustParse(gpus)
}

func (s *scene) remove(shapes ...string) {
	for _, shape := range shapes {
		s.pods = slices.DeleteFunc(s.pods, func(p *corev1.Pod) bool { return p.Name == shape+"-"+s.node().Name })
	}
}

// pod adds or replaces a pod, which has got as far as the container at, or is Ready if that is "".
func (s *scene) pod(shape, at string, status corev1.ContainerStatus) *corev1.Pod {
	s.remove(shape)
	p := &corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: metav1.ObjectMeta{Namespace: "gpu", Name: shape + "-" + s.node().Name}}
	p.Spec.NodeName = s.node().Name
	p.Status.Phase = corev1.PodRunning
	statusOf := func(name string) corev1.ContainerStatus {
		c := corev1.ContainerStatus{Ready: true}
		if name == at {
			c = status
		} else if p.Status.Phase == corev1.PodPending {
			c = held("PodInitializing", "")
		}
		c.Name = name
		return c
	}
	for name := range strings.FieldsSeq(shapes[shape][0]) {
		p.Spec.InitContainers = append(p.Spec.InitContainers, corev1.Container{Name: name, Image: "example.com/" + shape})
		p.Status.InitContainerStatuses = append(p.Status.InitContainerStatuses, statusOf(name))
		if name == at {
			p.Status.Phase = corev1.PodPending
		}
	}
	for name := range strings.FieldsSeq(shapes[shape][1]) {
		p.Spec.Containers = append(p.Spec.Containers, corev1.Container{Name: name, Image: "example.com/" + shape + "-driver:1"})
		p.Status.ContainerStatuses = append(p.Status.ContainerStatuses, statusOf(name))
	}
	if at == "" {
		p.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	s.pods = append(s.pods, p)
	return p
}

// wait leaves pods in their first init container.
func (s *scene) wait(waiters ...string) {
	for _, shape := range waiters {
		s.pod(shape, strings.Fields(shapes[shape][0])[0], running())
	}
}

// daemonSet adds the DaemonSet of a pod.
func (s *scene) daemonSet(name string, p *corev1.Pod) {
	ds := &appsv1.DaemonSet{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "DaemonSet"}, ObjectMeta: metav1.ObjectMeta{Namespace: "gpu", Name: name}}
	ds.Spec.Template.Spec = p.Spec
	s.daemonSets = append(s.daemonSets, ds)
}

func (s *scene) check(t *testing.T, values string) diag.Findings {
	t.Helper()
	items := s.others
	if s.policy != nil {
		items = append(items, map[string]any{"apiVersion": "nvidia.com/v1", "kind": "ClusterPolicy", "metadata": map[string]any{"name": "p"}, "spec": s.policy})
	}
	for _, n := range s.nodes {
		items = append(items, n)
	}
	for _, p := range s.pods {
		items = append(items, p)
	}
	for _, ds := range s.daemonSets {
		items = append(items, ds)
	}
	dump, err := json.Marshal(map[string]any{"apiVersion": "v1", "kind": "List", "items": items})
	if err != nil {
		t.Fatal(err)
	}
	var paths []string
	for name, text := range map[string]string{"dump.json": string(dump), "gpu-operator.values.yaml": values} {
		if text == "" {
			continue
		}
		path := filepath.Join(t.TempDir(), name)
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		paths = append(paths, path)
	}
	result, err := engine.Load(t.Context(), engine.Request{Paths: paths})
	if err != nil {
		t.Fatal(err)
	}
	return result.Findings()
}

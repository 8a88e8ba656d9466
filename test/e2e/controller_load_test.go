package e2e

import (
	"fmt"
	"maps"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/testbed"
)

// The delays of a node's components, in the order in which it needs them.
const (
	discoveryDelay = 300 * time.Millisecond
	operandsDelay  = 500 * time.Millisecond
	partitionDelay = 800 * time.Millisecond
	podDelay       = 200 * time.Millisecond
	registerDelay  = 200 * time.Millisecond
	idealJoin      = discoveryDelay + operandsDelay + partitionDelay + podDelay + registerDelay
)

// BenchmarkControllerWith500NodesJoining has 500 nodes of a MIG pool join 5,000 others at the same moment. The added
// time of a node is how long its components wait for the controller. The time over the ideal also counts how late they
// are themselves, since they share the cores. The binary's requests for nodes and pods are answered from memory after a
// millisecond, so the figures leave out how fast an API server is. The nodes are copies of a simulated one.
func BenchmarkControllerWith500NodesJoining(b *testing.B) {
	g := newGrowing(b, testbed.Start(b), allMIG)
	g.launch("a", allMIG.name)
	g.Settle()
	fresh := g.Node("a")
	first := g.leader()
	g.expectOpen(allMIG, "a")
	first.kill()
	pods, err := g.Client.CoreV1().Pods("").List(b.Context(), metav1.ListOptions{})
	check(b, err)
	model := joinModel{fresh: fresh, done: bulky(g.Node("a")), pods: pods.Items}

	for b.Loop() {
		g.freeControllerLease()
		p := g.controller()
		front := newFront(b, crowd{node: model.done, size: 5000}, p.proxy.Config(g.account))
		p.cmd.Args[len(p.cmd.Args)-1] = g.Kubeconfig(front.config)
		p.start().says("msg=leading")
		awaitIdle(p)

		cpu := cpuSeconds(p)
		added := make([]time.Duration, 500)
		overIdeal := make([]time.Duration, len(added))
		ownCPU := ownCPUSeconds(b)
		var nodes sync.WaitGroup
		for i := range added {
			nodes.Go(func() {
				began := time.Now()
				added[i] = model.join(front.add(fmt.Sprint("new-", i)))
				overIdeal[i] = time.Since(began) - idealJoin
			})
		}
		nodes.Wait()
		b.ReportMetric((ownCPUSeconds(b)-ownCPU)*1000/float64(len(added)), "harness-cpu-ms/node")
		awaitIdle(p)
		b.ReportMetric((cpuSeconds(p)-cpu)*1000/float64(len(added)), "cpu-ms/node")
		busy := front.requests.Load()
		front.heartbeats(10 * time.Second)
		b.ReportMetric(percentile(added, 50), "added-p50-ms")
		b.ReportMetric(percentile(added, 99), "added-p99-ms")
		b.ReportMetric(percentile(overIdeal, 99), "over-ideal-p99-ms")
		b.ReportMetric(float64(front.mostWrites()), "writes/node")
		b.ReportMetric(float64(busy)/float64(len(added)), "requests/node")
		b.ReportMetric(float64(front.requests.Load()-busy), "requests-at-rest")
		b.ReportMetric(float64(peakKiB(p.cmd.Process.Pid))/1024, "MiB")
		p.kill()
	}
}

func cpuSeconds(p *process) (seconds float64) {
	_, line, _ := strings.Cut(p.get("/metrics"), "\nprocess_cpu_seconds_total ")
	_, err := fmt.Sscan(line, &seconds)
	check(p.t, err)
	return seconds
}

func ownCPUSeconds(b *testing.B) float64 {
	var usage syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

// awaitIdle waits until the process has used next to no CPU for a second.
func awaitIdle(p *process) {
	p.Eventually(func() error {
		before := cpuSeconds(p)
		time.Sleep(time.Second)
		if more := cpuSeconds(p) - before; more > 0.03 {
			return fmt.Errorf("it used %.2f s of CPU in a second", more)
		}
		return nil
	})
}

// A joinModel is a simulated node before the controller has seen it and afterwards, with its pods.
type joinModel struct {
	fresh, done *corev1.Node
	pods        []corev1.Pod
}

// join plays the components of one node, and returns how long they waited for the controller.
func (j joinModel) join(m *member) (added time.Duration) {
	await := func(done func(*corev1.Node) bool) {
		began := time.Now()
		m.await(done)
		added += time.Since(began)
	}
	m.update(func(n *corev1.Node) {
		n.Labels = map[string]string{corev1.LabelHostname: n.Name, corev1.LabelOSStable: "linux", groupLabel: allMIG.name}
		n.Spec.Taints = []corev1.Taint{startupTaint}
		n.Status = *j.done.Status.DeepCopy()
		for _, list := range []corev1.ResourceList{n.Status.Capacity, n.Status.Allocatable} {
			maps.DeleteFunc(list, func(name corev1.ResourceName, _ resource.Quantity) bool {
				return strings.HasPrefix(string(name), "nvidia.com/")
			})
		}
	})
	time.Sleep(discoveryDelay)
	m.update(func(n *corev1.Node) {
		addLabels(n, j.done, "feature.node.kubernetes.io/")
		addLabels(n, j.fresh, "nvidia.com/gpu.deploy.", "nvidia.com/gpu.present")
	})
	time.Sleep(operandsDelay)
	m.update(func(n *corev1.Node) { addLabels(n, j.fresh, "nvidia.com/") })
	var plugin corev1.Pod
	for _, p := range j.pods {
		if p.Labels["app"] == "nvidia-device-plugin-daemonset" {
			plugin = p
		} else {
			m.startPod(p)
		}
	}
	if m.get().Labels[deployPlugin] == "true" {
		m.startPod(plugin)
		await(func(n *corev1.Node) bool { return n.Labels[deployPlugin] == "false" })
		time.Sleep(podDelay)
		m.stopLastPod()
		added += podDelay // A quicker controller would have kept the pod from starting.
	}

	await(func(n *corev1.Node) bool { return n.Labels[migConfig] != "" })
	m.update(func(n *corev1.Node) { n.Labels[migState] = "pending" })
	time.Sleep(partitionDelay)
	m.update(func(n *corev1.Node) { n.Labels[migState] = "success" })

	await(func(n *corev1.Node) bool { return n.Labels[deployPlugin] == "true" })
	time.Sleep(podDelay)
	m.startPod(plugin)
	m.update(func(n *corev1.Node) {
		maps.DeleteFunc(n.Labels, func(key, _ string) bool { return strings.HasPrefix(key, "nvidia.com/") })
		addLabels(n, j.done, "nvidia.com/")
	})
	time.Sleep(registerDelay)
	m.update(func(n *corev1.Node) { n.Status = j.done.Status })
	await(func(n *corev1.Node) bool { return !hasStartupTaint(n.Spec.Taints) })
	return added
}

// addLabels copies the labels that have one of the prefixes, and that n lacks.
func addLabels(n, from *corev1.Node, prefixes ...string) {
	for key, value := range from.Labels {
		for _, prefix := range prefixes {
			if _, has := n.Labels[key]; !has && strings.HasPrefix(key, prefix) {
				n.Labels[key] = value
			}
		}
	}
}

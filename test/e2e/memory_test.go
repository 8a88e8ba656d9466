package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/proxy"
)

// BenchmarkMemoryOfApplyOn5000Nodes reports the peak resident memory of the
// binary as it reads, plans for and watches a large cluster. The lists of nodes
// and pods are copies of one simulated node's, made in front of the API server,
// so that each copy is found deleted when its turn comes.
func BenchmarkMemoryOfApplyOn5000Nodes(b *testing.B) {
	r := newRig(b, testbed.Start(b), draSevens, "a")
	var env strings.Builder
	for i := range 20 {
		fmt.Fprintf(&env, "{name: SETTING_%d, value: some-value-of-an-ordinary-length},", i)
	}
	for i := range 4 {
		r.runPod(fmt.Sprint("trainer-", i), "a", "", "containers: [{name: c, image: i, resources: {limits: {cpu: 1, memory: 1Gi}}, env: ["+env.String()+"]}]")
	}
	pods, err := r.Client.CoreV1().Pods("").List(b.Context(), metav1.ListOptions{})
	check(b, err)
	crowd := crowd{node: bulky(r.Node("a")), pods: pods.Items, size: 5000}
	r.deleteNode("a")

	for b.Loop() {
		p := r.apply("--assume-dra-gate", "--parallel=25")
		p.cmd.Args[len(p.cmd.Args)-1] = r.Kubeconfig(crowd.serve(b, p.proxy.Config(r.User("someone", operators))))
		var peak atomic.Int64
		p.fate = func(write) proxy.Fault { // The last write releases the Lease.
			peak.Store(max(peak.Load(), peakKiB(p.cmd.Process.Pid)))
			return proxy.Pass
		}
		p.start().expect(0, "5000 nodes skipped")
		b.ReportMetric(float64(peak.Load())/1024, "MiB")
		b.ReportMetric(float64(crowd.size*len(crowd.pods)), "pods")
	}
}

// peakKiB is 0 on a system without /proc.
func peakKiB(pid int) int64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	var kib int64
	_, _ = fmt.Sscanf(regexp.MustCompile(`VmHWM:.*`).FindString(string(status)), "VmHWM: %d", &kib)
	return kib
}

// bulky gives a node the 100 labels and 20 images of a real one.
func bulky(n *corev1.Node) *corev1.Node {
	for i := 0; len(n.Labels) < 100; i++ {
		n.Labels[fmt.Sprint("feature.node.kubernetes.io/cpu-cpuid.FEATURE", i)] = "true"
	}
	for i := range 20 {
		n.Status.Images = append(n.Status.Images, corev1.ContainerImage{Names: []string{fmt.Sprintf("registry.example.org/image@sha256:%064d", i)}})
	}
	return n
}

// A crowd is many copies of one node and its pods.
type crowd struct {
	node *corev1.Node
	pods []corev1.Pod
	size int
	// vary, if it is set, edits the i'th copy of the node.
	vary func(i int, n *corev1.Node)
}

func (c crowd) serve(tb testing.TB, upstream *rest.Config) *rest.Config {
	target, err := url.Parse(upstream.Host)
	check(tb, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.Transport, err = rest.TransportFor(upstream)
	check(tb, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		resource, query := strings.TrimPrefix(r.URL.Path, "/api/v1/"), r.URL.Query()
		if resource != "nodes" && resource != "pods" || query.Has("watch") {
			forward.ServeHTTP(w, r)
			return
		}
		from, _ := strconv.Atoi(query.Get("continue"))
		limit, _ := strconv.Atoi(query.Get("limit"))
		w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
		_ = protobuf.NewSerializer(scheme.Scheme, scheme.Scheme).Encode(c.page(resource, from, limit), w) // The client may be gone.
	}))
	tb.Cleanup(server.Close)
	return &rest.Config{Host: server.URL}
}

func (c crowd) page(resource string, from, limit int) runtime.Object {
	total := map[string]int{"nodes": c.size, "pods": c.size * len(c.pods)}[resource]
	var meta metav1.ListMeta
	if from+limit < total {
		meta.Continue = strconv.Itoa(from + limit)
	}
	nodes := &corev1.NodeList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NodeList"}, ListMeta: meta}
	pods := &corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}, ListMeta: meta}
	for i := from; i < min(from+limit, total); i++ {
		uid := types.UID(fmt.Sprintf("%036d", i))
		if resource == "nodes" {
			n := c.node.DeepCopy()
			n.Name, n.UID = fmt.Sprint("node-", i), uid
			n.Labels[corev1.LabelHostname] = n.Name
			if c.vary != nil {
				c.vary(i, n)
			}
			nodes.Items = append(nodes.Items, *n)
		} else {
			p := c.pods[i%len(c.pods)]
			p.Name, p.UID, p.Spec.NodeName = fmt.Sprint(p.Name, "-", i), uid, fmt.Sprint("node-", i/len(c.pods))
			pods.Items = append(pods.Items, p)
		}
	}
	return map[string]runtime.Object{"nodes": nodes, "pods": pods}[resource]
}

package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"gpufleet.dev/gpufleet/internal/testbed"
)

// BenchmarkWebhookOn5000Nodes sends the binary 1,000 reviews a second over TLS
// for ten seconds, each on time whatever became of the last. No two pods are
// alike, so no verdict is remembered, and every other one fits nowhere. The nodes
// are copies of a simulated one in 20 shapes, and OSMO's 8 default rules apply.
func BenchmarkWebhookOn5000Nodes(b *testing.B) {
	r := newRig(b, testbed.Start(b), whole, "a")
	rules := filepath.Join(b.TempDir(), "values.yaml")
	check(b, os.WriteFile(rules, []byte("configuration: {pools: {default: {}}}"), 0o600))
	w := r.webhook("--rules", rules)
	nodes := crowd{node: bulky(r.Node("a")), size: 5000, vary: func(i int, n *corev1.Node) {
		n.Status.Allocatable[corev1.ResourceCPU] = *resource.NewQuantity(int64(32+8*(i%20)), resource.DecimalSI)
	}}
	w.use(nodes.serve(b, w.proxy.Config(r.ServiceAccount("gpufleet-system", "gpufleet"))))
	w.open()

	client := w.connect(b)
	b.Run("steady", func(b *testing.B) {
		for b.Loop() {
			w.load(b, client)
		}
	})
	b.Run("a node changes every 2s", func(b *testing.B) {
		for b.Loop() {
			var changes sync.WaitGroup
			changes.Go(func() {
				for range 5 {
					r.Label("a", fmt.Sprint("changed=", time.Now().UnixNano()))
					time.Sleep(2 * time.Second)
				}
			})
			w.load(b, client)
			changes.Wait()
		}
	})
}

// connect returns a client whose connections are open, as those of an API server under such a load are.
// Otherwise one stall of a busy machine becomes hundreds of TLS handshakes, and a longer stall.
func (w *webhook) connect(b *testing.B) *http.Client {
	const connections = 64
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(w.certPEM)
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, MaxConnsPerHost: connections, MaxIdleConnsPerHost: connections}}
	b.Cleanup(client.CloseIdleConnections)
	// An unread response keeps its connection busy, so each request opens another.
	unread := make([]*http.Response, connections)
	for i := range unread {
		var err error
		unread[i], err = client.Get(strings.TrimSuffix(w.url, "validate") + "healthz") //nolint:bodyclose // bodyOf closes it.
		check(b, err)
	}
	for _, response := range unread {
		_, err := bodyOf(response, nil)
		check(b, err)
	}
	return client
}

func (w *webhook) load(b *testing.B, client *http.Client) {
	const rate, count = 1000, 10000
	var requests sync.WaitGroup
	cpu := w.metric(b, client, "process_cpu_seconds_total")
	took, start := make([]time.Duration, count), time.Now()
	for i := range count {
		due := start.Add(time.Duration(i) * time.Second / rate)
		time.Sleep(time.Until(due))
		requests.Go(func() {
			answer, err := bodyOf(client.Post(w.url, "application/json", strings.NewReader(review(2+i%2, start.UnixNano()%1e9+int64(i))))) //nolint:bodyclose // bodyOf closes it.
			took[i] = time.Since(due)
			if strings.Contains(answer, "not checked") || !strings.Contains(answer, fmt.Sprintf(`"allowed":%t`, i%2 == 0)) {
				b.Errorf("review %d: %v %s", i, err, answer)
			}
		})
	}
	requests.Wait()
	b.ReportMetric(count/time.Since(start).Seconds(), "reviews/s")
	var ofAdmitted []time.Duration
	for i := 0; i < count; i += 2 {
		ofAdmitted = append(ofAdmitted, took[i])
	}
	b.ReportMetric(percentile(took, 50), "p50-ms")
	b.ReportMetric(percentile(took, 99), "p99-ms")
	b.ReportMetric(percentile(ofAdmitted, 99), "admitted-p99-ms")
	b.ReportMetric((w.metric(b, client, "process_cpu_seconds_total")-cpu)*1000/count, "cpu-ms/review")
	b.ReportMetric(1000*w.metric(b, client, "gpufleet_rebuild_duration_seconds_sum")/w.metric(b, client, "gpufleet_rebuild_duration_seconds_count"), "ms/rebuild")
	b.ReportMetric(float64(peakKiB(w.cmd.Process.Pid))/1024, "MiB")
}

func review(gpus int, memory int64) string {
	env := strings.Repeat(`{"name": "SETTING", "value": "some-value-of-an-ordinary-length"},`, 20)
	return fmt.Sprintf(`{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
"uid": "u", "operation": "CREATE", "namespace": "ml", "kind": {"version": "v1", "kind": "Pod"},
"object": {"metadata": {"name": "trainer"}, "spec": {"containers": [{"name": "c", "image": "i", "env": [%s],
"resources": {"limits": {"cpu": "8", "memory": "%d", "nvidia.com/gpu": "%d"}}}]}}}}`, strings.TrimSuffix(env, ","), 1<<30+memory, gpus)
}

func percentile(took []time.Duration, percent int) (milliseconds float64) {
	return slices.Sorted(slices.Values(took))[len(took)*percent/100].Seconds() * 1000
}

func (w *webhook) metric(b *testing.B, client *http.Client, name string) (value float64) {
	text, err := bodyOf(client.Get(strings.TrimSuffix(w.url, "validate") + "metrics")) //nolint:bodyclose // bodyOf closes it.
	check(b, err)
	_, line, _ := strings.Cut(text, "\n"+name+" ")
	_, err = fmt.Sscan(line, &value)
	check(b, err)
	return value
}

func bodyOf(response *http.Response, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	return string(answer), err
}

package e2e

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	restwatch "k8s.io/client-go/rest/watch"
)

// A front stands before an API server. It keeps the nodes and their pods in memory, and forwards all other requests.
type front struct {
	config *rest.Config
	// requests counts all but the watches and those for a Lease.
	requests atomic.Int64

	standing crowd
	forward  http.Handler
	version  atomic.Int64
	// nodeEvents feeds the one watch of the nodes.
	nodeEvents chan watch.Event
	members    sync.Map
}

// A member is a node that was added to a front.
type member struct {
	*front
	// podEvents feeds the one watch of its pods.
	podEvents chan watch.Event

	mu      sync.Mutex
	changed sync.Cond
	node    *corev1.Node
	pods    []corev1.Pod
	writes  int
}

var (
	protobufCodec, _ = runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), runtime.ContentTypeProtobuf)
	protobufEncoder  = scheme.Codecs.WithoutConversion().EncoderForVersion(protobufCodec.Serializer, nil)
)

func newFront(tb testing.TB, standing crowd, upstream *rest.Config) *front {
	target, err := url.Parse(upstream.Host)
	check(tb, err)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.ErrorLog = log.New(io.Discard, "", 0) // Watches break when the client is killed.
	forward.Transport, err = rest.TransportFor(upstream)
	check(tb, err)
	f := &front{standing: standing, forward: forward, nodeEvents: make(chan watch.Event, 1<<16)}
	f.version.Store(1 << 30)
	server := httptest.NewUnstartedServer(f)
	server.EnableHTTP2 = true
	server.Config.HTTP2 = &http.HTTP2Config{MaxConcurrentStreams: 1000}
	server.StartTLS()
	tb.Cleanup(server.Close)
	f.config = &rest.Config{Host: server.URL}
	f.config.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	return f
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	path := strings.TrimPrefix(r.URL.Path, "/api/v1/")
	if !query.Has("watch") && !strings.Contains(path, "/leases") {
		f.requests.Add(1)
		time.Sleep(time.Millisecond)
	}
	onNode, ofOneNode := strings.CutPrefix(query.Get("fieldSelector"), "spec.nodeName=")
	switch name, ofNode := strings.CutPrefix(path, "nodes/"); {
	case path == "nodes" && query.Has("watch"):
		stream(w, r, f.nodeEvents)
	case path == "nodes":
		from, _ := strconv.Atoi(query.Get("continue"))
		limit, _ := strconv.Atoi(query.Get("limit"))
		answer(w, f.standing.page(path, from, limit))
	case ofNode && f.member(name) != nil:
		f.member(name).patch(w, r)
	case path == "pods" && query.Has("watch"):
		stream(w, r, f.member(onNode).podEvents)
	case path == "pods":
		answer(w, &corev1.PodList{Items: f.member(onNode).listPods()})
	case ofOneNode:
		answer(w, &resourcev1.ResourceSliceList{})
	case strings.HasSuffix(path, "/events"):
		answer(w, &corev1.Event{})
	default:
		f.forward.ServeHTTP(w, r)
	}
}

func answer(w http.ResponseWriter, object runtime.Object) {
	w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
	_ = protobufEncoder.Encode(object, w) // The client may be gone.
}

func stream(w http.ResponseWriter, r *http.Request, events <-chan watch.Event) {
	w.Header().Set("Content-Type", runtime.ContentTypeProtobuf+";stream=watch")
	frames := streaming.NewEncoder(protobufCodec.StreamSerializer.NewFrameWriter(w), protobufCodec.StreamSerializer)
	encoder := restwatch.NewEncoder(frames, protobufEncoder)
	for {
		if len(events) == 0 {
			w.(http.Flusher).Flush()
		}
		select {
		case e := <-events:
			_ = encoder.Encode(&e) // The client may be gone.
		case <-r.Context().Done():
			return
		}
	}
}

func (f *front) nextVersion() string { return strconv.FormatInt(f.version.Add(1), 10) }

// add returns a node that exists from its first update on.
func (f *front) add(name string) *member {
	m := &member{front: f, podEvents: make(chan watch.Event, 64)}
	m.changed.L = &m.mu
	m.node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), CreationTimestamp: metav1.Now()}}
	f.members.Store(name, m)
	return m
}

func (f *front) member(name string) *member {
	found, _ := f.members.Load(name)
	m, _ := found.(*member)
	return m
}

// mostWrites returns the largest number of writes that one node has accepted.
func (f *front) mostWrites() (most int) {
	for _, m := range f.members.Range {
		m := m.(*member)
		m.mu.Lock()
		most = max(most, m.writes)
		m.mu.Unlock()
	}
	return most
}

// heartbeats has each standing node report its status once, spread over that time.
func (f *front) heartbeats(over time.Duration) {
	const rounds = 100
	for i := range rounds {
		size := f.standing.size / rounds
		for _, n := range f.standing.page("nodes", i*size, size).(*corev1.NodeList).Items {
			n.ResourceVersion = f.nextVersion()
			n.Status.Conditions[0].LastHeartbeatTime = metav1.Now()
			f.nodeEvents <- watch.Event{Type: watch.Modified, Object: &n}
		}
		time.Sleep(over / rounds)
	}
}

func (m *member) get() *corev1.Node {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.node
}

func (m *member) update(edit func(*corev1.Node)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.updateLocked(edit)
}

func (m *member) updateLocked(edit func(*corev1.Node)) {
	m.node = m.node.DeepCopy()
	edit(m.node)
	m.node.ResourceVersion = m.nextVersion()
	m.nodeEvents <- watch.Event{Type: watch.Modified, Object: new(*m.node)}
	m.changed.Broadcast()
}

func (m *member) await(done func(*corev1.Node) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for !done(m.node) {
		m.changed.Wait()
	}
}

// patch applies a merge patch of labels, annotations and taints, if its resourceVersion is the node's.
func (m *member) patch(w http.ResponseWriter, r *http.Request) {
	var patch struct {
		Metadata struct {
			ResourceVersion     string
			Labels, Annotations map[string]*string
		}
		Spec map[string][]corev1.Taint
	}
	err := json.NewDecoder(r.Body).Decode(&patch)
	m.mu.Lock()
	defer m.mu.Unlock()
	if err != nil || patch.Metadata.ResourceVersion != m.node.ResourceVersion {
		http.Error(w, fmt.Sprint("the node has changed, or ", err), http.StatusConflict)
		return
	}
	m.writes++
	m.updateLocked(func(n *corev1.Node) {
		n.Labels = patched(n.Labels, patch.Metadata.Labels)
		n.Annotations = patched(n.Annotations, patch.Metadata.Annotations)
		if taints, has := patch.Spec["taints"]; has {
			n.Spec.Taints = taints
		}
	})
	answer(w, new(*m.node))
}

func patched(values map[string]string, changes map[string]*string) map[string]string {
	if values == nil {
		values = map[string]string{}
	}
	for key, value := range changes {
		if delete(values, key); value != nil {
			values[key] = *value
		}
	}
	return values
}

func (m *member) listPods() []corev1.Pod {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.pods)
}

func (m *member) startPod(p corev1.Pod) {
	m.mu.Lock()
	defer m.mu.Unlock()
	p.Name += "-" + m.node.Name
	p.Spec.NodeName = m.node.Name
	p.ResourceVersion = m.nextVersion()
	m.pods = append(m.pods, p)
	m.podEvents <- watch.Event{Type: watch.Added, Object: &p}
}

func (m *member) stopLastPod() {
	m.mu.Lock()
	defer m.mu.Unlock()
	last := m.pods[len(m.pods)-1]
	last.ResourceVersion = m.nextVersion()
	m.pods = m.pods[:len(m.pods)-1]
	m.podEvents <- watch.Event{Type: watch.Deleted, Object: &last}
}

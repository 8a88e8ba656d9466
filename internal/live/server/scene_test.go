package server

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/model/site"
)

const rulesFile = `
resource_validations:
  cap: [{operator: LE, left_operand: "{{USER_CPU}}", right_operand: "100", assert_message: "{{USER_CPU}} CPUs are over the cap"}]
pools:
  p:
    default_platform: a
    common_resource_validations: [cap]
    platforms: {a: {}}
  q:
    default_platform: a
    common_resource_validations: [default_gpu]
    resources: {gpu: {guarantee: 16}}
    platforms: {a: {}}
`

// A cluster is a clusterCache that a test fills.
type cluster struct {
	mu    sync.Mutex
	nodes []runtime.Object
	err   error
}

func (c *cluster) Inventory(context.Context) (*kube.Inventory, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return &kube.Inventory{Objects: c.nodes, Kinds: []string{site.KindNode, site.KindDeviceClass, site.KindResourceSlice}}, c.err
}

func (c *cluster) Nodes(names []string) []runtime.Object {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.nodes), func(o runtime.Object) bool { return !slices.Contains(names, kube.NodeOf(o)) })
}

func (*cluster) Claim(_, _, name string) *resourcev1.ResourceClaimSpec {
	switch name {
	case "panics":
		panic("a bug")
	case "of-no-class":
		return &resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{
			{Name: "r", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: "nothing"}},
		}}}
	}
	return nil
}

type scene struct {
	*Server
	t       *testing.T
	cluster *cluster
	dir     string
}

// newScene returns a server that has read a cluster of a node with 4 GPUs and a tainted one with 6.
func newScene(t *testing.T, change func(*scene, *Options)) *scene {
	s := unreadScene(t, change)
	s.addNode(4, "")
	s.addNode(6, "{key: reserved, effect: NoSchedule}")
	s.replace(s.build(t.Context(), s.cluster))
	return s
}

func unreadScene(t *testing.T, change func(*scene, *Options)) *scene {
	t.Helper()
	s := &scene{t: t, cluster: &cluster{}, dir: t.TempDir()}
	o := Options{Listen: "127.0.0.1:0", WebhookListen: "127.0.0.1:0", Ignored: []string{"kube-*"}, Log: slog.New(slog.DiscardHandler)}
	o.Input.Rules, o.Input.Pool = []string{s.write("rules.yaml", rulesFile)}, "p"
	// The connection is replaced before it is used.
	o.Kube.Kubeconfig = s.write("kubeconfig", "{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: 'https://unused.invalid'}}]}")
	if change != nil {
		change(s, &o)
	}
	var err error
	s.Server, err = New(t.Context(), o)
	s.must(err)
	s.connect = func(context.Context, func(string)) clusterCache { return s.cluster }
	return s
}

func (s *scene) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *scene) write(name, text string) string {
	path := filepath.Join(s.dir, name)
	s.must(os.MkdirAll(filepath.Dir(path), 0o700))
	s.must(os.WriteFile(path, []byte(text), 0o600))
	return path
}

func (s *scene) addNode(gpus int, taint string) {
	var n corev1.Node
	s.must(yaml.Unmarshal(fmt.Appendf(nil, `{metadata: {name: has-%d, labels: {nvidia.com/gpu.product: NVIDIA-L40, nvidia.com/gpu.count: "%[1]d"}},
spec: {taints: [%s]}, status: {allocatable: {cpu: 64, memory: 256Gi, nvidia.com/gpu: %[1]d}}}`, gpus, taint), &n))
	s.cluster.mu.Lock()
	defer s.cluster.mu.Unlock()
	s.cluster.nodes = append(s.cluster.nodes, &n)
	s.changed(n.Name)
}

// spec is a pod's, with those limits and more fields.
func spec(limits, more string) string {
	return "{containers: [{name: c, image: i, resources: {limits: {" + limits + "}}}], " + more + "}"
}

func pod(spec string) string {
	return "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: " + spec + "}"
}

func controller(kind, spec string) string {
	return "{apiVersion: apps/v1, kind: " + kind + ", metadata: {name: d, uid: u, resourceVersion: '1'}, spec: {template: {spec: " + spec + "}}}"
}

// reviewOf is the creation of an object, or an update if the old one follows it.
func (s *scene) reviewOf(namespace string, objects ...string) []byte {
	request := &admissionv1.AdmissionRequest{UID: "42", Namespace: namespace, Operation: admissionv1.Create}
	var err error
	request.Object.Raw, err = yaml.YAMLToJSON([]byte(objects[0]))
	s.must(err)
	s.must(json.Unmarshal(request.Object.Raw, &request.Kind))
	if len(objects) > 1 {
		request.Operation = admissionv1.Update
		request.OldObject.Raw, err = yaml.YAMLToJSON([]byte(objects[1]))
		s.must(err)
	}
	review := admissionv1.AdmissionReview{Request: request}
	review.SetGroupVersionKind(admissionv1.SchemeGroupVersion.WithKind("AdmissionReview"))
	body, err := json.Marshal(review)
	s.must(err)
	return body
}

// submit returns "refused: " and why, "warned: " and the warnings, or "admitted".
func (s *scene) submit(namespace string, objects ...string) string {
	s.t.Helper()
	recorder := httptest.NewRecorder()
	s.webhookRoutes().ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, "/validate", bytes.NewReader(s.reviewOf(namespace, objects...))))
	var review admissionv1.AdmissionReview
	s.must(json.Unmarshal(recorder.Body.Bytes(), &review))
	switch r := review.Response; {
	case r == nil || r.UID != "42" || review.Kind != "AdmissionReview":
		s.t.Fatalf("the API server would not take %s", recorder.Body)
	case !r.Allowed:
		return "refused: " + r.Result.Message
	case len(r.Warnings) > 0:
		return "warned: " + strings.Join(r.Warnings, "; ")
	}
	return "admitted"
}

// call returns the status and the body of an answer of the API.
func (s *scene) call(method, target, body string, header ...string) string {
	request, recorder := httptest.NewRequest(method, target, strings.NewReader(body)), httptest.NewRecorder()
	if !request.URL.IsAbs() {
		request.Host = "localhost:8080"
	}
	if len(header) > 0 {
		request.Header.Set(header[0], header[1])
	}
	s.apiRoutes().ServeHTTP(recorder, request)
	return fmt.Sprint(recorder.Code, " ", recorder.Body)
}

// expect wants got to begin with the first text and to contain the others.
func (s *scene) expect(got string, texts ...string) {
	s.t.Helper()
	for i, text := range texts {
		if at := strings.Index(got, text); at < 0 || i == 0 && at > 0 {
			s.t.Errorf("got %s\nwant %q", got, texts)
			return
		}
	}
}

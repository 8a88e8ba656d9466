package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/yaml"

	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/proxy"
	"gpufleet.dev/gpufleet/internal/testbed/sim"
)

const (
	controllerLease = "gpufleet-controller"
	poolLabel       = "gpufleet.dev/pool"
	// groupLabel is a label of the node's template, by which the pools select.
	groupLabel = "example.org/group"
)

var (
	startupTaint = corev1.Taint{Key: "startup-taint.cluster-autoscaler.kubernetes.io/gpufleet", Effect: corev1.TaintEffectNoSchedule}

	allMIG = setup{"all-mig", "mig: [{devices: [0, 1], slices: {1g.18gb: 7}}]", "7x1g.18gb | 7x1g.18gb, plugin map[nvidia.com/mig-1g.18gb:14]"}
)

func hasStartupTaint(taints []corev1.Taint) bool {
	return slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.Key == startupTaint.Key })
}

// A growing is a cluster that nodes join, with a pool for each of some setups.
type growing struct {
	*rig
	account *rest.Config
}

func newGrowing(t testing.TB, plane *testbed.Plane, setups ...setup) *growing {
	g := &growing{rig: bareRig(t, plane)}
	g.InstallOperator("gpu-operator", []byte("{driver: {enabled: false}, toolkit: {enabled: false}, mig: {strategy: mixed}}"))
	g.addPlainNode()
	g.wantPools(gatedPools(setups...))
	for _, object := range fleet.ControllerAccess("gpufleet-system", "gpu-operator") {
		g.Apply(object.YAML())
	}
	g.account = g.ServiceAccount("gpufleet-system", fleet.ControllerName)
	return g
}

// addPlainNode adds a node without GPUs, since a cluster has one before it grows.
func (g *growing) addPlainNode() { g.AddNode(testbed.Node{Name: "system"}) }

func gatedPools(setups ...setup) string {
	var pools []string
	for _, s := range setups {
		pools = append(pools, gatedPool(s.name, s.pool))
	}
	return "{" + strings.Join(pools, ", ") + "}"
}

func gatedPool(name, settings string) string {
	return fmt.Sprintf("%s: {selector: {%s: %[1]s}, model: gh200-144gb, gpus: 2, startupTaint: true, %[3]s}", name, groupLabel, settings)
}

// launch adds a node as the template of a group makes it. Each edit changes that template.
func (g *growing) launch(name, group string, edits ...func(*testbed.Node)) {
	g.t.Helper()
	n := testbed.Node{Name: name, Model: "gh200-144gb", GPUs: 2, Labels: map[string]string{groupLabel: group}, Taints: []corev1.Taint{startupTaint}}
	for _, edit := range edits {
		edit(&n)
	}
	g.AddNode(n)
}

func undiscovered(n *testbed.Node) { n.Undiscovered = true }
func untainted(n *testbed.Node)    { n.Taints = nil }

func labelled(labels map[string]string) func(*testbed.Node) {
	return func(n *testbed.Node) { maps.Copy(n.Labels, labels) }
}

// discover labels a node as Node Feature Discovery does, if the rendered values let its worker on.
func (g *growing) discover(name string) {
	g.t.Helper()
	var values struct {
		Discovery struct {
			Worker struct{ Tolerations []corev1.Toleration }
		} `json:"node-feature-discovery"`
	}
	text, err := os.ReadFile(filepath.Join(g.rendered, "lab", "gpu-operator.values.yaml"))
	check(g.t, err)
	check(g.t, yaml.Unmarshal(text, &values))
	if slices.ContainsFunc(values.Discovery.Worker.Tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(klog.Logger{}, &startupTaint, false) }) {
		g.Label(name, sim.LabelPCI+"=true")
	}
}

// controller prepares a replica under the access that render writes.
func (g *growing) controller(flags ...string) *process {
	g.t.Helper()
	return g.commandAs(g.account, append([]string{"controller", g.fleet, "--listen=127.0.0.1:0"}, flags...)...)
}

func (g *growing) leader(flags ...string) *process {
	g.t.Helper()
	return g.controller(flags...).start().says("msg=leading")
}

func (g *growing) freeControllerLease() {
	g.t.Helper()
	_, err := g.Client.CoordinationV1().Leases("kube-system").Patch(g.t.Context(), controllerLease, types.MergePatchType,
		[]byte(`{"spec": {"holderIdentity": null}}`), metav1.PatchOptions{})
	if !apierrors.IsNotFound(err) {
		check(g.t, err)
	}
}

// expectOpen waits until the nodes have lost the taint, and checks that they serve the setup with no trace of their joining.
func (g *growing) expectOpen(s setup, nodes ...string) {
	g.t.Helper()
	for _, name := range nodes {
		g.Eventually(func() error {
			if n := g.Node(name); hasStartupTaint(n.Spec.Taints) || problemOf(n).Status == corev1.ConditionTrue {
				return fmt.Errorf("%s has the taints %v and the problem %v", name, n.Spec.Taints, problemOf(n))
			}
			return nil
		})
	}
	g.Settle()
	for _, name := range nodes {
		n := g.Node(name)
		if got := g.truthOf(name); got != s.truth || n.Labels[poolLabel] != s.name {
			g.t.Errorf("%s is %q in pool %q, want %q in %s", name, got, n.Labels[poolLabel], s.truth, s.name)
		}
		if n.Spec.Unschedulable || n.Annotations[journal]+n.Annotations[autoscalerAnnotation]+n.Annotations[karpenterAnnotation] != "" {
			g.t.Errorf("%s has unschedulable=%t and the annotations %v", name, n.Spec.Unschedulable, n.Annotations)
		}
	}
}

func problemOf(n *corev1.Node) corev1.NodeCondition {
	for _, c := range n.Status.Conditions {
		if c.Type == "GPUFleetProblem" {
			return c
		}
	}
	return corev1.NodeCondition{}
}

// expectProblem waits for the reason in the node's condition, in an Event and in a metric. Only a node that has drifted may be open.
func (p *process) expectProblem(node, reason, text string) {
	p.t.Helper()
	series := fmt.Sprintf(`gpufleet_controller_node_failed\{node=%q,pool=".*",reason=%q\} 1`, node, reason)
	if reason == "Drifted" {
		series = fmt.Sprintf(`gpufleet_controller_node_drifted\{node=%q,pool=".+"\} 1`, node)
	}
	p.Eventually(func() error {
		c := problemOf(p.Node(node))
		switch {
		case c.Status != corev1.ConditionTrue || c.Reason != reason || !strings.Contains(c.Message, text):
			return fmt.Errorf("%s has the problem %+v, want %s with %q", node, c, reason, text)
		case !slices.Contains(p.eventsOn(node), "GPUFleet"+reason+": "+c.Message):
			return fmt.Errorf("%s has the Events %q", node, p.eventsOn(node))
		case !regexp.MustCompile(series).MatchString(p.get("/metrics")):
			return fmt.Errorf("the metrics lack %s", series)
		}
		return nil
	})
	n := p.Node(node)
	if hasStartupTaint(n.Spec.Taints) == (reason == "Drifted") || n.Annotations[autoscalerAnnotation] == "true" || n.Annotations[karpenterAnnotation] == "true" {
		p.t.Errorf("%s has the taints %v and the annotations %v", node, n.Spec.Taints, n.Annotations)
	}
}

func (r *rig) eventsOn(node string) (events []string) {
	r.t.Helper()
	list, err := r.Client.CoreV1().Events("default").List(r.t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(r.Node(node).UID)})
	check(r.t, err)
	for _, e := range list.Items {
		if e.Source.Component == "gpufleet" {
			events = append(events, e.Reason+": "+e.Message)
		}
	}
	return events
}

// get returns the body of one of a controller's endpoints.
func (p *process) get(path string) string {
	p.t.Helper()
	p.hasSaid("probes=")
	address := regexp.MustCompile(`probes=(\S+)`).FindStringSubmatch(p.output.String())[1]
	body, err := bodyOf(http.Get(address + path)) //nolint:bodyclose // bodyOf closes it.
	check(p.t, err)
	return body
}

// expectMetric waits for a line of the metrics.
func (p *process) expectMetric(line string) {
	p.t.Helper()
	p.Eventually(func() error {
		if !strings.Contains(p.get("/metrics"), "\n"+line+"\n") {
			return fmt.Errorf("the metrics lack %s", line)
		}
		return nil
	})
}

// nodeWrites returns a controller's requests to write a node, whether or not they were accepted.
func (p *process) nodeWrites(node string) []proxy.Request {
	return slices.DeleteFunc(p.proxy.Writes(), func(r proxy.Request) bool { return r.Resource != "nodes" || r.Name != node })
}

// controllerWrote checks a write that the API server accepted from the controller.
func (a *audit) controllerWrote(w write) {
	if w.Resource != "nodes" {
		return
	}
	n, err := a.Client.CoreV1().Nodes().Get(context.Background(), w.Name, metav1.GetOptions{})
	switch {
	case err != nil:
		return
	case w.patch.Metadata.UID == "" || w.patch.Metadata.ResourceVersion == "":
		a.broke(5, "%v has no preconditions", w)
	case w.Subresource == "status":
		break
	case w.patch.Metadata.Labels != nil && n.Spec.Unschedulable && !a.has(theirCordon, n.Name):
		a.broke(5, "%v is to a node that apply has", w)
	case !hasStartupTaint(n.Spec.Taints) && removesTaint(w):
		a.released(n)
	case !hasStartupTaint(n.Spec.Taints):
		a.broke(2, "%v changed a node that is open to work: %s", w, w.Body)
	}
	a.count(w.Name)
}

func removesTaint(w write) bool {
	var patch struct {
		Spec struct{ Taints *[]corev1.Taint }
	}
	_ = json.Unmarshal(w.Body, &patch) // A body of another form removes no taint.
	return strings.Contains(string(w.Body), `"taints":`) && (patch.Spec.Taints == nil || !hasStartupTaint(*patch.Spec.Taints))
}

// A sentinel watches every version of the nodes.
type sentinel struct {
	mu sync.Mutex
	// whileOpen has what each node has shown the scheduler without the taint, and whileClosed with it.
	whileOpen, whileClosed map[string][]string
}

func (g *growing) watchNodes() *sentinel {
	s := &sentinel{whileOpen: map[string][]string{}, whileClosed: map[string][]string{}}
	watch, err := g.Client.CoreV1().Nodes().Watch(g.t.Context(), metav1.ListOptions{})
	check(g.t, err)
	g.t.Cleanup(watch.Stop)
	go func() {
		for event := range watch.ResultChan() {
			if n, isNode := event.Object.(*corev1.Node); isNode {
				s.note(n)
			}
		}
	}()
	return s
}

func (s *sentinel) note(n *corev1.Node) {
	offered := map[string]int64{}
	for name, quantity := range n.Status.Allocatable {
		if strings.HasPrefix(string(name), "nvidia.com/") && !quantity.IsZero() {
			offered[string(name)] = quantity.Value()
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := s.whileOpen
	if hasStartupTaint(n.Spec.Taints) {
		seen = s.whileClosed
	}
	seen[n.Name] = slices.Compact(append(seen[n.Name], fmt.Sprint(offered)))
}

func (s *sentinel) of(node string) (open, closed []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.whileOpen[node]), slices.Clone(s.whileClosed[node])
}

// submit creates a pod for the scheduler to place.
func (r *rig) submit(name, resource, spec string) {
	r.t.Helper()
	r.Apply(fmt.Appendf(nil, "{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: ml}, spec: {%s containers: [{name: c, image: i, resources: {limits: {%s: 1}}}]}}",
		name, spec, resource))
}

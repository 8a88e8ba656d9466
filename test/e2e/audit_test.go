package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/testbed/proxy"
	"gpufleet.dev/gpufleet/internal/testbed/sim"
)

const (
	journal              = "gpufleet.dev/delivery"
	autoscalerAnnotation = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	karpenterAnnotation  = "karpenter.sh/do-not-disrupt"
	deployPlugin         = "nvidia.com/gpu.deploy.device-plugin"
	deployDRA            = "gpufleet.dev/dra"
	migConfig            = "nvidia.com/mig.config"
	migState             = "nvidia.com/mig.config.state"
	upgradeState         = "nvidia.com/gpu-driver-upgrade-state"
	holdLabel            = "nvidia.com/gpu-driver-upgrade.skip"
	holdOwner            = "gpufleet.dev/driver-hold"
	keepCordon           = "nvidia.com/gpu-driver-upgrade.node-initial-state.unschedulable"
	foreignLabel         = "example.org/rack"
)

// A write is a request, with the rollout step that its body implies.
type write struct {
	proxy.Request
	// step is "" for an Event, and "note" for a change of the journal alone.
	step  string
	patch struct {
		Metadata struct {
			UID, ResourceVersion string
			Labels, Annotations  map[string]*string
		}
	}
}

func writeOf(r proxy.Request) write {
	w := write{Request: r}
	if r.Resource != "nodes" {
		w.step = map[string]string{"leases": "lease", "pods": "evict", "namespaces": "tie"}[r.Resource]
		return w
	}
	_ = json.Unmarshal(r.Body, &w.patch) // A body of another form has no preconditions, which the audit reports.
	labels, annotations := w.patch.Metadata.Labels, w.patch.Metadata.Annotations
	is := func(m map[string]*string, key, value string) bool {
		v, has := m[key]
		return has && *cmp.Or(v, new("")) == value
	}
	switch {
	case is(annotations, journal, ""):
		w.step = "release"
	case is(annotations, autoscalerAnnotation, "true") || strings.Contains(string(r.Body), `"unschedulable":true`):
		w.step = "cordon"
	case labels["gpufleet.dev/pool"] != nil || is(labels, "gpufleet.dev/pool", ""):
		w.step = "relabel"
	case is(labels, holdLabel, "true") || is(annotations, holdOwner, ""):
		w.step = "hold"
	case is(labels, holdLabel, "") || labels[upgradeState] != nil:
		w.step = "turn"
	case is(labels, deployPlugin, "false") || is(labels, deployDRA, ""):
		w.step = "withdraw"
	case is(labels, deployPlugin, "true") || is(labels, deployDRA, "true"):
		w.step = "advertise"
	case len(labels) > 0:
		w.step = "reshape"
	default:
		w.step = "note"
	}
	return w
}

// An audit checks every write that the API server accepts against the promises in
// docs/apply.md, using the real state of the simulated nodes.
type audit struct {
	*rig
	mu    sync.Mutex
	marks map[string]bool
	// joinWrites counts the controller's accepted writes to each node.
	joinWrites map[string]int
}

// The marks that a test can put on a node, to change what the audit expects.
const (
	theirCordon = "someone else cordoned it"
	disturbed   = "someone else uncordoned, rebooted or repartitioned it"
	forbidden   = "no more writes to it may be accepted"
)

func newAudit(r *rig) *audit {
	a := &audit{rig: r, marks: map[string]bool{}, joinWrites: map[string]int{}}
	r.Sim.OnChange(a.changed)
	return a
}

func (a *audit) mark(what, node string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.marks[what+node] = true
}

func (a *audit) has(what, node string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.marks[what+node]
}

func (a *audit) count(node string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.joinWrites[node]++
}

func (a *audit) counted(node string) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.joinWrites[node]
}

func (a *audit) broke(promise int, format string, args ...any) {
	a.t.Errorf("promise %d is broken: %s", promise, fmt.Sprintf(format, args...))
}

func (a *audit) changed(c sim.Change) {
	switch {
	case a.has(disturbed, c.Node) || c.Before.Geometry == "":
	case hasStartupTaint(c.Taints):
		if c.Repartitioned() && len(c.GPUPods) > 0 {
			a.broke(2, "%s was repartitioned under %v", c.Node, c.GPUPods)
		}
	case c.After.PluginRuns && c.After.DRARuns && !c.Cordoned:
		a.broke(1, "%s is schedulable with two advertisers", c.Node)
	case c.Repartitioned() && (!c.Cordoned || slices.ContainsFunc(c.Pods, inTheWay)):
		a.broke(2, "%s was repartitioned with cordoned=%t under %v", c.Node, c.Cordoned, c.Pods)
	case c.Reloaded() && (!c.Cordoned || len(c.GPUPods) > 0):
		a.broke(2, "%s had its driver reloaded with cordoned=%t under %v", c.Node, c.Cordoned, c.GPUPods)
	case c.Upgraded() && slices.ContainsFunc(c.Pods, inTheWay):
		a.broke(2, "%s got another driver under %v", c.Node, c.Pods)
	}
}

// inTheWay reports whether a drain must remove the pod. The tests of --evict leave one pod running.
func inTheWay(pod string) bool { return pod != "ml/bystander" }

func (a *audit) written(w write, args []string) {
	switch {
	case args[1] == "controller":
		a.controllerWrote(w)
	case w.Resource == "nodes":
		a.nodeWritten(w, args)
	case w.step == "evict":
		var e policyv1.Eviction
		if err := json.Unmarshal(w.Body, &e); err != nil || w.Subresource != "eviction" || e.DeleteOptions == nil || e.DeleteOptions.Preconditions.UID == nil {
			a.broke(6, "%v is not an eviction with a UID", w)
		}
	}
}

func (a *audit) nodeWritten(w write, args []string) {
	nodes, err := a.Client.CoreV1().Nodes().List(context.Background(), metav1.ListOptions{})
	if err != nil {
		a.t.Error(err)
		return
	}
	i := slices.IndexFunc(nodes.Items, func(n corev1.Node) bool { return n.Name == w.Name })
	if i < 0 {
		return
	}
	n, theirs := &nodes.Items[i], a.has(theirCordon, w.Name)
	_, switched := w.patch.Metadata.Labels[deployPlugin]
	switch ours := n.Spec.Unschedulable && n.Annotations[journal] != ""; {
	case w.patch.Metadata.UID == "" || w.patch.Metadata.ResourceVersion == "":
		a.broke(5, "%v has no preconditions", w)
	case a.has(forbidden, n.Name):
		a.broke(5, "%v came from a run that had lost its Lease", w)
	case theirs && !n.Spec.Unschedulable, !theirs && n.Spec.Unschedulable && !ours:
		a.broke(3, "%s has unschedulable=%t and the journal %q", n.Name, n.Spec.Unschedulable, n.Annotations[journal])
	case ours && (n.Annotations[autoscalerAnnotation] != "true" || n.Annotations[karpenterAnnotation] != "true"):
		a.broke(10, "%s is cordoned without its autoscaler annotations", n.Name)
	case inForeignUpgrade(n):
		a.broke(11, "%s was written during a driver upgrade", n.Name)
	case len(a.nodes) > 0 && (n.Labels[foreignLabel] == "" || !slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == foreignLabel })):
		a.broke(11, "%s lost someone else's label or taint", n.Name)
	case w.step == "withdraw" || w.step == "reshape" || w.step == "advertise":
		a.drained(n)
	case w.step == "turn" && !ours:
		a.broke(2, "%s was given its turn while schedulable", n.Name)
	case w.step == "cordon":
		a.started(nodes.Items, n, args)
	case w.step == "release" && !switched && !a.has(disturbed, n.Name):
		a.released(n)
	}
}

// inForeignUpgrade reports whether the node is in a driver upgrade that is not its turn.
func inForeignUpgrade(n *corev1.Node) bool {
	state := n.Labels[upgradeState]
	held := state == "upgrade-required" && n.Labels[holdLabel] == "true"
	return state != "" && state != "upgrade-done" && !held && !strings.Contains(n.Annotations[journal], `"turn":"open"`)
}

func (a *audit) drained(n *corev1.Node) {
	pods, err := a.Client.CoreV1().Pods("").List(context.Background(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + n.Name + ",status.phase=Running"})
	if err != nil {
		a.t.Error(err)
		return
	}
	for _, p := range pods.Items {
		if owner := metav1.GetControllerOf(&p); (owner == nil || owner.Kind != "DaemonSet") && inTheWay(p.Namespace+"/"+p.Name) {
			a.broke(2, "%s was relabelled under pod %s", n.Name, p.Name)
		}
	}
	if !n.Spec.Unschedulable {
		a.broke(2, "%s was relabelled while schedulable", n.Name)
	}
}

// started checks promises 4 and 9.
func (a *audit) started(nodes []corev1.Node, n *corev1.Node, args []string) {
	limit, cordoned := len(nodes), 0
	for _, arg := range args {
		if value, is := strings.CutPrefix(arg, "--max-unavailable="); is && !strings.HasSuffix(value, "%") {
			limit = int(value[0] - '0')
		}
	}
	for _, other := range nodes {
		if other.Spec.Unschedulable {
			cordoned++
		}
		failed := strings.Contains(other.Annotations[journal], `"failure"`) && !strings.Contains(other.Annotations[journal], "startup-taint")
		if other.Name != n.Name && failed && !a.has(disturbed, n.Name) {
			a.broke(9, "%s was started after %s failed", n.Name, other.Name)
		}
	}
	if cordoned > limit {
		a.broke(4, "%d nodes are cordoned, and the limit is %d", cordoned, limit)
	}
}

// released checks promises 1 and 8: the scheduler sees the devices that the running advertiser has found.
func (a *audit) released(n *corev1.Node) {
	list, err := a.Client.ResourceV1().ResourceSlices().List(context.Background(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + n.Name})
	if err != nil {
		a.t.Error(err)
		return
	}
	var devices []string
	for _, slice := range list.Items {
		for _, d := range slice.Spec.Devices {
			devices = append(devices, d.Name)
		}
	}
	slices.Sort(devices)
	allocatable := map[string]int{}
	for name, quantity := range n.Status.Allocatable {
		if strings.HasPrefix(string(name), "nvidia.com/") && !quantity.IsZero() {
			allocatable[string(name)] = int(quantity.Value())
		}
	}
	truth := a.Sim.Truth(n.Name)
	if truth.DRARuns == truth.PluginRuns && n.Labels[deployDRA] == "" || truth.DRARuns && !slices.Equal(devices, truth.Devices) || !maps.Equal(allocatable, truth.Resources) {
		a.broke(8, "%s was released showing %v %v, and is %+v", n.Name, allocatable, devices, truth)
	}
}

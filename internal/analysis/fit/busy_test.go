package fit_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/yaml"

	"gpufleet.dev/gpufleet/internal/analysis/fit"
	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/kube"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/sim"
)

// A busyCluster is a world on a real control plane, which seeded pods and mishaps keep crowded.
type busyCluster struct {
	*world
	t   *testing.T
	bed *testbed.Bed
	// open has no quota, and limited has a tight one.
	open, limited string
	live          engine.Request
	faults        map[string]sim.Faults
	made          int
}

const (
	testGate    = "example.org/gate"
	startup     = "startup-taint.cluster-autoscaler.kubernetes.io/driver"
	tolerateOwn = "\ntolerations: [{key: team, operator: Exists}]"
	claimCount  = "count/resourceclaims.resource.k8s.io"
)

// busyObjects are a DaemonSet, whose pods a live read omits, a quota, and a claim that pods can share.
const busyObjects = `
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: logs, namespace: OPEN}
spec:
  selector: {matchLabels: {app: logs}}
  template:
    metadata: {labels: {app: logs}}
    spec: {tolerations: [{operator: Exists}], containers: [{name: logs, image: logs, resources: {requests: {cpu: 5, memory: 30Gi}}}]}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: tight, namespace: LIMITED}
spec:
  hard: {pods: 500, ` + claimCount + `: 500, requests.nvidia.com/gpu: 1, requests.nvidia.com/gpu.shared: 1, requests.nvidia.com/gh200: 2,
    gh200.deviceclass.resource.k8s.io/devices: 1, small.deviceclass.resource.k8s.io/devices: 1, mig.nvidia.com.deviceclass.resource.k8s.io/devices: 1}
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: common, namespace: OPEN}
spec: {devices: {requests: [{name: r, exactly: {deviceClassName: gh200}}]}}
`

func newBusyCluster(t *testing.T, bed *testbed.Bed, seed uint64) *busyCluster {
	c := &busyCluster{
		world: newWorld(seed), t: t, bed: bed, open: fmt.Sprint("open-", seed), limited: fmt.Sprint("limited-", seed), faults: map[string]sim.Faults{},
		live: engine.Request{Live: loader.Live, Kube: kube.Options{Kubeconfig: bed.Kubeconfig(bed.Admin)}},
	}
	unused := fmt.Sprint("unused-", seed)
	build(t, bed, c.world, writeFleet(t, c.fleet([]string{unused})), []submission{{namespace: c.open}, {namespace: c.limited}, {namespace: unused}})
	bed.Apply([]byte(strings.NewReplacer("OPEN", c.open, "LIMITED", c.limited).Replace(busyObjects)))
	bed.Settle()
	for range 3 * len(c.nodes) {
		pod := c.newPod(c.open)
		pod.Spec.SchedulingGates = nil
		must(t, c.create(pod))
	}
	bed.Settle()
	for _, pod := range c.pods() {
		if pod.Spec.NodeName == "" {
			c.remove(pod.Namespace, pod.Name)
		}
	}
	c.quiesce()
	return c
}

// newPod returns a gated pod that some pool could serve, and creates its claim's template.
func (c *busyCluster) newPod(namespace string) *corev1.Pod {
	c.made++
	name := fmt.Sprint("p", c.made)
	pool := c.pools[c.IntN(len(c.pools))]
	byClaim := len(pool.classes) > 0 && c.IntN(3) > 0
	container := func(name, more string, gpus bool) string {
		limits := "cpu: " + c.pick("1", "2", "8", "15", "30") + c.sometimes(4, ", memory: "+c.pick("100Gi", "250Gi"))
		if gpus && !byClaim {
			limits += ", " + c.pick(pool.resources...) + ": " + c.pick("1", "1", "1", "2")
		}
		return fmt.Sprintf("{name: %s, image: i, %sresources: {limits: {%s}}}", name, more, limits)
	}
	text := "schedulingGates: [{name: " + testGate + "}]\ncontainers: [" + container("a", "", true) + "]" +
		c.sometimes(3, "\ninitContainers: ["+container("i", c.pick("", "restartPolicy: Always, "), c.IntN(3) == 0)+"]") +
		c.pick(tolerateOwn, tolerateOwn, tolerateOwn, tolerateOwn, tolerateOwn, tolerateOwn, anywhere, "") +
		c.sometimes(4, "\nnodeSelector: {"+c.pick("zone: a", "kubernetes.io/hostname: "+c.pick(pool.nodes...))+"}") +
		c.sometimes(8, "\naffinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "+
			"[{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: a}}}]}}")
	switch {
	case byClaim && namespace == c.open && c.IntN(4) == 0:
		text += "\nresourceClaims: [{name: c, resourceClaimName: common}]"
	case byClaim:
		requests := fmt.Sprintf("{name: r, exactly: {deviceClassName: %s}}", c.pick(pool.classes...))
		if c.IntN(2) == 0 {
			requests = c.request("r", pool)
		}
		claim := "devices: {requests: [" + requests + "]" + c.sometimes(5, ", constraints: [{matchAttribute: gpu.nvidia.com/productName}]") + "}"
		template := &resourcev1.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Name: name}}
		must(c.t, yaml.UnmarshalStrict([]byte(claim), &template.Spec.Spec))
		_, err := c.bed.Client.ResourceV1().ResourceClaimTemplates(namespace).Create(c.t.Context(), template, metav1.CreateOptions{})
		must(c.t, err)
		text += "\nresourceClaims: [{name: c, resourceClaimTemplateName: " + name + "}]"
	}
	meta := metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"app": c.pick("a", "b", "c")}}
	return &corev1.Pod{ObjectMeta: meta, Spec: *podSpec(c.t, text)}
}

func (c *busyCluster) create(pod *corev1.Pod) error {
	_, err := c.bed.Client.CoreV1().Pods(pod.Namespace).Create(c.t.Context(), pod, metav1.CreateOptions{})
	return err
}

func (c *busyCluster) remove(namespace, name string) {
	must(c.t, c.bed.Client.CoreV1().Pods(namespace).Delete(c.t.Context(), name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
}

// pods returns the generated pods.
func (c *busyCluster) pods() []corev1.Pod {
	list, err := c.bed.Client.CoreV1().Pods("").List(c.t.Context(), metav1.ListOptions{LabelSelector: "app in (a, b, c)"})
	must(c.t, err)
	return list.Items
}

// quiesce waits until the claims of ended pods are free, and the quota has been counted again.
func (c *busyCluster) quiesce() {
	c.bed.Settle()
	ctx := c.t.Context()
	c.bed.Eventually(func() error {
		living := map[string]bool{}
		counts := map[corev1.ResourceName]int64{corev1.ResourcePods: 0, claimCount: 0}
		for _, pod := range c.pods() {
			living[pod.Name] = !site.Finished(&pod)
			if living[pod.Name] && pod.Namespace == c.limited {
				counts[corev1.ResourcePods]++
			}
		}
		claims, err := c.bed.Client.ResourceV1().ResourceClaims("").List(ctx, metav1.ListOptions{})
		must(c.t, err)
		for _, claim := range claims.Items {
			if owner := metav1.GetControllerOf(&claim); owner != nil && !living[owner.Name] {
				// The garbage collector may take its time.
				return errors.Join(errors.New(claim.Name+" outlives its pod"), c.bed.Client.ResourceV1().ResourceClaims(claim.Namespace).Delete(ctx, claim.Name, metav1.DeleteOptions{}))
			}
			users := claim.Status.ReservedFor
			if claim.Status.Allocation != nil && len(users) == 0 || slices.ContainsFunc(users, func(r resourcev1.ResourceClaimConsumerReference) bool { return !living[r.Name] }) {
				return errors.New(claim.Name + " is not released")
			}
			if claim.Namespace == c.limited {
				counts[claimCount]++
			}
		}
		quota, err := c.bed.Client.CoreV1().ResourceQuotas(c.limited).Get(ctx, "tight", metav1.GetOptions{})
		must(c.t, err)
		if !maps.EqualFunc(quota.Spec.Hard, quota.Status.Hard, resource.Quantity.Equal) {
			return errors.New("the quota's limits are not in force yet")
		}
		for key, count := range counts {
			if used, has := quota.Status.Used[key]; !has || used.Value() != count {
				// The controller may have counted from a stale cache. A change of the limits makes it count again.
				c.setQuota(string(corev1.ResourcePods), fmt.Sprint(quota.Spec.Hard.Pods().Value()+1))
				return fmt.Errorf("the quota counts %d of %s, and there are %d", used.Value(), key, count)
			}
		}
		return nil
	})
}

func (c *busyCluster) changeNode(name string, change func(*corev1.Node)) {
	must(c.t, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		n := c.bed.Node(name)
		change(n)
		_, err := c.bed.Client.CoreV1().Nodes().Update(c.t.Context(), n, metav1.UpdateOptions{})
		return err
	}))
}

func (c *busyCluster) changeFaults(node string, change func(*sim.Faults)) {
	faults := c.faults[node]
	change(&faults)
	c.faults[node] = faults
	c.bed.Sim.SetFaults(node, faults)
}

func isStartup(t corev1.Taint) bool { return t.Key == startup }

// mishap closes a node, breaks one of its devices, or ends a pod.
func (c *busyCluster) mishap() {
	node := c.pick(c.nodes...)
	running := slices.DeleteFunc(c.pods(), func(p corev1.Pod) bool {
		return p.Status.Phase != corev1.PodRunning || p.DeletionTimestamp != nil || c.faults[p.Spec.NodeName].NotReady
	})
	switch kind := c.IntN(6); {
	case kind == 0:
		c.changeNode(node, func(n *corev1.Node) { n.Spec.Unschedulable = true })
	case kind == 1:
		c.changeFaults(node, func(f *sim.Faults) { f.NotReady = true })
	case kind == 2:
		c.changeNode(node, func(n *corev1.Node) {
			n.Spec.Taints = append(slices.DeleteFunc(n.Spec.Taints, isStartup), corev1.Taint{Key: startup, Effect: corev1.TaintEffectNoSchedule})
		})
	case kind == 3 && !c.faults[node].NotReady:
		c.changeFaults(node, func(f *sim.Faults) { f.UnhealthyDevice = true })
	case kind == 4 && len(running) > 0:
		pod := running[c.IntN(len(running))]
		must(c.t, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
			ended := c.bed.Pod(pod.Namespace, pod.Name)
			ended.Status.Phase = corev1.PodSucceeded
			_, err := c.bed.Client.CoreV1().Pods(pod.Namespace).UpdateStatus(c.t.Context(), ended, metav1.UpdateOptions{})
			return err
		}))
	case kind == 5 && len(running) > 0:
		pod := running[c.IntN(len(running))]
		c.changeFaults(pod.Spec.NodeName, func(f *sim.Faults) { f.PodsLinger = true })
		c.bed.Settle()
		must(c.t, c.bed.Client.CoreV1().Pods(pod.Namespace).Delete(c.t.Context(), pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(3600))}))
	}
	c.quiesce()
	c.awaitScheduler()
}

// awaitScheduler returns once the scheduler has seen every change to a node so far. It sees them in
// order, so it is enough that it binds a pod which selects a label that was written last.
func (c *busyCluster) awaitScheduler() {
	c.made++
	name := fmt.Sprint("probe", c.made)
	c.bed.Label("cpu", "probe="+name)
	spec := podSpec(c.t, "containers: [{name: a, image: i}]\nnodeSelector: {probe: "+name+"}")
	must(c.t, c.create(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: c.open, Name: name}, Spec: *spec}))
	c.bed.AwaitRunning(c.open, name)
	c.remove(c.open, name)
}

// carryOut does what a remedy says. A pod that it says to wait for is made to go.
func (c *busyCluster) carryOut(steps []fit.Step) {
	for _, step := range steps {
		switch {
		case len(step.Pods) > 0:
			for _, pod := range step.Pods {
				namespace, name, _ := strings.Cut(pod, "/")
				c.remove(namespace, name)
			}
		case step.Action == fit.Uncordon:
			c.changeNode(step.Name, func(n *corev1.Node) { n.Spec.Unschedulable = false })
		case step.Action == fit.Wait:
			c.changeNode(step.Name, func(n *corev1.Node) { n.Spec.Taints = slices.DeleteFunc(n.Spec.Taints, isStartup) })
		case step.Action == fit.Repair && strings.HasSuffix(step.Message, " Ready"):
			c.changeFaults(step.Name, func(f *sim.Faults) { f.NotReady = false })
		case step.Action == fit.Repair:
			c.changeFaults(step.Name, func(f *sim.Faults) { f.UnhealthyDevice = false })
		case step.Action == fit.RaiseQuota:
			c.setQuota(step.Resource, step.Amount)
		default:
			c.t.Fatalf("no such step was expected: %+v", step)
		}
	}
}

func (c *busyCluster) setQuota(key, amount string) {
	quotas := c.bed.Client.CoreV1().ResourceQuotas(c.limited)
	must(c.t, retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		quota, err := quotas.Get(c.t.Context(), "tight", metav1.GetOptions{})
		must(c.t, err)
		quota.Spec.Hard[corev1.ResourceName(key)] = resource.MustParse(amount)
		_, err = quotas.Update(c.t.Context(), quota, metav1.UpdateOptions{})
		return err
	}))
}

func (c *busyCluster) write(text []byte) string {
	path := filepath.Join(c.t.TempDir(), "input.json")
	must(c.t, os.WriteFile(path, text, 0o644))
	return path
}

// dump saves the cluster as kubectl get would.
func (c *busyCluster) dump() string {
	var items []any
	for _, name := range []string{
		"nodes.v1.", "pods.v1.", "configmaps.v1.", "resourcequotas.v1.", "daemonsets.v1.apps", "clusterpolicies.v1.nvidia.com",
		"deviceclasses.v1.resource.k8s.io", "resourceslices.v1.resource.k8s.io", "resourceclaims.v1.resource.k8s.io", "resourceclaimtemplates.v1.resource.k8s.io",
	} {
		kind, _ := schema.ParseResourceArg(name)
		list, err := c.bed.Dynamic.Resource(*kind).List(c.t.Context(), metav1.ListOptions{})
		must(c.t, err)
		for _, item := range list.Items {
			items = append(items, item.Object)
		}
	}
	text, err := json.Marshal(map[string]any{"apiVersion": "v1", "kind": "List", "items": items})
	must(c.t, err)
	return c.write(text)
}

func (c *busyCluster) snapshot(connection *kube.Cluster) string {
	inventory, err := connection.Read(c.t.Context())
	must(c.t, err)
	s, err := inventory.Snapshot()
	must(c.t, err)
	text, err := s.JSON()
	must(c.t, err)
	return c.write(text)
}

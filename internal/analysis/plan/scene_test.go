package plan_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/change"
	"gpufleet.dev/gpufleet/internal/analysis/plan"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/rollout"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// sceneSettings serve every setup of sceneSetups.
const sceneSettings = `
mig: {strategy: single}
daemonsets: {tolerations: [{operator: Exists}]}
migManager:
  config:
    create: true
    name: mig
    default: ""
    data:
      config.yaml: |
        version: v1
        mig-configs:
          all-disabled: [{devices: all, mig-enabled: false}]
          sevenths: [{devices: all, mig-enabled: true, mig-devices: {1g.18gb: 7}}]
          first: [{devices: [0], mig-enabled: true, mig-devices: {3g.72gb: 2}}, {devices: [1], mig-enabled: false}]
          first-again: [{devices: [0], mig-enabled: true, mig-devices: {3g.72gb: 2}}, {devices: [1], mig-enabled: false}]
          second: [{devices: [1], mig-enabled: true, mig-devices: {3g.72gb: 2}}, {devices: [0], mig-enabled: false}]
devicePlugin:
  config:
    create: true
    name: plugin
    default: plain
    data:
      plain: "version: v1"
      mps: "sharing: {mps: {renameByDefault: true, resources: [{name: nvidia.com/gpu, replicas: 4}]}}"
      mps-again: "sharing: {mps: {renameByDefault: true, resources: [{name: nvidia.com/gpu, replicas: 4}]}}"
      timed: "sharing: {timeSlicing: {renameByDefault: true, resources: [{name: nvidia.com/gpu, replicas: 4}]}}"
---
gpuResourcesEnabledOverride: true
resourceApiVersion: resource.k8s.io/v1beta2
kubeletPlugin: {nodeSelector: {gpufleet.dev/dra: "true"}, tolerations: [{operator: Exists}]}
---
{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gh200},
 spec: {extendedResourceName: nvidia.com/gh200, selectors: [{cel: {expression: "device.attributes['gpu.nvidia.com'].type == 'gpu'"}}]}}
---
{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: half},
 spec: {extendedResourceName: nvidia.com/half, selectors: [{cel: {expression: "device.attributes['gpu.nvidia.com'].type == 'mig'"}}]}}
`

// A sceneSetup is a state of a node with two GH200s. Setups of one family differ only in their keys.
type sceneSetup struct {
	family, mig, config string
	advertised          site.Advertised
}

var sceneSetups = map[string]sceneSetup{
	"whole":       {"whole", "all-disabled", "", site.Advertised{Plugin: map[string]int{"nvidia.com/gpu": 2}}},
	"plain":       {"whole", "all-disabled", "plain", site.Advertised{Plugin: map[string]int{"nvidia.com/gpu": 2}}},
	"mps":         {"mps", "all-disabled", "mps", site.Advertised{Plugin: map[string]int{"nvidia.com/gpu.shared": 8}}},
	"mps-again":   {"mps", "all-disabled", "mps-again", site.Advertised{Plugin: map[string]int{"nvidia.com/gpu.shared": 8}}},
	"timed":       {"timed", "all-disabled", "timed", site.Advertised{Plugin: map[string]int{"nvidia.com/gpu.shared": 8}}},
	"sevenths":    {"sevenths", "sevenths", "", site.Advertised{Plugin: map[string]int{"nvidia.com/gpu": 14}}},
	"dra":         {"dra", "all-disabled", "", site.Advertised{DRA: map[string]int{"": 2}}},
	"first":       {"first", "first", "", site.Advertised{DRA: map[string]int{"": 1, "3g.72gb": 2}}},
	"first-again": {"first", "first-again", "", site.Advertised{DRA: map[string]int{"": 1, "3g.72gb": 2}}},
	"second":      {"second", "second", "", site.Advertised{DRA: map[string]int{"": 1, "3g.72gb": 2}}},
}

func sceneSetupNames() []string { return slices.Sorted(maps.Keys(sceneSetups)) }

// sceneLabels returns the labels of the pool that is named after a setup.
func sceneLabels(setup string) map[string]string {
	l := sceneSetups[setup]
	labels := map[string]string{site.LabelPool: setup, site.LabelDeployPlugin: "true", site.LabelMIGConfig: l.mig}
	if l.advertised.DRA != nil {
		labels[site.LabelDRA], labels[site.LabelDeployPlugin] = "true", "false"
	}
	if l.config != "" {
		labels[site.LabelPluginConfig] = l.config
	}
	return labels
}

type scenePool struct {
	Name       string            `json:"name"`
	Nodes      []string          `json:"nodes,omitempty"`
	Selector   map[string]string `json:"selector,omitempty"`
	Model      string            `json:"model"`
	GPUs       int               `json:"gpus"`
	Advertiser site.Advertiser   `json:"advertiser"`
	Rollout    site.Rollout      `json:"rollout,omitempty"`
	Labels     map[string]string `json:"labels"`
	Taints     []corev1.Taint    `json:"taints,omitempty"`
}

// A scene is a cluster, and a fleet for it.
type scene struct {
	testing.TB
	uid                 types.UID
	installed, proposed string
	nodes               map[string]*corev1.Node
	slices              map[string]*resourcev1.ResourceSlice
	others              []runtime.Object
	pools               map[string]*scenePool
	kinds               []string
	findings            diag.Findings
	opts                plan.Options
}

// newScene takes moves such as "n1:whole>dra". A node with no second setup is in no pool.
func newScene(t testing.TB, moves ...string) *scene {
	s := &scene{
		TB: t, uid: "cluster", installed: sceneSettings, proposed: sceneSettings, pools: map[string]*scenePool{},
		nodes: map[string]*corev1.Node{}, slices: map[string]*resourcev1.ResourceSlice{},
		kinds: []string{site.KindNode, site.KindPod, site.KindDaemonSet, site.KindResourceSlice, site.KindDeviceClass, site.KindClusterPolicy, site.KindConfigMap},
	}
	for _, m := range moves {
		name, setups, _ := strings.Cut(m, ":")
		from, to, _ := strings.Cut(setups, ">")
		s.put(name, from)
		if to != "" {
			s.pool(to).Nodes = append(s.pool(to).Nodes, name)
		}
	}
	return s
}

func (s *scene) pool(setup string) *scenePool {
	if s.pools[setup] == nil {
		s.pools[setup] = &scenePool{Name: setup, Model: "gh200-144gb", GPUs: 2, Advertiser: site.DevicePlugin, Labels: sceneLabels(setup)}
		if sceneSetups[setup].advertised.DRA != nil {
			s.pools[setup].Advertiser = site.DRA
		}
	}
	return s.pools[setup]
}

// put makes the node one that is at rest in a setup.
func (s *scene) put(name, setup string) {
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: sceneLabels(setup), Annotations: map[string]string{}}}
	maps.Copy(n.Labels, map[string]string{
		corev1.LabelHostname: name, site.LabelGPUPresent: "true", site.LabelGPUCount: "2",
		site.LabelGPUProduct: "NVIDIA-GH200-144G-HBM3e", site.LabelMIGCapable: "true", site.LabelMIGState: "success",
	})
	if setup == "sevenths" {
		n.Labels[site.LabelGPUProduct], n.Labels[site.LabelGPUCount] = "NVIDIA-GH200-144G-HBM3e-MIG-1g.18gb", "14"
	}
	n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	s.nodes[name] = n
	s.advertise(name, sceneSetups[setup].advertised)
}

func (s *scene) advertise(name string, advertised site.Advertised) {
	s.nodes[name].Status.Allocatable = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("8")}
	for key, count := range advertised.Plugin {
		s.nodes[name].Status.Allocatable[corev1.ResourceName(key)] = *resource.NewQuantity(int64(count), resource.DecimalSI)
	}
	if delete(s.slices, name); advertised.DRA == nil {
		return
	}
	slice := &resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: name}}
	slice.Spec = resourcev1.ResourceSliceSpec{Driver: site.DRADriverName, NodeName: &name, Pool: resourcev1.ResourcePool{Name: name}}
	for profile, count := range advertised.DRA {
		attributes := map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{"type": {StringValue: new("gpu")}}
		if profile != "" {
			attributes["type"], attributes["profile"] = resourcev1.DeviceAttribute{StringValue: new("mig")}, resourcev1.DeviceAttribute{StringValue: &profile}
		}
		for i := range count {
			slice.Spec.Devices = append(slice.Spec.Devices, resourcev1.Device{Name: fmt.Sprint(profile, i), Attributes: attributes})
		}
	}
	s.slices[name] = slice
}

func scenePodSpec(gpu string) corev1.PodSpec {
	limits := corev1.ResourceList{}
	if gpu != "" {
		limits[corev1.ResourceName(gpu)] = resource.MustParse("1")
	}
	return corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Limits: limits}}}}
}

// pod adds a running pod of a StatefulSet that asks for one of the resource, if it names any.
func (s *scene) pod(name, node, gpu string) *corev1.Pod {
	p := &corev1.Pod{Spec: scenePodSpec(gpu), Status: corev1.PodStatus{Phase: corev1.PodRunning}, ObjectMeta: metav1.ObjectMeta{
		Namespace: "ml", Name: name, Labels: map[string]string{"app": name[:1]}, Annotations: map[string]string{},
		OwnerReferences: []metav1.OwnerReference{{Kind: "StatefulSet", Controller: new(true)}},
	}}
	p.Spec.NodeName = node
	s.others = append(s.others, p)
	return p
}

// begin has the node cordoned, with its journal, as by an earlier run.
func (s *scene) begin(name string) {
	s.Helper()
	a := rollout.Next(rollout.Observed{Node: s.nodes[name]}, s.node(s.plan(), name).Target, rollout.Options{})
	if a.Verb != rollout.Write {
		s.Fatalf("%s is not begun: %v", name, a)
	}
	s.nodes[name] = a.Node
}

// predict lays documents over the scene's objects.
func (s *scene) predict(documents string) *allocation.Allocation {
	s.Helper()
	objects := append(slices.Clone(s.others), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "kube-system", UID: s.uid}})
	for name, n := range s.nodes {
		if objects = append(objects, n.DeepCopy()); s.slices[name] != nil {
			objects = append(objects, s.slices[name])
		}
	}
	var in manifest.Input
	s.must(in.AddLive(objects, s.kinds))
	for text := range strings.SplitSeq(documents, "\n---\n") {
		doc, err := values.ParseYAML(diag.Pos{File: "scene.yaml"}, []byte(text))
		s.must(err)
		s.must(in.Add(doc))
	}
	s.must(loader.Reconcile(s.Context(), &in))
	_, laidOver := in.Sites("scene")
	return allocation.Predict(laidOver)
}

func (s *scene) allocations() (observed, proposed *allocation.Allocation) {
	s.Helper()
	var pools []*scenePool
	for _, name := range slices.Sorted(maps.Keys(s.pools)) {
		pools = append(pools, s.pools[name])
	}
	declared, err := json.Marshal(pools)
	s.must(err)
	const dra = "[dra, first, first-again, second]"
	fleet := fmt.Sprintf("\n---\n{apiVersion: %[1]s, kind: Pools, pools: %[2]s}\n---\n{apiVersion: %[1]s, kind: Offering, classes: [{name: gh200, pools: %[3]s}, {name: half, mig: 3g.72gb, pools: %[3]s}]}",
		site.APIVersion, declared, dra)
	return s.predict(s.installed), s.predict(s.proposed + fleet)
}

func (s *scene) tryPlan() (*plan.Plan, error) {
	observed, proposed := s.allocations()
	opts := s.opts
	opts.Restarts = change.Restarted(observed, proposed)
	return plan.New(observed, proposed, s.findings, opts)
}

func (s *scene) plan() *plan.Plan {
	s.Helper()
	p, err := s.tryPlan()
	s.must(err)
	return p
}

func (s *scene) node(p *plan.Plan, name string) plan.NodePlan {
	s.Helper()
	i := slices.IndexFunc(p.Nodes, func(n plan.NodePlan) bool { return n.Name == name })
	if i < 0 {
		s.Fatalf("the plan leaves out %s", name)
	}
	return p.Nodes[i]
}

func (s *scene) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// expect compares by the printed form, in which nil and empty are the same.
func (s *scene) expect(what string, got any, want string) {
	s.Helper()
	if text := fmt.Sprint(got); text != want {
		s.Errorf("%s:\n got %s\nwant %s", what, text, want)
	}
}

func plannedNames(p *plan.Plan) []string {
	var names []string
	for _, n := range p.Nodes {
		names = append(names, n.Name)
	}
	return names
}

func plannedRules(p *plan.Plan) []string {
	var rules []string
	for _, f := range p.Findings {
		rules = append(rules, f.Rule)
	}
	return rules
}

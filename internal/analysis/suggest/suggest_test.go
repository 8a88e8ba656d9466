package suggest_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"gpufleet.dev/gpufleet/internal/analysis/repartition"
	"gpufleet.dev/gpufleet/internal/analysis/suggest"
	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/edit"
)

const (
	whole = "nvidia.com/gpu"
	small = "nvidia.com/mig-1g.10gb"
	half  = "nvidia.com/mig-3g.40gb"
	large = "nvidia.com/mig-4g.40gb"

	owner     = "ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: r, uid: r, controller: true}]"
	twoNodes  = "pools: {main: {nodes: [a, b], model: h100-80gb, gpus: 1}}"
	tolerates = "tolerations: [{key: team, operator: Exists}]"
)

// node returns a node with one whole H100. labels and spec are more entries of those.
func node(name, labels, spec string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Node, spec: {%s}, status: {allocatable: {cpu: "8", pods: "110", nvidia.com/gpu: "1"}}, metadata: {name: %s, labels: {
	  kubernetes.io/hostname: %[2]s, nvidia.com/gpu.present: "true", nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3, nvidia.com/gpu.count: "1",
	  nvidia.com/mig.capable: "true", nvidia.com/mig.config: all-disabled, nvidia.com/mig.config.state: success, nvidia.com/gpu.deploy.device-plugin: "true", %s}}}`,
		spec, name, labels)
}

// pod returns a pod with a controller that asks for one device. It is pending unless spec gives it a nodeName.
func pod(name, resource, spec string) string {
	phase := "Pending"
	if strings.Contains(spec, "nodeName") {
		phase = "Running"
	}
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: ml, labels: {app: %[1]s}, %s}, status: {phase: %s},
	  spec: {containers: [{name: c, resources: {limits: {%s: "1"}}}], %s}}`, name, owner, phase, resource, spec)
}

func with(object string, oldAndNew ...string) string {
	return strings.NewReplacer(oldAndNew...).Replace(object)
}

type scene struct {
	name string
	// fleet is entries of gpu. objects are those of the dump; without a Node among them it has a and b.
	fleet   string
	objects []string
	force   bool
	// lacksOperator leaves the ClusterPolicy out of the dump.
	lacksOperator bool

	want repartition.Score
	// moves are "node pool". The changed fleet has each of written, and each of exceptions begins one "treatment: reason: names".
	moves, written, exceptions []string
	unproven                   bool
}

func (c scene) suggest(ctx context.Context, t *testing.T) *suggest.Suggestion {
	t.Helper()
	strategy := "mixed"
	if strings.Contains(c.fleet, "migStrategy: single") {
		strategy = "single"
	}
	objects := append(slices.Clone(c.objects), `{apiVersion: nvidia.com/v1, kind: ClusterPolicy, metadata: {name: p, labels: {helm.sh/chart: gpu-operator-v26.7.0}},
	  spec: {driver: {enabled: false}, toolkit: {enabled: false}, mig: {strategy: `+strategy+`}}}`)
	if c.lacksOperator {
		objects = objects[:len(objects)-1]
	}
	if !strings.Contains(strings.Join(objects, ""), "kind: Node") {
		objects = append(objects, node("a", "", ""), node("b", "", ""))
	}
	dir := t.TempDir()
	err := os.CopyFS(dir, fstest.MapFS{
		"f/fleet/prod.yaml":           {Data: []byte("valueFiles: []")},
		"f/values.yaml":               {Data: []byte("gpu: {profile: self-managed=host-driver, components: {gpu-operator: {version: v26.7.0}, nvidia-dra-driver-gpu: {version: 0.4.1}}}")},
		"f/values/clusters/prod.yaml": {Data: []byte("gpu: {" + c.fleet + "}\n")},
		"dump.yaml":                   {Data: []byte(with("apiVersion: v1\nkind: List\nitems:\n- "+strings.Join(objects, "\n- "), "\t", "  "))},
	})
	if err != nil {
		t.Fatal(err)
	}
	result, err := engine.Load(t.Context(), engine.Request{Paths: []string{filepath.Join(dir, "f"), filepath.Join(dir, "dump.yaml")}})
	if err != nil {
		t.Fatal(err)
	}
	repo, err := fleet.Open(filepath.Join(dir, "f"))
	if err != nil {
		t.Fatal(err)
	}
	r := result.Clusters[0].Result
	opts := suggest.Options{Revise: func(changes ...edit.Change) (*fleet.Revision, error) { return repo.Revise(r.Fleet, nil, changes...) }}
	opts.Plan.Force = c.force
	s, err := suggest.New(ctx, r, opts)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func run(t *testing.T, scenes []scene) {
	for _, c := range scenes {
		t.Run(c.name, func(t *testing.T) {
			s := c.suggest(t.Context(), t)
			var moves, exceptions []string
			for _, m := range s.Nodes {
				moves = append(moves, m.Name+" "+m.Pool)
			}
			if s.Score != c.want || !slices.Equal(moves, c.moves) || s.Optimal == c.unproven || len(s.Problems) > 0 {
				t.Errorf("got %+v with the moves %q, optimal %t and the problems %q; want %+v with %q", s.Score, moves, s.Optimal, s.Problems, c.want, c.moves)
			}
			for _, e := range s.Exceptions {
				exceptions = append(exceptions, fmt.Sprintf("%s: %s: %s", e.Treatment, e.Reason, strings.Join(slices.Concat(e.Nodes, e.Pods), " ")))
			}
			if !slices.Equal(exceptions, c.exceptions) {
				t.Errorf("got the exceptions %q, want %q", exceptions, c.exceptions)
			}
			for _, text := range c.written {
				if s.Revision != nil && !strings.Contains(strings.Join(strings.Fields(string(s.Revision.After)), " "), text) {
					t.Errorf("the fleet lacks %q:\n%s", text, s.Revision.After)
				}
			}
		})
	}
}

func score(unserved, drained, evicted int) repartition.Score {
	return repartition.Score{Unserved: unserved, Drained: drained, Evicted: evicted}
}

func TestTheFleetsClassesAndRulesHold(t *testing.T) {
	const notAllowed = "unservable: asks for a device that the fleet's models, classes and rules do not allow: ml/p"
	const classes = "classes: {gpu: {model: h100-80gb}, large: {model: h100-80gb, mig: 4g.40gb}"
	run(t, []scene{{
		name:  "derived classes allow a profile that no pool has",
		fleet: twoNodes, objects: []string{pod("r", whole, "nodeName: a"), pod("p", half, "")},
		want: score(0, 1, 0), moves: []string{"b h100-80gb-3g.40gb"},
		written: []string{"main: {nodes: [a],", "h100-80gb-3g.40gb: {nodes: [b], model: h100-80gb, gpus: 1, mig: [{devices: all, slices: {3g.40gb: 2}}]}"},
	}, {
		name:  "a profile with media engines is made for a pod that asks for it",
		fleet: twoNodes, objects: []string{pod("p", small+".me", ""), pod("q", small+".me", "")},
		want: score(0, 2, 0), moves: []string{"a h100-80gb-1g.10gb-1g.10gb.me", "b h100-80gb-1g.10gb-1g.10gb.me"},
	}, {
		name:  "declared classes allow no other profile",
		fleet: twoNodes + ", " + classes + "}", objects: []string{pod("p", half, "")}, want: score(1, 0, 0), exceptions: []string{notAllowed},
	}, {
		name:  "a GPU need not be full",
		fleet: twoNodes + ", " + classes + "}", objects: []string{pod("p", large, "")},
		want: score(0, 1, 0), moves: []string{"a h100-80gb-4g.40gb"},
	}, {
		name:  "fullGeometry fills it with a class that no pod wants",
		fleet: twoNodes + ", rules: {fullGeometry: true}, " + classes + ", small: {model: h100-80gb, mig: 1g.10gb}}", objects: []string{pod("p", large, "")},
		want: score(0, 1, 0), moves: []string{"a h100-80gb-1g.10gb-4g.40gb"}, written: []string{"{1g.10gb: 3, 4g.40gb: 1}"},
	}, {
		name:  "fullGeometry forbids what no class can fill",
		fleet: twoNodes + ", rules: {fullGeometry: true}, " + classes + "}", objects: []string{pod("p", large, "")}, want: score(1, 0, 0),
	}, {
		name:  "a class whose resource the plugin would not use is not made",
		fleet: twoNodes + ", " + classes + ", half: {model: h100-80gb, mig: 3g.40gb, resource: example.org/half}}", objects: []string{pod("p", half, ""), pod("q", large, "")},
		want: score(1, 1, 0), moves: []string{"a h100-80gb-4g.40gb"}, exceptions: []string{notAllowed},
	}, {
		name:  "migDevices without a GPU keeps the nodes whole",
		fleet: with(twoNodes, "gpus: 1", "gpus: 1, host: h") + ", hosts: {h: {migDevices: []}}", objects: []string{pod("p", half, "")},
		want: score(1, 0, 0), exceptions: []string{notAllowed},
	}, {
		name:  "under single, a pod selects its profile by the product label",
		fleet: twoNodes + ", migStrategy: single",
		objects: []string{
			pod("p", whole, "nodeSelector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3-MIG-3g.40gb}"),
			pod("q", whole, "nodeSelector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3-MIG-3g.40gb}"),
			pod("s", whole, "nodeSelector: {nvidia.com/gpu.product: NVIDIA-H100-80GB-HBM3-MIG-1g.10gb}"), pod("r", whole, "nodeName: a"),
		},
		want: score(1, 1, 0), moves: []string{"b h100-80gb-3g.40gb"},
	}, {
		name: "classes that list their pools follow the nodes",
		fleet: "pools: {one: {nodes: [a], model: h100-80gb, gpus: 1}, two: {nodes: [b], model: h100-80gb, gpus: 1}}, quotas: {ml: {half: 4}}, " +
			"classes: {gpu: {model: h100-80gb, pools: [one, two]}, half: {model: h100-80gb, mig: 3g.40gb, pools: []}}",
		objects: []string{pod("p", half, "")},
		want:    score(0, 1, 0), moves: []string{"a h100-80gb-3g.40gb"}, written: []string{"pools: {two:", "pools: [two]", "pools: [h100-80gb-3g.40gb]"},
	}, {
		name:  "a derived class with a quota keeps a node",
		fleet: twoNodes + ", quotas: {ml: {gpu: 1}}", objects: []string{pod("p", large, ""), pod("q", large, "")},
		want: score(1, 1, 0), moves: []string{"b h100-80gb-1g.10gb-4g.40gb"}, unproven: true,
		exceptions: []string{"not-drained: has the last devices of a class that a quota or a workload names: a"},
	}})
}

func TestPoolsStayFew(t *testing.T) {
	const selected = "pools: {main: {selector: {rack: r1}, model: h100-80gb, gpus: 1}}"
	nodes := []string{node("a", "rack: r1", ""), node("b", "rack: r1", "")}
	run(t, []scene{{
		name:  "a node joins a pool that has its geometry",
		fleet: with(twoNodes, "}}", "}, halves: {nodes: [], model: h100-80gb, gpus: 1, mig: [{devices: all, slices: {3g.40gb: 2}}]}}"), objects: []string{pod("p", half, "")},
		want: score(0, 1, 0), moves: []string{"a halves"}, written: []string{"halves: {nodes: [a],"},
	}, {
		name: "a node joins the pool that a waiting pod selects",
		fleet: with(twoNodes, "}}", "}, halves: {nodes: [], model: h100-80gb, gpus: 1, mig: [{slices: {3g.40gb: 2}}]}, "+
			"serving: {nodes: [], model: h100-80gb, gpus: 1, mig: [{slices: {3g.40gb: 2}}]}}"),
		objects: []string{pod("p", half, "nodeSelector: {gpufleet.dev/pool: serving}"), pod("r", whole, "nodeName: a")},
		want:    score(0, 1, 0), moves: []string{"b serving"}, written: []string{"serving: {nodes: [b],"},
	}, {
		name:  "a pool that changes as a whole keeps its selector",
		fleet: selected, objects: append([]string{pod("p", large, ""), pod("q", large, "")}, nodes...),
		want: score(0, 2, 0), moves: []string{"a main", "b main"}, written: []string{"selector: {rack: r1}, model: h100-80gb, gpus: 1, mig: ["},
	}, {
		name:  "a pool that loses a node names the others",
		fleet: selected, objects: append([]string{pod("p", half, "")}, nodes...),
		want: score(0, 1, 0), moves: []string{"a h100-80gb-3g.40gb"}, written: []string{"main: {model: h100-80gb, gpus: 1, nodes: [b]}"},
	}})
}

func TestADeviceServesOnlyPodsThatCanGoToItsNode(t *testing.T) {
	const tainted = "pools: {own: {nodes: [a], model: h100-80gb, gpus: 1, taints: [{key: team, effect: NoSchedule}]}, main: {nodes: [b], model: h100-80gb, gpus: 1}}"
	taintedNodes := []string{node("a", "", "taints: [{key: team, effect: NoSchedule}]"), node("b", "", "")}
	zones := []string{node("a", "zone: east", ""), node("b", "zone: west", "")}
	run(t, []scene{{
		name:  "a taint keeps a pending pod off the idle node",
		fleet: tainted, objects: append([]string{pod("p", half, ""), pod("r", whole, "nodeName: b, "+tolerates)}, taintedNodes...),
		want: score(0, 1, 1), moves: []string{"b h100-80gb-3g.40gb"},
	}, {
		name:  "a taint keeps an evicted pod off it",
		fleet: tainted, objects: append([]string{pod("p", half, ""), pod("r", whole, "nodeName: b")}, taintedNodes...), want: score(1, 0, 0),
	}, {
		name:  "a new pool has the taints of the old",
		fleet: tainted, objects: append([]string{pod("p", half, tolerates), pod("r", whole, "nodeName: b")}, taintedNodes...),
		want: score(0, 1, 0), moves: []string{"a h100-80gb-3g.40gb"}, written: []string{"gpus: 1, taints: [{key: team, effect: NoSchedule}], mig:"},
	}, {
		name:  "a selector chooses the node",
		fleet: twoNodes, objects: append([]string{pod("p", half, "nodeSelector: {zone: west}"), pod("q", half, "nodeSelector: {zone: north}")}, zones...),
		want: score(1, 1, 0), moves: []string{"b h100-80gb-3g.40gb"}, exceptions: []string{"unservable: suits no node that has or could have its device: ml/q"},
	}, {
		name:  "a pod that selects its pool cannot follow its node out of it",
		fleet: twoNodes, objects: []string{pod("p", half, ""), pod("r", whole, "nodeName: a, nodeSelector: {gpufleet.dev/pool: main}"), pod("s", whole, "nodeName: b")},
		want: score(1, 0, 0),
	}, {
		name:  "a pod too large for every node calls for no drain",
		fleet: twoNodes, objects: []string{with(pod("p", half, ""), "limits", `requests: {cpu: "9"}, limits`)},
		want: score(1, 0, 0), exceptions: []string{"unservable: suits no node that has or could have its device: ml/p"},
	}, {
		name:  "a node is left alone if its pod would find a device but no CPU",
		fleet: twoNodes,
		objects: append([]string{
			pod("p", half, "nodeSelector: {zone: east}"), with(pod("r", whole, "nodeName: a"), "limits", `requests: {cpu: "6"}, limits`),
			with(pod("cpu", whole, "nodeName: b"), `limits: {nvidia.com/gpu: "1"}`, `requests: {cpu: "6"}`),
		}, zones...),
		want: score(1, 0, 0), unproven: true, exceptions: []string{"not-drained: has a pod that would find no room, for want of more than a device: a"},
	}, {
		name:  "no node is drained only to move its pods",
		fleet: twoNodes, objects: append([]string{pod("p", whole, "nodeSelector: {zone: east}"), pod("r", whole, "nodeName: a")}, zones...),
		want: score(1, 0, 0), unproven: true,
	}})
}

func TestANodeThatApplyWouldNotDrainStays(t *testing.T) {
	running := pod("r", whole, "nodeName: a")
	objects := func(more ...string) []string {
		return append(more, pod("p", half, "nodeSelector: {zone: east}"), node("a", "zone: east", ""), node("b", "", ""))
	}
	scenes := []scene{
		{name: "an ordinary pod moves", fleet: twoNodes, objects: objects(running), want: score(0, 1, 1), moves: []string{"a h100-80gb-3g.40gb"}},
		{name: "force moves a bare pod", fleet: twoNodes, objects: objects(with(running, owner, "")), force: true, want: score(0, 1, 1), moves: []string{"a h100-80gb-3g.40gb"}},
	}
	for reason, pods := range map[string][]string{
		"that asks not to be evicted":                      {with(running, "labels:", `annotations: {karpenter.sh/do-not-disrupt: "true"}, labels:`)},
		"that is evicted only with --force":                {with(running, owner, ""), pod("owned", whole, "nodeName: b")},
		"that is evicted only with --delete-emptydir-data": {pod("r", whole, "nodeName: a, volumes: [{name: v, emptyDir: {}}]")},
		"that is tied to a few nodes":                      {pod("r", whole, "nodeName: a, nodeSelector: {kubernetes.io/hostname: a}")},
		"with a GPU that no drain evicts":                  {with(running, "ReplicaSet", "DaemonSet")},
		"that takes several devices":                       {with(running, `gpu: "1"`, `gpu: "2"`)},
		"that has a PodDisruptionBudget which allows no disruption": {running,
			"{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: b, namespace: ml}, spec: {selector: {matchLabels: {app: r}}}, status: {disruptionsAllowed: 0}}"},
	} {
		scenes = append(scenes, scene{
			name: reason, fleet: twoNodes, objects: objects(pods...), want: score(1, 0, 0), exceptions: []string{"not-drained: has a pod " + reason + ": a ml/r"},
		})
	}
	run(t, scenes)
}

func TestWhatIsOutsideTheModelIsNamed(t *testing.T) {
	moved := []string{"b h100-80gb-3g.40gb"}
	run(t, []scene{{
		name:  "pending pods",
		fleet: twoNodes,
		objects: []string{
			with(pod("big", half, ""), `: "1"`, `: "2"`), pod("gated", half, "schedulingGates: [{name: g}]"),
			pod("tied", half, "nodeSelector: {kubernetes.io/hostname: a}"), pod("odd", "nvidia.com/other", ""),
		},
		exceptions: []string{
			"not-considered: asks for no new device of a known class: ml/odd", "not-considered: has a scheduling gate: ml/gated",
			"not-considered: is tied to a few nodes: ml/tied", "not-considered: takes several devices: ml/big",
		},
	}, {
		name:  "a cordoned node serves nobody",
		fleet: twoNodes, objects: []string{node("a", "", "unschedulable: true"), node("b", "", ""), pod("p", half, ""), pod("q", half, ""), pod("w", whole, "")},
		want: score(1, 1, 0), moves: moved, exceptions: []string{"not-used: is cordoned: a"},
	}, {
		name:  "a node outside every pool serves as it is",
		fleet: with(twoNodes, "[a, b]", "[b]"), objects: []string{pod("p", half, ""), pod("r", whole, "nodeName: b")},
		want: score(0, 1, 1), moves: moved, exceptions: []string{"not-drained: is in no pool: a"},
	}, {
		name:  "so does one of an autoscaler",
		fleet: twoNodes, objects: []string{node("a", "karpenter.sh/nodepool: gpu", ""), node("b", "", ""), pod("p", half, "")},
		want: score(0, 1, 0), moves: moved, exceptions: []string{"not-drained: is from a node group, whose new nodes would differ from it: a"},
	}, {
		name:    "a node that the fleet already changes counts as it will be, and its pod keeps a device",
		fleet:   "pools: {small: {nodes: [a], model: h100-80gb, gpus: 1, mig: [{slices: {1g.10gb: 7}}]}, main: {nodes: [b], model: h100-80gb, gpus: 1}}",
		objects: []string{pod("r", whole, "nodeName: a"), pod("s", small, ""), pod("p", half, ""), pod("q", half, "")},
		want:    score(1, 1, 1), moves: []string{"a h100-80gb-3g.40gb"}, exceptions: []string{"already-drained: is not yet as the fleet says: a"},
	}, {
		name:    "a pod of a class whose model no pool has is unserved",
		fleet:   twoNodes + ", classes: {gpu: {model: h100-80gb}, other: {model: h200, resource: example.org/h200}}",
		objects: []string{pod("p", "example.org/h200", "")},
		want:    score(1, 0, 0), exceptions: []string{"unservable: asks for a device that the fleet's models, classes and rules do not allow: ml/p"},
	}})
}

// partitioned returns a node with seven small devices, in a dump that does not show its MIG config.
func partitioned(name, config string) string {
	return with(node(name, "", ""), `nvidia.com/gpu: "1"`, small+`: "7"`, "nvidia.com/mig.config: all-disabled,", config)
}

func TestANodeOfUnknownGeometryIsRepartitionedLikeAnyOther(t *testing.T) {
	run(t, []scene{{
		name:    "its running pods keep their devices, unless it is chosen",
		fleet:   with(twoNodes, "gpus: 1", "gpus: 1, mig: [{slices: {1g.10gb: 7}}]"),
		objects: []string{partitioned("a", ""), partitioned("b", ""), pod("r", small, "nodeName: a"), pod("p", whole, "")},
		want:    score(0, 1, 0), moves: []string{"b h100-80gb-whole"},
		exceptions: []string{"already-drained: has a geometry that the input does not show: a b"},
	}, {
		name:    "a pool that it leaves empty stays, for the sake of its MIG config",
		fleet:   with(twoNodes, "a, b", "a", "gpus: 1", "gpus: 1, mig: [{slices: {1g.10gb: 7}}]"),
		objects: []string{partitioned("a", "nvidia.com/mig.config: 7x1g.10gb-aa1ba2bc,"), pod("p", whole, "")}, lacksOperator: true,
		want: score(0, 1, 0), moves: []string{"a h100-80gb-whole"}, written: []string{"main: {nodes: [],"},
	}})
}

func TestBarePodsAreEvictableOnlyIfThereAreNoOthers(t *testing.T) {
	bare := with(pod("r", whole, "nodeName: a"), owner, "")
	s := scene{fleet: twoNodes, objects: []string{bare, pod("p", half, "nodeSelector: {zone: east}"), node("a", "zone: east", ""), node("b", "", "")}}.suggest(t.Context(), t)
	if s.Score != score(0, 1, 1) || !s.Optimal || !slices.Equal(s.NeedsForce, []string{"ml/r"}) {
		t.Errorf("got %+v", s)
	}
}

func TestNothingIsProvenOfChangesThatWereNotSearched(t *testing.T) {
	inPool := "pools: {main: {nodes: [a, b], model: h100-80gb, gpus: 1}, halves: {selector: {rack: r9}, model: h100-80gb, gpus: 1, mig: [{slices: {3g.40gb: 2}}]}}"
	var names, picky []string
	for i := range 50 {
		name := fmt.Sprint("n", i)
		names = append(names, name)
		picky = append(picky, node(name, "rack: "+name, ""), pod(name, whole, "nodeSelector: {rack: "+name+"}"))
	}
	for name, c := range map[string]scene{
		"a pod selects a pool":  {fleet: inPool, objects: []string{pod("p", half, "nodeSelector: {gpufleet.dev/pool: halves}")}},
		"too many restrictions": {fleet: with(twoNodes, "a, b", strings.Join(names, ", ")), objects: picky},
	} {
		if s := c.suggest(t.Context(), t); s.Optimal || len(s.Notes) != 1 {
			t.Errorf("%s: got %+v", name, s)
		}
	}
}

func TestWithoutTimeNothingIsCalledOptimal(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	s := scene{fleet: twoNodes, objects: []string{pod("p", half, "")}}.suggest(ctx, t)
	if s.Optimal || !s.TimedOut || s.Score != score(1, 0, 0) || s.Bound != score(0, 0, 0) {
		t.Errorf("got %+v", s)
	}
}

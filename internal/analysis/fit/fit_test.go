package fit_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"gpufleet.dev/gpufleet/internal/analysis/fit"
)

const anywhere = "\ntolerations: [{operator: Exists}]"

func asks(limits ...string) string {
	return "containers: [{resources: {limits: {" + strings.Join(limits, "}}}, {resources: {limits: {") + "}}}]"
}

func TestVerdicts(t *testing.T) {
	cluster := fit.New(predict(t, list(smallCluster()...), setUp))
	const init = "\ninitContainers: [{%s resources: {limits: {nvidia.com/gpu: 2}}}]\nnodeSelector: {kubernetes.io/hostname: whole}"
	for _, c := range []struct {
		name, spec string
		nodes      int
		why        string
	}{
		{"a cordon does not refuse, and a pool's taint does", asks("cpu: 1"), 3, "taint team=viz:NoSchedule is not tolerated (1 node)"},
		{"a request defaults to the limit", asks("nvidia.com/gpu: 3") + anywhere, 1, "no nvidia.com/gpu (3 nodes); only 2 of the 3 nvidia.com/gpu that it asks for (1 node)"},
		{"containers add up", asks("nvidia.com/gpu: 4", "nvidia.com/gpu: 3") + anywhere, 0, "only 6 of the 7"},
		{"an init container does not add", asks("nvidia.com/gpu: 1") + fmt.Sprintf(init, "") + anywhere, 1, ""},
		{"a sidecar adds", asks("nvidia.com/gpu: 1") + fmt.Sprintf(init, "restartPolicy: Always,") + anywhere, 0, "only 2 of the 3"},
		{"no GPU is no request", asks("nvidia.com/gpu: 0") + anywhere, 5, ""},
		{"MPS gives each container a replica", asks("nvidia.com/gpu.shared: 1", "nvidia.com/gpu.shared: 1"), 1, ""},
		{"MPS gives no container two", asks("nvidia.com/gpu.shared: 2"), 0, "may have only one replica (1 node)"},
		{"memory", asks("memory: 100Gi") + anywhere, 1, "too little memory (4 nodes)"},
		{"overhead", asks("cpu: 8") + "\noverhead: {cpu: 1m}" + anywhere, 0, "too little cpu (5 nodes)"},
		{"another vendor's resource", asks("example.org/nic: 1") + anywhere, 0, "no example.org/nic (5 nodes)"},
		{"a resource served by DRA", asks("nvidia.com/small: 2, nvidia.com/gh200: 1"), 1, ""},
		{"two whole GPUs of a half-partitioned node", asks("nvidia.com/gh200: 2"), 0, "only 1 of the 2 nvidia.com/gh200"},
		{"a class's implicit resource", asks("deviceclass.resource.kubernetes.io/any-mig: 3"), 1, ""},
		{"a DRA node loses the plugin's name", asks("nvidia.com/gpu: 1") + "\nnodeSelector: {gpufleet.dev/pool: partitioned}", 0, "node selector or affinity does not match (4 nodes); no nvidia.com/gpu (1 node)"},
		{"sharing renames the product", "nodeSelector: {nvidia.com/gpu.product: NVIDIA-L40}" + anywhere, 2, ""},
		{"the renamed product", "nodeSelector: {nvidia.com/gpu.product: NVIDIA-L40-SHARED}" + anywhere, 1, ""},
		{"MPS is discovered", `nodeSelector: {nvidia.com/mps.capable: "true"}`, 1, ""},
		{"the labels of a profile go with it", `nodeSelector: {nvidia.com/mig-7g.144gb.memory: "1"}` + anywhere, 0, ""},
		{"a named node is past NoSchedule", "nodeName: whole", 1, "not the node that it names (4 nodes)"},
		{"a named node is not past NoExecute", "nodeName: timed", 0, "taint team=class:NoExecute"},
	} {
		t.Run(c.name, func(t *testing.T) {
			v := cluster.Evaluate("ml", podSpec(t, c.spec))
			if v.Nodes != c.nodes || v.Fits != (c.nodes > 0) || !strings.Contains(v.Why(), c.why) {
				t.Errorf("fits %v on %d nodes: %s; want %d nodes and %q", v.Fits, v.Nodes, v.Why(), c.nodes, c.why)
			}
		})
	}
}

func TestClaims(t *testing.T) {
	for _, c := range []struct {
		name, requests, limits string
		nodes                  int
		why                    string
	}{
		{"by class and count", exactly("small", 2), "", 1, "no devices of class small (4 nodes)"},
		{"too many", exactly("small", 3), "", 0, "only 2 of the 3 devices of class small"},
		{"overlapping classes make room", exactly("any-mig", 1) + ", " + exactly("small", 2), "", 1, ""},
		{"overlapping classes run out", exactly("any-mig", 2) + ", " + exactly("small", 2), "", 0, "all its requests together"},
		{"a claim and a resource share the devices", exactly("small", 1), "nvidia.com/small: 2", 0, "all its requests together"},
		{"admin access takes none", "{name: r, exactly: {deviceClassName: small, adminAccess: true}}", "nvidia.com/small: 2", 1, ""},
		{"a later choice", "{name: r, firstAvailable: [{name: a, deviceClassName: quarter}, {name: b, deviceClassName: gh200}]}", "", 1, ""},
		{"its own selector", selecting("any-mig", "@profile == '3g.72gb'"), "", 1, ""},
		{"its own selector, for a profile that is gone", selecting("any-mig", "@profile == '2g.36gb'"), "", 0, "that match the claim's selector (5 nodes)"},
		{"its own selector on the real GPU is unknown", selecting("any-mig", "@uuid == 'MIG-1'"), "", 1, ""},
		{"a class that nobody offers", exactly("quarter", 1), "", 0, "no devices of class quarter (5 nodes)"},
		{"a class that does not exist", exactly("gone", 1), "", 0, "no DeviceClass gone (5 nodes)"},
		{"another driver's class is unknown", exactly("nic", 9), "", 5, ""},
		{"a class by memory", exactly("roomy", 4), "", 1, ""},
	} {
		for kind, field := range map[string]string{"ResourceClaim": "resourceClaimName", "ResourceClaimTemplate": "resourceClaimTemplateName"} {
			t.Run(c.name+"/"+kind, func(t *testing.T) {
				cluster := fit.New(predict(t, list(append(smallCluster(), claim(kind, c.requests))...), setUp))
				spec := podSpec(t, asks(c.limits)+anywhere+"\nresourceClaims: [{name: c, "+field+": c}]")
				if v := cluster.Evaluate("ml", spec); v.Nodes != c.nodes || !strings.Contains(v.Why(), c.why) {
					t.Errorf("%d nodes: %s; want %d nodes and %q", v.Nodes, v.Why(), c.nodes, c.why)
				}
				if v := cluster.Evaluate("elsewhere", spec); !v.Fits {
					t.Errorf("a claim that was not given refuses: %s", v.Why())
				}
			})
		}
	}
}

func TestAPluginConfigDecidesHowManyReplicasAContainerGets(t *testing.T) {
	turned := strings.NewReplacer("mps: {rename", "mps: {failRequestsGreaterThanOne: false, rename", "timeSlicing: {", "timeSlicing: {failRequestsGreaterThanOne: true, ").Replace(setUp)
	cluster := fit.New(predict(t, list(smallCluster()...), turned))
	for limits, want := range map[string]bool{"nvidia.com/gpu.shared: 2": true, "nvidia.com/gpu: 3": false} {
		if v := cluster.Evaluate("ml", podSpec(t, asks(limits)+anywhere)); v.Fits != want {
			t.Errorf("%s fits: %v, want %v", limits, v.Fits, want)
		}
	}
}

func TestWhatIsUnknownNeverRefuses(t *testing.T) {
	withoutDump := fit.New(predict(t, setUp))
	scaledToZero := fit.New(predict(t, list(node("cpu", "", "16Gi", "")), setUp))
	huge := asks("memory: 100Ti, nvidia.com/gpu.shared: 1") + "\nnodeSelector: {zone: north}"
	for _, c := range []struct {
		name    string
		cluster *fit.Cluster
		spec    string
		fits    bool
		nodes   int
	}{
		{"the size and labels of a node that was not given", withoutDump, huge, true, 1},
		{"its GPUs are known", withoutDump, asks("nvidia.com/gpu: 7") + anywhere, false, 0},
		{"there may be nodes without GPUs", withoutDump, "nodeName: other", true, 0},
		{"a pool with no nodes", scaledToZero, huge, true, 0},
		{"a new node has a new name", scaledToZero, "nodeSelector: {kubernetes.io/hostname: gone}", false, 0},
	} {
		if v := c.cluster.Evaluate("ml", podSpec(t, c.spec)); v.Fits != c.fits || v.Nodes != c.nodes {
			t.Errorf("%s: fits %v on %d nodes (%s), want %v on %d", c.name, v.Fits, v.Nodes, v.Why(), c.fits, c.nodes)
		}
	}
}

// The grouping and the indexes must not change what Kubernetes' own code says of each node alone.
func TestEvaluatingIdenticalNodesOnceChangesNoVerdict(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	var items []string
	for i := range 40 {
		n := node(fmt.Sprint("n", i), "", pick("8Gi", "16Gi", "32Gi"), pick("", "", "taints: [{key: a, effect: NoSchedule}]", "taints: [{key: b, effect: PreferNoSchedule}]"))
		items = append(items, strings.Replace(n, "labels: {", "labels: {"+pick("", "zone: a, ", "zone: b, ")+pick("", `rack: "1", `, `rack: "2", `), 1))
	}
	a := predict(t, list(items...))
	cluster := fit.New(a)
	term := func() string {
		return "{matchExpressions: [" + pick("{key: zone, operator: In, values: [a, b, a]}", "{key: zone, operator: NotIn, values: [a]}",
			`{key: rack, operator: Gt, values: ["1"]}`, "{key: rack, operator: DoesNotExist}", "{key: kubernetes.io/hostname, operator: In, values: [n1, n2]}") +
			"]" + pick("", "", ", matchFields: [{key: metadata.name, operator: In, values: [n2]}]") + "}"
	}
	for range 500 {
		memory := pick("1Gi", "16Gi", "20Gi")
		text := asks("memory: "+memory) + pick("", anywhere) + pick("", "", "\nnodeSelector: {zone: a}", "\nnodeSelector: {kubernetes.io/hostname: n2}") +
			pick("", "\naffinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: ["+term()+pick("", ", "+term())+"]}}}")
		pod := &corev1.Pod{Spec: *podSpec(t, text)}
		want := 0
		for _, n := range a.Site.Nodes {
			selected, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(n.Node)
			_, repelled := scheduling.FindMatchingUntoleratedTaint(klog.Logger{}, n.Spec.Taints, pod.Spec.Tolerations,
				func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }, true)
			if selected && !repelled && n.Status.Allocatable.Memory().Cmp(resource.MustParse(memory)) >= 0 {
				want++
			}
		}
		v := cluster.Evaluate("ml", &pod.Spec)
		counted := v.Nodes
		for _, r := range v.Reasons {
			counted += r.Nodes
		}
		if v.Nodes != want || counted != len(items) {
			t.Fatalf("%s\nfits on %d nodes and accounts for %d; want %d and %d", text, v.Nodes, counted, want, len(items))
		}
	}
}

package fit_test

import (
	"fmt"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/analysis/fit"
)

// advertising returns a node that says nothing but what it advertises.
func advertising(name, meta, spec, gpus string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: %s, %s}, spec: {%s}, status: {allocatable: {cpu: 8, %s}}}", name, meta, spec, gpus)
}

// resourceSlice lists two MIG devices on each of two GPUs.
func resourceSlice(node string) string {
	var devices []string
	for i := range 4 {
		devices = append(devices, fmt.Sprintf(`{name: d%d, capacity: {memory: {value: 16Gi}}, attributes: {type: {string: mig}, profile: {string: 1g.18gb},
  uuid: {string: %s-%[1]d}, parentUUID: {string: %[2]s-gpu%d}}}`, i, node, i/2))
	}
	return fmt.Sprintf("{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: %s}, spec: {driver: gpu.nvidia.com, nodeName: %[1]s, pool: {name: %[1]s}, devices: [%s]}}",
		node, strings.Join(devices, ", "))
}

type verdictCase struct {
	name    string
	objects []string
	spec    string
	// nodes is -1 for a pod that does not fit.
	nodes int
	why   string
}

func (c verdictCase) run(t *testing.T) {
	t.Run(c.name, func(t *testing.T) {
		v := fit.New(predict(t, list(c.objects...))).Evaluate("ml", podSpec(t, c.spec))
		if v.Fits != (c.nodes >= 0) || v.Nodes != max(c.nodes, 0) || !strings.Contains(v.Explain(), c.why) {
			t.Errorf("fits %v on %d nodes: %s; want %d nodes and %q", v.Fits, v.Nodes, v.Explain(), c.nodes, c.why)
		}
	})
}

func TestAClusterAsItIsFound(t *testing.T) {
	const (
		tainted    = "taints: [{key: nvidia.com/gpu, value: present, effect: NoSchedule}]"
		migDevices = "nvidia.com/mig-1g.10gb: 2, nvidia.com/mig-3g.40gb: 1"
		pool       = "{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: gpu}, spec: {template: {metadata: {labels: {team: a}}, spec: {" + tainted + "}}}}"
	)
	one := func(meta, spec, gpus string) []string { return []string{advertising("a", meta, spec, gpus)} }
	for _, c := range []verdictCase{
		{"allocatable alone decides", one("", "", "nvidia.com/gpu: 2"), asks("nvidia.com/gpu: 3"), -1, "only 2 of the 3"},
		{"a name that no plugin has", one("", "", "nvidia.com/gpu: 2"), asks("nvidia.com/mig-1g.10gb: 1"), -1, "no nvidia.com/mig-1g.10gb"},
		{"no node has GPUs", one("", "", ""), asks("nvidia.com/gpu: 1"), -1, "no nvidia.com/gpu"},
		{"a plugin that is restarting", one(`labels: {nvidia.com/gpu.present: "true"}`, "", "nvidia.com/gpu: 0"), asks("nvidia.com/gpu: 1"), 1, ""},
		{"an amount that would wrap around", one("", "", "nvidia.com/gpu: 2"), asks("cpu: 1e19"), -1, "too little cpu"},
		{"two MIG types in one container", one("", "", migDevices), asks("nvidia.com/mig-1g.10gb: 1, nvidia.com/mig-3g.40gb: 1"), -1, "each in a container of its own"},
		{"two MIG types in two containers", one("", "", migDevices), asks("nvidia.com/mig-1g.10gb: 1", "nvidia.com/mig-3g.40gb: 1"), 1, ""},
		{"the pod's own resources", one("", "", ""), asks("") + "\nresources: {limits: {cpu: 9}}", -1, "too little cpu"},
		{"the GPU taint", one("", tainted, "nvidia.com/gpu: 2"), asks("nvidia.com/gpu: 1"), -1, "is not tolerated"},
		{"which a managed platform has the pod tolerate", one("labels: {kubernetes.azure.com/agentpool: p}", tainted, "nvidia.com/gpu: 2"), asks("nvidia.com/gpu: 1"), 1, ""},
		{"a node in a rollout may end any way",
			one(`annotations: {gpufleet.dev/delivery: "{}", gpufleet.dev/taints: "nvidia.com/gpu:NoSchedule"}`, "unschedulable: true, "+tainted, "nvidia.com/gpu: 1"),
			asks("nvidia.com/mig-1g.10gb: 2") + "\nnodeSelector: {gpufleet.dev/pool: next}", 1, ""},
		{"but with the CPUs that it has", one(`annotations: {gpufleet.dev/delivery: "{}"}`, "", ""), asks("cpu: 9"), -1, "too little cpu"},
		{"a node that is being partitioned", one("labels: {nvidia.com/mig.config.state: pending}", "", "nvidia.com/gpu: 1"), asks("nvidia.com/mig-1g.10gb: 2"), 1, ""},
		{"an autoscaler's pool", append(one("", "", ""), pool), asks("nvidia.com/gpu: 8") + anywhere, 0, ""},
		{"has its taints", append(one("", "", ""), pool), asks("nvidia.com/gpu: 8"), -1, "is not tolerated"},
		{"and its labels", append(one("", "", ""), pool), "nodeSelector: {team: b}" + anywhere, -1, "does not match"},
	} {
		c.run(t)
	}
}

func TestClaimsOnRealDevices(t *testing.T) {
	const sameGPU = "], constraints: [{matchAttribute: gpu.nvidia.com/parentUUID}"
	with := func(requests string) []string {
		return []string{
			advertising("a", "", "", ""), resourceSlice("a"), advertising("b", "", "", ""), resourceSlice("b"),
			class("mig", "", "@type == 'mig'"), claim("ResourceClaimTemplate", requests),
		}
	}
	spec := asks("") + usesClaim
	for _, c := range []verdictCase{
		{"two of one GPU", with(exactly("mig", 2) + sameGPU), spec, 2, ""},
		{"three of one GPU", with(exactly("mig", 3) + sameGPU), spec, -1, "drop the claim's constraints"},
		{"all of them, and one more", with("{name: all, exactly: {deviceClassName: mig, allocationMode: All}}, " + exactly("mig", 1)), spec, -1, "no set of its devices"},
		{"all of them, of one GPU", with("{name: all, exactly: {deviceClassName: mig, allocationMode: All}}" + sameGPU), spec, -1, "no set of its devices"},
		{"by memory", with(selecting("mig", "device.capacity['gpu.nvidia.com'].memory.isGreaterThan(quantity('16Gi'))")), spec, -1, "without the selector"},
		{"one GPU of one node", with(selecting("mig", "@uuid == 'b-3'")), spec, 1, ""},
		{"a selector that does not compile", with(selecting("mig", "@uuid ==")), spec, -1, "does not compile"},
		{"more than a claim can have", with(exactly("mig", 33)), spec, -1, "at most 32 devices"},
	} {
		c.run(t)
	}
}

func TestQuotas(t *testing.T) {
	under := func(spec string) []string {
		return []string{
			advertising("a", "", "", "nvidia.com/gpu: 8"), advertising("b", "", "", ""), resourceSlice("b"),
			class("mig", "nvidia.com/instance", "@type == 'mig'"), claim("ResourceClaimTemplate", exactly("mig", 3)),
			"{apiVersion: v1, kind: ResourceQuota, metadata: {name: q, namespace: ml}, spec: {" + spec + "}}",
		}
	}
	const two, byClass = "hard: {requests.nvidia.com/gpu: 2}", "hard: {mig.deviceclass.resource.k8s.io/devices: 2}"
	const high = two + ", scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}"
	for _, c := range []verdictCase{
		{"all of it", under(two), asks("nvidia.com/gpu: 2"), 1, ""},
		{"containers add up", under(two), asks("nvidia.com/gpu: 2", "nvidia.com/gpu: 1"), -1, "ask for 2 of nvidia.com/gpu in place of 3"},
		{"limits", under("hard: {limits.cpu: 1500m}"), asks("cpu: 2"), -1, "allows 1500m of limits.cpu, and it needs 2"},
		{"a claim", under(byClass), asks("") + usesClaim, -1, "claim 2 of class mig in place of 3"},
		{"the claim that is made for an extended resource", under(byClass), asks("nvidia.com/instance: 3"), -1, "quota q allows 2"},
		{"in its scope", under(high), asks("nvidia.com/gpu: 3") + "\npriorityClassName: high", -1, "quota q allows 2"},
		{"outside its scope", under(high), asks("nvidia.com/gpu: 3") + "\npriorityClassName: low", 1, ""},
	} {
		c.run(t)
	}
}

func TestMemoryOfMIGDevicesThatDoNotExistYet(t *testing.T) {
	const memory = "device.capacity['gpu.nvidia.com'].memory"
	for test, want := range map[string]string{
		memory + ".isGreaterThan(quantity('40Gi'))":  "fits",
		memory + ".isGreaterThan(quantity('90Gi'))":  "refused",
		memory + ".compareTo(quantity('71Gi')) == 0": "unknown",
		memory + ".asInteger() > 1000000000000":      "unknown",
	} {
		objects := append(smallCluster(), claim("ResourceClaimTemplate", selecting("any-mig", test)))
		v, got := fit.New(predict(t, list(objects...), setUp)).Evaluate("ml", podSpec(t, asks("")+usesClaim)), "fits"
		if !v.Fits {
			got = "refused"
		} else if len(v.Unknown) > 0 {
			got = "unknown"
		}
		if got != want {
			t.Errorf("%s: %s, want %s", test, got, want)
		}
	}
}

package fit_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// A world is a seeded fleet, and pods that ask for what it has, or nearly.
type world struct {
	*rand.Rand
	pools []poolKind
	nodes []string
}

type poolKind struct {
	name, model, spec string
	// resources and classes are what it advertises.
	resources, classes []string
	nodes              []string
	gpus               int
}

const worldClasses = `
  classes:
    l40: {model: l40, resource: nvidia.com/gpu, pools: [whole]}
    share: {model: l40, sharing: STRATEGY, resource: nvidia.com/gpu.shared}
    gh200: {model: gh200-144gb, resource: nvidia.com/gh200}
    small: {model: gh200-144gb, mig: 1g.18gb, resource: nvidia.com/small}
    half: {model: gh200-144gb, mig: 3g.72gb}
`

func newWorld(seed uint64) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 7))}
	w.pools = []poolKind{
		{name: "whole", model: "l40", resources: []string{"nvidia.com/gpu"}},
		{name: "shared", model: "l40", spec: "sharing: {strategy: STRATEGY, replicas: 2}", resources: []string{"nvidia.com/gpu.shared"}},
		{name: "dra", model: "gh200-144gb", spec: "advertiser: dra", resources: []string{"nvidia.com/gh200"}, classes: []string{"gh200", "gpu.nvidia.com"}},
		{
			name: "partitioned", model: "gh200-144gb",
			spec:      fmt.Sprintf("advertiser: dra, mig: [{devices: [%s], slices: {1g.18gb: %d, 3g.72gb: 1}}]", w.pick("0", "0, 1"), 1+w.IntN(3)),
			resources: []string{"nvidia.com/small", "deviceclass.resource.kubernetes.io/half", "nvidia.com/gh200"},
			classes:   []string{"small", "half", "mig.nvidia.com", "mig.nvidia.com", "gh200"},
		},
		{
			name: "plugin-mig", model: "h100-80gb", spec: "mig: [{devices: [0, 1], slices: {1g.10gb: 2, 3g.40gb: 1}}]",
			resources: []string{"nvidia.com/mig-1g.10gb", "nvidia.com/mig-3g.40gb"},
		},
	}
	// The plugin serves either MPS or MIG devices of several sizes.
	if seed%2 == 0 {
		w.pools = w.pools[:4]
	}
	for i := range w.pools {
		p := &w.pools[i]
		if p.gpus = 2; p.name != "plugin-mig" {
			p.gpus += w.IntN(2)
		}
		for j := range 1 + w.IntN(2) {
			p.nodes = append(p.nodes, fmt.Sprint(p.name, "-", j))
		}
		if p.spec != "" {
			p.spec += ", "
		}
		p.spec += w.pick("taints: []", "taints: []", "taints: [{key: team, value: "+w.pick("a", "b")+", effect: "+w.pick("NoSchedule", "NoExecute", "PreferNoSchedule")+"}]")
		w.nodes = append(w.nodes, p.nodes...)
	}
	return w
}

func (w *world) pick(choices ...string) string { return choices[w.IntN(len(choices))] }

// sometimes returns the text once in n times.
func (w *world) sometimes(n int, text string) string {
	if w.IntN(n) > 0 {
		return ""
	}
	return text
}

// fleet returns the values of the fleet, with a quota in each of the namespaces.
func (w *world) fleet(limited []string) string {
	text := "gpu:\n  components: {gpu-operator: {version: v26.7.0, namespace: gpu-operator}, nvidia-dra-driver-gpu: {version: 0.4.1, namespace: gpu-dra}}" + worldClasses
	strategy := "mps"
	if len(w.pools) > 4 {
		strategy = "time-slicing"
		text += "    tenth: {model: h100-80gb, mig: 1g.10gb, resource: nvidia.com/mig-1g.10gb}\n    big: {model: h100-80gb, mig: 3g.40gb, resource: nvidia.com/mig-3g.40gb}\n"
	}
	text += "  pools:\n"
	for _, p := range w.pools {
		text += fmt.Sprintf("    %s: {nodes: [%s], model: %s, gpus: %d, %s}\n", p.name, strings.Join(p.nodes, ", "), p.model, p.gpus, p.spec)
	}
	text += "  quotas:\n"
	for _, namespace := range limited {
		text += fmt.Sprintf("    %s: {l40: 1, share: 1, gh200: 1, small: 1, half: 1}\n", namespace)
	}
	return strings.ReplaceAll(text, "STRATEGY", strategy)
}

// pod returns a pod's spec, and that of the claim template "c" if it uses one.
func (w *world) pod() (spec, claim string) {
	pool := w.pools[w.IntN(len(w.pools))]
	byClaim := len(pool.classes) > 0 && w.IntN(4) > 0
	container := func(name, more string) string {
		limits := w.sometimes(8, "cpu: "+w.pick("30", "40", "64", "65")+", ") + w.sometimes(8, "memory: "+w.pick("200Gi", "512Gi", "550G")+", ")
		if !byClaim || w.IntN(6) == 0 {
			limits += w.pick(pool.resources...) + ": " + w.pick("0", "1", "1", "1", "2", "3") + w.sometimes(15, ", nvidia.com/mig-7g.80gb: 1")
		}
		return fmt.Sprintf("{name: %s, image: i, %sresources: {limits: {%s}%s}}", name, more, limits, w.sometimes(30, ", requests: {"+pool.resources[0]+": 1}"))
	}
	spec = "containers: [" + container("a", "") + w.sometimes(3, ", "+container("b", "")) + "]" +
		w.sometimes(3, "\ninitContainers: ["+container("i", w.pick("", "restartPolicy: Always, "))+w.sometimes(2, ", "+container("j", ""))+"]") +
		w.pick("", anywhere, anywhere, "\ntolerations: [{key: team, value: a}]", "\ntolerations: [{key: team, operator: Exists, effect: NoSchedule}]") +
		w.sometimes(3, "\nnodeSelector: {"+w.pick("zone: a", "gpufleet.dev/pool: "+pool.name, "kubernetes.io/hostname: "+w.pick(pool.nodes...),
			"nvidia.com/gpu.product: NVIDIA-L40", "nvidia.com/gpu.sharing-strategy: none")+"}") +
		w.sometimes(4, "\naffinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: ["+w.term()+w.sometimes(2, ", "+w.term())+"]}}}")
	if !byClaim {
		return spec, ""
	}
	claim = "devices: {requests: [" + w.request("r", pool) + w.sometimes(3, ", "+w.request("s", pool)) + "]" +
		w.sometimes(3, ", constraints: [{matchAttribute: "+w.pick("gpu.nvidia.com/parentUUID", "resource.kubernetes.io/pcieRoot", "gpu.nvidia.com/productName")+"}]") + "}"
	return spec + "\nresourceClaims: [{name: c, resourceClaimTemplateName: c}]", claim
}

func (w *world) term() string {
	return w.pick("{matchExpressions: [{key: zone, operator: NotIn, values: [a]}]}", `{matchExpressions: [{key: nvidia.com/gpu.count, operator: Gt, values: ["2"]}]}`,
		"{matchExpressions: [{key: gpufleet.dev/dra, operator: Exists}]}", "{matchExpressions: [{key: nvidia.com/mig-1g.10gb.count, operator: DoesNotExist}]}",
		"{matchFields: [{key: metadata.name, operator: NotIn, values: ["+w.pick(w.nodes...)+"]}]}")
}

func (w *world) request(name string, pool poolKind) string {
	const attribute, memory = "device.attributes['gpu.nvidia.com'].", "device.capacity['gpu.nvidia.com'].memory"
	option := func() string {
		return "deviceClassName: " + w.pick(pool.classes...) + w.pick("", "", ", count: 2", ", count: 2", ", count: 3", ", allocationMode: All") +
			w.sometimes(3, fmt.Sprintf(", selectors: [{cel: {expression: %q}}]", w.pick(
				memory+".compareTo(quantity('40Gi')) >= 0", memory+".isLessThan(quantity('100Gi'))", memory+".isGreaterThan(quantity('70Gi'))",
				attribute+"architecture == 'Hopper'", attribute+"architecture == 'Ampere'", attribute+"type == 'mig' && "+attribute+"profile == '1g.18gb'",
				attribute+"uuid.endsWith('a') || "+attribute+"uuid < 'MIG-8'", attribute+"driverVersion.isGreaterThan(semver('500.0.0'))")))
	}
	if w.IntN(5) == 0 {
		return fmt.Sprintf("{name: %s, firstAvailable: [{name: a, %s}, {name: b, %s}]}", name, option(), option())
	}
	return fmt.Sprintf("{name: %s, exactly: {%s}}", name, option())
}

package fit_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// setUp has four pools of one node each. Today's plugin serves all GPUs whole.
const setUp = `
apiVersion: gpufleet.dev/v1alpha1
kind: Pools
pools:
- {name: whole, nodes: [whole], model: l40, gpus: 2, advertiser: device-plugin,
   taints: [{key: team, value: viz, effect: NoSchedule}]}
- {name: mps, nodes: [mps], model: l40, gpus: 2, advertiser: device-plugin, labels: {nvidia.com/device-plugin.config: mps}}
- {name: timed, nodes: [timed], model: l40, gpus: 2, advertiser: device-plugin, labels: {nvidia.com/device-plugin.config: timed},
   taints: [{key: team, value: class, effect: NoExecute}]}
- {name: partitioned, nodes: [partitioned], model: gh200-144gb, gpus: 2, advertiser: dra,
   labels: {gpufleet.dev/pool: partitioned, gpufleet.dev/dra: "true", nvidia.com/gpu.deploy.device-plugin: "false", nvidia.com/mig.config: mixed}}
---
mig: {strategy: single}
migManager:
  config:
    create: true
    name: mig
    default: ""
    data:
      config.yaml: |
        version: v1
        mig-configs:
          mixed:
          - {devices: [0], mig-enabled: true, mig-devices: {1g.18gb: 2, 3g.72gb: 1}}
          - {devices: [1], mig-enabled: false}
devicePlugin:
  config:
    create: true
    name: plugin
    default: plain
    data:
      plain: "version: v1"
      mps: "sharing: {mps: {renameByDefault: true, resources: [{name: nvidia.com/gpu, replicas: 4}]}}"
      timed: "sharing: {timeSlicing: {resources: [{name: nvidia.com/gpu, replicas: 3}]}}"
daemonsets: {tolerations: [{operator: Exists}]}
---
gpuResourcesEnabledOverride: true
resourceApiVersion: resource.k8s.io/v1beta2
kubeletPlugin: {nodeSelector: {gpufleet.dev/dra: "true"}}
`

func class(name, resource, test string) string {
	if !strings.HasPrefix(test, "device.driver") {
		test = "device.driver == 'gpu.nvidia.com' && " + test
	}
	return fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: %s}, spec: {extendedResourceName: %q, selectors: [{cel: {expression: %q}}]}}`,
		name, resource, strings.ReplaceAll(test, "@", "device.attributes['gpu.nvidia.com']."))
}

// claim returns a claim or template called c.
func claim(kind, requests string) string {
	spec := "{devices: {requests: [" + requests + "]}}"
	if kind == "ResourceClaimTemplate" {
		spec = "{spec: " + spec + "}"
	}
	return fmt.Sprintf("{apiVersion: resource.k8s.io/v1, kind: %s, metadata: {name: c, namespace: ml}, spec: %s}", kind, spec)
}

func exactly(class string, count int) string {
	return fmt.Sprintf("{name: %s, exactly: {deviceClassName: %[1]s, count: %d}}", class, count)
}

func selecting(class, test string) string {
	return fmt.Sprintf("{name: r, exactly: {deviceClassName: %s, selectors: [{cel: {expression: %q}}]}}", class, strings.ReplaceAll(test, "@", "device.attributes['gpu.nvidia.com']."))
}

func node(name, product, memory, more string) string {
	labels, gpus := "", ""
	if product != "" {
		labels = fmt.Sprintf(`, nvidia.com/gpu.present: "true", nvidia.com/gpu.count: "2", nvidia.com/gpu.product: %s, nvidia.com/mig-7g.144gb.memory: "1"`, product)
		gpus = ", nvidia.com/gpu: 2"
	}
	return fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %[1]s, labels: {kubernetes.io/hostname: %[1]s%[2]s}}, spec: {%[3]s},
  status: {allocatable: {cpu: 8, memory: %[4]s%[5]s}}}`, name, labels, more, memory, gpus)
}

func list(items ...string) string {
	return "apiVersion: v1\nkind: List\nitems:\n- " + strings.Join(items, "\n- ")
}

func smallCluster() []string {
	return []string{
		node("cpu", "", "16Gi", `unschedulable: true, taints: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule}]`),
		node("whole", "NVIDIA-L40", "64Gi", ""), node("mps", "NVIDIA-L40", "64Gi", ""), node("timed", "NVIDIA-L40", "64Gi", ""),
		node("partitioned", "NVIDIA-GH200-144G-HBM3e", "512Gi", ""),
		class("gh200", "nvidia.com/gh200", "@type == 'gpu'"),
		class("small", "nvidia.com/small", "@type == 'mig' && @profile == '1g.18gb'"),
		class("any-mig", "", "@type == 'mig'"),
		class("quarter", "", "@type == 'mig' && @profile == '2g.36gb'"),
		class("roomy", "", "device.capacity['gpu.nvidia.com'].memory.isGreaterThan(quantity('10Gi'))"),
		class("nic", "", "device.driver == 'net.example.org'"),
	}
}

func predict(t testing.TB, documents ...string) *allocation.Allocation {
	t.Helper()
	var in manifest.Input
	for _, text := range strings.Split(strings.Join(documents, "\n---\n"), "\n---\n") {
		doc, err := values.ParseYAML(diag.Pos{File: "test.yaml"}, []byte(text))
		if err == nil {
			err = in.Add(doc)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := loader.Reconcile(t.Context(), &in); err != nil {
		t.Fatal(err)
	}
	_, proposed := in.Sites("test")
	return allocation.Predict(proposed)
}

func podSpec(t testing.TB, text string) *corev1.PodSpec {
	t.Helper()
	var spec corev1.PodSpec
	if err := yaml.UnmarshalStrict([]byte(text), &spec); err != nil {
		t.Fatal(err)
	}
	return &spec
}

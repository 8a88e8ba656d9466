package fleet

import (
	"fmt"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

const (
	slicedPool      = "{nodes: [a], model: l4, gpus: 1, sharing: {strategy: time-slicing, replicas: 2}}"
	mpsPool         = "{nodes: [a], model: l4, gpus: 1, sharing: {strategy: mps, replicas: 2}}"
	partitionedPool = "{nodes: [a], model: a100-80gb, gpus: 1, mig: [{devices: [0], slices: {3g.40gb: 2}}]}"
	draPool         = "{nodes: [a], model: l4, gpus: 1, advertiser: dra, taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}"
)

func compiled(t *testing.T, profile, operator, dra, pool string) *Output {
	t.Helper()
	c := clusterOf(t, fmt.Sprintf("profile: %s, components: {gpu-operator: {version: %s}, nvidia-dra-driver-gpu: {version: %s}}, pools: {p: %s}", profile, operator, dra, pool))
	if len(c.Problems) > 0 {
		t.Fatal(c.Problems)
	}
	return c.Compile(Keep{})
}

// summary returns a scalar's text, or the names or keys of a list's items.
func summary(v *values.Value) string {
	if v == nil {
		return "unset"
	}
	words := []string{v.Text()}
	for _, item := range v.Items() {
		words = append(words, item.Get("name").Text()+item.Get("key").Text())
	}
	return strings.TrimSpace(strings.Join(words, " "))
}

// The real charts gave these expectations: see TestChartsOfEachSeries in test/e2e.
func TestTheOperatorsValuesAreForItsRelease(t *testing.T) {
	const own = "self-managed"
	const gke = "gke=bundle-installer"
	for _, c := range []struct{ profile, operator, pool, path, want string }{
		{own, "v24.3.0", slicedPool, "migManager.config.default", ""},
		{own, "v24.6.0", slicedPool, "migManager.config.default", `""`},
		{own, "v25.3.4", slicedPool, "migManager.config.default", `""`},
		{own, "v25.10.0", slicedPool, "migManager.config.default", ""},
		{own, `v25.10.0, values: {migManager: {config: {default: '""'}}}`, slicedPool, "migManager.config.default", ""},
		{own, "v25.10.1", slicedPool, "devicePlugin.config.default", `""`},
		{own, "v25.10.1", partitionedPool, "devicePlugin.config.default", "unset"},
		{own, "v25.10.1, values: {devicePlugin: {config: {name: mine}}}", partitionedPool, "devicePlugin.config.default", `""`},
		{own, "v26.3.0", slicedPool, "devicePlugin.config.default", ""},
		{own, `v26.3.0, values: {devicePlugin: {config: {default: '""'}}}`, slicedPool, "devicePlugin.config.default", ""},
		{own, "v25.3.2", slicedPool, "validator.plugin.env", "unset"},
		{own, "v25.3.3", slicedPool, "validator.plugin.env", "WITH_WORKLOAD"},
		{own, "v25.3.4, values: {validator: {plugin: {env: [{name: A}]}}}", slicedPool, "validator.plugin.env", "A"},
		{own, "v24.3.0", partitionedPool, "migManager.config.create", "unset"},
		{own, "v24.6.0", partitionedPool, "migManager.config.create", "true"},

		{own, "v25.3.2", mpsPool, "devicePlugin.env",
			"PASS_DEVICE_SPECS FAIL_ON_INIT_ERROR DEVICE_LIST_STRATEGY DEVICE_ID_STRATEGY NVIDIA_VISIBLE_DEVICES NVIDIA_DRIVER_CAPABILITIES MIG_STRATEGY"},
		{own, "v25.3.2, values: {devicePlugin: {env: []}}", mpsPool, "devicePlugin.env", "MIG_STRATEGY"},
		{own, "v25.3.2, values: {devicePlugin: {env: null}}", mpsPool, "devicePlugin.env", "MIG_STRATEGY"},
		{own, "v25.3.3", mpsPool, "devicePlugin.env", "MIG_STRATEGY"},
		{own, "v25.3.2", draPool, "driver.manager.env",
			"ENABLE_GPU_POD_EVICTION ENABLE_AUTO_DRAIN DRAIN_USE_FORCE DRAIN_POD_SELECTOR_LABEL DRAIN_TIMEOUT_SECONDS DRAIN_DELETE_EMPTYDIR_DATA NODE_LABEL_FOR_GPU_POD_EVICTION"},
		{own, "v25.10.1", "{nodes: [a], model: l4, gpus: 1, taints: [{key: team, effect: NoSchedule}]}", "node-feature-discovery.worker.tolerations",
			"node-role.kubernetes.io/master node-role.kubernetes.io/control-plane nvidia.com/gpu team"},

		{own, "v26.7.0", slicedPool, "driver.version", "unset"},
		{own + "=host-driver", "v26.7.0", slicedPool, "driver.version", ""},
		{own, "v26.7.0", slicedPool, "toolkit.env", "unset"},
		{gke, "v25.3.4", slicedPool, "toolkit.env", "unset"},
		{gke, "v25.3.4, values: {toolkit: {version: v1.18.0-ubi9}}", slicedPool, "toolkit.env", "RUNTIME_CONFIG_SOURCE"},
		{gke, "v25.10.0", slicedPool, "toolkit.env", "RUNTIME_CONFIG_SOURCE"},
		{gke, "v26.7.0, values: {toolkit: {env: [{name: A}]}}", slicedPool, "toolkit.env", "A RUNTIME_CONFIG_SOURCE"},
		{gke, "v26.7.0, values: {toolkit: {env: [{name: RUNTIME_CONFIG_SOURCE, value: command}]}}", slicedPool, "toolkit.env", "RUNTIME_CONFIG_SOURCE"},
		{gke, "v26.7.0, values: {toolkit: {enabled: false}}", slicedPool, "toolkit.env", "unset"},
		{"aks=operator-managed", "v26.7.0", slicedPool, "toolkit.env", "RUNTIME_CONFIG_SOURCE"},
		{"aks=azure-managed", "v26.7.0", slicedPool, "toolkit.env", "unset"},
	} {
		out := compiled(t, c.profile, c.operator, "0.4.1", c.pool)
		if got := summary(out.Releases[0].Values.At(c.path)); got != c.want || len(out.Conflicts) > 0 {
			t.Errorf("%s, %s: %s is %q, want %q; conflicts: %v", c.profile, c.operator, c.path, got, c.want, out.Conflicts)
		}
	}
}

func TestEveryReleaseReadsAllThatIsDerivedForIt(t *testing.T) {
	for _, chart := range []site.Chart{site.OperatorChart, site.DRAChart} {
		for _, release := range nvidia.Releases(chart) {
			versions := map[site.Chart]string{site.OperatorChart: "v26.7.0", site.DRAChart: "0.4.1"}
			versions[chart] = release.Version
			for _, profile := range []string{"self-managed", "aks", "eks", "gke=bundle-installer"} {
				pools := draPool + ", q: " + strings.Replace(slicedPool, "[a]", "[b]", 1) + ", r: " + strings.Replace(partitionedPool, "[a]", "[c]", 1)
				out := compiled(t, profile, versions[site.OperatorChart], versions[site.DRAChart], pools)
				for path := range leaves(out.Release(chart).Values) {
					if !release.Keys().Has(strings.Join(path, ".")) {
						t.Errorf("%s %s, under %s, does not read %v", chart, release.Version, profile, path)
					}
				}
				lacksHostPaths := chart == site.OperatorChart && !release.Keys().Has("hostPaths")
				if refused := len(out.Unsupported) > 0; refused != (lacksHostPaths && strings.HasPrefix(profile, "gke")) {
					t.Errorf("%s %s, under %s: refused for %v", chart, release.Version, profile, out.Unsupported)
				}
			}
		}
	}
}

func TestPrerequisites(t *testing.T) {
	for _, c := range []struct{ profile, operator, pool, want string }{
		{"self-managed", "v24.3.0", partitionedPool, "ConfigMap gpu-operator/gpufleet-mig-config"},
		{"self-managed", "v24.3.0", slicedPool, ""},
		{"self-managed", "v24.6.0", partitionedPool, ""},
		{"gke=bundle-installer", "v26.7.0", slicedPool, "ResourceQuota gpu-operator/gpufleet-critical-pods"},
		{"gke=bundle-installer", "v26.7.0", draPool, "ResourceQuota gpu-operator/gpufleet-critical-pods, ResourceQuota nvidia-dra-driver-gpu/gpufleet-critical-pods"},
		{"gke=bundle-installer", "v26.7.0, namespace: nvidia-dra-driver-gpu", draPool, "ResourceQuota nvidia-dra-driver-gpu/gpufleet-critical-pods"},
	} {
		var got []string
		for _, o := range compiled(t, c.profile, c.operator, "0.4.1", c.pool).Prerequisites {
			got = append(got, o.Get("kind").Text()+" "+o.At("metadata.namespace").Text()+"/"+o.At("metadata.name").Text())
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s, %s: got %q, want %q", c.profile, c.operator, got, c.want)
		}
	}
}

func TestTheDRADriversValuesAreForItsRelease(t *testing.T) {
	const domains = ", values: {resources: {computeDomains: {enabled: true}}"
	const terms = "controller.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms"
	for _, c := range []struct {
		profile, dra, path string
		set                bool
	}{
		{"self-managed", "25.12.0", "kubeletPlugin.tolerations", true},
		{"self-managed", "0.4.1", "kubeletPlugin.tolerations", false},
		{"eks", "25.12.0" + domains + "}", terms, true},
		{"eks", "25.12.0" + domains + ", controller: {affinity: null}}", terms, false},
		{"eks", "25.12.0", terms, false},
		{"eks", "0.4.1" + domains + "}", terms, false},
		{"self-managed", "25.12.0" + domains + "}", terms, false},
	} {
		if got := compiled(t, c.profile, "v26.7.0", c.dra, draPool).Release(site.DRAChart).Values.At(c.path); got.IsSet() != c.set {
			t.Errorf("%s, %s: %s is %v", c.profile, c.dra, c.path, got)
		}
	}
}

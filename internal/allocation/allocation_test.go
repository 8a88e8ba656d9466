package allocation_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/values"
)

type counts = map[string]int

const (
	a100 = `nvidia.com/gpu.product: NVIDIA-A100-SXM4-80GB, nvidia.com/gpu.count: "2"`
	t4   = `nvidia.com/gpu.product: Tesla-T4, nvidia.com/gpu.count: "2"`

	mixed   = "mig: {strategy: mixed}\n"
	withDRA = "gpuResourcesEnabledOverride: true\nnvidiaDriverRoot: /run/nvidia/driver"
)

// predict returns the prediction for one node with those labels, under the two charts' values.
func predict(t *testing.T, labels, operator, dra string) *allocation.Node {
	t.Helper()
	var in manifest.Input
	node := `{apiVersion: v1, kind: Node, metadata: {name: n1, labels: {feature.node.kubernetes.io/pci-10de.present: "true", ` + labels + `}}}`
	if err := in.Add(values.MustParse(node)); err != nil {
		t.Fatal(err)
	}
	in.AddValues(site.OperatorChart, site.Install{}, values.MustParse(operator+"\nnfd: {enabled: true}"))
	if dra != "" {
		in.AddValues(site.DRAChart, site.Install{}, values.MustParse(dra))
	}
	_, proposed := in.Sites("")
	return allocation.Predict(proposed).Node("n1")
}

func pluginConfig(config string) string {
	return fmt.Sprintf("devicePlugin: {config: {create: true, name: c, default: any, data: {any: %q}}}\n", "{version: v1, "+config+"}")
}

func migConfig(entries string) string {
	return fmt.Sprintf("migManager: {config: {create: true, name: m, data: {config.yaml: %q}}}\n", "{version: v1, mig-configs: {ours: ["+entries+"]}}")
}

func TestWhatTheDevicePluginAdvertises(t *testing.T) {
	const (
		sevenths = a100 + ", nvidia.com/mig.config: all-1g.10gb"
		balanced = a100 + ", nvidia.com/mig.config: all-balanced"
		ours     = a100 + ", nvidia.com/mig.config: ours"
		fourfold = "{resources: [{name: nvidia.com/gpu, replicas: 4}]}"
		halves   = "{devices: [0], mig-enabled: true, mig-devices: {3g.40gb: 2}}"
	)
	for name, c := range map[string]struct {
		labels, operator string
		want             counts
		obstacles        []allocation.Cause
	}{
		"whole GPUs by default":             {t4, "", counts{"nvidia.com/gpu": 2}, nil},
		"MIG devices under single":          {sevenths, "", counts{"nvidia.com/gpu": 14}, nil},
		"MIG devices under mixed":           {sevenths, mixed, counts{"nvidia.com/mig-1g.10gb": 14}, nil},
		"several profiles under mixed":      {balanced, mixed, counts{"nvidia.com/mig-1g.10gb": 4, "nvidia.com/mig-2g.20gb": 2, "nvidia.com/mig-3g.40gb": 2}, nil},
		"several profiles under single":     {balanced, "", counts{}, []allocation.Cause{allocation.NotUniform}},
		"MIG devices under none":            {sevenths, "mig: {strategy: none}", counts{"nvidia.com/gpu": 2}, []allocation.Cause{allocation.MIGDevicesHidden}},
		"a profile of another model":        {a100 + ", nvidia.com/mig.config: all-1g.5gb", "", counts{"nvidia.com/gpu": 2}, []allocation.Cause{allocation.GeometryDoesNotFit}},
		"a MIG config that does not exist":  {ours, "", counts{"nvidia.com/gpu": 2}, []allocation.Cause{allocation.MIGConfigMissing}},
		"a MIG config on a GPU without MIG": {t4 + ", nvidia.com/mig.config: all-1g.10gb", "", counts{"nvidia.com/gpu": 2}, []allocation.Cause{allocation.MIGConfigNotApplied}},
		"one GPU partitioned and one whole": {
			ours, mixed + migConfig(halves+", {devices: [1], mig-enabled: false}"), counts{"nvidia.com/gpu": 1, "nvidia.com/mig-3g.40gb": 2}, nil,
		},
		"a GPU that no entry lists": {
			ours, mixed + migConfig(halves), counts{"nvidia.com/gpu": 1, "nvidia.com/mig-3g.40gb": 2}, []allocation.Cause{allocation.GPUUnlisted},
		},
		"a custom config hides the built-in ones": {sevenths, migConfig(halves), counts{"nvidia.com/gpu": 2}, []allocation.Cause{allocation.MIGConfigMissing}},
		"time-slicing": {t4, pluginConfig("sharing: {timeSlicing: " + fourfold + "}"), counts{"nvidia.com/gpu": 8}, nil},
		"time-slicing under a new name": {
			t4, pluginConfig("sharing: {timeSlicing: {renameByDefault: true, resources: [{name: nvidia.com/gpu, replicas: 4}]}}"), counts{"nvidia.com/gpu.shared": 8}, nil,
		},
		"sharing of a resource that the node lacks": {
			sevenths, mixed + pluginConfig("sharing: {timeSlicing: "+fourfold+"}"), counts{"nvidia.com/mig-1g.10gb": 14}, []allocation.Cause{allocation.SharingUnmatched},
		},
		"MPS":             {t4, pluginConfig("sharing: {mps: " + fourfold + "}"), counts{"nvidia.com/gpu": 8}, nil},
		"MPS under mixed": {t4, mixed + pluginConfig("sharing: {mps: "+fourfold+"}"), counts{}, []allocation.Cause{allocation.MPSWithMixed}},
		"a label that names no config": {
			t4 + ", nvidia.com/device-plugin.config: other", pluginConfig("flags: {}"), counts{}, []allocation.Cause{allocation.ConfigKeyMissing},
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := predict(t, c.labels, c.operator, "")
			var obstacles []allocation.Cause
			for _, o := range n.Obstacles {
				obstacles = append(obstacles, o.Cause)
			}
			if !maps.Equal(n.Resources(), c.want) || !slices.Equal(obstacles, c.obstacles) {
				t.Errorf("got %v despite %+v, want %v despite %v", n.Resources(), n.Obstacles, c.want, c.obstacles)
			}
		})
	}
}

func TestWhoAdvertisesANodesGPUs(t *testing.T) {
	const noPlugin = "devicePlugin: {enabled: false}"
	for name, c := range map[string]struct{ labels, operator, dra, want string }{
		"the operator's plugin":         {t4, "", "", "device-plugin"},
		"nobody, by the values":         {t4, noPlugin, "", ""},
		"nobody, by the node's label":   {t4 + `, nvidia.com/gpu.deploy.device-plugin: "false"`, "", "", ""},
		"the DRA driver":                {t4, noPlugin, withDRA, "dra"},
		"both":                          {t4, "", withDRA, "device-plugin dra"},
		"DRA for ComputeDomains alone":  {t4, "", "resources: {gpus: {enabled: false}}", "device-plugin"},
		"DRA on other nodes":            {t4, "", withDRA + "\nkubeletPlugin: {nodeSelector: {pool: other}}", "device-plugin"},
		"the cloud":                     {t4 + ", eks.amazonaws.com/compute-type: auto", noPlugin, "", "external"},
		"a plugin for virtual machines": {t4 + ", nvidia.com/gpu.workload.config: vm-passthrough", "sandboxWorkloads: {enabled: true}", "", "external"},
	} {
		var certain []string
		for _, candidate := range predict(t, c.labels, c.operator, c.dra).Candidates {
			if candidate.Runs == site.Yes {
				certain = append(certain, string(candidate.Advertiser))
			}
		}
		if got := strings.Join(certain, " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestWhoInstallsTheDriver(t *testing.T) {
	const gke = ", cloud.google.com/gke-accelerator: nvidia-tesla-t4, cloud.google.com/gke-gpu-driver-version: default"
	for name, c := range map[string]struct {
		labels, operator   string
		byOperator, byHost site.Truth
	}{
		"the operator, and an image may have one too": {t4, "", site.Yes, site.Unknown},
		"not the operator":                            {t4, "driver: {enabled: false}", site.No, site.Unknown},
		"the host, as the operator found":             {t4 + ", nvidia.com/gpu.deploy.driver: pre-installed", "", site.No, site.Yes},
		"both the operator and GKE":                   {t4 + gke, "", site.Yes, site.Yes},
	} {
		if got := predict(t, c.labels, c.operator, "").Driver; got.ByOperator != c.byOperator || got.ByHost != c.byHost {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestASelectorIsDecidedOnlyByWhatTheCatalogueKnows(t *testing.T) {
	n := predict(t, a100+", nvidia.com/mig.config: all-3g.40gb", "devicePlugin: {enabled: false}", withDRA)
	if want := (counts{"3g.40gb": 4}); !maps.Equal(n.Expected().DRA, want) {
		t.Fatalf("the node advertises %v, want %v", n.Expected().DRA, want)
	}
	const memory = "device.capacity['gpu.nvidia.com'].memory"
	for selector, want := range map[string]site.Truth{
		site.DeviceSelector("mig"):                              site.Yes,
		site.DeviceSelector("gpu"):                              site.No,
		site.DeviceAttribute("profile") + " == '3g.40gb'":       site.Yes,
		site.DeviceAttribute("productName") + ".contains('T4')": site.No,
		site.DeviceAttribute("uuid") + " == 'MIG-1'":            site.Unknown,
		memory + ".isGreaterThan(quantity('20Gi'))":             site.Yes,
		memory + ".isGreaterThan(quantity('39Gi'))":             site.Unknown,
		memory + ".isGreaterThan(quantity('60Gi'))":             site.No,
		"not CEL": site.Unknown,
	} {
		if got := n.Devices[0].Matches([]string{selector}); got != want {
			t.Errorf("%s: got %d, want %d", selector, got, want)
		}
	}
}

package nvidia_test

import (
	"maps"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed/nvidia"
)

func partitioned(model, entries string) (nvidia.Host, error) {
	host, err := nvidia.NewHost(model, 2)
	if err != nil || entries == "" {
		return host, err
	}
	config, err := nvidia.SelectMIGConfig("{version: v1, mig-configs: {only: ["+entries+"]}}", "only")
	if err != nil {
		return host, err
	}
	return config.Apply(host)
}

func all(devices string) string {
	return "{devices: all, mig-enabled: true, mig-devices: {" + devices + "}}"
}

const firstHalved = "{devices: [0], mig-enabled: true, mig-devices: {3g.40gb: 2}}"

func TestMIGConfigs(t *testing.T) {
	for _, c := range []struct{ entries, geometry, err string }{
		{firstHalved, "2x3g.40gb | whole", ""},
		{all("3g.40gb: 1, 2g.20gb: 2"), "2x2g.20gb 1x3g.40gb | 2x2g.20gb 1x3g.40gb", ""},
		{all(""), "empty | empty", ""},
		{`{device-filter: "0x20B210DE", devices: all, mig-enabled: true, mig-devices: {}}`, "whole | whole", ""},
		{`{device-filter: ["0x233010de"], devices: [1], mig-enabled: true, mig-devices: {}}`, "whole | empty", ""},
		{all("3g.40gb: 2, 1g.10gb: 1"), "empty | empty", "no room"},
		{all("1g.10gb+me: 2"), "empty | empty", "cannot have"},
		{all("1g.18gb: 1"), "empty | empty", ""},
		{all("3g.40gb: 2, 1g.18gb: 0"), "empty | empty", ""},
		{all("3c.3g.40gb: 2, 1g.10gb: null"), "2x3g.40gb | 2x3g.40gb", ""},
		{"{devices: all, mig-enabled: null}, " + firstHalved, "empty | whole", "opposite"},
		{all("1g.10gb: 7") + ", " + firstHalved, "2x3g.40gb | 7x1g.10gb", ""},
		{`{device-filter: "0x233010DE:0x16C110DE", devices: [1], mig-enabled: true, mig-devices: {}}`, "whole | empty", ""},
		{`{device-filter: "590352606", devices: [1], mig-enabled: true, mig-devices: {}}`, "whole | empty", ""},
		{all("1g.10gb: 0"), "whole | whole", "zero"},
		{all("1g.10gb: -1"), "whole | whole", "invalid"},
		{"{devices: all, mig-enabled: true}", "whole | whole", "needs mig-devices"},
		{"{devices: all}", "whole | whole", "required"},
		{"{devices: all, mig-enabled: false, typo: 1}", "whole | whole", "unknown field"},
	} {
		host, err := partitioned("h100-80gb", c.entries)
		if host.Geometry() != c.geometry || !fails(err, c.err) {
			t.Errorf("%s: got %s, %v; want %s, %q", c.entries, host.Geometry(), err, c.geometry, c.err)
		}
	}
}

func TestAMIGConfigMatchesOnlyKeyByKey(t *testing.T) {
	for counts, want := range map[string]bool{"3g.40gb: 2": true, "3g.40gb: 2, 1g.10gb: 0": false, "3c.3g.40gb: 2": false} {
		host, _ := partitioned("a100-80gb", all(counts))
		config, err := nvidia.SelectMIGConfig("{version: v1, mig-configs: {x: ["+all(counts)+"]}}", "x")
		if err != nil || config.Matches(host) != want {
			t.Errorf("%s: want a match: %t (error: %v)", counts, want, err)
		}
	}
}

func fails(err error, want string) bool {
	return (err == nil) == (want == "") && (err == nil || strings.Contains(err.Error(), want))
}

func TestBuiltInMIGConfigsFitAndThenMatch(t *testing.T) {
	host, _ := nvidia.NewHost("gh200-144gb", 1)
	for key, want := range map[string]string{
		"all-disabled": "whole", "all-enabled": "empty", "all-1g.36gb": "4x1g.36gb",
		"all-1g.18gb.me": "1x1g.18gb+me", "all-balanced": "2x1g.18gb 1x2g.36gb 1x3g.72gb",
	} {
		for _, file := range []string{nvidia.BuiltInMIGConfigs(host), nvidia.DefaultMIGConfigs()} {
			config, err := nvidia.SelectMIGConfig(file, key)
			if err != nil {
				t.Fatal(err)
			}
			if after, err := config.Apply(host); err != nil || after.Geometry() != want || !config.Matches(after) {
				t.Errorf("%s: got %s, %v; want %s", key, after.Geometry(), err, want)
			}
		}
	}
}

func sharingFile(strategy, replicas string) string {
	return "sharing: {" + strategy + ": {resources: [{name: gpu, replicas: " + replicas + "}]}}"
}

func TestPluginOffers(t *testing.T) {
	type counts = map[string]int
	const gpu = "nvidia.com/gpu"
	for _, c := range []struct {
		entries, strategy, file string
		want                    counts
		err                     string
	}{
		{firstHalved, "none", "", counts{gpu: 2}, ""},
		{firstHalved, "mixed", "flags: {migStrategy: none}", counts{gpu: 1, "nvidia.com/mig-3g.40gb": 2}, ""},
		{firstHalved, "mixed", sharingFile("timeSlicing", "3"), counts{gpu: 3, "nvidia.com/mig-3g.40gb": 2}, ""},
		{all("1g.10gb+me: 1"), "", "flags: {migStrategy: mixed}", counts{"nvidia.com/mig-1g.10gb.me": 2}, ""},
		{all("1g.10gb: 7"), "single", "", counts{gpu: 14}, ""},
		{all(""), "mixed", "", nil, ""},
		{firstHalved, "single", "", nil, "single"},
		{all("1g.10gb: 1, 2g.20gb: 1"), "single", "", nil, "single"},
		{all(""), "single", "", nil, "single"},
		{"", "mixed", sharingFile("mps", "2"), nil, "mixed"},
		{all("1g.10gb: 7"), "single", sharingFile("mps", "2"), nil, "MIG devices"},
		{"", "none", sharingFile("timeSlicing", "1"), nil, "2 replicas"},
		{"", "none", "sharing: {mps: {}}", nil, "no resources"},
		{"", "none", "version: v2", nil, "version"},
		{"", "none", "flags: {plugin: {deviceIDStrategy: serial}}", nil, "serial"},
		{"", "both", "", nil, "both"},
	} {
		host, err := partitioned("h100-80gb", c.entries)
		if err != nil {
			t.Fatal(err)
		}
		var offer nvidia.Offer
		config, err := nvidia.ReadPluginConfig(c.file, map[string]string{"MIG_STRATEGY": c.strategy, "MPS_ROOT": "/mps"})
		if err == nil {
			offer, err = config.Offer(host)
		}
		if !maps.Equal(offer.Resources, c.want) || !fails(err, c.err) {
			t.Errorf("%s, %s, %q: got %v, %v; want %v, %q", host.Geometry(), c.strategy, c.file, offer.Resources, err, c.want, c.err)
		}
	}
}

func TestFeatures(t *testing.T) {
	for _, c := range []struct{ entries, strategy, file, key, want string }{
		{"", "none", "", "mig.strategy", ""},
		{"", "none", sharingFile("mps", "2"), "mps.capable", "true"},
		{firstHalved, "single", "", "gpu.product", "NVIDIA-H100-80GB-HBM3-MIG-INVALID"},
		{firstHalved, "mixed", "", "gpu.count", "2"},
		{all("1g.10gb: 7"), "single", "", "gpu.count", "14"},
		{all("1g.10gb: 7"), "mixed", "", "gpu.replicas", "0"},
	} {
		host, _ := partitioned("h100-80gb", c.entries)
		config, _ := nvidia.ReadPluginConfig(c.file, map[string]string{"MIG_STRATEGY": c.strategy})
		labels, err := config.Features(host)
		if got := labels["nvidia.com/"+c.key]; err != nil || got != c.want {
			t.Errorf("%s, %s: %s is %q, %v; want %q", host.Geometry(), c.strategy, c.key, got, err, c.want)
		}
		for key := range labels {
			if !nvidia.IsFeatureLabel(key) {
				t.Errorf("%s would never be removed", key)
			}
		}
	}
}

func TestMPSReplicaLimit(t *testing.T) {
	config, _ := nvidia.ReadPluginConfig(sharingFile("mps", "17"), nil)
	for model, want := range map[string]string{"t4": "", "v100-16gb": "16 MPS clients"} {
		host, _ := nvidia.NewHost(model, 1)
		if _, err := config.ServesMPS(host); !fails(err, want) {
			t.Errorf("%s: got %v, want %q", model, err, want)
		}
	}
}

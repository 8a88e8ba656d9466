package gpu

import (
	"reflect"
	"testing"
)

func TestByProduct(t *testing.T) {
	for name, want := range map[string]string{
		"NVIDIA GH200 144G HBM3e":                 "gh200-144gb",
		"NVIDIA-L40":                              "l40",
		"NVIDIA-L40S-SHARED":                      "l40s",
		"NVIDIA-H100":                             "h100-94gb",
		"NVIDIA-H100-PCIe-MIG-INVALID":            "h100-80gb",
		"NVIDIA-A100-SXM4-40GB-MIG-1g.5gb-SHARED": "a100-40gb",
		"NVIDIA-GeForce-RTX-4090":                 "rtx-4090",
		"NVIDIA-GeForce-RTX-4090-D":               "rtx-4090-d",
		"NVIDIA-H20-3e":                           "h20-3e",
		"NVIDIA  A40 ":                            "a40",
		"NVIDIA-GeForce-RTX-3060":                 "",
		"":                                        "",
	} {
		m, p := ByProduct(name)
		if m != ByID(want) || (p.Name == "") != (want == "") {
			t.Errorf("ByProduct(%q) = %v, %v, want %q", name, m, p, want)
		}
	}
}

func TestMaxMPSReplicas(t *testing.T) {
	for id, want := range map[string]int{"v100-16gb": 16, "t4": 48, "b200": 48, "b300": 48} {
		if got := ByID(id).MaxMPSReplicas(); got != want {
			t.Errorf("%s takes %d replicas, want %d", id, got, want)
		}
	}
}

func TestBuiltInConfig(t *testing.T) {
	for _, tc := range []struct {
		model, key  string
		want        Geometry
		ok, builtIn bool
	}{
		{"l40", "all-disabled", nil, true, true},
		{"l40", "all-enabled", nil, false, true},
		{"a30", "all-enabled", Geometry{}, true, true},
		{"a30", "all-balanced", Geometry{"1g.6gb": 2, "2g.12gb": 1}, true, true},
		{"a100-40gb", "all-1g.10gb", Geometry{"1g.10gb": 4}, true, true},
		{"a100-80gb", "all-1g.10gb", Geometry{"1g.10gb": 7}, true, true},
		{"a100-80gb", "all-1g.5gb", nil, false, true},
		{"rtx-pro-6000", "all-1g.24gb.me.all", Geometry{"1g.24gb+me.all": 1}, true, true},
		{"h20", "all-1g.10gb", nil, false, true},
		{"h20", "all-1g.12gb", Geometry{"1g.12gb": 7}, true, true},
		{"rtx-pro-5000", "all-1g.24gb", Geometry{"1g.24gb": 2}, true, true},
		{"rtx-pro-4500", "all-balanced", nil, false, true},
		{"gb200", "all-7g.189gb", nil, false, true},
		{"a30", "all-1g.6gb+me", nil, false, false},
	} {
		got, ok := ByID(tc.model).BuiltInConfig(tc.key)
		if ok != tc.ok || !reflect.DeepEqual(got, tc.want) || IsBuiltInConfig(tc.key) != tc.builtIn {
			t.Errorf("%s: BuiltInConfig(%q) = %#v, %t; IsBuiltInConfig = %t", tc.model, tc.key, got, ok, IsBuiltInConfig(tc.key))
		}
	}
}

func TestValidProfileName(t *testing.T) {
	for name, want := range map[string]bool{
		"1g.5gb": true, "1c.3g.40gb": true, "1g.24gb+me.all": true, "1g.24gb-me": true, "9g.1gb+me,gfx": true,
		"": false, "1g": false, "1g.5GB": false, "1g.5gb.me": false, "1g.5gb+": false,
		"1g.5gb+me.": false, "1g.5gb+me,me": false, "1g.5gb\n": false, "mig-1g.5gb": false,
	} {
		if ValidProfileName(name) != want {
			t.Errorf("ValidProfileName(%q) = %t", name, !want)
		}
	}
}

func TestNames(t *testing.T) {
	for got, want := range map[string]string{
		MIGResource("1g.10gb+me"):                                   "nvidia.com/mig-1g.10gb.me",
		SharedResource(Resource):                                    "nvidia.com/gpu.shared",
		Geometry{"3g.40gb": 1, "1g.10gb": 2, "2g.20gb": 0}.String(): "2×1g.10gb + 1×3g.40gb",
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

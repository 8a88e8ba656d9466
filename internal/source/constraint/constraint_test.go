package constraint

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
)

func mustParse(t *testing.T, name, value string) Constraint {
	t.Helper()
	c, err := Parse(name, value)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func cluster(t testing.TB) Measured {
	t.Helper()
	measured := Measured{GPUNodes: map[string]map[string]string{
		"n1": {"all": "true", "some": "a", "empty": ""},
		"n2": {"all": "true", "some": "b", "empty": ""},
		"n3": {"all": "true", "empty": ""},
	}}
	if err := json.Unmarshal([]byte(`[
		{"type": "K8s", "subtypes": [
			{"subtype": "aks-gpu-pools", "data": {"gpu-pool-count": 2, "gpu-pools": "a=None,b=Install", "gpu-driver": "Mixed"}},
			{"subtype": "gke-gpu-pools", "data": {"gpu-pool-count": 0}}]},
		{"type": "K8s", "subtypes": [{"subtype": "server", "data": {"version": "v1.36.0"}}]},
		{"type": "OS", "subtypes": [{"subtype": "sysctl", "data": {"net.ipv4.x[0]": true}, "context": {"note": "x"}}]},
		{"type": "SystemD", "subtypes": [{"subtype": "containerd.service", "data": {"ActiveState": "active"}}]},
		{"type": "NetworkTopology", "subtypes": [{"subtype": "pfs", "items": [
			{"context": {"pciAddress": "0000:03:00.0", "rail": "shadowed"}, "data": {"rail": 0, "traffic": "east-west"}},
			{"context": {"pciAddress": "0000:04:00.0"}, "data": {"rail": 1, "traffic": "east-west"}}]}]}]`), &measured.Measurements); err != nil {
		t.Fatal(err)
	}
	return measured
}

var evaluations = []struct {
	name, value string
	// want is part of the error, or empty if the constraint is satisfied.
	want    string
	missing bool
}{
	{"K8s.aks-gpu-pools.gpu-pool-count", ">= 2", "", false},
	{"K8s.aks-gpu-pools.gpu-driver", "Install", `must be "Install", and is "Mixed" (pools: "a=None,b=Install")`, false},
	{"K8s.gke-gpu-pools.gpu-driver-installation", "!= Installed", "no GPU pool", true},
	{"K8s.eks-gpu-pools.gpu-driver", "!= Mixed", "there is no measurement", true},
	{"K8s.server.version", ">= 1.34", "there is no measurement", true},
	{"OS.sysctl.net.ipv4.x[0]", "true", "", false},
	{"OS.sysctl.note", "x", "there is no measurement", true},
	{"SystemD.containerd.service.ActiveState", "active", "", false},
	{"NetworkTopology.pfs[0].rail", "0", "", false},
	{"NetworkTopology.pfs[rail=1].pciAddress", "0000:04:00.0", "", false},
	{"NetworkTopology.pfs[pciAddress=0000:04:00.0].rail", "0", `is "1"`, false},
	{"NetworkTopology.pfs[2].rail", "0", "no item matches", true},
	{"NetworkTopology.pfs[traffic=east-west].rail", "0", "2 items match", false},
	{gpuNodesLabel, "all=true", "", false},
	{gpuNodesLabel, "empty=", "", false},
	{gpuNodesLabel, "!example.com/none", "", false},
	{gpuNodesLabel, "some=a", `it is "b" on n2; absent on n3`, false},
	{gpuNodesLabel, "none=", "absent on n1, n2, n3", false},
	{gpuNodesLabel, "!empty", `it is "" on n1, n2, n3`, false},
}

func TestEvaluate(t *testing.T) {
	measured := cluster(t)
	for _, tc := range evaluations {
		err := mustParse(t, tc.name, tc.value).Evaluate(measured)
		if (err == nil) != (tc.want == "") || err != nil && !strings.Contains(err.Error(), tc.want) || errors.Is(err, ErrMissing) != tc.missing {
			t.Errorf("%s %q: got %v, want %q (missing: %t)", tc.name, tc.value, err, tc.want, tc.missing)
		}
	}
}

func TestALabelRuleNeedsAGPUNode(t *testing.T) {
	c := mustParse(t, gpuNodesLabel, "!key")
	if err := c.Evaluate(Measured{}); !errors.Is(err, ErrMissing) {
		t.Errorf("without nodes: %v", err)
	}
	if err := c.Evaluate(Measured{GPUNodes: map[string]map[string]string{}}); err == nil || errors.Is(err, ErrMissing) {
		t.Errorf("without GPU nodes: %v", err)
	}
}

func TestImpossibleConstraintsFailAtLoad(t *testing.T) {
	for _, tc := range []struct{ name, value, want string }{
		{"", "x", "Type.Subtype.Key"},
		{"K8s.server", "x", "Type.Subtype.Key"},
		{"K8s..version", "x", "Type.Subtype.Key"},
		{"SystemD.containerd.service.", "x", "Type.Subtype.Key"},
		{"k8s.server.version", "x", "the nearest is K8s"},
		{"K8s.aks-gpu-pool.gpu-driver", "x", "the nearest is aks-gpu-pools"},
		{"K8s.server.versio", "x", "the nearest is version"},
		{"K8s.gke-gpu-pools.gpu-driver", "x", `unknown key "gpu-driver"`},
		{"NodeTopology.gpu-nodes.labels", "x", "the nearest is label"},
		{"K8s.server[0].version", "x", "no items"},
		{"NetworkTopology.pfs.rail", "x", "pfs[0]"},
		{"NetworkTopology.pfs[0.rail", "x", "Type.Subtype.Key"},
		{"NetworkTopology.pfs[0]rail", "x", "Type.Subtype.Key"},
		{"NetworkTopology.pfs[-1].rail", "x", "neither an index"},
		{"NetworkTopology.pfs[rail=].rail", "x", "neither an index"},
		{gpuNodesLabel, "key", "key=value or !key"},
		{gpuNodesLabel, "!key=value", "key=value or !key"},
		{gpuNodesLabel, "! key", "not a Kubernetes label"},
		{gpuNodesLabel, "key==value", "not a Kubernetes label"},
	} {
		if _, err := Parse(tc.name, tc.value); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("Parse(%q, %q) = %v, want %q", tc.name, tc.value, err, tc.want)
		}
	}
}

func TestSourceNamesWhatSuppliesTheMeasurement(t *testing.T) {
	for name, want := range map[string]string{
		"K8s.aks-gpu-pools.gpu-driver":     "--aks-gpu-pools FILE, written by: az aks nodepool list",
		"K8s.oke-addons.nvidia-gpu-plugin": "--oke-addons FILE, written by: oci ce cluster list-addons",
		serverVersion:                      "gpufleet snapshot",
		gpuNodesLabel:                      "gpufleet snapshot",
		"OS.release.ID":                    "aicr snapshot",
	} {
		if got := mustParse(t, name, "a=b").Source(); !strings.Contains(got, want) {
			t.Errorf("the source of %s is %q, want %q", name, got, want)
		}
	}
}

// Any constraint that parses can be evaluated, and is never satisfied when its measurement is missing.
func FuzzParse(f *testing.F) {
	for _, tc := range evaluations {
		f.Add(tc.name, tc.value)
	}
	for _, tc := range expressions {
		f.Add("K8s.aks-gpu-pools.gpu-pool-count", tc.value)
	}
	measured := cluster(f)
	f.Fuzz(func(t *testing.T, name, value string) {
		c, err := Parse(name, value)
		if err != nil {
			return
		}
		if err := c.Evaluate(Measured{}); !errors.Is(err, ErrMissing) || c.Source() == "" {
			t.Errorf("without measurements: %v, from %q", err, c.Source())
		}
		if err := c.Evaluate(measured); err != nil && !strings.Contains(err.Error(), name) && name != gpuNodesLabel {
			t.Errorf("%q does not name its measurement", err)
		}
	})
}

package cloud

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/model/snapshot"
	"gpufleet.dev/gpufleet/internal/text/diag"
)

func write(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "pools.json")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// only returns Files with path for that provider alone.
func only(c Provider, path string) Files {
	return Files{c.Flag: path}
}

func gkePoolJSON(version, driver, more string) string {
	return fmt.Sprintf(`[{"name":"p","version":%q,"config":{"accelerators":[{"acceleratorCount":"1","gpuDriverInstallationConfig":%s}]}%s}]`, version, driver, more)
}

func eksGroupJSON(ami, types string) string {
	return fmt.Sprintf(`{"nodegroup":{"nodegroupName":"p","amiType":%q,"instanceTypes":%s}}`, ami, types)
}

func aksMachinesJSON(scale string) string {
	return `[{"name":"p","vmSize":"","virtualMachinesProfile":{"scale":{` + scale + `}}}]`
}

const autoprovisioned = `,"autoscaling":{"autoprovisioned":true}`

// want is the measurement under the last of the provider's Keys, or empty if that must be missing.
var projections = []struct {
	cloud         Provider
	content, want string
}{
	{aks, `[]`, ""},
	{aks, `[{"vmSize":"Standard_D8s_v5"},{"vmSize":"Standard_ND96isr_MI300X_v5"},{"vmSize":"Standard_NV8as_v4"},{"vmSize":"Standard_NV4ads_V710_v5"}]`, ""},
	{aks, "\ufeff" + `[{"vmSize":"Standard_NV6ads_A10_v5","gpuProfile":null,"count":0}]`, "Install"},
	{aks, `[{"vmSize":"standard_nc4as_t4_v3","gpuProfile":{"driver":"None","nvidia":null}}]`, "None"},
	{aks, `[{"vmSize":"Standard_NC6","gpuProfile":{"driver":"install"}}]`, "install"},
	{aks, `[{"vmSize":"Standard_NC6","gpuProfile":{"driver":"None","nvidia":{}}}]`, "None"},
	{aks, `[{"vmSize":"Standard_NC6","gpuProfile":{"driver":"Install","nvidia":{"managementMode":null}}}]`, "Install"},
	{aks, `[{"vmSize":"Standard_NC6","gpuProfile":{"driver":"None","nvidia":{"managementMode":"Managed"}}}]`, "Managed"},
	{aks, `[{"vmSize":"Standard_NC6","tags":{"enablemanagedgpuexperience":"True"}}]`, "Managed"},
	{aks, `[{"vmSize":"Standard_NC6","tags":{"EnableManagedGPUExperience":"false"}}]`, "Install"},
	{aks, `[{"vmSize":"Standard_NC6","tags":{"EnableManagedGPUExperience":"true","SkipGpuDriverInstall":"true"}}]`, "None"},
	{aks, aksMachinesJSON(`"manual":[{"size":"Standard_D4s_v5"},{"size":"Standard_NC6"}],"autoscale":null`), "Install"},
	{aks, aksMachinesJSON(`"autoscale":[{"sizes":["Standard_NC6"]}]`), "Install"},
	{aks, aksMachinesJSON(`"autoscale":{"size":"Standard_NC6"}`), "Install"},
	{aks, aksMachinesJSON(`"manual":[{"size":"Standard_D4s_v5"}]`), ""},
	{aks, `[{"vmSize":"Standard_NC6","gpuProfile":{"nvidia":{"managementMode":"UNMANAGED"}}}]`, "Install"},

	{gke, `[{"name":"cpu","config":{"accelerators":[]}}]`, ""},
	{gke, gkePoolJSON("", `{"gpuDriverVersion":"DEFAULT"}`, ""), "Installed"},
	{gke, gkePoolJSON("", `{"gpuDriverVersion":"LATEST"}`, ""), "Installed"},
	{gke, gkePoolJSON("", `{"gpuDriverVersion":"latest"}`, ""), "latest"},
	{gke, gkePoolJSON("", `{"gpuDriverVersion":"INSTALLATION_DISABLED"}`, ""), "Disabled"},
	{gke, gkePoolJSON("1.30.1-gke.999999", "null", ""), "NotConfigured"},
	{gke, gkePoolJSON("1.30.1-gke.1156000", "{}", ""), "Installed"},
	{gke, gkePoolJSON("1.32.2-gke.1296999", "{}", autoprovisioned), "NotConfigured"},
	{gke, gkePoolJSON("1.31.9-gke.1", "null", autoprovisioned+`},{"name":"cpu","version":"1.33.0-gke.1"`), "Installed"},
	{gke, gkePoolJSON("1.32.2-gke.1297000", "null", autoprovisioned), "Installed"},
	{gke, gkePoolJSON("1.33.0", "null", ""), "NotConfigured"},
	{gke, gkePoolJSON("1.33-gke.1", `{"gpuDriverVersion":"GPU_DRIVER_VERSION_UNSPECIFIED"}`, ""), "NotInstalled"},
	{gke, `[{"config":{"accelerators":[{},{"gpuDriverInstallationConfig":{"gpuDriverVersion":"LATEST"}}]}}]`, "Mixed"},

	{eks, `[]`, ""},
	{eks, eksGroupJSON("AL2_x86_64_GPU", `["g4dn.xlarge"]`), "Installed"},
	{eks, eksGroupJSON("AL2_x86_64_GPU", `["inf2.xlarge"]`), ""},
	{eks, eksGroupJSON("AL2023_ARM_64_NVIDIA", "null"), "Installed"},
	{eks, eksGroupJSON("BOTTLEROCKET_x86_64_NVIDIA_FIPS", `["p6-b200.48xlarge"]`), "Bottlerocket"},
	{eks, eksGroupJSON("BOTTLEROCKET_x86_64", `["m7g.large","gr6.4xlarge"]`), "NotInstalled"},
	{eks, eksGroupJSON("AL2023_x86_64_STANDARD", `["g4ad.xlarge"]`), ""},
	{eks, eksGroupJSON("AL2023_x86_64_STANDARD", "null"), ""},
	{eks, eksGroupJSON("CUSTOM", `["m5.large"]`), ""},
	{eks, eksGroupJSON("CUSTOM", "null"), "Unknown"},
	{eks, `[{"nodegroupName":"bare","amiType":"CUSTOM","instanceTypes":["p5.48xlarge"]}]`, "Unknown"},
	{eks, eksGroupJSON("CUSTOM", "null") + "\n[" + strings.Replace(eksGroupJSON("AL2023_x86_64_NVIDIA", "null"), `"p"`, `"q"`, 1) + "]", "Mixed"},

	{oke, `{"data":[]}`, "absent"},
	{oke, `{"data":[{"name":"CoreDNS"},{"name":"nvidiagpuplugin","lifecycle-state":"active"}]}`, "installed"},
	{oke, `{"data":[{"name":"NvidiaGpuPlugin","lifecycle-state":"DELETING"},{"name":"NvidiaGpuPlugin","lifecycle-state":"ACTIVE"}]}`, "addon-deleting"},
}

func TestProjections(t *testing.T) {
	for _, tc := range projections {
		m, err := only(tc.cloud, write(t, tc.content)).Read(t.Context())
		s, ok := m.Subtype(snapshot.TypeK8s, tc.cloud.Flag)
		if got := s.Data[tc.cloud.Keys[len(tc.cloud.Keys)-1]].Text; !ok || got != tc.want {
			t.Errorf("%s of %s = %q (error: %v), want %q", tc.cloud.Flag, tc.content, got, err, tc.want)
		}
	}
}

func TestPoolSizes(t *testing.T) {
	accelerator := func(fields string) string { return `[{"name":"p","config":{"accelerators":[{` + fields + `}]}}]` }
	for _, tc := range []struct {
		cloud   Provider
		content string
		want    int
	}{
		{gke, accelerator(`"acceleratorCount":"2"`), 2},
		{gke, accelerator(`"acceleratorCount":2`), 2},
		{gke, accelerator(``), 0},
		{gke, accelerator(`"acceleratorCount":"2","gpuPartitionSize":"3g.20gb"`), 4},
		{gke, accelerator(`"acceleratorCount":"1","gpuPartitionSize":"1g.5gb","gpuSharingConfig":{"maxSharedClientsPerGpu":"3"}`), 21},
		{eks, eksGroupJSON("CUSTOM", `["g5.xlarge","g5.12xlarge","m5.large"]`), 4},
		{eks, eksGroupJSON("CUSTOM", `["g5.xlarge","g99.xlarge"]`), 0},
		{eks, eksGroupJSON("CUSTOM", "null"), 0},
		{eks, `{"nodegroupName":"p","instanceTypes":["p5.48xlarge"],"labels":{"nvidia.com/mig.config":"all-1g.10gb"}}`, 56},
		{aks, `[{"name":"p","vmSize":"Standard_NC48ads_A100_v4","gpuInstanceProfile":null,"nodeLabels":null}]`, 2},
		{aks, `[{"name":"p","vmSize":"Standard_NC24ads_A100_v4","gpuInstanceProfile":"MIG2g"}]`, 3},
		{aks, `[{"name":"p","vmSize":"Standard_NC1_v99"}]`, 0},
		{aks, aksMachinesJSON(`"manual":[{"size":"Standard_NC24ads_A100_v4"},{"size":"Standard_NC96ads_A100_v4"}]`), 4},
	} {
		m, err := only(tc.cloud, write(t, tc.content)).Read(t.Context())
		if got := tc.cloud.PoolSizes(m)["p"]; err != nil || got != tc.want {
			t.Errorf("%s gives %d (error: %v), want %d", tc.content, got, err, tc.want)
		}
	}
}

func TestANodeGroupThatWasAppendedTwiceCountsOnce(t *testing.T) {
	data, err := parseEKS([]byte(eksGroupJSON("CUSTOM", `["g5.xlarge"]`) + eksGroupJSON("AL2_x86_64_GPU", `["g5.xlarge"]`)))
	if got := data[KeyPools].Text; err != nil || got != "p=Installed" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestEachFileGivesOneSubtype(t *testing.T) {
	got, err := Files{
		aks.Flag: write(t, `[{"name":"a","vmSize":"Standard_NC6"},{"name":"a-1","vmSize":"Standard_NC6","gpuProfile":{"driver":"None"}}]`),
		gke.Flag: write(t, `[]`),
		oke.Flag: write(t, `{"data":[{"name":"CoreDNS"}]}`),
	}.Read(t.Context())
	const text = `[{"type":"K8s","subtypes":[
		{"subtype":"aks-gpu-pools","data":{"gpu-pool-count":2,"gpu-pools":"a-1=None,a=Install","gpu-driver":"Mixed"}},
		{"subtype":"gke-gpu-pools","data":{"gpu-pool-count":0}},
		{"subtype":"oke-addons","data":{"addon-count":1,"nvidia-gpu-plugin":"absent"}}]}]`
	var want snapshot.Measurements
	if err := json.Unmarshal([]byte(text), &want); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(snapshot.Subtype{}, "Items")); diff != "" || err != nil {
		t.Errorf("error %v (-want +got):\n%s", err, diff)
	}
}

func TestBadFilesAreRefused(t *testing.T) {
	link := filepath.Join(t.TempDir(), "link")
	if err := os.Symlink(write(t, "[]"), link); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		filepath.Join(t.TempDir(), "missing"): "",
		link:                                  "symbolic link",
		write(t, "\n"):                        "empty",
		write(t, "null"):                      "expected",
		write(t, "[null]"):                    "expected",
		write(t, `[{"name": "of another command"}]`): "expected",
		write(t, "[1]"):              "expected",
		write(t, `{"value": []}`):    "expected",
		write(t, `{"data": [null]}`): "expected",
		write(t, `[{"name":`):        "invalid JSON",
		write(t, "[\n{},\n]\n"):      ":3: invalid JSON",
		write(t, "[]\n\nWARNING"):    ":3: invalid JSON",

		write(t, "[]"+strings.Repeat(" ", maxCloudFile)): "limit of 1 MiB",
	} {
		for _, c := range Providers {
			m, err := only(c, path).Read(t.Context())
			if _, ok := errors.AsType[*diag.InputError](err); !ok || m != nil ||
				!strings.HasPrefix(err.Error(), "--"+c.Flag+": "+path) || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, %v, want %q", c.Flag, m, err, want)
			}
		}
	}
}

func TestOKEOutputThatDoesNotShowAllAddOnsIsRefused(t *testing.T) {
	for content, want := range map[string]string{
		`{"data":[{"name":"CoreDNS"}],"opc-next-page":"2"}`: "only one page",
		``:              `write {"data": []}`,
		`{"etag": "1"}`: `write {"data": []}`,
	} {
		if _, err := only(oke, write(t, content)).Read(t.Context()); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", content, err, want)
		}
	}
}

func TestTheClusterDecidesWhatTheOutputLeavesOpen(t *testing.T) {
	node := func(group, key, value string) *site.Node {
		n := &site.Node{Node: &corev1.Node{}}
		n.Labels = map[string]string{labelEKSGroup: group, key: value}
		return n
	}
	ofType := func(group, name string) *site.Node { return node(group, corev1.LabelInstanceTypeStable, name) }
	standard := eksGroupJSON("AL2023_x86_64_STANDARD", "null")
	custom := eksGroupJSON("CUSTOM", "null")
	unplugged := `[{"name":"p","version":"1.29.9-gke.1","config":{"labels":{"` + labelGKEOptOut + `":"true"},"accelerators":[{"acceleratorCount":"1"}]}}]`
	for name, tc := range map[string]struct {
		cloud           Provider
		content, server string
		nodes           []*site.Node
		want            string
	}{
		"a newer control plane":   {gke, gkePoolJSON("1.31.9-gke.1", "null", autoprovisioned), "v1.32.2-gke.1297000", nil, "p=Installed"},
		"an old control plane":    {gke, gkePoolJSON("1.31.9-gke.1", "null", autoprovisioned), "v1.32.2-gke.1296999", nil, "p=Disabled"},
		"a pool made by hand":     {gke, gkePoolJSON("1.29.9-gke.1", "{}", ""), "v1.30.1-gke.1156000", nil, "p=Installed"},
		"no control plane":        {gke, gkePoolJSON("1.29.9-gke.1", "{}", ""), "", nil, "p=NotConfigured"},
		"no plugin of GKE's":      {gke, unplugged, "", nil, "p=Disabled"},
		"a pool that opts out":    {gke, gkePoolJSON("", `{"gpuDriverVersion":"INSTALLATION_DISABLED"}`, ""), "v1.33.0-gke.1", nil, "p=Disabled"},
		"a GPU instance type":     {eks, standard, "", []*site.Node{ofType("p", "g5.xlarge"), ofType("p", "m5.large")}, "p=NotInstalled"},
		"a GPU label":             {eks, standard, "", []*site.Node{node("p", site.LabelPCIPresent, "true")}, "p=NotInstalled"},
		"another group's GPU":     {eks, standard, "", []*site.Node{ofType("q", "g5.xlarge")}, ""},
		"a custom CPU group":      {eks, custom, "", []*site.Node{ofType("p", "m5.large")}, ""},
		"a node of no known type": {eks, custom, "", []*site.Node{node("p", "zone", "a")}, "p=Unknown"},
		"an empty custom group":   {eks, custom, "", nil, "p=Unknown"},
		"types that are listed":   {eks, eksGroupJSON("CUSTOM", `["m5.large","g5.xlarge"]`), "", []*site.Node{ofType("p", "m5.large")}, "p=Unknown"},
	} {
		m, err := only(tc.cloud, write(t, tc.content)).Read(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		m = m.With(snapshot.Server(tc.server))
		before := fmt.Sprint(m)
		s, _ := Resolve(m, tc.nodes).Subtype(snapshot.TypeK8s, tc.cloud.Flag)
		mode := s.Data[tc.cloud.Keys[len(tc.cloud.Keys)-1]].Text
		if s.Data[KeyPools].Text != tc.want || mode != strings.TrimPrefix(tc.want, "p=") {
			t.Errorf("%s: got %v, want %q", name, s.Data, tc.want)
		}
		if fmt.Sprint(m) != before {
			t.Errorf("%s: Resolve changed its argument", name)
		}
	}
}

func FuzzProjections(f *testing.F) {
	for _, tc := range projections {
		f.Add([]byte(tc.content))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		for _, c := range Providers {
			data, err := c.parse(content)
			if (err == nil) != (len(data) > 0) {
				t.Errorf("%s: got %v, %v", c.Flag, data, err)
			}
			for key := range data {
				if !slices.Contains(c.Keys, key) {
					t.Errorf("%s does not declare %s", c.Flag, key)
				}
			}
		}
	})
}

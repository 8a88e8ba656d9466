package audit

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/trust/chart"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// clusterOf returns a cluster in which the operator's ClusterRole has the given verbs for pods.
func clusterOf(t *testing.T, podVerbs string) *Cluster {
	t.Helper()
	c := NewCluster("lab")
	for kind, text := range map[string]string{
		KindClusterRole:        "rules: [{apiGroups: [''], resources: [pods], verbs: [" + podVerbs + "]}]",
		KindClusterRoleBinding: "roleRef: {kind: ClusterRole, name: gpu-operator}\nsubjects: [{kind: ServiceAccount, namespace: gpu, name: op}]",
	} {
		data, err := yaml.YAMLToJSON([]byte("metadata: {name: gpu-operator}\n" + text))
		must(t, err)
		must(t, c.Add(kind, data))
	}
	return c
}

func installOf(version string) site.Install {
	return site.Install{Release: "gpu", Namespace: "gpu", Version: site.Given(version, "version", diag.Pos{})}
}

func resultOf(observed *site.Site, releases ...*fleet.Release) *analysis.Result {
	return &analysis.Result{Observed: &allocation.Allocation{Site: observed}, Widened: &fleet.Output{Releases: releases}}
}

// expectErrors checks that there is one error and that it has want, or that there is none if want is empty.
func expectErrors(t *testing.T, part Part, want string) {
	t.Helper()
	var got []string
	for _, f := range part.Findings {
		if f.Severity == diag.Error {
			got = append(got, f.Rule+": "+f.Message)
		}
	}
	if want == "" && len(got) > 0 || want != "" && (len(got) != 1 || !strings.Contains(got[0], want)) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheDerivedOperatorWritesPodsOnlyWhereItsDriverNeedsThat(t *testing.T) {
	const writes = "create, update, patch"
	for name, c := range map[string]struct {
		version       string
		driver        bool
		verbs, want   string
		earlierDerive bool
	}{
		"a new release":                {version: "v26.7.0", driver: true, verbs: "get"},
		"a new release that patches":   {version: "v26.7.0", driver: true, verbs: "patch", want: "chart-roles-differ: ClusterRoleBinding gpu-operator lets ServiceAccount gpu/op patch pods"},
		"an archive of format 1":       {version: "v26.7.0", verbs: "patch", earlierDerive: true},
		"an old release's driver":      {version: "v24.9.2", driver: true, verbs: writes},
		"an old release with none":     {version: "v24.9.2", verbs: writes, want: "create/update/patch pods"},
		"a driver turned on by a hand": {version: "v24.9.2", driver: true, verbs: "get", want: "chart-reduction-unsafe: ServiceAccount gpu/op may not write"},
	} {
		t.Run(name, func(t *testing.T) {
			observed := &site.Site{Operator: &site.Operator{Install: installOf(c.version)}}
			observed.Operator.Driver.Enabled = site.Given(c.driver, "driver.enabled", diag.Pos{})
			release := &fleet.Release{Chart: site.OperatorChart, Install: installOf(c.version), Derived: true}
			if !c.earlierDerive {
				release.DerivedVersion = site.DerivedVersion(c.version, "1a2b3c4d")
			}
			expectErrors(t, Compare(t.Context(), resultOf(observed, release), clusterOf(t, c.verbs), Reviewed{}).Roles, c.want)
		})
	}
}

func TestTheUpstreamDRAChartShowsByItsClass(t *testing.T) {
	release := &fleet.Release{Chart: site.DRAChart, Install: installOf("0.4.1"), Derived: true}
	for resource, want := range map[string]string{"": "", "nvidia.com/gpu": "DeviceClass gpu.nvidia.com claims nvidia.com/gpu"} {
		observed := &site.Site{DeviceClasses: []site.DeviceClass{{Name: site.DRADriverName, Resource: site.Given(resource, "", diag.Pos{})}}}
		expectErrors(t, Compare(t.Context(), resultOf(observed, release), NewCluster("lab"), Reviewed{}).Roles, want)
	}
}

func TestAnotherVersionIsAnErrorAndAMissingHelmIsSaid(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	pins := &chart.Pins{Charts: []chart.Pin{{Name: "gpu-operator", Version: "v26.7.0"}}}
	release := &fleet.Release{Chart: site.OperatorChart, Install: installOf("v26.7.0")}
	for running, want := range map[string]string{"26.7.0+0123abcd": "", "v26.3.3": "is at v26.3.3, and v26.7.0 was reviewed"} {
		observed := &site.Site{Operator: &site.Operator{Install: installOf(running)}}
		roles := Compare(t.Context(), resultOf(observed, release), NewCluster("lab"), Reviewed{Pins: pins}).Roles
		expectErrors(t, roles, want)
		if len(roles.Compared) > 0 || len(roles.NotCompared) != 1 || roles.Findings[len(roles.Findings)-1].Fix != "install helm" {
			t.Errorf("got %+v", roles)
		}
	}
}

func TestNothingIsExpectedOfAnUpstreamChartWithoutPins(t *testing.T) {
	release := &fleet.Release{Chart: site.OperatorChart, Install: installOf("v26.7.0")}
	if r := Compare(t.Context(), resultOf(&site.Site{}, release), clusterOf(t, "patch"), Reviewed{}); r.Roles.Expected || r.Fence.Expected {
		t.Errorf("got %+v", r)
	}
}

func TestOnlyTheFilesOfOneFenceAreRead(t *testing.T) {
	of := func(fence string) string {
		return "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: a, labels: {gpufleet.dev/fence: " + fence + "}}}"
	}
	for grants, want := range map[string]string{
		of("other"):                              "2-grants.yaml:1:1: this is not an object of the fence",
		"{kind: Pod}":                            "this is not an object of the fence",
		"# nothing\n":                            "2-grants.yaml",
		of("f")[:len(of("f"))-1] + ", rules: 5}": "2-grants.yaml:1:1: ",
	} {
		dir := t.TempDir()
		must(t, os.WriteFile(filepath.Join(dir, "1-policies.yaml"), []byte(of("f")), 0o600))
		must(t, os.WriteFile(filepath.Join(dir, "2-grants.yaml"), []byte(grants), 0o600))
		if _, err := ReadFence(dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", grants, err, want)
		}
	}
}

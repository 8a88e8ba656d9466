package policystack_test

import (
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/render"
)

const lifecycleFleet = `
-- fleet/c.yaml --
{hub: tower, valueFiles: []}
-- lifecycle/Chart.yaml --
{name: lifecycle, dependencies: [{name: policy-library, version: ^4.0.0}]}
-- lifecycle/converters/present/space.yaml --
` + namespaceObject + `
-- lifecycle/values.yaml --
policyNamespace: ns
stack: {lifecycle: {enabled: true}}
`

// renderLifecycle renders the cluster c alone, so that its hub is not among the clusters that are loaded.
func renderLifecycle(t *testing.T, archive string) *engine.Result {
	t.Helper()
	result, err := engine.Load(t.Context(), engine.Request{Paths: []string{write(t, archive)}, Cluster: "c", Render: &engine.Rendering{Target: render.ACM}})
	ok(t, err)
	return result
}

func TestLifecycleIsPlacedOnTheManagedClusterOfItsHub(t *testing.T) {
	for name, c := range map[string]struct{ file, want string }{
		"a hub that manages itself":   {"-- fleet/hubs/tower.yaml --\nvalueFiles: []", "local-cluster"},
		"a hub under a global hub":    {"-- fleet/hubs/tower.yaml --\nmanagedCluster: spire", "spire"},
		"a hub with a cluster's file": {"-- fleet/tower.yaml --\nvalueFiles: []", "tower"},
		"a hub without a file":        {"", "local-cluster"},
	} {
		for _, own := range []string{"", "selector: {matchExpressions: {hub: {key: local-cluster, operator: Exists}}}\n"} {
			folders, err := renderLifecycle(t, lifecycleFleet+own+c.file).Folders()
			ok(t, err)
			placement := tree(t, strings.Split(string(folders[0].Files[0].Data), "---\n")[2])
			got := placement.At("spec.predicates").Items()[0].At("requiredClusterSelector.labelSelector.matchExpressions").String()
			if want := `[{"key":"name","operator":"In","values":["` + c.want + `"]}]`; got != want {
				t.Errorf("%s, with the default %q: got %s, want %s", name, own, got, want)
			}
		}
	}
}

func TestAHubsMalformedNameIsAnErrorOfTheClustersThatItBuilds(t *testing.T) {
	findings := renderLifecycle(t, lifecycleFleet+"-- fleet/hubs/tower.yaml --\nmanagedCluster: [spire]").Findings()
	if !findings.HasErrors() || !strings.Contains(findings[0].Message, "managedCluster must be a string") {
		t.Errorf("got %+v", findings)
	}
}

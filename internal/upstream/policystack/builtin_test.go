package policystack_test

import (
	"slices"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/policystack"
)

func withBuiltin(t *testing.T, cluster, layer string) *policystack.Cluster {
	t.Helper()
	defaults := tree(t, `
enabled: true
policies: [{name: set-up, enabled: true}]
configPolicies: [{name: configs, enabled: true, policyRef: set-up, complianceType: mustonlyhave, templateNames: [configs]}]`)
	objects := []policystack.Object{
		{Definition: tree(t, `{apiVersion: v1, kind: ConfigMap, data: {a: "{{ fail }} {{hub .X hub}}"}}`), MetadataComplianceType: "musthave"},
		{Definition: tree(t, `{apiVersion: v1, kind: Secret}`), ComplianceType: "mustnothave", ObjectSelector: tree(t, "matchLabels: {a: b}")},
	}
	return &policystack.Cluster{Name: cluster, Layers: []*values.Value{tree(t, layer)}, Builtin: policystack.Builtin(defaults, map[string][]policystack.Object{"configs": objects})}
}

func TestTheBuiltInElementsObjectsStayLiteral(t *testing.T) {
	stack, err := policystack.Open(t.TempDir(), nil)
	ok(t, err)
	files, err := stack.Render(withBuiltin(t, "c", "{policyNamespace: ns, stack: {gpu: {disablePlacements: true}}}"))
	ok(t, err)
	want := tree(t, `
apiVersion: policy.open-cluster-management.io/v1
kind: Policy
metadata:
  name: set-up-gpu-c
  namespace: ns
  annotations: &literal {policy.open-cluster-management.io/disable-templates: "true"}
spec:
  disabled: false
  copyPolicyMetadata: false
  policy-templates:
    - objectDefinition:
        apiVersion: policy.open-cluster-management.io/v1
        kind: ConfigurationPolicy
        metadata: {name: set-up-configs, annotations: *literal}
        spec:
          remediationAction: inform
          severity: low
          object-templates:
            - complianceType: mustonlyhave
              metadataComplianceType: musthave
              objectDefinition: {apiVersion: v1, kind: ConfigMap, data: {a: "{{ fail }} {{hub .X hub}}"}}
            - complianceType: mustnothave
              objectSelector: {matchLabels: {a: b}}
              objectDefinition: {apiVersion: v1, kind: Secret}`)
	if len(files) != 1 || files[0].Element != "gpu" || string(files[0].Data) != "---\n"+string(want.YAML()) {
		t.Errorf("got %s", files)
	}
}

func TestTheBuiltInElementIsLintedLikeAnyOther(t *testing.T) {
	const waits = `
-- stack/a/Chart.yaml --
{name: a, dependencies: [{name: policy-library, version: 3.4.0}]}
-- stack/a/values.yaml --
policyNamespace: ns
stack: {a: {enabled: true, certificatePolicies: [{name: t, enabled: true, policyRef: p}], policies: [{name: p, enabled: true, dependencies: [{name: set-up, element: gpu}]}]}}
`
	for name, c := range map[string]struct {
		files, cluster, layer string
		noPools               bool
		want                  string
	}{
		"as it is":            {cluster: "c"},
		"a long name":         {cluster: strings.Repeat("c", 46), want: "error POLICY001"},
		"a typo in a toggle":  {cluster: "c", layer: "stack: {gpu: {toggles: {config: false}}}", want: "error POLICY035"},
		"a converter":         {cluster: "c", layer: "stack: {gpu: {configPolicies: [{name: x, enabled: true, policyRef: set-up, templateNames: [x]}]}}", want: "error POLICY020"},
		"a namesake":          {cluster: "c", files: "-- stack/gpu/Chart.yaml --\n{name: gpu, dependencies: [{name: policy-library, version: 3}]}\n-- stack/gpu/values.yaml --\nstack: {gpu: {}}", want: "error POLICY091"},
		"waited for":          {cluster: "c", files: waits},
		"waited for, absent":  {cluster: "c", files: waits, noPools: true, want: "warning POLICY011"},
		"waited for, mistook": {cluster: "c", files: strings.Replace(waits, "set-up", "setup", 1), want: "error POLICY011"},
	} {
		t.Run(name, func(t *testing.T) {
			stack, err := policystack.Open(write(t, c.files), nil)
			ok(t, err)
			cluster := withBuiltin(t, c.cluster, c.layer)
			cluster.Pos = diag.Pos{File: "fleet/c.yaml", Line: 1}
			if c.noPools {
				cluster.Builtin = nil
			}
			var got []string
			for _, p := range stack.Check(cluster) {
				got = append(got, string(p.Severity)+" "+string(p.Lint))
			}
			if strings.Join(slices.Compact(got), ", ") != c.want {
				t.Errorf("want %q, got %v", c.want, got)
			}
		})
	}
}

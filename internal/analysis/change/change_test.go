package change_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"gpufleet.dev/gpufleet/internal/analysis/change"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/loader"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func policyOfChart(version, spec string) string {
	return "{apiVersion: nvidia.com/v1, kind: ClusterPolicy, metadata: {name: p, labels: {helm.sh/chart: gpu-operator-" + version +
		"}, annotations: {meta.helm.sh/release-namespace: gpu}}, spec: " + spec + "}"
}

func quotaOf(namespace, hard string) string {
	return "{apiVersion: v1, kind: ResourceQuota, metadata: {name: gpufleet, namespace: " + namespace +
		", labels: {app.kubernetes.io/managed-by: gpufleet}}, spec: {hard: " + hard + "}}"
}

func classOf(name, resource, selector string) string {
	return "{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: " + name + ", labels: {app.kubernetes.io/managed-by: gpufleet}}, " +
		"spec: {extendedResourceName: " + resource + ", selectors: [{cel: {expression: '" + selector + "'}}]}}"
}

func TestCompare(t *testing.T) {
	plain := policyOfChart("v26.7.0", "{}")
	const sharing = `{devicePlugin: {config: {name: c, create: true, data: {two: "version: v1\nsharing: {timeSlicing: {resources: [{name: nvidia.com/gpu, replicas: 2}]}}"}}}}`
	named := policyOfChart("v26.7.0", "{devicePlugin: {config: {name: c}}}")
	configMap := func(replicas string) string {
		return `{apiVersion: v1, kind: ConfigMap, metadata: {name: c, namespace: gpu}, data: {two: '{"sharing": {"timeSlicing": {"resources": [{"replicas": ` +
			replicas + `, "name": "nvidia.com/gpu"}]}}, "version": "v1"}'}}`
	}
	for name, c := range map[string]struct {
		dump, objects   []string
		version, values string
		want            []string
	}{
		"what a ClusterPolicy leaves out is the default": {dump: []string{plain}, values: "{dcgmExporter: {enabled: true}}"},
		"a switch that the fleet turns off": {
			dump: []string{plain}, values: "{dcgmExporter: {enabled: false}}", want: []string{"value dcgmExporter.enabled is true, and in the fleet false"},
		},
		"a value set by hand": {
			dump: []string{policyOfChart("v26.7.0", "{toolkit: {version: v1}}")}, want: []string{"value toolkit.version is v1, and in the fleet v1.20.0"},
		},
		"what the chart and the API server add": {
			dump: []string{policyOfChart("v24.9.2", `{validator: {version: v24.9.2}, daemonsets: {labels: {helm.sh/chart: x}, rollingUpdate: {maxUnavailable: 1}},
 cdi: {default: false}, migManager: {config: {name: default-mig-parted-config, default: ""}}, driver: {useNvidiaDriverCRD: false}}`)},
			version: "v24.9.2", values: `{migManager: {config: {default: '""'}}}`,
		},
		"a default that the fleet removes":                {dump: []string{plain}, values: "{daemonsets: {priorityClassName: null, tolerations: []}}"},
		"a value that the chart does not pass on is said": {dump: []string{plain}, values: "{ccManager: {env: [{name: A, value: b}]}}", want: []string{"? ccManager.env"}},
		"a value outside the ClusterPolicy is said":       {dump: []string{plain}, values: "{operator: {priorityClassName: low}}", want: []string{"? operator.priorityClassName"}},
		"an Application shows it": {
			dump: []string{plain, `{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: a},
 spec: {source: {chart: gpu-operator, targetRevision: v26.7.0, helm: {valuesObject: {operator: {priorityClassName: high}, dcgm: {enabled: true}}}}}}`},
			values: "{operator: {priorityClassName: low}}", want: []string{"value operator.priorityClassName is high, and in the fleet low"},
		},
		"variables are compared by name": {
			dump:   []string{policyOfChart("v26.7.0", "{driver: {env: [{name: A, value: 'on'}, {name: B, value: '1'}]}}")},
			values: "{driver: {env: [{name: B, value: '2'}, {name: A, value: 'on'}]}}", want: []string{"value driver.env[B] is 1, and in the fleet 2"},
		},
		"free text of the cluster and credentials of the fleet are hidden": {
			dump:   []string{policyOfChart("v26.7.0", "{driver: {env: [{name: A, value: horse-battery}]}}")},
			values: "{driver: {env: [{name: PROXY, value: 'http://u:horse-staple@proxy'}]}}",
			want:   []string{"value driver.env[A] is (hidden), and in the fleet unset", "value driver.env[PROXY] is unset, and in the fleet http://u:REDACTED@proxy"},
		},
		"a reference to a Secret cannot be compared": {
			dump:   []string{policyOfChart("v26.7.0", "{driver: {env: [{name: A, value: horse-battery}]}}")},
			values: "{driver: {env: [{name: A, value: 'secret://s/k'}]}}", want: []string{"? driver.env[A]"},
		},
		"the defaults of an unknown release are not guessed": {
			dump: []string{policyOfChart("v27.3.0", "{toolkit: {version: v9}}")}, version: "v27.3.0", want: []string{"? the defaults of gpu-operator v27.3.0"},
		},
		"a dump without the operator":   {dump: []string{"{apiVersion: v1, kind: Node, metadata: {name: a}}"}, want: []string{"! the chart gpu-operator"}},
		"a config in another spelling":  {dump: []string{named, configMap("2")}, values: sharing},
		"a config with other content":   {dump: []string{named, configMap("3")}, values: sharing, want: []string{"plugin config two has other content"}},
		"a ConfigMap that was not read": {dump: []string{named}, values: sharing, want: []string{"! ConfigMap c"}},
		"classes": {
			dump:    []string{plain, classOf("a", "x/a", "1"), classOf("b", "x/b", "1"), classOf("c", "x/c", "1")},
			objects: []string{classOf("a", "x/a", "1"), classOf("b", "x/new", "2"), classOf("d", "x/d", "1")},
			want:    []string{"b extendedResourceName is x/b, and in the fleet x/new", "b selectors is 1, and in the fleet 2", "d is not installed", "c is not in the fleet"},
		},
		"quotas": {
			dump:    []string{plain, quotaOf("same", "{requests.x/a: 1k}"), quotaOf("gone", "{requests.x/a: 1}")},
			objects: []string{quotaOf("same", "{requests.x/a: '1000'}"), quotaOf("new", "{requests.x/a: 0}")},
			want:    []string{"quota gone requests.x/a is 1, and in the fleet unset", "quota new requests.x/a is unset, and in the fleet 0"},
		},
		"claims count against a class's quota": {
			dump: []string{plain, quotaOf("ml", "{}"), `{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: c, namespace: ml}, spec: {devices: {requests: [
 {name: a, exactly: {deviceClassName: a, count: 2}}, {name: b, firstAvailable: [{name: x, deviceClassName: a, count: 3}, {name: z, deviceClassName: b, count: 9}]}]}}}`},
			objects: []string{quotaOf("ml", "{a.deviceclass.resource.k8s.io/devices: 4}")}, want: []string{"in the fleet 4, over with 5"},
		},
		"a dump without quotas": {dump: []string{plain}, objects: []string{quotaOf("ml", "{requests.x/a: 1}")}, want: []string{"! the quotas"}},
	} {
		t.Run(name, func(t *testing.T) {
			got := lines(compared(t, c.dump, c.version, c.values, c.objects))
			for i, want := range c.want {
				if mark, text, _ := strings.Cut(want, " "); i < len(got) && (strings.Contains(got[i], want) || got[i][:1] == mark && strings.Contains(got[i], text)) {
					got[i] = want
				}
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestADefaultThatMovesWithTheChartIsMarked(t *testing.T) {
	diff := compared(t, []string{policyOfChart("v26.3.3", "{toolkit: {version: v1}}")}, "v26.7.0", "", nil)
	got := map[string]string{}
	for _, d := range diff.Differences {
		got[d.Subject()] = fmt.Sprint(d.Before, " ", d.After, " ", d.ByDefault)
	}
	for subject, want := range map[string]string{
		"chart gpu-operator": "v26.3.3 v26.7.0 false", "value driver.version": "580.126.20 595.91.07 true", "value toolkit.version": "v1 v1.20.0 false",
	} {
		if got[subject] != want {
			t.Errorf("%s: got %q, want %q", subject, got[subject], want)
		}
	}
}

func compared(t *testing.T, dumped []string, version, own string, objects []string) change.Diff {
	t.Helper()
	var dump, render manifest.Input
	if version == "" {
		version = "v26.7.0"
	}
	render.AddValues(site.OperatorChart, site.Install{Namespace: "gpu", Version: site.Given(version, "version", diag.Pos{})}, values.MustParse(own))
	for _, object := range objects {
		if err := render.Add(values.MustParse(object)); err != nil {
			t.Fatal(err)
		}
	}
	if err := dump.Add(values.MustParse("{apiVersion: v1, kind: ObjectList, items: [" + strings.Join(dumped, ", ") + "]}")); err != nil {
		t.Fatal(err)
	}
	if err := loader.Reconcile(t.Context(), &dump); err != nil {
		t.Fatal(err)
	}
	installed, _ := dump.Sites("")
	_, rendered := render.Sites("")
	return change.Compare(change.Side{Site: installed, Declared: dump.DeclaredReleases()}, rendered)
}

// lines returns the differences, and then the gaps: a whole one after "!", and any other after "?".
func lines(diff change.Diff) (all []string) {
	for _, d := range diff.Differences {
		line := d.Sentence()
		if d.OverQuota {
			line += fmt.Sprint(", over with ", *d.Used)
		}
		all = append(all, line)
	}
	for _, g := range diff.Gaps {
		all = append(all, map[bool]string{true: "! ", false: "? "}[g.Whole]+g.Message)
	}
	return all
}

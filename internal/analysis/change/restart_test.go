package change_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/allocation"
	"gpufleet.dev/gpufleet/internal/analysis/change"
	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/source/manifest"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func driverNode(name, labels string) string {
	return `{apiVersion: v1, kind: Node, metadata: {name: ` + name + `, uid: u, labels: {feature.node.kubernetes.io/pci-10de.present: "true",
		nvidia.com/gpu.deploy.driver: "true", nvidia.com/cuda.driver-version.full: 580.126.20, ` + labels + `}}, status: {allocatable: {nvidia.com/gpu: "1"}}}`
}

func installedPolicy(version, spec string) string {
	return `{apiVersion: nvidia.com/v1, kind: ClusterPolicy, metadata: {name: cluster-policy, uid: u, resourceVersion: "1",
		labels: {helm.sh/chart: gpu-operator-` + version + `}}, spec: ` + spec + `}`
}

func flow(text string) *values.Value { return values.MustParse(strings.ReplaceAll(text, "\t", " ")) }

// clusterInput returns a dump of those objects, and of the node n1.
func clusterInput(t *testing.T, objects ...*values.Value) *manifest.Input {
	t.Helper()
	list := values.NewList(diag.Pos{}, append(objects, flow(driverNode("n1", "")))...)
	in := &manifest.Input{}
	if err := in.Add(flow("{apiVersion: v1, kind: List}").With([]string{"items"}, list)); err != nil {
		t.Fatal(err)
	}
	return in
}

func dumpOf(t *testing.T, objects ...string) *manifest.Input {
	t.Helper()
	var trees []*values.Value
	for _, object := range objects {
		trees = append(trees, flow(object))
	}
	return clusterInput(t, trees...)
}

func addChart(in *manifest.Input, chart site.Chart, version, tree string) {
	in.AddValues(chart, site.Install{Version: site.Given(version, "version", diag.Pos{})}, flow(tree))
}

// installing predicts what the operator's values do to a dump.
func installing(in *manifest.Input, version, tree string) *change.Restarts {
	addChart(in, site.OperatorChart, version, tree)
	observed, proposed := in.Sites("")
	return change.Restarted(allocation.Predict(observed), allocation.Predict(proposed))
}

// between predicts what one set of the operator's values does after another, with no cluster.
func between(from, was, to, will string) *change.Restarts {
	predict := func(version, tree string) *allocation.Allocation {
		in := &manifest.Input{}
		addChart(in, site.OperatorChart, version, tree)
		_, s := in.Sites("")
		return allocation.Predict(s)
	}
	return change.Restarted(predict(from, was), predict(to, will))
}

func rolled(r *change.Restarts) string {
	var names []string
	for _, c := range r.Components {
		names = append(names, strings.TrimSuffix(c.Component+" "+c.Action, " rolls"))
	}
	return strings.Join(names, ", ")
}

func driverChange(r *change.Restarts) string {
	var parts []string
	for _, d := range r.Drivers {
		parts = append(parts, d.Effect.String())
		if d.InPlace {
			parts = append(parts, "in place")
		}
		if len(d.Undecided) > 0 {
			parts = append(parts, "undecided "+d.Undecided[0])
		}
	}
	return strings.Join(parts, ", ")
}

// The rows up to gdrcopy are what the operator v26.7.0 was seen to do.
func TestWhatAValueRestarts(t *testing.T) {
	const (
		plugins = "device plugin, MPS control daemon, GPU Feature Discovery"
		all     = "container toolkit, validator, device plugin, MPS control daemon, DCGM exporter, GPU Feature Discovery, MIG manager"
		named   = "{devicePlugin: {config: {name: c}}}"
	)
	for _, c := range []struct{ was, will, rolls, driver string }{
		{"{}", "{}", "", ""},
		{"{}", "{driver: {upgradePolicy: {maxParallelUpgrades: 2}}}", "", ""},
		{named, "{devicePlugin: {config: {name: c, create: true, data: {a: 'version: v1'}}}}", "", ""},
		{"{}", named, plugins, ""},
		{named, "{devicePlugin: {config: {name: c, default: a}}}", plugins, ""},
		{named, "{devicePlugin: {version: v0.20.1, config: {name: c}}}", plugins, ""},
		{"{}", "{devicePlugin: {env: [{name: MIG_STRATEGY, value: none}]}}", "device plugin", ""},
		{"{}", "{migManager: {config: {name: m}}}", "MIG manager", ""},
		{"{}", "{migManager: {env: [{name: WITH_REBOOT, value: 'true'}]}}", "MIG manager", ""},
		{"{}", "{mig: {strategy: mixed}}", "validator, " + plugins, ""},
		{"{}", "{toolkit: {version: v1.20.1}}", "container toolkit", ""},
		{"{}", "{cdi: {enabled: false}}", "container toolkit, device plugin, MIG manager", ""},
		{"{}", "{daemonsets: {tolerations: [{key: a}]}, node-feature-discovery: {worker: {tolerations: [{key: a}]}}}", all + ", Node Feature Discovery worker", "pod, in place"},
		{"{}", "{daemonsets: {labels: {a: b}}}", all, "pod, in place"},
		{"{}", "{daemonsets: {priorityClassName: high}}", all, "pod, in place"},
		{"{}", "{driver: {resources: {limits: {cpu: 1}}}}", "", "pod, in place"},
		{"{}", "{driver: {startupProbe: {periodSeconds: 5}}}", "", "pod, in place"},
		{"{}", "{driver: {imagePullSecrets: [s]}}", "", "pod, in place"},
		{"{}", "{driver: {manager: {env: [{name: NODE_LABEL_FOR_GPU_POD_EVICTION, value: l}]}}}", "", "digest"},
		{"{driver: {nvidiaDriverCRD: {enabled: true}}}", "{driver: {nvidiaDriverCRD: {enabled: true}, manager: {env: [{name: A, value: l}]}}}", "", "digest"},
		{"{}", "{driver: {manager: {version: v0.12.1}}}", "", "digest"},
		{"{}", "{driver: {version: 580.126.20}}", "", "loaded"},
		{"{driver: {version: 580.126.20}}", "{}", "", "loaded"},
		{"{}", "{driver: {env: [{name: A, value: ''}]}}", "", "loaded"},
		{"{}", "{driver: {kernelModuleType: open}}", "", "loaded"},
		{"{}", "{driver: {repository: r.example}}", "", "loaded"},
		{"{}", "{driver: {rdma: {enabled: true}}}", "", "loaded"},
		{"{}", "{gds: {enabled: true}}", "device plugin", "loaded"},
		{"{}", "{gdrcopy: {enabled: true}}", "device plugin", "loaded"},

		{"{}", "{driver: {version: 595.91.07, env: [], rdma: {useHostMofed: true}}, gds: {version: '1'}, daemonsets: {tolerations: null}}", "", ""},
		{"{}", "{driver: {manager: {imagePullSecrets: [s]}}, migManager: {config: {default: ''}}, devicePlugin: {config: {default: a}}}", "", ""},
		{"{driver: {env: [{name: A}, {name: B}]}}", "{driver: {env: [{name: B}, {name: A}]}}", "", "pod, in place"},
		{"{driver: {nvidiaDriverCRD: {enabled: true}}}", "{driver: {nvidiaDriverCRD: {enabled: true}}, daemonsets: {priorityClassName: high}}", all, ""},
		{"{}", "{driver: {nvidiaDriverCRD: {enabled: true}}}", "", "digest"},
		{"{}", "{driver: {nvidiaDriverCRD: {driverType: vgpu}}}", "", ""},
		{"{}", "{driver: {version: '${DRIVER}'}}", "", "same, undecided driver.version"},
		{"{}", "{driver: {enabled: false}}", "", "removed"},
		{"{driver: {enabled: false}}", "{}", "", "added"},
		{"{driver: {enabled: false}}", "{driver: {enabled: false, version: '1'}}", "", ""},
		{"{}", "{dcgmExporter: {enabled: false}, dcgm: {enabled: true}}", "DCGM added, DCGM exporter removed", ""},
	} {
		r := between("v26.7.0", c.was, "v26.7.0", c.will)
		if rolled(r) != c.rolls || driverChange(r) != c.driver {
			t.Errorf("from %s to %s:\n got %q and driver %q\nwant %q and driver %q", c.was, c.will, rolled(r), driverChange(r), c.rolls, c.driver)
		}
	}
}

func TestEachSideHasItsOwnReleasesDefaults(t *testing.T) {
	const pinned = "{driver: {version: 580.126.20}}"
	const byResource = "{driver: {nvidiaDriverCRD: {enabled: true}}}"
	for _, c := range []struct{ from, was, to, will, want string }{
		{"v26.3.3", "{}", "v26.7.0", "{}", "loaded: 580.126.20 to 595.91.07, unpinned true"},
		{"v26.3.3", pinned, "v26.7.0", pinned, "digest: 580.126.20 to 580.126.20, unpinned false"},
		{"v26.3.2", pinned, "v26.3.3", pinned, "pod: 580.126.20 to 580.126.20, unpinned false"},
		{"v26.3.3", "{}", "v26.3.3", "{daemonsets: {labels: {a: b}}}", "pod: 580.126.20 to 580.126.20, unpinned true"},
		{"v26.3.2", byResource, "v26.3.3", byResource, "same, undecided the chart's version: 580.126.20 to 580.126.20, unpinned true"},
		{"v26.7.0", "{}", "v26.7.9", "{}", "pod, undecided the chart's defaults: 595.91.07 to , unpinned true"},
	} {
		r := between(c.from, c.was, c.to, c.will)
		if len(r.Drivers) != 1 {
			t.Fatalf("%+v: got %d changes to the driver", c, len(r.Drivers))
		}
		d := r.Drivers[0]
		if got := fmt.Sprintf("%s: %s to %s, unpinned %t", driverChange(r), d.Before, d.After, d.Unpinned); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestTheSameValuesRestartNothingHoweverADumpSpellsThem(t *testing.T) {
	for _, c := range []struct{ version, spec, given string }{
		{"v26.7.0", "{}", "{}"},
		{"v26.7.0", `{hostPaths: {kubeletRootDir: /var/lib/kubelet}, validator: {version: v26.7.0, plugin: {env: []}}, cdi: {default: false},
			daemonsets: {labels: {helm.sh/chart: gpu-operator-v26.7.0, app.kubernetes.io/managed-by: gpu-operator}},
			driver: {licensingConfig: {secretName: "", nlsEnabled: true}, hostNetwork: false}}`, "{}"},
		{"v26.7.0_0a1b2c", "{driver: {version: '580', resources: {limits: {cpu: '1'}}}}", "{driver: {version: 580, resources: {limits: {cpu: 1}}}}"},
		{"v25.3.4", "{migManager: {config: {name: default-mig-parted-config}}, devicePlugin: {config: {name: c, default: ''}}}", `{devicePlugin: {config: {name: c, default: '""'}}}`},
		{"v26.7.9", "{driver: {version: 600.1.2, manager: {version: v0.13.0}}, validator: {version: v26.7.9}}", "{}"},
	} {
		version, _, _ := strings.Cut(c.version, "_")
		r := installing(dumpOf(t, installedPolicy(c.version, c.spec)), version, c.given)
		if rolled(r)+driverChange(r) != "" {
			t.Errorf("%s: got %+v and driver %q", c.spec, r.Components, driverChange(r))
		}
	}
}

func TestWhatASnapshotRemovedIsUndecided(t *testing.T) {
	const given = "{driver: {env: [{name: HTTP_PROXY, value: 'http://proxy.example'}]}}"
	recorded := manifest.RecordObject(flow(installedPolicy("v26.7.0", given)))
	for will, want := range map[string]string{given: "same, undecided driver.env", "{driver: {env: [{name: NO_PROXY, value: a}]}}": "loaded"} {
		if got := driverChange(installing(clusterInput(t, recorded), "v26.7.0", will)); got != want {
			t.Errorf("%s: got %q, want %q", will, got, want)
		}
	}
}

func TestDaemonSetsShowTheDriverWithoutAClusterPolicy(t *testing.T) {
	const driver = `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: nvidia-driver-daemonset, namespace: g, uid: u, labels: {app.kubernetes.io/managed-by: gpu-operator}},
		spec: {template: {metadata: {labels: {helm.sh/chart: gpu-operator-v26.7.0}}, spec: {tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}],
		containers: [{name: nvidia-driver-ctr, image: "nvcr.io/nvidia/driver:580.126.20-ubuntu24.04"}]}}}}`
	for will, want := range map[string]string{
		"{driver: {version: 580.126.20}}": "",
		"{}":                              "loaded",
		"{driver: {version: 580.126.20, kernelModuleType: open}}": "same, undecided driver.kernelModuleType",
	} {
		if got := driverChange(installing(dumpOf(t, driver), "v26.7.0", will)); got != want {
			t.Errorf("%s: got %q, want %q", will, got, want)
		}
	}
}

func TestOnlyTheNodesOfTheChangedNVIDIADriverRestart(t *testing.T) {
	resource := func(name, spec string) string {
		return `{apiVersion: nvidia.com/v1alpha1, kind: NVIDIADriver, metadata: {name: ` + name + `, uid: u, resourceVersion: "1"}, spec: ` + spec + `}`
	}
	in := dumpOf(t, installedPolicy("v26.7.0", "{driver: {useNvidiaDriverCRD: true}}"), driverNode("n2", "old: 'true'"),
		resource("default", "{default: true, version: 580.126.20}"), resource("old", "{version: 570.1.1, nodeSelector: {old: 'true'}}"))
	r := installing(in, "v26.7.0", "{driver: {nvidiaDriverCRD: {enabled: true}}}")
	if d := r.Driver("n1"); d == nil || d.Effect != change.DriverLoaded || !d.Automatic || r.Driver("n2") != nil {
		t.Errorf("got %+v for n1 and %+v for n2", d, r.Driver("n2"))
	}
}

func TestWhichPodsTheOperatorEvicts(t *testing.T) {
	pod := func(name, node, phase, spec string) string {
		return `{apiVersion: v1, kind: Pod, metadata: {name: ` + name + `, namespace: w, uid: u}, status: {phase: ` + phase + `}, spec: {nodeName: ` + node + `, ` + spec + `}}`
	}
	asks := func(resource string) string {
		return "containers: [{name: c, resources: {limits: {" + resource + ": 1}}}]"
	}
	claim := func(name, driver string) string {
		return `{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: ` + name + `, namespace: w, uid: u},
			status: {allocation: {devices: {results: [{request: r, driver: ` + driver + `, pool: p, device: d}]}}}}`
	}
	objects := []string{
		driverNode("n2", "nvidia.com/gpu-driver-upgrade.skip: 'true'"), pod("held", "n2", "Running", asks("nvidia.com/gpu")),
		pod("shared", "n1", "Running", asks("nvidia.com/gpu.shared")), pod("mig", "n1", "Pending", asks("nvidia.com/mig-1g.10gb")),
		pod("done", "n1", "Succeeded", asks("nvidia.com/gpu")), pod("cpu", "n1", "Running", asks("cpu")), pod("class", "n1", "Running", asks("nvidia.com/h200")),
		claim("gpu", "gpu.nvidia.com"), pod("claim", "n1", "Running", "resourceClaims: [{name: a, resourceClaimName: gpu}]"),
		claim("nic", "nic.example"), pod("nic", "n1", "Running", "resourceClaims: [{name: a, resourceClaimName: nic}]"),
	}
	for _, c := range []struct{ version, will, want string }{
		{"v26.7.0", "{driver: {version: 1.2.3}}", "[w/claim w/mig w/shared] [w/class]"},
		{"v26.3.3", "{daemonsets: {labels: {a: b}}}", "[w/mig w/shared] [w/claim w/class]"},
		{"v26.7.0", "{daemonsets: {labels: {a: b}}}", "[] []"},
		{"v26.7.0", "{driver: {version: 1.2.3, upgradePolicy: {autoUpgrade: false}}}", "[] []"},
		{"v26.7.0", "{driver: {version: 1.2.3, upgradePolicy: null}}", "[] []"},
		{"v26.7.0", "{driver: {version: 1.2.3}, sandboxWorkloads: {enabled: true}}", "[] []"},
		{"v26.7.0", "{driver: {enabled: false}}", "[] [w/claim w/class w/held w/mig w/shared]"},
	} {
		r := installing(dumpOf(t, append(objects, installedPolicy(c.version, "{}"))...), c.version, c.will)
		var evicts, passedOver []string
		for _, n := range r.Driver("n1").Nodes {
			evicts = append(evicts, n.Evicts...)
			passedOver = append(passedOver, n.PassedOver...)
		}
		slices.Sort(passedOver)
		if got := fmt.Sprint(evicts, passedOver); got != c.want {
			t.Errorf("%s %s: got %s, want %s", c.version, c.will, got, c.want)
		}
	}
}

func TestHazardsOfAnUpgrade(t *testing.T) {
	for _, c := range []struct {
		chart                site.Chart
		from, to, will, want string
	}{
		{site.OperatorChart, "v26.3.1", "v26.7.0", "{}", ""},
		{site.OperatorChart, "v26.7.0", "v26.7.0", "{operator: {upgradeCRD: false}}", ""},
		{site.OperatorChart, "v25.3.4", "v25.10.0", "{}", "cdi: "},
		{site.OperatorChart, "v25.3.0", "v26.7.0", "{}", "skipped-series: upgrade to v25.10.1, then to v26.3.3 first; cdi: "},
		{site.OperatorChart, "v26.7.9", "v26.7.0", "{}", "downgrade: set the version to v26.7.9, unless this is a rollback"},
		{site.OperatorChart, "v24.3.0", "v24.6.2", "{}", "crds: set operator.upgradeCRD: true, or apply the new chart's CRDs first"},
		{site.OperatorChart, "v24.3.0", "v24.6.2", "{operator: {upgradeCRD: true}}", ""},
		{site.DRAChart, "25.12.0", "0.4.1", "{}", "renamed: set nameOverride: nvidia-dra-driver-gpu in its values; crds: apply the new chart's CRDs first"},
		{site.DRAChart, "25.12.0", "0.4.1", "{nameOverride: nvidia-dra-driver-gpu}", "renamed: ; crds: apply the new chart's CRDs first"},
		{site.DRAChart, "0.4.0", "25.12.0", "{}", "downgrade: keep 0.4.0"},
		{site.DRAChart, "0.4.0", "0.4.1", "{resources: {computeDomains: {enabled: false}}}", ""},
	} {
		siteOf := func(version, tree string) *site.Site {
			in := &manifest.Input{}
			addChart(in, c.chart, version, tree)
			_, s := in.Sites("")
			return s
		}
		var got []string
		for _, h := range change.Hazards(siteOf(c.from, "{}"), siteOf(c.to, c.will)) {
			got = append(got, string(h.Kind)+": "+h.Fix)
		}
		if strings.Join(got, "; ") != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

//go:build charts

package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed"
)

// eachSeries has a release of each series of the operator, with a DRA driver of its time, in the order of upgrades.
var eachSeries = []struct {
	operator, dra  string
	lacksHostPaths bool
}{
	{operator: "v23.9.2", lacksHostPaths: true},
	{operator: "v24.3.0", lacksHostPaths: true},
	{operator: "v24.6.2"},
	{operator: "v24.9.2"},
	{operator: "v25.3.2", dra: "25.3.2"},
	{operator: "v25.3.4", dra: "25.8.1"},
	{operator: "v25.10.1", dra: "25.12.0"},
	{operator: "v26.3.3", dra: "0.4.1"},
	{operator: "v26.7.0", dra: "0.4.1"},
}

// The operator's hook is off, so that only install.sh can bring the CRDs.
const partitionedFleet = `
gpu:
  components:
    gpu-operator: {version: OPERATOR, values: {operator: {upgradeCRD: false}}}
    nvidia-dra-driver-gpu: {version: DRA} # with DRA
  pools:
    shared: {nodes: [a], model: l4, gpus: 1, sharing: {strategy: time-slicing, replicas: 4}, taints: [{key: example.org/team, effect: NoSchedule}]}
    partitioned: {nodes: [b], model: a100-80gb, gpus: 2, mig: [{devices: [0], slices: {3g.40gb: 2}}]}
    claims: {nodes: [c], model: l40, gpus: 2, advertiser: dra, taints: [{key: nvidia.com/gpu, effect: NoSchedule}]} # with DRA
`

const gkeFleet = `
gpu:
  profile: gke=bundle-installer
  components:
    gpu-operator: {version: OPERATOR}
    nvidia-dra-driver-gpu: {version: DRA, values: {resources: {computeDomains: {enabled: true}}}} # with DRA
  pools:
    shared: {nodes: [a], model: l4, gpus: 1, sharing: {strategy: mps, replicas: 2}}
`

func needCharts(t *testing.T) {
	t.Helper()
	if os.Getenv(testbed.ChartsVariable) == "" {
		t.Skip("run make test-charts, with NVIDIA's charts in " + testbed.ChartsVariable)
	}
}

func (a *admin) declareFor(folder, fleet, operator, dra string) {
	if dra == "" {
		fleet = regexp.MustCompile(`(?m)^.*# with DRA\n`).ReplaceAllString(fleet, "")
	}
	a.Write(folder+"/fleet/prod.yaml", "valueFiles: []\n")
	a.Write(folder+"/"+prodValues, strings.NewReplacer("OPERATOR", operator, "version: DRA", "version: "+dra).Replace(fleet))
}

// tryChart has the API server try a chart's output for a rendered folder, as Argo CD would apply it, and returns the objects as they would be stored.
func (a *admin) tryChart(folder, component, version string) string {
	a.t.Helper()
	archive := component
	if strings.HasPrefix(version, "0.") {
		archive = "dra-driver-nvidia-gpu"
	}
	a.Run(fmt.Sprintf("helm template %[1]s %[2]s --repo https://example.org --version %[3]s --namespace %[1]s --values %[4]s/prod/%[1]s.values.yaml"+
		" --no-hooks --kube-version 1.34.0 --api-versions resource.k8s.io/v1 > objects.yaml", component, archive, version, folder))
	a.Run("kubectl apply --server-side --force-conflicts --field-manager helm --validate=strict --dry-run=server --namespace " + component +
		" --filename objects.yaml --output yaml > stored.yaml")
	stored, err := os.ReadFile(a.Dir + "/stored.yaml")
	check(a.t, err)
	return string(stored)
}

// One cluster is upgraded through every series by install.sh. It has no nodes, so nothing waits for a pod.
func TestChartsOfEachSeries(t *testing.T) {
	needCharts(t)
	t.Parallel()
	a := newAdmin(t, testbed.Start(t))
	for _, c := range eachSeries {
		t.Log("the operator", c.operator, c.dra)
		a.declareFor("own", partitionedFleet, c.operator, c.dra)
		a.Run("gpufleet render own --out rendered && " + install)
		a.Run("gpufleet check rendered/prod")
		a.tryChart("rendered", "gpu-operator", c.operator)
		a.expectPolicy("migManager.config.default", "")
		a.expectPolicy("devicePlugin.config.default", "")
		a.expectPolicy("mig.strategy", "mixed")
		a.expectPolicy("daemonsets.tolerations[*].key", "nvidia.com/gpu example.org/team")
		a.expectConfigsOfPools()
		if c.dra != "" {
			a.tryChart("rendered", "nvidia-dra-driver-gpu", c.dra)
			a.expect("kubectl get daemonsets --namespace nvidia-dra-driver-gpu --output 'jsonpath={.items[*].metadata.name} {..tolerations[*].key}'",
				"nvidia-dra-driver-gpu-kubelet-plugin nvidia.com/gpu")
			a.expectPolicy(`driver.manager.env[?(@.name=="NODE_LABEL_FOR_GPU_POD_EVICTION")].value`, "gpufleet.dev/dra")
		}
		if c.dra == "0.4.1" {
			a.expect(requiredOfDomains, `["channel"]`)
		}

		a.declareFor("gke", gkeFleet, c.operator, c.dra)
		if c.lacksHostPaths {
			a.refused("gpufleet render gke --out on-gke", "hostPaths.driverInstallDir", "v24.6.0")
			continue
		}
		a.Run("gpufleet render gke --out on-gke && kubectl create namespace nvidia-dra-driver-gpu --dry-run=client --output yaml | kubectl apply --filename -")
		a.Run("kubectl apply --server-side --validate=strict --dry-run=server --filename on-gke/prod/manifests.yaml")
		if stored := a.tryChart("on-gke", "gpu-operator", c.operator); !strings.Contains(stored, "driverInstallDir: /home/kubernetes/bin/nvidia") {
			t.Errorf("%s: the ClusterPolicy lacks GKE's driver folder", c.operator)
		}
		if c.dra != "" && regexp.MustCompile(`nodeSelectorTerms:\s+- matchExpressions:\s+- key: node-role`).MatchString(a.tryChart("on-gke", "nvidia-dra-driver-gpu", c.dra)) {
			t.Errorf("%s: the ComputeDomain controller needs a node of the control plane", c.dra)
		}
	}
}

// expectConfigsOfPools checks that the ConfigMaps which the ClusterPolicy names have the configs that the pools' labels select.
func (a *admin) expectConfigsOfPools() {
	a.t.Helper()
	pools := a.Run("cat rendered/prod/pools.yaml")
	for label, component := range map[string]string{"nvidia.com/device-plugin.config": "devicePlugin", "nvidia.com/mig.config": "migManager"} {
		data := a.Run("kubectl get configmap --namespace gpu-operator --output 'jsonpath={.data}'" +
			" $(kubectl get clusterpolicy cluster-policy --output 'jsonpath={.spec." + component + ".config.name}')")
		selected := regexp.MustCompile(label+`: "?([\w.-]+)`).FindAllStringSubmatch(pools, -1)
		if len(selected) == 0 {
			a.t.Errorf("no pool has the label %s", label)
		}
		for _, key := range selected {
			if !strings.Contains(data, key[1]) {
				a.t.Errorf("the ConfigMap of %s lacks %s", component, key[1])
			}
		}
	}
}

func TestChartsOfOldSeriesAreAdopted(t *testing.T) {
	needCharts(t)
	t.Parallel()
	plane := testbed.Start(t)
	for _, version := range []string{"v23.9.2", "v24.9.2", "v25.3.2"} {
		t.Run(version, func(t *testing.T) {
			a := newProd(t, plane)
			chart := "gpu-operator --repo https://helm.ngc.nvidia.com/nvidia --version " + version
			a.run("helm pull "+chart+" --untar --untardir pulled && kubectl apply --server-side --force-conflicts --filename pulled/gpu-operator/crds && rm -r pulled",
				"helm install gpu-operator "+chart+" --namespace gpu-operator --create-namespace --skip-crds", importLive, renderLive)
			a.expectSameRelease(func() { a.run(install) })
			a.expectPolicy("migManager.config.default", "")
		})
	}
}

func TestChartsKeepAPatchedNVIDIADriver(t *testing.T) {
	needCharts(t)
	t.Parallel()
	a := newAdmin(t, testbed.Start(t))
	const fleet = `
gpu:
  components:
    gpu-operator: {version: OPERATOR, values: {operator: {upgradeCRD: false}, driver: {version: 580.126.20, nvidiaDriverCRD: {enabled: true}}}}
  pools:
    whole: {nodes: [a], model: l4, gpus: 1}
`
	const version = "kubectl get nvidiadriver default --output 'jsonpath={.spec.version}'"
	a.declareFor("own", fleet, "v26.7.0", "")
	a.Run("gpufleet render own --out rendered && " + install)
	a.Run(`kubectl patch nvidiadriver default --type merge --patch '{"spec": {"version": "580.173.02"}}'`)
	a.refused(install, "nvidiadriver.nvidia.com/default were changed by hand", "  version")
	a.expect(version, "580.173.02")

	a.Run("gpufleet render own --out rendered --set gpu.components.gpu-operator.values.driver.version=580.173.02 && " + install)
	a.expect(version, "580.173.02")
}

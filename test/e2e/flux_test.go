//go:build flux

package e2e

import (
	"regexp"
	"strings"
	"testing"
)

const fluxFleet = `
gpu:
  profile: self-managed=host-driver
  components:
    gpu-operator: {version: v26.3.3, repository: 'PUBLIC'}
    nvidia-dra-driver-gpu: {version: 0.4.1, repository: 'PUBLIC'}
  pools:
    shared: {nodes: [a], model: l40, gpus: 2, sharing: {strategy: mps, replicas: 2}}
    claims: {nodes: [b], model: l40, gpus: 2, advertiser: dra}
  flux:
    repositories:
      'PRIVATE': {secretRef: {name: login}, certSecretRef: {name: ca}}
`

const (
	applyAll     = "gpufleet apply . --yes --allow-stranded --max-unavailable 100%"
	verifyCharts = "gpufleet chart verify . --live --strict --pins derived/chart-pins.yaml"
	// The upstream operator v26.7.0 may, and the derived one may not.
	mayDeletePolicies = "kubectl auth can-i delete validatingadmissionpolicies --all-namespaces --as system:serviceaccount:gpu-operator:gpu-operator"
	patchStrategy     = `kubectl patch clusterpolicy cluster-policy --type merge --patch '{"spec": {"mig": {"strategy": "single"}}}'`
	deleteConfigs     = "kubectl delete configmap gpufleet-plugin-config --namespace gpu-operator"
)

func (f *fluxAdmin) declareFleet(layers string) {
	f.Write("fleet/prod.yaml", "valueFiles: ["+layers+"]\n")
	f.Write("values.yaml", strings.NewReplacer("PUBLIC", f.public, "PRIVATE", f.private).Replace(fluxFleet))
}

func (f *fluxAdmin) expectDevices() {
	f.t.Helper()
	f.Settle()
	if shared, claimable := f.Allocatable("a")["nvidia.com/gpu.shared"], f.Advertised("b")["whole"]; shared != 4 || claimable != 2 {
		f.t.Errorf("the nodes have %d replicas and %d DRA devices, want 4 and 2", shared, claimable)
	}
}

// Each step begins where the one before ends.
func TestFlux(t *testing.T) {
	t.Parallel()
	f := newFluxAdmin(t)

	t.Log("install")
	f.declareFleet("")
	f.sync()
	f.expect("kubectl get deviceclass gpu.nvidia.com --output 'jsonpath={.spec.extendedResourceName}'", "")
	f.run(applyAll)
	f.expectDevices()
	f.expectNoDrift()

	t.Log("upgrade")
	f.Write(prodValues, "gpu: {components: {gpu-operator: {version: v26.7.0}}}")
	f.sync()
	f.expectChart("gpu-operator", "v26.7.0 ")
	f.expectDevices()
	f.expectMatch()
	f.expectNoDrift()

	f.reportsAndCorrectsDrift()
	f.waitsForAPerson()
	f.runsTheDerivedCharts()

	t.Log("removal")
	f.Run("kubectl delete helmrelease nvidia-dra-driver-gpu --namespace nvidia-dra-driver-gpu --timeout 2m")
	f.Run("kubectl delete helmrelease gpu-operator --namespace gpu-operator --timeout 2m")
	f.expect("helm list --all-namespaces --short", "")
	f.expect("kubectl get clusterpolicies,clusterroles,deviceclasses --selector app.kubernetes.io/managed-by=Helm --output name", "")
}

func (f *fluxAdmin) reportsAndCorrectsDrift() {
	f.t.Log("drift is reported, and left as it is")
	f.run(deleteConfigs, patchStrategy)
	drift := f.reconcile("gpu-operator", false).drift()
	if !strings.Contains(drift, "gpufleet-plugin-config") || !strings.Contains(drift, "cluster-policy") {
		f.t.Errorf("Flux reports %q", drift)
	}
	f.expectPolicy("mig.strategy", "single")
	said := f.expectStatus("gpufleet check . --live", 1, "configmap-missing", "mig.strategy")

	f.t.Log("drift is corrected, by the command that check gives")
	f.Run(regexp.MustCompile(`kubectl patch helmrelease .*`).FindString(said))
	f.awaitReleases()
	f.Run("kubectl get configmap gpufleet-plugin-config --namespace gpu-operator")
	f.expectPolicy("mig.strategy", "mixed")
	f.expectDevices()
	f.sync()
	f.expectNoDrift()
	f.expectMatch()
}

func (f *fluxAdmin) waitsForAPerson() {
	f.t.Log("manualSync")
	f.Write(prodValues, "gpu: {rules: {manualSync: true}, components: {gpu-operator: {version: v26.7.0, values: {dcgmExporter: {enabled: false}}}}}")
	f.expectStatus("gpufleet check . --live", 1, "Flux syncs gpu-operator by itself")
	f.run(renderFlux, applyFolder)
	f.expectStatus("gpufleet check . --live", 0, "dcgmExporter.enabled")
	f.expectPolicy("dcgmExporter.enabled", "true")

	// As flux resume and flux suspend do, in the order that render gives.
	for _, suspend := range []string{"false", "true"} {
		for _, name := range fluxReleases {
			f.Run("kubectl patch helmrelease " + name + " --namespace " + name + ` --type merge --patch '{"spec": {"suspend": ` + suspend + `}}'`)
			if suspend == "false" {
				f.await(name, "Ready", func(r helmRelease) bool { return r.is("Ready") })
			}
		}
	}
	f.expectPolicy("dcgmExporter.enabled", "false")
	f.Settle()
	f.expectMatch()

	f.Write(prodValues, "gpu: {components: {gpu-operator: {version: v26.7.0}}}")
	f.Run(renderFlux)
	// The field is kubectl's by now, so applying the folder would leave it.
	for _, name := range fluxReleases {
		f.Run("kubectl patch helmrelease " + name + " --namespace " + name + ` --type merge --patch '{"spec": {"suspend": null}}'`)
	}
	f.sync()
}

func (f *fluxAdmin) runsTheDerivedCharts() {
	f.t.Log("the derived charts, with no other change")
	f.derive("gpu-operator-v26.7.0.tgz", "operator.yaml")
	f.derive("dra-driver-nvidia-gpu-0.4.1.tgz", "dra.yaml")
	f.declareFleet("operator.yaml, dra.yaml")
	f.expectStatus(mayDeletePolicies, 0, "yes")
	f.expectStatus(verifyCharts, 1, "ClusterRole gpu-operator")

	f.sync()
	f.expectChart("gpu-operator", "v26.7.0-derived-")
	f.expectChart("nvidia-dra-driver-gpu", "0.4.1-derived-")
	f.expectStatus(mayDeletePolicies, 1, "no")
	f.expectStatus(verifyCharts, 0, "Verified")
	f.expectDevices()
	f.expectMatch()
	f.expectNoDrift()
}

func TestFluxUnderTheFence(t *testing.T) {
	t.Parallel()
	f := newFluxAdmin(t)
	// The general login is enough, since no other server of the fleet's is named.
	f.Write("values.yaml", `
gpu:
  profile: self-managed=host-driver
  pools:
    shared: {nodes: [a], model: l40, gpus: 2, sharing: {strategy: mps, replicas: 2}}
    claims: {nodes: [b], model: l40, gpus: 2, advertiser: dra}
  flux: {serviceAccountName: deployer, secretRef: {name: login}, certSecretRef: {name: ca}}
  fence: {}
`)
	f.Write("fleet/prod.yaml", "valueFiles: [operator.yaml, dra.yaml]\n")
	f.derive("dra-driver-nvidia-gpu-0.4.1.tgz", "dra.yaml")
	f.Run("mkdir rendered")
	const account = "system:serviceaccount:gpu-operator:deployer"

	for _, version := range []string{"v26.3.3", "v26.7.0"} {
		t.Log("the operator", version)
		// Both charts are derived, so Flux asks no other repository than the private one.
		f.derive("gpu-operator-"+version+".tgz", "operator.yaml")
		f.Run("gpufleet chart fence . --live --target flux --rendered rendered --pins derived/chart-pins.yaml --out fence")
		f.Run("kubectl apply --server-side --filename fence/1-policies.yaml")
		f.Eventually(func() error {
			return f.denied("kubectl create clusterrole probe --verb get --resource pods --dry-run=server --as-group system:masters --as " + account)
		})
		f.Run("kubectl apply --server-side --filename fence/2-grants.yaml")
		f.sync()
		f.expectChart("gpu-operator", version+"-derived-")
		f.run(applyAll)
		f.expectDevices()
		f.expectNoDrift()
		f.expectStatus(verifyCharts+" --fence fence", 0, "Verified")
	}

	t.Log("Flux acts as the fenced account, so values cannot give the release more rights")
	const role = `{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "unreviewed"}}`
	f.Run(`kubectl patch helmrelease gpu-operator --namespace gpu-operator --type merge --patch '{"spec": {"values": {"extraObjects": [` + role + `]}}}'`)
	f.await("gpu-operator", "refused", func(r helmRelease) bool { return strings.Contains(r.failure(), "unreviewed") })
	f.expectStatus("kubectl get clusterrole unreviewed", 1, "NotFound")
}

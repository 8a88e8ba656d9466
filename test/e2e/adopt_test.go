package e2e

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"gpufleet.dev/gpufleet/internal/testbed"
)

const password = "c0rrect,horse=9"

// tunedByHand is operator values with settings that a ClusterPolicy does not show, and two credentials.
const tunedByHand = `
operator:
  nodeSelector: {kubernetes.io/hostname: a}
  resources: {limits: {memory: 2Gi}}
driver:
  env: [{name: HTTPS_PROXY, value: "http://build:` + password + `@proxy.example.org:3128"}]
dcgmExporter:
  config: {create: true, name: metrics, data: "DCGM_FI_DEV_GPU_UTIL, gauge, Use of the GPU.\n"}
extraObjects:
  - {apiVersion: v1, kind: Secret, metadata: {name: licence}, stringData: {token: "` + password + `"}}
`

const (
	importLive       = "gpufleet import --live --cluster prod --out ."
	importWithValues = "helm get values gpu-operator --namespace gpu-operator --output yaml | gpufleet import - --live --cluster prod --out ."
	renderLive       = "gpufleet render . --live --out rendered"
	install          = "sh rendered/prod/install.sh"
	prodValues       = "values/clusters/prod.yaml"
	removed          = `"<removed by gpufleet>"`
)

// newProd returns two nodes of L40s, with no operator yet.
func newProd(t *testing.T, plane *testbed.Plane) *admin {
	a := newAdmin(t, plane)
	a.AddNode(testbed.Node{Name: "a", Model: "l40", GPUs: 2})
	a.AddNode(testbed.Node{Name: "b", Model: "l40", GPUs: 2})
	return a
}

// expectSameRelease calls upgrade, and checks that no object of the operator's release changed.
func (a *admin) expectSameRelease(upgrade func()) {
	a.t.Helper()
	const release = "helm get manifest gpu-operator --namespace gpu-operator | kubectl get --namespace gpu-operator --filename - --output json"
	objects := func() map[string]*unstructured.Unstructured {
		all := a.objects(release)
		// A render turns this default off, because it would make the operator destroy the MIG
		// devices of an unlabelled node.
		policy := all["ClusterPolicy /cluster-policy"]
		unstructured.RemoveNestedField(policy.Object, "spec", "migManager", "config", "default")
		policy.SetGeneration(0)
		return all
	}
	before := objects()
	upgrade()
	if diff := cmp.Diff(before, objects()); diff != "" {
		a.t.Errorf("the release changed:\n%s", diff)
	}
	if history := a.Run("helm history gpu-operator --namespace gpu-operator"); !strings.Contains(history, "Installed by gpufleet") {
		a.t.Error("the release was not upgraded")
	}
}

func TestAdoption(t *testing.T) {
	t.Parallel()
	plane := testbed.Start(t)

	t.Run("changes no object of the release, and writes no credential", func(t *testing.T) {
		a := newProd(t, plane)
		a.installOperator(tunedByHand)
		printed := a.Run(importWithValues)
		printed += a.refused(renderLive, "value-missing", "HTTPS_PROXY", "token")

		a.replace("value: "+removed, "value: secret://supplied/proxy")
		a.replace("token: "+removed, "token: secret://supplied/token")
		a.run(renderLive)
		a.refused(install, "Secret gpu-operator/supplied")
		a.run("kubectl create secret generic supplied --namespace gpu-operator --from-literal=proxy=http://build:" + password + "@proxy.example.org:3128")
		printed += a.refused(install, "the key token")
		a.run(`kubectl patch secret supplied --namespace gpu-operator --patch '{"stringData": {"token": "` + password + `"}}'`)

		a.expectSameRelease(func() { printed += a.Run(install) })
		a.run("gpufleet apply . --yes", "gpufleet check . --live", "gpufleet plan . --exit-code")
		if written := a.Run("find . -type f -exec cat {} +"); strings.Contains(printed+written, "horse") {
			t.Error("the password was printed or written")
		}
	})

	t.Run("stops where the release has values that the cluster does not show", func(t *testing.T) {
		a := newProd(t, plane)
		a.installOperator(strings.ReplaceAll(tunedByHand, "build:"+password+"@", ""))
		a.run(importLive, renderLive)
		output := a.refused(install, "operator.nodeSelector", "operator.resources.limits.memory", "extraObjects[Secret licence]", "helm get values")
		for _, taken := range []string{"dcgmExporter", "HTTPS_PROXY", "horse"} {
			if strings.Contains(output, taken) {
				t.Errorf("install.sh printed %s", taken)
			}
		}
		a.run(install + " --force")
		if metrics := a.Run("kubectl get configmap metrics --namespace gpu-operator --output yaml"); !strings.Contains(metrics, "DCGM_FI_DEV_GPU_UTIL") {
			t.Error("the exporter's ConfigMap was lost")
		}
	})

	t.Run("stops for a second import too, and after a failed upgrade", func(t *testing.T) {
		a := newProd(t, plane)
		a.installOperator("extraObjects: [{apiVersion: v1, kind: ServiceAccount, metadata: {name: extra}}]")
		a.run(importWithValues, renderLive, install, "rm -r ./*", importLive, renderLive)
		a.refused(install, "extraObjects[ServiceAccount extra]")

		_, status := a.Try("helm upgrade gpu-operator gpu-operator --repo https://helm.ngc.nvidia.com/nvidia --namespace gpu-operator --set operator.resources.limits.memory=much")
		if history := a.Run("helm history gpu-operator --namespace gpu-operator"); status == 0 || !strings.Contains(history, "failed") {
			t.Fatal("the upgrade left no failed revision")
		}
		a.refused(install, "extraObjects[ServiceAccount extra]")
	})

	for name, imports := range map[string]string{"the cluster alone": importLive, "the cluster and no values": importWithValues} {
		t.Run("takes a release without values from "+name, func(t *testing.T) {
			a := newProd(t, plane)
			a.installOperator("")
			a.run(imports, renderLive)
			a.expectSameRelease(func() { a.run(install) })
		})
	}

	t.Run("installs no second operator", func(t *testing.T) {
		a := newProd(t, plane)
		a.run("kubectl create namespace gpu-operator || true",
			"helm template gpu-operator gpu-operator --repo https://helm.ngc.nvidia.com/nvidia --version v26.7.0 --namespace gpu-operator --no-hooks |"+
				" kubectl apply --namespace gpu-operator --filename -",
			importLive, renderLive)
		a.refused(install+" --force", "Helm does not own")
	})

	t.Run("installs no second release", func(t *testing.T) {
		a := newProd(t, plane)
		a.installOperator("")
		a.run(importLive)
		a.run("gpufleet render . --out rendered --set gpu.components.gpu-operator.release=other")
		a.refused(install+" --force", "release: gpu-operator")
	})
}

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed"
)

func TestADeletedConfigMapIsNamedAndRepaired(t *testing.T) {
	t.Parallel()
	a := newAdmin(t, testbed.Start(t))
	a.AddNode(testbed.Node{Name: "a", Model: "l40", GPUs: 2})
	a.AddNode(testbed.Node{Name: "b", Model: "gh200-144gb", GPUs: 2})
	const pools = `pools:
  shared: {nodes: [a], model: l40, gpus: 2, sharing: {strategy: mps, replicas: %d}}
  partitioned: {nodes: [b], model: gh200-144gb, gpus: 2, advertiser: dra, mig: [{slices: {%s}}]}`
	a.reach(fmt.Sprintf(pools, 2, "1g.18gb: 7"))
	before := fmt.Sprint(a.Sim.Truth("a").Resources, a.Sim.Truth("b").Geometry)

	for _, name := range []string{"gpufleet-plugin-config", "gpufleet-mig-config"} {
		a.run("kubectl delete configmap --namespace gpu-operator " + name)
		if said := a.expectStatus("gpufleet check . --live", 1, "error configmap-missing", name, "run install.sh"); strings.Contains(said, "no-safe-widening") {
			t.Errorf("without %s, check asks for an intermediate fleet", name)
		}
		a.expectStatus("gpufleet check rendered/prod --live", 0, name)
		a.expectStatus("rm -r rendered && "+renderLive, 0, name)
		a.run(install)
		a.expectMatch()
	}

	// The nodes still use configs that only the earlier render has, so not even --narrow may drop them.
	a.declare(fmt.Sprintf(pools, 4, "3g.72gb: 2"))
	a.run("kubectl delete configmap --namespace gpu-operator gpufleet-plugin-config gpufleet-mig-config")
	a.expectStatus("gpufleet render . --live --out afresh", 0, "config mps-2x-", "neither in the fleet nor in an earlier render")
	a.expectStatus(renderLive+" --narrow", 0, "plugin config mps-2x-", "MIG config 7x1g.18gb-")
	a.run(install, "gpufleet check . --live")
	if after := fmt.Sprint(a.Sim.Truth("a").Resources, a.Sim.Truth("b").Geometry); after != before {
		t.Errorf("the nodes went from %s to %s", before, after)
	}
}

// The CRDs take any spec. No controller runs.
const gitOpsCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]s.%[3]s}
spec:
  group: %[3]s
  scope: Namespaced
  names: {kind: %[1]s, plural: %[2]s}
  versions: [{name: %[4]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

func TestManualSyncOnALiveCluster(t *testing.T) {
	t.Parallel()
	a := newProd(t, testbed.Start(t))
	a.reach(wholeL40s + "\nrules: {manualSync: true}")
	a.Apply(fmt.Appendf(nil, gitOpsCRD, "HelmRelease", "helmreleases", "helm.toolkit.fluxcd.io", "v2"))
	a.Apply(fmt.Appendf(nil, gitOpsCRD, "HelmRepository", "helmrepositories", "source.toolkit.fluxcd.io", "v1"))
	a.Apply(fmt.Appendf(nil, gitOpsCRD, "Application", "applications", "argoproj.io", "v1alpha1"))
	a.Run("kubectl wait --for condition=Established --timeout 2m crds --all")
	expectSilence := func() {
		t.Helper()
		if said := a.Run("gpufleet check . --live"); strings.Contains(said, "automated-sync") {
			t.Error("check says that something syncs by itself")
		}
	}
	expectSilence()

	application := func(destination string) []byte {
		return []byte(`{"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": {"name": "gpus", "namespace": "argocd"}, "spec": {` +
			`"destination": {"name": "` + destination + `"}, "source": {"chart": "gpu-operator", "targetRevision": "v26.7.0"}, "syncPolicy": {"automated": {}}}}`)
	}
	a.Apply(application("in-cluster"))
	a.expectStatus("gpufleet check . --live", 1, "Argo CD syncs gpu-operator by itself")
	a.Apply(application("another-cluster"))
	expectSilence()

	a.Run("kubectl label clusterpolicy cluster-policy helm.toolkit.fluxcd.io/name=gpu-operator")
	a.expectStatus("gpufleet check . --live", 0, "does not show whether it waits for a person")
	const sync = "gpufleet render . --live --target flux --out flux%s && kubectl apply --server-side --kustomize flux/prod"
	a.Run(fmt.Sprintf(sync, " --set gpu.rules.manualSync=false"))
	a.expectStatus("gpufleet check . --live", 1, "Flux syncs gpu-operator by itself")
	a.Run(fmt.Sprintf(sync, ""))
	expectSilence()
}

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const (
	deployer      = "gitops/deployer"
	needsNewFence = "fence-outdated"
	onlyNamed     = "that the reviewed manifests name"
	byRBAC        = `" cannot `
)

// routineChange adds a DRA class, a plugin config and a MIG config, and moves the quota to a new namespace.
func (f *fenced) routineChange() {
	f.replace("  quotas:\n    ml: {l40: 1}\n", `    more: {nodes: [c], model: t4, gpus: 1, advertiser: dra}
    shared: {nodes: [d], model: a10, gpus: 1, sharing: {strategy: time-slicing, replicas: 2}}
    partitioned: {nodes: [e], model: a100-80gb, gpus: 2, mig: [{devices: [0], slices: {3g.40gb: 2}}]}
  quotas:
    research: {t4: 1}
`)
}

// keepsFence makes a routine change, for which nothing may ask for a new fence, and which must give the same one.
func (f *fenced) keepsFence() {
	f.t.Helper()
	before := f.writeFence()
	f.routineChange()
	planned, _ := f.Try("gpufleet plan . --ignore pool-node-missing")
	if output := f.render() + planned; strings.Contains(output, needsNewFence) || !strings.Contains(planned, "t4") {
		f.t.Errorf("a new class and quota: %s", output)
	}
	if f.writeFence() != before {
		f.t.Error("a new class and quota changed the fence")
	}
}

func (f *fenced) says(line, text string) {
	f.t.Helper()
	if output, _ := f.Try(line); !strings.Contains(output, text) {
		f.t.Errorf("%s did not say %q", line, text)
	}
}

// syncApplications does what Argo CD v2.12.6 does for each Application, and returns the output of the first step that fails.
func (f *fenced) syncApplications(byLabel bool) (failure string) {
	for _, app := range f.manifests("rendered/prod/applications.yaml") {
		at := func(path string) string { return textOf(app, "spec."+path) }
		objects := f.manifests("rendered/prod/manifests.yaml")
		flags := ""
		if name := at("source.chart"); name != "" {
			objects = f.template(at("source.helm.releaseName"), at("destination.namespace"), name, at("source.targetRevision"),
				at("source.helm.values"), at("source.helm.skipCrds") != "true")
			flags = "-n " + at("destination.namespace")
		}
		if byLabel {
			f.stage(objects, map[string]string{"app.kubernetes.io/instance": "team_" + app.GetName()}, nil)
		} else {
			f.stage(objects, nil, map[string]string{"argocd.argoproj.io/tracking-id": app.GetName()})
		}
		reconcile := "[ ! -s sync/rbac.json ] || kubectl auth reconcile " + flags + " -f sync/rbac.json; "
		if output, status := f.Try(f.as(deployer) + reconcile + applyStaged(flags)); status != 0 {
			return output
		}
		f.Run("kubectl -n gpu-operator delete jobs --all")
	}
	return ""
}

func (f *fenced) mustSyncApplications(byLabel bool) {
	f.t.Helper()
	f.Run("kubectl apply --server-side -f rendered/prod/namespaces.yaml")
	if failure := f.syncApplications(byLabel); failure != "" {
		f.t.Fatal(failure)
	}
}

func TestChartsUnderAFenceForArgoCD(t *testing.T) {
	t.Parallel()
	f := newFenced(t, "argocd")
	f.render()
	f.says("gpufleet plan .", "the cluster has no gpufleet-fence")
	f.raise()
	f.mustSyncApplications(true)
	f.mustSyncApplications(false)

	f.keepsFence()
	f.mustSyncApplications(true)
	f.Run(f.as(deployer) + "kubectl -n ml delete resourcequota gpufleet; kubectl delete deviceclass t4")

	const class = "{apiVersion: resource.k8s.io/v1, kind: DeviceClass, spec: {}, metadata: {name: t4, labels: {%s}}}"
	const ours = "app.kubernetes.io/managed-by: gpufleet"
	f.denied(deployer, onlyNamed, fmt.Sprintf(class, ""))
	f.Apply(fmt.Appendf(nil, "---\n"+class, ""))
	f.denied(deployer, onlyNamed, fmt.Sprintf(class, ours))
	f.says(f.as(deployer)+"kubectl delete deviceclass t4", onlyNamed)
	f.says("gpufleet plan .", "fence-foreign-class")
	f.Run("kubectl label deviceclass t4 app.kubernetes.io/managed-by=gpufleet")

	const quota = "{apiVersion: v1, kind: ResourceQuota, metadata: {name: %s, namespace: kube-system}, spec: {hard: {%s: '0'}}}"
	f.denied(deployer, onlyNamed, fmt.Sprintf(quota, "gpufleet", "pods"))
	f.denied(deployer, onlyNamed, fmt.Sprintf(quota, "gpufleet", "requests.cpu"))
	const scoped = "{apiVersion: v1, kind: ResourceQuota, metadata: {name: gpufleet, namespace: default}, spec: {%s}}"
	f.denied(deployer, onlyNamed, fmt.Sprintf(scoped, "scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [system-node-critical]}]}"))
	f.denied(deployer, onlyNamed, fmt.Sprintf(scoped, "scopes: [PriorityClass]"))
	f.says(f.as(deployer)+"kubectl -n kube-system create quota other --hard requests.nvidia.com/gpu=0", onlyNamed)
	f.says(f.as(deployer)+"kubectl -n gpu-operator get secrets", byRBAC)

	// The update of kubectl auth reconcile may add nothing that was not reviewed.
	const rbac = "{apiVersion: rbac.authorization.k8s.io/v1, metadata: {name: gpu-operator, %s}, %s}"
	f.denied(deployer, "reviewed rules", fmt.Sprintf(rbac, "", "kind: ClusterRole, rules: [{apiGroups: [''], resources: [secrets], verbs: [get]}]"))
	f.says(f.as(deployer)+"kubectl label clusterrole gpu-operator rbac.authorization.k8s.io/aggregate-to-view=true", "reviewed labels")
	f.says(f.as(deployer)+"kubectl set subject clusterrolebinding gpu-operator --serviceaccount gitops:deployer", "reviewed subjects")

	f.Run("mkdir earlier; cp -r fleet values earlier")
	f.replace("v26.3.3", "v26.7.0")
	const cause = "was not made for gpu-operator v26.7.0"
	f.Run("gpufleet snapshot --out snapshot.yaml; kubectl get nodes,validatingadmissionpolicybindings -o yaml > dump.yaml")
	for _, line := range []string{"plan .", "plan . snapshot.yaml", "plan . dump.yaml", "plan . --against earlier", "render . --target argocd --out rendered"} {
		f.says("gpufleet "+line, cause)
	}
	if failure := f.syncApplications(true); !strings.Contains(failure, "gpufleet-fence") {
		t.Errorf("the old fence did not deny the upgrade: %s", failure)
	}
	f.raise()
	if output, _ := f.Try("gpufleet plan ."); strings.Contains(output, needsNewFence) {
		t.Error("the plan still asks for a new fence")
	}
	f.mustSyncApplications(true)
	f.denied(deployer, "reviewed rules", fmt.Sprintf(rbac, "", "kind: ClusterRole, rules: [{apiGroups: [example.com], resources: [locks], verbs: [update]}]"))
}

// fluxCRDs stand in for Flux's, which accept more than a fence looks at.
func fluxCRDs() (crds []byte) {
	const crd = `
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]s.%[2]s.toolkit.fluxcd.io},
  spec: {group: %[2]s.toolkit.fluxcd.io, scope: Namespaced, names: {kind: %[3]s, plural: %[1]s},
    versions: [{name: %[4]s, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`
	crds = fmt.Appendf(crds, crd, "helmreleases", "helm", "HelmRelease", "v2")
	return fmt.Appendf(crds, crd, "helmrepositories", "source", "HelmRepository", "v1")
}

// reconcileFolder applies the folder as the Kustomization's account, and installs each HelmRelease as its own, with Flux's labels.
func (f *fenced) reconcileFolder() {
	present := strings.Fields(f.Run("kubectl get namespaces -o 'jsonpath={..metadata.name}'"))
	isLeftAlone := func(o *unstructured.Unstructured) bool {
		return o.GetAnnotations()["kustomize.toolkit.fluxcd.io/ssa"] == "IfNotPresent" && slices.Contains(present, o.GetName())
	}
	for _, file := range []string{"namespaces", "releases", "manifests"} {
		labels := map[string]string{"kustomize.toolkit.fluxcd.io/name": "gpu", "kustomize.toolkit.fluxcd.io/namespace": "gitops"}
		f.stage(slices.DeleteFunc(f.manifests("rendered/prod/"+file+".yaml"), isLeftAlone), labels, nil)
		f.Run(f.as(deployer) + applyStaged(""))
	}
	for _, release := range f.manifests("rendered/prod/releases.yaml") {
		if release.GetKind() != "HelmRelease" {
			continue
		}
		at := func(path string) string { return textOf(release, "spec."+path) }
		namespace := release.GetNamespace()
		as := f.as(namespace + "/" + at("serviceAccountName"))
		objects := f.template(at("releaseName"), namespace, at("chart.spec.chart"), at("chart.spec.version"), at("values"), at("install.crds") != "Skip")
		f.stage(objects, map[string]string{"helm.toolkit.fluxcd.io/name": release.GetName(), "helm.toolkit.fluxcd.io/namespace": namespace}, nil)
		f.Run(as + "[ ! -s sync/crds.json ] || kubectl apply --server-side --force-conflicts -f sync/crds.json")
		f.Run(as + fmt.Sprintf("helm upgrade --install %s charts/%s-%s.tgz -n %s -f sync/values.yaml --skip-crds --history-max 1 --timeout 1m",
			at("releaseName"), at("chart.spec.chart"), at("chart.spec.version"), namespace))
		f.Run(as + applyStaged("--dry-run=server -n "+namespace))
	}
}

func TestChartsUnderAFenceForFlux(t *testing.T) {
	t.Parallel()
	f := newFenced(t, "flux")
	f.finishHooks()
	f.Apply(fluxCRDs())
	f.render()
	f.raise()
	f.reconcileFolder()
	f.keepsFence()
	f.reconcileFolder()

	const installer = "gpu-operator/installer"
	const secret = "{apiVersion: v1, kind: Secret, type: %s, metadata: {name: %s, namespace: %s, annotations: {kubernetes.io/service-account.name: gpu-operator}}}"
	const record = "sh.helm.release.v1.gpu-operator.v9"
	f.denied(installer, onlyNamed, fmt.Sprintf(secret, "kubernetes.io/service-account-token", record, "gpu-operator"))
	f.denied(installer, onlyNamed, fmt.Sprintf(secret, "helm.sh/release.v1", "sh.helm.release.v1.other.v1", "gpu-operator"))
	f.denied(installer, byRBAC, fmt.Sprintf(secret, "helm.sh/release.v1", record, "nvidia-dra-driver-gpu"))
	f.says(f.as("nvidia-dra-driver-gpu/installer")+"kubectl delete clusterrolebinding gpu-operator", onlyNamed)

	const release = "{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: gpu-operator, namespace: gpu-operator}, spec: {%s}}"
	for _, spec := range []string{"", "serviceAccountName: gpu-operator", "serviceAccountName: installer, kubeConfig: {secretRef: {name: admin}}"} {
		f.denied(deployer, "must be installed by the service account installer", fmt.Sprintf(release, spec))
	}
	f.Write("other.yaml", "---\n"+strings.Replace(fmt.Sprintf(release, ""), "name: gpu-operator", "name: other", 1))
	f.says(f.as(deployer)+"kubectl create -f other.yaml", onlyNamed)

	const namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: %s, %s}}"
	f.denied(deployer, onlyNamed, fmt.Sprintf(namespace, "new", "labels: {pod-security.kubernetes.io/enforce: privileged}"))
	f.denied(deployer, onlyNamed, fmt.Sprintf(namespace, "new", "annotations: {openshift.io/sa.scc.uid-range: 0/1}"))
	f.denied(deployer, onlyNamed, fmt.Sprintf(namespace, "default", "labels: {kustomize.toolkit.fluxcd.io/name: gpu}"))
}

func TestChartsUnderAFenceForHelm(t *testing.T) {
	t.Parallel()
	f := newFenced(t, "helm")
	f.finishHooks()
	install := func() { f.Run(f.as(deployer) + "sh rendered/prod/install.sh") }
	f.render()
	f.raise()
	install()
	f.keepsFence()
	install()
	if quotas := f.Run("kubectl get resourcequotas -A -o 'jsonpath={..metadata.namespace}'"); quotas != "research" {
		t.Errorf("the quotas are in %q", quotas)
	}

	f.replace("{version: v26.3.3}", "{version: v26.3.3, values: {operator: {cleanupCRD: true}}}")
	f.says("gpufleet plan .", "was not made for operator.cleanupCRD of gpu-operator")
	f.says("gpufleet render . --live --target flux", "was not made for the target flux")
	f.render()
	f.says(f.as(deployer)+"sh rendered/prod/install.sh", "can have only the reviewed rules")

	// The upgrade deletes objects that the new fence does not name.
	f.replace("v26.3.3", "v26.7.0")
	f.render()
	f.raise()
	install()
	f.says("kubectl get clusterrole retired", "NotFound")
	f.says(f.as(deployer)+"kubectl delete clusterrole view", onlyNamed)
	f.says(f.as(deployer)+"kubectl -n gpu-operator create configmap other", onlyNamed)
	f.Run("kubectl -n gpu-operator create configmap other")
	f.says(f.as(deployer)+"kubectl -n gpu-operator delete configmap other", onlyNamed)
}

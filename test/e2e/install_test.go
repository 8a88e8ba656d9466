package e2e

import (
	"fmt"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed"
)

// declare writes a fleet without kubeSystemUID. Its one cluster has these keys under
// gpu, beside its profile and components.
func (a *admin) declare(keys string) {
	a.Write("fleet/prod.yaml", "valueFiles: []\n")
	a.Write(prodValues, `
gpu:
  profile: self-managed=host-driver
  components:
    gpu-operator: {version: v26.7.0, namespace: gpu-operator}
    nvidia-dra-driver-gpu: {version: 0.4.1, namespace: gpu-dra}
  `+strings.ReplaceAll(keys, "\n", "\n  ")+"\n")
}

// reach moves the cluster to the fleet.
func (a *admin) reach(keys string) {
	a.t.Helper()
	a.declare(keys)
	a.run("gpufleet render . --out rendered", install, "gpufleet apply . --yes --allow-stranded --max-unavailable 100%")
}

const (
	requiredOfDomains = "kubectl get crd computedomains.resource.nvidia.com --output 'jsonpath={.spec.versions[0].schema.openAPIV3Schema.properties.spec.required}'"

	renderAfresh = "rm -r rendered && gpufleet render . --out rendered"
	wholeL40s    = "pools: {l40: {nodes: [a, b], model: l40, gpus: 2}}"
	draL40s      = "pools: {l40: {nodes: [a, b], model: l40, gpus: 2, advertiser: dra}}"
)

func TestInstallScript(t *testing.T) {
	t.Parallel()
	plane := testbed.Start(t)

	t.Run("goes to no other cluster", func(t *testing.T) {
		a := newProd(t, plane)
		a.declare(wholeL40s)
		a.run("kubectl annotate namespace kube-system gpufleet.dev/cluster=staging", "gpufleet render . --out rendered")
		a.refused(install+" --force", "adopted as staging")

		a.Write("fleet/prod.yaml", "valueFiles: []\nkubeSystemUID: 6f1d2c3b-0000-4000-8000-000000000000\n")
		a.run("gpufleet render . --out rendered")
		a.refused(install+" --force", "wrong cluster", "rebuilt")

		uid := a.Run("kubectl get namespace kube-system --output 'jsonpath={.metadata.uid}'")
		a.Write("fleet/prod.yaml", "valueFiles: []\nkubeSystemUID: "+uid+"\n")
		a.run("gpufleet render . --out rendered")
		a.refused("HELM_KUBECONTEXT=staging "+install, "HELM_KUBECONTEXT")
		a.refused("touch rendered/prod/INCOMPLETE.gpufleet && "+install, "interrupted")
		a.run("gpufleet render . --out rendered", install)
	})

	for _, c := range []struct{ name, before, after, lost string }{
		{"plugin config", "pools: {l40: {nodes: [a, b], model: l40, gpus: 2, sharing: {strategy: time-slicing, replicas: 4}}}", wholeL40s, "the plugin config"},
		{"MIG config", "pools: {big: {nodes: [c], model: gh200-144gb, gpus: 2, mig: [{devices: [0], slices: {1g.18gb: 7}}]}}",
			"pools: {big: {nodes: [c], model: gh200-144gb, gpus: 2, mig: [{devices: [0], slices: {3g.72gb: 2}}]}}", "the MIG config"},
		{"toleration", "pools: {l40: {nodes: [a, b], model: l40, gpus: 2, taints: [{key: example.org/team, effect: NoSchedule}]}}", wholeL40s, "the toleration of example.org/team"},
	} {
		t.Run("keeps a "+c.name+" that nodes use", func(t *testing.T) {
			a := newProd(t, plane)
			a.AddNode(testbed.Node{Name: "c", Model: "gh200-144gb", GPUs: 2})
			a.reach(c.before)
			a.run(renderAfresh, install)

			a.declare(c.after)
			a.run(renderAfresh)
			a.refused(install, c.lost, "--live")
			a.refused("gpufleet check rendered/prod --live", "render-disturbs-nodes")
			a.Sim.TakeChanges()
			a.run(renderLive, install)
			if changes := a.Sim.TakeChanges(); len(changes) > 0 {
				t.Errorf("the install changed nodes: %+v", changes)
			}
		})
	}

	t.Run("keeps a resource name that a workload asks for", func(t *testing.T) {
		a := newProd(t, plane)
		a.reach(draL40s + "\nclasses: {l40: {model: l40, resource: example.org/old}}")
		const pod = `kubectl run NAME --image=app --overrides '{"spec": {"containers": [{"name": "app", "image": "app", "resources": {"limits": {"example.org/RESOURCE": 1}}}]}}'`
		start := func(name, resource string) {
			a.run(strings.NewReplacer("NAME", name, "RESOURCE", resource).Replace(pod))
			a.AwaitRunning("default", name)
		}
		start("first", "old")

		a.declare(draL40s + "\nclasses: {l40: {model: l40, resource: example.org/new}}")
		a.run(renderAfresh)
		a.refused(install, "workloads ask for example.org/old")
		a.run(renderLive+" --narrow", install)
		start("second", "old")
		start("third", "new")

		a.run("kubectl delete pods first second", renderLive+" --narrow", install)
		if classes := a.Run("kubectl get deviceclasses --output yaml"); strings.Contains(classes, "example.org/old") {
			t.Error("the old name outlived its last user")
		}
	})

	t.Run("closes no DeviceClass that a namespace uses", func(t *testing.T) {
		a := newProd(t, plane)
		a.reach(draL40s)
		const template = `{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: gpu, namespace: %s},
 spec: {spec: {devices: {requests: [{name: r, firstAvailable: [{name: a, deviceClassName: l40}, {name: b, deviceClassName: gpu.nvidia.com}]}]}}}}`
		a.Run("kubectl create namespace ml")
		a.Apply(fmt.Appendf(nil, "---\n"+template, "ml"))
		a.declare(draL40s + "\nquotas: {default: {l40: 1}}")
		a.run(renderAfresh, install)

		a.declare(draL40s + "\nquotas: {ml: {l40: 1}}")
		a.refused(renderLive, "class-closed", "ResourceClaimTemplate ml/gpu")
		a.run(renderAfresh)
		a.refused("gpufleet check rendered/prod --live", "class-closed")
		a.refused(install, "would close DeviceClass gpu.nvidia.com, which ResourceClaimTemplate/gpu asks for")
		a.run(install+" --force", renderLive, install)
	})

	t.Run("gives no GPU stack to a cluster under noGPUs", func(t *testing.T) {
		a := newProd(t, plane)
		a.declare(wholeL40s)
		a.run("gpufleet render . --out rendered", install)
		const apply = "gpufleet apply . --yes --set gpu.rules.noGPUs=true"
		a.refused(apply, "gpus-forbidden")
		if _, status := a.Try(apply + " --ignore gpus-forbidden"); status == 0 {
			t.Error("the rule could be ignored")
		}
		if nodes := a.Run("kubectl get nodes --output yaml"); strings.Contains(nodes, "gpufleet.dev/") {
			t.Error("apply wrote to a node")
		}
	})

	t.Run("overwrites a patched field that the fleet decides, and stops at any other", func(t *testing.T) {
		a := newProd(t, plane)
		a.reach(wholeL40s)
		const patch = "kubectl patch clusterpolicy cluster-policy --type merge --patch "
		a.run(patch+`'{"spec": {"mig": {"strategy": "single"}}}'`, install)
		a.expectPolicy("mig.strategy", "mixed")

		a.run(patch + `'{"spec": {"toolkit": {"enabled": true}}}'`)
		a.refused(install, "changed by hand", "toolkit.enabled")
		a.run(install + " --force")
		a.expectPolicy("toolkit.enabled", "false")
	})

	t.Run("changes a patched field that the fleet has since taken over", func(t *testing.T) {
		a := newProd(t, plane)
		a.reach(wholeL40s)
		const render = "gpufleet render . --out rendered --set gpu.components.gpu-operator.values.gfd.version="
		a.run(`kubectl patch clusterpolicy cluster-policy --type merge --patch '{"spec": {"gfd": {"version": "v0.19.0"}}}'`,
			render+"v0.19.0", install, render+"v0.19.3", install)
		a.expectPolicy("gfd.version", "v0.19.3")
	})

	t.Run("takes over a ConfigMap that was made by hand", func(t *testing.T) {
		a := newProd(t, plane)
		a.installOperator("")
		a.Write("any", "version: v1\nsharing: {timeSlicing: {resources: [{name: nvidia.com/gpu, replicas: 4}]}}\n")
		a.run("kubectl create configmap slicing --namespace gpu-operator --from-file any",
			`kubectl patch clusterpolicy cluster-policy --type merge --patch '{"spec": {"devicePlugin": {"config": {"name": "slicing", "default": "any"}}}}'`,
			importLive, renderLive)
		// The text then differs from the chart's, which is a conflict under server-side apply.
		a.run("echo '# ours' >> any && kubectl create configmap slicing --namespace gpu-operator --from-file any --dry-run=client --output yaml | kubectl replace --filename -")
		a.Sim.TakeChanges()
		a.run(install)
		a.expect(`kubectl get configmap slicing --namespace gpu-operator --output 'jsonpath={.metadata.annotations.meta\.helm\.sh/release-name}'`, "gpu-operator")
		a.expectPolicy("devicePlugin.config.default", "any")
		if changes := a.Sim.TakeChanges(); len(changes) > 0 {
			t.Errorf("the install changed nodes: %+v", changes)
		}
	})

	t.Run("upgrades the CRDs, and keeps the DRA driver's name", func(t *testing.T) {
		a := newProd(t, plane)
		a.declare(draL40s)
		a.run("gpufleet render . --out rendered --set gpu.components.nvidia-dra-driver-gpu.values.nameOverride=older", install,
			`kubectl patch crd computedomains.resource.nvidia.com --type json`+
				` --patch '[{"op": "add", "path": "/spec/versions/0/schema/openAPIV3Schema/properties/spec/required/-", "value": "numNodes"}]'`,
			renderAfresh)
		a.refused(install, "nameOverride: older")
		a.run(renderLive, install)
		a.expect(requiredOfDomains, `["channel"]`)
		a.expect("kubectl get daemonsets --namespace gpu-dra --output name", "daemonset.apps/older-kubelet-plugin")
	})

	t.Run("takes a credential from the command line, and keeps it out of Git", func(t *testing.T) {
		a := newProd(t, plane)
		a.declare(wholeL40s)
		a.run(`gpufleet render . --out rendered --set 'gpu.components.gpu-operator.values.driver.env[0].name=API_TOKEN'`+
			` --set 'gpu.components.gpu-operator.values.driver.env[0].value=battery-staple'`, install)
		if policy := a.Run("kubectl get clusterpolicies --output yaml"); !strings.Contains(policy, "battery-staple") {
			t.Error("the credential was not installed")
		}
		if found, status := a.Try("git init --quiet && git add . && git grep --cached battery-staple"); status != 1 || found != "" {
			t.Errorf("Git would commit it: %s", found)
		}
		a.refused("git clean -fdxq && "+install, "gpufleet render")
	})
}

// expect runs a command line, and checks all that it prints.
func (a *admin) expect(line, want string) {
	a.t.Helper()
	if got := strings.TrimSpace(a.Run(line)); got != want {
		a.t.Errorf("%s printed %q, want %q", line, got, want)
	}
}

// expectPolicy checks what a JSONPath gives for the stored ClusterPolicy's spec.
func (a *admin) expectPolicy(path, want string) {
	a.t.Helper()
	a.expect("kubectl get clusterpolicy cluster-policy --allow-missing-template-keys=false --output 'jsonpath={.spec."+path+"}'", want)
}

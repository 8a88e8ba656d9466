package e2e

import (
	"fmt"
	"strings"
	"testing"
)

const (
	controllerOn      = "gpu:\n  controller: {image: registry.example.org/gpufleet:v1}\n"
	controllerObjects = "kubectl get serviceaccounts,configmaps,poddisruptionbudgets,deployments,roles,rolebindings,clusterroles,clusterrolebindings" +
		" --all-namespaces --selector app.kubernetes.io/name=gpufleet-controller --output name"
)

// withController turns the controller on, in a namespace that admits only restricted pods.
func (f *fenced) withController() {
	f.replace("gpu:\n  fence", controllerOn+"  fence")
	f.Run("kubectl create namespace gpufleet-system; kubectl label namespace gpufleet-system pod-security.kubernetes.io/enforce=restricted")
}

func TestChartsAndTheControllerUnderAFenceForHelm(t *testing.T) {
	t.Parallel()
	f := newFenced(t, "helm")
	f.finishHooks()
	install := func() { f.Run("gpufleet render . --out rendered && " + f.as(deployer) + "sh rendered/prod/install.sh") }
	f.render()
	if without := f.writeFence(); strings.Contains(without, "gpufleet-controller") || strings.Contains(without, "namespace: kube-system") {
		t.Errorf("the fence of a fleet without the controller has room for it:\n%s", without)
	}
	f.withController()
	f.says("gpufleet render . --out rendered", "not made for gpu.controller")
	f.raise()
	// A client-side apply would have no room for this in its annotation.
	f.Write("values.yaml", "gpu: {classes: {l4: {model: l4}, l40: {model: l40, resource: nvidia.com/l40, description: "+strings.Repeat("long ", 60_000)+"}}}")
	install()

	// Pod Security has admitted the pods, and no node takes them, since each is in a pool.
	f.Run("kubectl label node a gpufleet.dev/pool=whole; kubectl label node b gpufleet.dev/pool=claims; kubectl -n gpufleet-system delete pods --all --force")
	f.Eventually(func() error {
		reasons := f.Run("kubectl -n gpufleet-system get pods -o 'jsonpath={..conditions[*].reason}'")
		if reasons != "Unschedulable Unschedulable" {
			return fmt.Errorf("the controller's pods are %q", reasons)
		}
		return nil
	})
	f.says("gpufleet check . --live", "controller-has-no-node")
	f.checkControllerAccess()
	if output, _ := f.Try("gpufleet snapshot --out snapshot.yaml; gpufleet status . snapshot.yaml; gpufleet status ."); strings.Contains(output, "controller") {
		t.Errorf("the controller is as rendered: %s", output)
	}

	const generation = "kubectl -n gpufleet-system get deployment gpufleet-controller -o 'jsonpath={.metadata.generation}'"
	before := f.Run(generation)
	f.Run("rm values.yaml")
	f.says("gpufleet status . snapshot.yaml", "gpufleet-controller was installed from another version of the fleet")
	f.keepsFence()
	install()
	f.says("kubectl -n gpufleet-system get configmap gpufleet-controller -o yaml", "3g.40gb")
	if after := f.Run(generation); after != before {
		t.Error("a change of pools changed the Deployment")
	}

	f.replace(controllerOn, "gpu:\n")
	f.says("gpufleet status .", "gpufleet-controller is not in the fleet")
	f.says("gpufleet render . --live --target flux --ignore pool-node-missing", "the controller in gpufleet-system goes on running")
	install()
	if left := f.Run(controllerObjects); left != "" {
		t.Errorf("the controller is off, and these stay: %s", left)
	}
}

// checkControllerAccess asks the API server what the controller's account may do.
func (f *fenced) checkControllerAccess() {
	may := func(request string) bool {
		_, status := f.Try("kubectl auth can-i --as system:serviceaccount:gpufleet-system:gpufleet-controller " + request)
		return status == 0
	}
	for _, request := range []string{"patch nodes", "update leases/gpufleet-controller -n kube-system", "list configmaps -n gpu-operator"} {
		if !may(request) {
			f.t.Errorf("the controller cannot %s", request)
		}
	}
	for _, request := range []string{
		"create pods --subresource eviction -n ml", "delete pods -n ml", "delete pods -n gpu-operator", "patch pods -n ml", "delete nodes",
		"get nodes --subresource proxy", "delete deployments -n ml", "patch daemonsets -n gpu-operator",
		"get secrets -n gpufleet-system", "list secrets -n gpu-operator", "list configmaps -n kube-system", "patch configmaps -n gpufleet-system",
		"update leases/kube-scheduler -n kube-system", "update leases/gpufleet -n kube-system",
	} {
		if may(request) {
			f.t.Errorf("the controller can %s", request)
		}
	}
}

func TestChartsAndTheControllerUnderAFenceForGitOps(t *testing.T) {
	t.Parallel()
	f := newFenced(t, "argocd")
	f.Apply(fluxCRDs())
	f.withController()
	for _, f.target = range []string{"argocd", "flux"} {
		f.Run("rm -rf rendered fence")
		f.render()
		f.raise()
		f.stage(f.manifests("rendered/prod/manifests.yaml"), map[string]string{"app.kubernetes.io/instance": "gpu"}, nil)
		sync := applyStaged("")
		if f.target == "argocd" {
			sync = "kubectl auth reconcile -f sync/rbac.json; " + sync
		}
		f.Run("kubectl get namespace ml || kubectl create namespace ml")
		f.Run(f.as(deployer) + sync)
		f.says(controllerObjects, "deployment.apps/gpufleet-controller")
		f.denied(deployer, "reviewed rules", "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: gpufleet-controller-lease, namespace: kube-system}, "+
			"rules: [{apiGroups: [''], resources: [secrets], verbs: [get]}]}")
		f.Run(f.as(deployer) + "kubectl delete -f rendered/prod/manifests.yaml")
	}
}

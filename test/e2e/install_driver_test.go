package e2e

import (
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed"
)

// The files are rendered without the cluster, so only the script can see the pod.
func TestInstallScriptKeepsGPUPods(t *testing.T) {
	t.Parallel()
	a := newProd(t, testbed.Start(t))
	render := func(values, flags string) {
		a.Write("fleet/prod.yaml", "valueFiles: []\n")
		a.Write(prodValues, "gpu:\n  components: {gpu-operator: {version: v26.7.0, namespace: gpu-operator, values: "+values+"}}\n  "+wholeL40s+"\n")
		a.run("gpufleet render . --out rendered" + flags)
	}
	render("{}", "")
	a.run(install, `kubectl run busy --image=app --overrides '{"spec": {"nodeSelector": {"kubernetes.io/hostname": "a"},
		"containers": [{"name": "app", "image": "app", "resources": {"limits": {"nvidia.com/gpu": 1}}}]}}'`)
	a.AwaitRunning("default", "busy")

	render("{daemonsets: {priorityClassName: system-cluster-critical}}", "")
	a.run(install)

	render("{driver: {version: 580.126.20}}", " --allow-driver-reload")
	a.run("! grep keep_gpu_pods rendered/prod/install.sh")
	render("{driver: {version: 580.126.20}}", "")
	a.refused(install, "the change to driver.version", "default/busy on a", "--hold-drivers")

	a.run("kubectl label node a nvidia.com/gpu-driver-upgrade.skip=true", install)
	a.AwaitRunning("default", "busy")
}

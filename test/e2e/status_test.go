package e2e

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/upgrade"
)

const driftFleet = `
gpu:
  components:
    gpu-operator:
      version: v26.7.0
      values:
        driver: {enabled: true, env: [{name: LICENCE_SERVER, value: secret://supplied/server}]}
        dcgmExporter: {enabled: true, config: {create: true, name: metrics, data: "DCGM_FI_DEV_GPU_UTIL, gauge, Use of the GPU."}}
    nvidia-dra-driver-gpu: {version: 0.4.1}
  classes:
    share: {model: l40, sharing: time-slicing, resource: nvidia.com/gpu.shared}
    big: {model: a100-80gb, resource: example.org/big}
    half: {model: a100-80gb, mig: 3g.40gb, resource: example.org/half}
  pools:
    shared: {nodes: [a], model: l40, gpus: 2, sharing: {strategy: time-slicing, replicas: 2}}
    claims: {nodes: [b], model: a100-80gb, gpus: 2, advertiser: dra, mig: [{devices: [0], slices: {3g.40gb: 2}}], taints: [{key: example.org/team, effect: NoSchedule}]}
  quotas: {ml: {share: 1000, half: 2}, web: {share: 1}}
`

// expectStatus checks the exit status of a command line, and that it prints each text.
func (a *admin) expectStatus(line string, want int, texts ...string) string {
	a.t.Helper()
	output, status := a.Try(line)
	if status != want {
		a.t.Errorf("%s: exit status %d, want %d", line, status, want)
	}
	for _, text := range texts {
		if !strings.Contains(output, text) {
			a.t.Errorf("%s did not say %q", line, text)
		}
	}
	return output
}

func (a *admin) expectMatch() {
	a.t.Helper()
	a.expectStatus("gpufleet status . --exit-code", 0, "prod  matches")
	a.expectStatus("gpufleet plan . --exit-code", 0)
	a.expectStatus("gpufleet snapshot > ../snapshot.yaml && gpufleet status . ../snapshot.yaml --exit-code", 0)
	if output := a.Run("gpufleet check . --live"); strings.Contains(output, "fleet-drift") {
		a.t.Error("check sees drift")
	}
}

func TestStatus(t *testing.T) {
	t.Parallel()
	a := newAdmin(t, testbed.Start(t))
	upgrade.Start(t, a.Bed)
	a.AddNode(testbed.Node{Name: "a", Model: "l40", GPUs: 2})
	a.AddNode(testbed.Node{Name: "b", Model: "a100-80gb", GPUs: 2})
	a.Write("fleet/prod.yaml", "valueFiles: []\n")
	a.Write(prodValues, driftFleet)
	a.run("kubectl create namespace gpu-operator || true", "kubectl create secret generic supplied --namespace gpu-operator --from-literal=server=horse-battery")
	a.expectStatus("gpufleet status . --exit-code", 1, "prod  differs", "chart gpu-operator is not installed")
	a.run("gpufleet render . --out rendered", install, "gpufleet apply . --yes")
	a.expectMatch()

	t.Log("a cluster matches with the widened render, and with the narrowed one")
	a.replace("replicas: 2", "replicas: 4")
	a.replace(", web: {share: 1}", "")
	a.expectStatus("gpufleet plan . --exit-code", 1, "web requests.nvidia.com/gpu.shared: 1 → (none)", "Pruned afterwards")
	a.run("gpufleet render . --out rendered", install, "gpufleet apply . --yes")
	a.expectMatch()
	a.expectStatus("gpufleet status .", 0, "to prune: plugin config time-slicing-2x")
	a.expectStatus("kubectl get resourcequotas --namespace web", 0, "No resources found")
	a.run(renderLive+" --narrow", install)
	a.expectMatch()

	t.Log("one cluster that cannot be read hides no other, and a fleet's other cluster is not this one")
	a.expectOthersUnknown()

	t.Log("what is changed by hand is named")
	a.AddNode(testbed.Node{Name: "c", Model: "l40", GPUs: 2})
	a.run(`kubectl patch resourcequota gpufleet --namespace ml --type merge --patch '{"spec": {"hard": {"requests.example.org/half": "9"}}}'`,
		`kubectl patch clusterpolicy cluster-policy --type merge --patch '{"spec": {"mig": {"strategy": "single"}, "dcgmExporter": {"enabled": false}}}'`,
		"kubectl delete deviceclass big", "kubectl taint node b example.org/team-")
	drift := []string{"mig.strategy", "dcgmExporter.enabled", "quota ml requests.example.org/half", "DeviceClass big", "no pool has; on 1 node: c", "tainted"}
	printed := a.expectStatus("gpufleet status . --exit-code", 1, drift...)
	printed += a.expectStatus("gpufleet check . --live --strict", 1, drift...)
	a.replace(", env: [{name: LICENCE_SERVER, value: secret://supplied/server}]", "")
	printed += a.expectStatus("gpufleet plan . -o json", 0, "driver.env[LICENCE_SERVER]")
	if strings.Contains(printed, "horse") {
		t.Error("the value of a Secret was printed")
	}

	t.Log("the plan's commands end the drift")
	a.run("kubectl delete node c", renderLive, install+" --force", "gpufleet apply . --yes")
	a.expectMatch()
}

func (a *admin) expectOthersUnknown() {
	a.t.Helper()
	listen := func() net.Listener {
		listener, err := new(net.ListenConfig).Listen(a.t.Context(), "tcp", "127.0.0.1:0")
		check(a.t, err)
		return listener
	}
	closed, silent := listen(), listen()
	defer func() { _ = silent.Close() }()
	check(a.t, closed.Close())
	a.Run("cp $KUBECONFIG ../several && cp -r . ../fleets")
	for name, listener := range map[string]net.Listener{"closed": closed, "silent": silent} {
		a.Run(fmt.Sprintf("export KUBECONFIG=../several; kubectl config set-cluster %[1]s --server http://%[2]s; kubectl config set-context %[1]s --cluster %[1]s", name, listener.Addr()))
		a.Write("../fleets/fleet/"+name+".yaml", "valueFiles: []\ncontext: "+name+"\n")
	}
	a.Write("../fleets/fleet/nameless.yaml", "valueFiles: []\n")
	a.Run(`printf 'valueFiles: []\ncontext: %s\n' "$(kubectl config current-context)" > ../fleets/fleet/staging.yaml`)
	a.expectStatus("gpufleet status ../fleets --kubeconfig ../several --timeout 10s", 2,
		"prod      matches", "connection refused", "silent    unknown: it was not read within 10s", "names no context", "staging   unknown: wrong-cluster",
		"4 clusters could not be compared")
}

package manifest

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

func TestARecordOfTheChartsDefaultsLacksNothing(t *testing.T) {
	for _, defaults := range []*values.Value{nvidia.Newest(site.OperatorChart).Defaults().Without("operator", "annotations"), nvidia.Newest(site.DRAChart).Defaults(), nvidia.Newest(site.PluginChart).Defaults()} {
		for _, f := range secret.Missing(recordSettings(defaults)) {
			t.Errorf("%s is left out", f.Path)
		}
	}
}

func TestARecordKeepsWhatIsReadOrNamesASecret(t *testing.T) {
	for _, text := range []string{
		`driver: {licensingConfig: {secretName: licence}, secretEnv: proxy, imagePullSecrets: [ngc], virtualTopology: {config: topology}}`,
		`{tlsSecretName: a, auth: {existingSecret: b, existingSecretKey: password}, automountServiceAccountToken: false, port: 51515}`,
		`env: [{name: TOKEN, valueFrom: {secretKeyRef: {name: ngc, key: token}}}, {name: TOKEN, value: "secret://ngc/token"}]`,
		`toolkit: {env: [{name: CONTAINERD_SOCKET, value: /run/k3s/containerd/containerd.sock}, {name: DEBUG, value: "true"}]}`,
		`{tolerations: [{key: example.org/token, value: shared}], nodeSelector: {example.org/password: a}}`,
		`devicePlugin: {args: [--mig-strategy, mixed, --device-list-strategy=volume-mounts]}`,
		`devicePlugin: {config: {data: {a: "version: v1\nsharing: {mps: {resources: [{name: nvidia.com/gpu, replicas: 4}]}}\n"}}}`,
		`dcgmExporter: {config: {data: "DCGM_FI_DEV_SM_CLOCK, gauge, SM clock (in MHz).\n"}}`,
	} {
		if got := RecordValuesEntry(text, ""); got != text {
			t.Errorf("got %s, want %s", got, text)
		}
	}
}

func TestARecordMarksWhatItLeavesOut(t *testing.T) {
	for _, text := range []string{
		`driver: {env: [{name: ACTIVATION, value: hunter2}]}`,
		`driver: {args: [--activate=hunter2]}`,
		`driver: {args: [hunter2]}`,
		`driver: {repository: "https://bot:hunter2@mirror"}`,
		`daemonsets: {annotations: {name: hunter2}}`,
		`passwords: {root: hunter2, default: hunter2}`,
		`pin: 20240229`,
		`data: {a: "#hunter2"}`,
		`data: {a: "&hunter2"}`,
		`data: {a: "[hunter2"}`,
		`data: {a: "user: hunter2"}`,
		`data: {a: "version: v1\nnote: hunter2\n"}`,
		`data: {a: "version: v1\n---\nhunter2\n"}`,
		`extraObjects: [{kind: Secret, data: {version: hunter2}}]`,
		`extraObjects: ["kind: Job\nspec: {name: hunter2}\n"]`,
		`{a: hunter2, a: hunter2}`,
	} {
		got := RecordValuesEntry(text, "")
		if strings.Contains(got, "hunter2") || strings.Contains(got, "20240229") || !strings.Contains(got, secret.Removed) {
			t.Errorf("%s: got %s", text, got)
		}
		if again := RecordValuesEntry(got, ""); again != got {
			t.Errorf("%s: got %s, and of that %s", text, got, again)
		}
	}
}

func TestARecordShowsThatTheOperatorFailsWithoutItsWords(t *testing.T) {
	kept := RecordObject(values.MustParse(`{kind: ClusterPolicy, spec: {}, status: {conditions: [
		{type: Ready, status: "False", message: hunter2}, {type: Error, status: "True", reason: ReconcileFailed, message: hunter2}]}}`))
	if text := string(kept.YAML()); failedCondition(kept).Get("message").Text() == "" || strings.Contains(text, "hunter2") {
		t.Errorf("want the failure without its message, got %s", text)
	}
}

func TestARecordKeepsWhereTheDRADriverRegisters(t *testing.T) {
	env := []corev1.EnvVar{{Name: "KUBELET_REGISTRAR_DIRECTORY_PATH", Value: "/a"}, {Name: "KUBELET_PLUGINS_DIRECTORY_PATH", Value: "/b"}}
	if kept := RecordContainer(corev1.Container{Env: env}).Env; !slices.Equal(kept, env) {
		t.Errorf("got %v, want %v", kept, env)
	}
}

package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/proxy"
)

// A webhook is gpufleet serve with the shipped manifests, under its own service account.
type webhook struct {
	*process
	certPEM []byte
	url     string
}

// webhook applies deploy/serve.yaml, and prepares a process that runs in place of its pods.
func (r *rig) webhook(args ...string) *webhook {
	manifests, err := os.ReadFile("../../deploy/serve.yaml")
	check(r.t, err)
	r.Apply(manifests)
	w, dir := &webhook{}, r.t.TempDir()
	var keyPEM []byte
	w.certPEM, keyPEM, err = cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	check(r.t, err)
	check(r.t, os.WriteFile(filepath.Join(dir, "tls.crt"), w.certPEM, 0o600))
	check(r.t, os.WriteFile(filepath.Join(dir, "tls.key"), keyPEM, 0o600))
	w.process = r.command("", append([]string{
		"serve", "--listen=127.0.0.1:0", "--webhook-listen=127.0.0.1:0", "--tls-cert", filepath.Join(dir, "tls.crt"), "--tls-key", filepath.Join(dir, "tls.key"),
	}, args...)...)
	w.use(w.proxy.Config(r.ServiceAccount("gpufleet-system", "gpufleet")))
	return w
}

func (w *webhook) use(config *rest.Config) { w.cmd.Args[len(w.cmd.Args)-1] = w.Kubeconfig(config) }

// open starts the process, and points the configuration at it, as the test bed has no Services.
func (w *webhook) open() {
	w.start().says("webhook=https").says("msg=ready")
	w.url = regexp.MustCompile(`webhook=(\S+)`).FindStringSubmatch(w.output.String())[1] + "/validate"
	client := w.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	config, err := client.Get(w.t.Context(), "gpufleet", metav1.GetOptions{})
	check(w.t, err)
	to := &config.Webhooks[0].ClientConfig
	to.Service, to.URL, to.CABundle = nil, &w.url, w.certPEM
	_, err = client.Update(w.t.Context(), config, metav1.UpdateOptions{})
	check(w.t, err)
}

func asking(limits, more string) string {
	return "{containers: [{name: c, image: i, resources: {limits: {" + limits + "}}}], " + more + "}"
}

func podAsking(limits, more string) string {
	return "{apiVersion: v1, kind: Pod, metadata: {generateName: p-}, spec: " + asking(limits, more) + "}"
}

// submit returns what the API server says to a dry run: its error, or "admitted" and its warnings.
func (w *webhook) submit(namespace, manifest string) string {
	var object unstructured.Unstructured
	check(w.t, yaml.Unmarshal([]byte(manifest), &object))
	var warnings bytes.Buffer
	config := rest.CopyConfig(w.Admin)
	config.WarningHandler, config.WarningHandlerWithContext = rest.NewWarningWriter(&warnings, rest.WarningWriterOptions{}), nil
	resource := object.GroupVersionKind().GroupVersion().WithResource(strings.ToLower(object.GetKind()) + "s")
	_, err := dynamic.NewForConfigOrDie(config).Resource(resource).Namespace(namespace).Create(w.t.Context(), &object, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return err.Error()
	}
	return "admitted " + warnings.String()
}

// comesTo waits for an answer that has the text.
func (w *webhook) comesTo(text, manifest string) {
	w.t.Helper()
	w.Eventually(func() error {
		if got := w.submit("default", manifest); !strings.Contains(got, text) {
			return fmt.Errorf("got %q, want %q", got, text)
		}
		return nil
	})
}

func (w *webhook) admits(namespace, manifest string) {
	w.t.Helper()
	if got := w.submit(namespace, manifest); got != "admitted " {
		w.t.Errorf("%s: %s", manifest, got)
	}
}

const denied = `admission webhook "fit.gpufleet.dev" denied the request`

func TestServeBehindTheAPIServer(t *testing.T) {
	scenario := scenarios(t)
	two, three := podAsking("nvidia.com/gpu: 2", ""), podAsking("nvidia.com/gpu: 3", "")

	scenario("it follows the cluster, and fails open", whole, 1, func(t *testing.T, r *rig) {
		w := r.webhook()
		w.open()
		w.comesTo(denied+": Pod default/p-", three)
		w.comesTo(denied+": Job default/j", "{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {template: {spec: "+asking("nvidia.com/gpu: 3", "restartPolicy: Never")+"}}}")
		w.admits("default", two)
		w.admits("kube-system", three)
		if log := w.output.String(); strings.Contains(log, "unknown") || strings.Contains(log, "forbidden") {
			t.Errorf("the shipped access is not enough:\n%s", log)
		}

		r.Eventually(func() error {
			pods, err := r.Client.CoreV1().Pods("gpufleet-system").List(t.Context(), metav1.ListOptions{})
			if err == nil && len(pods.Items) == 0 {
				err = errors.New("the restricted namespace has admitted no pod of the Deployment")
			}
			return err
		})

		r.Apply([]byte("{apiVersion: v1, kind: Namespace, metadata: {name: exempt, labels: {gpufleet.dev/admission: ignore}}}"))
		w.admits("exempt", three)

		r.patchNode("a", `{"spec": {"unschedulable": true}}`)
		r.AddNode(testbed.Node{Name: "big", Model: "l40", GPUs: 4, Taints: []corev1.Taint{{Key: "nvidia.com/gpu", Effect: corev1.TaintEffectNoSchedule}}})
		w.comesTo("admitted", podAsking("nvidia.com/gpu: 3", "tolerations: [{key: nvidia.com/gpu, operator: Exists}]"))
		w.admits("default", two)

		claimant := podAsking("", "resourceClaims: [{name: c, resourceClaimTemplateName: later}]")
		w.admits("default", claimant)
		r.Apply([]byte("{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: later}, spec: {spec: {devices: {requests: [{name: r, exactly: {deviceClassName: nothing}}]}}}}"))
		w.comesTo(denied, claimant)

		w.proxy.BeforeRead(func(proxy.Request) proxy.Fault { return proxy.Deny })
		w.proxy.DropWatches()
		w.comesTo("not checked: the cluster is not known", three)
		w.proxy.BeforeRead(func(proxy.Request) proxy.Fault { return proxy.Pass })
		w.comesTo(denied, three)

		w.signal(syscall.SIGTERM).expect(0).expectNoWrites()
		w.admits("default", three)
	})

	scenario("it takes the new MIG config's pods all through a rollout", pluginMIG, 1, func(_ *testing.T, r *rig) {
		w := r.webhook(r.fleet)
		w.open()
		w.comesTo(denied, three)
		migPod := podAsking("nvidia.com/mig-1g.18gb: 1", "")
		w.admits("default", two)
		apply := r.apply().start()
		for !apply.ended() {
			if got := w.submit("default", migPod); !strings.HasPrefix(got, "admitted") {
				r.t.Fatal(got)
			}
			time.Sleep(10 * time.Millisecond)
		}
		apply.expect(0)
		w.comesTo(denied, two)
		w.admits("default", migPod)
	})
}

//go:build flux

package e2e

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/cert"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/controlplane"
)

// fluxVariable names the folder that tools/flux/build.sh prints.
const fluxVariable = "GPUFLEET_FLUX"

// A fluxAdmin has a cluster with Flux's real source-controller and helm-controller. kubectl takes
// the place of kustomize-controller, and the operator that the charts install is simulated.
type fluxAdmin struct {
	*admin
	// public is the URL of NVIDIA's charts. private serves the folder derived, with a login and a CA of its own.
	public, private string
	// requests counts the reconciliations that were asked for.
	requests int
}

// Each release has its namespace's name.
var fluxReleases = []string{"gpu-operator", "nvidia-dra-driver-gpu"}

func newFluxAdmin(t *testing.T) *fluxAdmin {
	programs := os.Getenv(fluxVariable)
	if programs == "" || os.Getenv(testbed.ChartsVariable) == "" {
		t.Skip("run make test-flux, with NVIDIA's charts in " + testbed.ChartsVariable)
	}
	f := &fluxAdmin{admin: newProd(t, testbed.Start(t))}
	f.Env = append(f.Env, "CHARTS="+os.Getenv(testbed.ChartsVariable), "FLUX="+programs)
	f.Run(`kubectl apply --server-side --filename "$FLUX/source-controller.crds.yaml" --filename "$FLUX/helm-controller.crds.yaml"`)
	f.Run("kubectl wait --for condition=Established --timeout 2m crds --all")
	trusted := f.servePublic()
	f.servePrivate()

	// Unless they are told otherwise, both programs listen on every address.
	storage := freeAddress(t)
	f.startController(programs, "source-controller", trusted, "--storage-addr="+storage, "--storage-adv-addr="+storage, "--storage-path="+t.TempDir())
	f.startController(programs, "helm-controller", trusted)
	return f
}

func freeAddress(t *testing.T) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	check(t, listener.Close())
	return listener.Addr().String()
}

func (f *fluxAdmin) startController(programs, name, trusted string, flags ...string) {
	flags = append(flags, "--metrics-addr=127.0.0.1:0", "--health-addr=127.0.0.1:0", "--requeue-dependency=1s", "--max-retry-delay=2s", "--log-encoding=console")
	dir := f.t.TempDir()
	cmd := exec.Command(filepath.Join(programs, name), flags...)
	// source-controller clears a folder under TMPDIR.
	cmd.Env = []string{"KUBECONFIG=" + f.Kubeconfig(f.Admin), "HOME=" + dir, "TMPDIR=" + dir, "SSL_CERT_FILE=" + trusted}
	stop, err := controlplane.Run(dir, cmd)
	check(f.t, err)
	f.t.Cleanup(func() {
		if log := stop(); f.t.Failed() {
			f.t.Logf("%s:\n%s", name, log[max(0, len(log)-6000):])
		}
	})
}

// servePublic serves upstream's charts, and returns the file with the server's certificate.
func (f *fluxAdmin) servePublic() string {
	dir := f.t.TempDir()
	f.Run("cd " + dir + ` && cp "$CHARTS"/gpu-operator-v26.3.3.tgz "$CHARTS"/gpu-operator-v26.7.0.tgz "$CHARTS"/dra-driver-nvidia-gpu-0.4.1.tgz . && helm repo index .`)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			f.t.Errorf("the public repository was sent a login for %s", r.URL)
		}
		http.FileServer(http.Dir(dir)).ServeHTTP(w, r)
	}))
	f.t.Cleanup(server.Close)
	f.public = server.URL
	trusted := filepath.Join(dir, "ca.crt")
	check(f.t, os.WriteFile(trusted, pem.EncodeToMemory(&pem.Block{Type: cert.CertificateBlockType, Bytes: server.Certificate().Raw}), 0o600))
	return trusted
}

// servePrivate also creates the charts' namespaces, each with the Secrets login and ca.
func (f *fluxAdmin) servePrivate() {
	chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
	check(f.t, err)
	pair, err := tls.X509KeyPair(chain, key)
	check(f.t, err)
	dir := filepath.Join(f.Dir, "derived")
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "flux" || password != "sesame" {
			http.Error(w, "log in", http.StatusUnauthorized)
			return
		}
		http.FileServer(http.Dir(dir)).ServeHTTP(w, r)
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	f.t.Cleanup(server.Close)
	f.private = server.URL
	f.Write("ca.crt", string(chain))
	for _, namespace := range fluxReleases {
		f.Run("kubectl create namespace " + namespace)
		f.Run("kubectl create secret generic login --from-literal username=flux --from-literal password=sesame --namespace " + namespace)
		f.Run("kubectl create secret generic ca --from-file ca.crt --namespace " + namespace)
	}
}

// derive publishes a chart's derived archive, and saves what chart derive prints as a layer of the fleet.
func (f *fluxAdmin) derive(archive, layer string) {
	f.t.Helper()
	f.Run(fmt.Sprintf(`mkdir -p upstream values && cp "$CHARTS/%[1]s" upstream && gpufleet chart derive upstream/%[1]s --out derived/%[1]s --repository %[2]s > values/%[3]s`,
		archive, f.private, layer))
	f.Run("helm repo index derived")
	// Flux would otherwise read the index again only after the repository's interval.
	f.Run("kubectl annotate --overwrite helmrepositories --all --all-namespaces reconcile.fluxcd.io/requestedAt=" + archive)
}

const (
	renderFlux  = "gpufleet render . --live --target flux --out rendered"
	applyFolder = "kubectl apply --server-side --force-conflicts --field-manager kustomize-controller --kustomize rendered/prod"
)

// sync renders the fleet, and waits until Flux has installed it. Nothing but the changed objects prompts Flux.
func (f *fluxAdmin) sync() {
	f.t.Helper()
	f.Run(renderFlux)
	f.Run(applyFolder)
	f.awaitReleases()
}

func (f *fluxAdmin) awaitReleases() {
	f.t.Helper()
	for _, name := range fluxReleases {
		f.await(name, "Ready", func(r helmRelease) bool { return r.is("Ready") })
	}
	f.Settle()
}

// reconcile does what flux reconcile helmrelease does, and returns the release once Flux has answered.
func (f *fluxAdmin) reconcile(name string, force bool) helmRelease {
	f.t.Helper()
	f.requests++
	token := strconv.Itoa(f.requests)
	line := fmt.Sprintf("kubectl annotate --overwrite helmrelease %[1]s --namespace %[1]s reconcile.fluxcd.io/requestedAt=%s", name, token)
	if force {
		line += " reconcile.fluxcd.io/forceAt=" + token
	}
	f.Run(line)
	return f.await(name, "reconciled", func(r helmRelease) bool { return r.Status.LastHandledReconcileAt == token && r.is("Ready") })
}

type helmRelease struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Status   struct {
		ObservedGeneration     int64              `json:"observedGeneration"`
		LastHandledReconcileAt string             `json:"lastHandledReconcileAt"`
		Conditions             []metav1.Condition `json:"conditions"`
	} `json:"status"`
}

// is reports whether a condition is true of the release's present spec.
func (r helmRelease) is(condition string) bool {
	return r.Status.ObservedGeneration == r.Metadata.Generation && meta.IsStatusConditionTrue(r.Status.Conditions, condition)
}

// drift returns what Flux says has drifted, or "".
func (r helmRelease) drift() string {
	if !r.is("Drifted") {
		return ""
	}
	return meta.FindStatusCondition(r.Status.Conditions, "Drifted").Message
}

func (f *fluxAdmin) await(name, what string, done func(helmRelease) bool) (r helmRelease) {
	f.t.Helper()
	releases := f.Dynamic.Resource(schema.GroupVersionResource{Group: "helm.toolkit.fluxcd.io", Version: "v2", Resource: "helmreleases"})
	f.Eventually(func() error {
		object, err := releases.Namespace(name).Get(f.t.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		r = helmRelease{}
		check(f.t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &r))
		if !done(r) {
			return fmt.Errorf("HelmRelease %s is not %s: %+v", name, what, r.Status)
		}
		return nil
	})
	return r
}

// expectChart checks the version of the chart that Helm last installed.
func (f *fluxAdmin) expectChart(name, prefix string) {
	f.t.Helper()
	got := f.Run(fmt.Sprintf("kubectl get helmrelease %[1]s --namespace %[1]s --output 'jsonpath={.status.history[0].chartVersion} {.status.history[0].status}'", name))
	if !strings.HasPrefix(got, prefix) || !strings.HasSuffix(got, " deployed") {
		f.t.Errorf("the release %s is %q, want %s", name, got, prefix)
	}
}

// expectNoDrift checks that nothing that the operator, apply or the API server writes looks like drift to Flux.
func (f *fluxAdmin) expectNoDrift() {
	f.t.Helper()
	for _, name := range fluxReleases {
		if drift := f.reconcile(name, false).drift(); drift != "" {
			f.t.Error(drift)
		}
	}
}

// failure returns why the release is not ready, or "".
func (r helmRelease) failure() string {
	if !meta.IsStatusConditionFalse(r.Status.Conditions, "Ready") {
		return ""
	}
	return meta.FindStatusCondition(r.Status.Conditions, "Ready").Message
}

// denied returns an error unless an admission policy refuses the command.
func (f *fluxAdmin) denied(line string) error {
	if output, _ := f.Try(line); !strings.Contains(output, "ValidatingAdmissionPolicy") {
		return fmt.Errorf("no policy denies %s: %s", line, output)
	}
	return nil
}

package e2e

import (
	"context"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/program"
	"gpufleet.dev/gpufleet/internal/testbed/sim"
	"gpufleet.dev/gpufleet/internal/trust/evidence"
)

// acceptors is the group of deploy/accept.yaml.
const acceptors = "gpufleet:acceptors"

// An acceptRig is a cluster that has been moved to its fleet, and a pair of keys.
type acceptRig struct {
	*rig
	private, public, evidence string
}

// newAcceptRig gives each node two GH200s. pools is the YAML of gpu.pools, and may continue with other keys of gpu.
func newAcceptRig(t *testing.T, plane *testbed.Plane, pools string, nodes ...testbed.Node) *acceptRig {
	r := bareRig(t, plane)
	roles, err := os.ReadFile("../../deploy/accept.yaml")
	check(t, err)
	r.Apply(roles)
	r.InstallOperator("gpu-operator", []byte("{driver: {enabled: false}, toolkit: {enabled: false}, mig: {strategy: mixed}}"))
	for _, n := range nodes {
		n.Model, n.GPUs = "gh200-144gb", 2
		r.AddNode(n)
	}
	r.Settle()
	r.wantPools(pools)
	r.apply("--parallel=4").start().expect(0)
	r.Settle()

	dir := t.TempDir()
	a := &acceptRig{r, filepath.Join(dir, "accept.key"), filepath.Join(dir, "accept.pub"), filepath.Join(dir, "evidence.json")}
	public, private, err := ed25519.GenerateKey(nil)
	check(t, err)
	privateDER, _ := x509.MarshalPKCS8PrivateKey(private)
	publicDER, _ := x509.MarshalPKIXPublicKey(public)
	check(t, os.WriteFile(a.private, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: privateDER}), 0o600))
	check(t, os.WriteFile(a.public, pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: publicDER}), 0o600))
	return a
}

// run is a subtest on the same cluster, which it must leave as it found it.
func (a *acceptRig) run(t *testing.T, name string, test func(*testing.T, *acceptRig)) {
	t.Run(name, func(t *testing.T) {
		r, sub := *a.rig, *a
		r.t, sub.rig, sub.evidence = t, &r, filepath.Join(t.TempDir(), "evidence.json")
		test(t, &sub)
	})
}

func (a *acceptRig) accept(flags ...string) *process {
	a.t.Helper()
	return a.command(acceptors, append([]string{"accept", a.fleet, "--key", a.private, "--out", a.evidence}, flags...)...)
}

// pullSecret returns the flags for an image in a private mirror.
func (a *acceptRig) pullSecret() []string {
	config := filepath.Join(a.t.TempDir(), "config.json")
	check(a.t, os.WriteFile(config, []byte(`{"auths": {"mirror.example.org": {"auth": "eDp5"}, "other.example.org": {"auth": "eDp6"}}}`), 0o600))
	return []string{"--image", "mirror.example.org/sample@sha256:" + strings.Repeat("a", 64), "--pull-secret", config}
}

// verify expects a verdict on the evidence, and returns its record.
func (a *acceptRig) verify(want evidence.Verdict, args ...string) *evidence.Record {
	a.t.Helper()
	path := program.Path(a.t)
	cmd := exec.Command(path, append([]string{"verify", a.evidence, "--key", a.public, "-o", "json"}, args...)...)
	out, _ := cmd.CombinedOutput()
	var report evidence.Report
	if err := json.Unmarshal(out, &report); err != nil || report.Verdict != want || cmd.ProcessState.Success() != (want == evidence.Valid) {
		a.t.Fatalf("verify ended with %v, want the verdict %s:\n%s", cmd.ProcessState, want, out)
	}
	return report.Record
}

func (a *acceptRig) fault(faults sim.Faults) {
	a.Sim.SetFaults("node-a", faults)
	a.t.Cleanup(func() { a.Sim.SetFaults("node-a", sim.Faults{}) })
}

// hung starts a run, and returns once its sample hangs on node-a. The sample ends when the fault is cleared.
func (a *acceptRig) hung(flags ...string) (p *process, sample corev1.Pod) {
	a.t.Helper()
	a.fault(sim.Faults{CUDAHangs: true})
	p = a.accept(flags...).start().says("testing")
	a.Eventually(func() error {
		pods, err := a.Client.CoreV1().Pods(p.scratch()).List(a.t.Context(), metav1.ListOptions{FieldSelector: "status.phase=Running"})
		if err == nil && len(pods.Items) > 0 {
			sample = pods.Items[0]
			return nil
		}
		return errors.Join(err, errors.New("the sample is not running"))
	})
	return p, sample
}

// scratch returns the name of the run's namespace and PriorityClass.
func (p *process) scratch() string {
	p.t.Helper()
	_, rest, found := strings.Cut(p.output.String(), "and the PriorityClass ")
	if !found {
		p.t.Fatal("gpufleet has named no namespace")
	}
	return strings.Fields(rest)[0]
}

// expectLeft checks which of the run's kinds have an object that is not being deleted.
func (p *process) expectLeft(want ...string) {
	p.t.Helper()
	ctx, name, left := p.t.Context(), p.scratch(), []string{}
	if ns, err := p.Client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{}); err == nil && ns.DeletionTimestamp == nil {
		left = append(left, "Namespace")
	}
	if _, err := p.Client.SchedulingV1().PriorityClasses().Get(ctx, name, metav1.GetOptions{}); err == nil {
		left = append(left, "PriorityClass")
	}
	jobs, err := p.Client.BatchV1().Jobs(name).List(ctx, metav1.ListOptions{})
	if check(p.t, err); len(jobs.Items) > 0 {
		left = append(left, "Job")
	}
	templates, err := p.Client.ResourceV1().ResourceClaimTemplates(name).List(ctx, metav1.ListOptions{})
	if check(p.t, err); len(templates.Items) > 0 {
		left = append(left, "ResourceClaimTemplate")
	}
	secrets, err := p.Client.CoreV1().Secrets(name).List(ctx, metav1.ListOptions{})
	if check(p.t, err); len(secrets.Items) > 0 && slices.Contains(left, "Namespace") {
		left = append(left, "Secret")
	}
	if fmt.Sprint(left) != fmt.Sprint(want) {
		p.t.Errorf("the run left %v, want %v", left, want)
	}
}

// occupy runs a pod in the namespace ml through the scheduler until the test ends.
func (a *acceptRig) occupy(name, spec string) {
	a.t.Helper()
	a.Apply(fmt.Appendf(nil, "{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: ml}, spec: {%s}}", name, spec))
	a.t.Cleanup(func() {
		pods := a.Client.CoreV1().Pods("ml")
		check(a.t, pods.Delete(context.Background(), name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
	})
}

func expectResults(t *testing.T, r *evidence.Record, want ...string) {
	t.Helper()
	var got []string
	for _, result := range r.Results {
		got = append(got, strings.TrimSpace(fmt.Sprint(result.Name(), " ", result.Status, " ", result.Reason)))
	}
	if strings.Join(got, "\n") != strings.Join(want, "\n") {
		t.Errorf("the results are\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

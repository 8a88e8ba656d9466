package e2e

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"gpufleet.dev/gpufleet/internal/testbed"
	"gpufleet.dev/gpufleet/internal/testbed/need"
	"gpufleet.dev/gpufleet/internal/testbed/program"
	"gpufleet.dev/gpufleet/internal/trust/evidence"
	"gpufleet.dev/gpufleet/internal/trust/fence"
)

const reviewedCommit = "10ee5b3638b89e11e949412aafa5ba99279c3721"

// A reviewRig is a folder with a small operator chart, what is derived from it, and its fence.
type reviewRig struct {
	*acceptRig
	dir string
}

func (r reviewRig) path(name string) string { return filepath.Join(r.dir, name) }

func (r reviewRig) output(program string, args ...string) []byte {
	r.t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		r.t.Fatalf("%v: %v\n%s%s", args, err, out, &stderr)
	}
	return out
}

func (r reviewRig) template(archive string, flags ...string) []byte {
	args := []string{"template", "gpu-operator", r.path(archive), "--namespace", "gpu-operator", "--set", "driver.enabled=false"}
	return r.output(need.Program(r.t, "helm"), append(args, flags...)...)
}

// chartVerify runs as a reader of deploy/rbac.yaml.
func (r reviewRig) chartVerify(args ...string) *process {
	return r.command(readers, append([]string{"chart", "verify", "--live", "--pins", r.path("chart-pins.yaml")}, args...)...).start()
}

func (r reviewRig) applyFence() {
	for _, name := range []string{"fence/1-policies.yaml", "fence/2-grants.yaml"} {
		text, err := os.ReadFile(r.path(name))
		check(r.t, err)
		r.Apply(text)
	}
}

func (p *process) notVerified() {
	p.t.Helper()
	if strings.Contains(p.output.String(), "\nVerified") {
		p.t.Errorf("it says Verified:\n%s", p.output.String())
	}
}

func checkNamed(t *testing.T, record *evidence.Record, name string) evidence.Check {
	t.Helper()
	i := slices.IndexFunc(record.Checks, func(c evidence.Check) bool { return c.Name == name })
	if i < 0 {
		t.Fatalf("the evidence has no check %s", name)
	}
	return record.Checks[i]
}

func TestVerifiedIsAboutWhatRuns(t *testing.T) {
	t.Parallel()
	helm := need.Program(t, "helm")
	a := newAcceptRig(t, testbed.Start(t), "{plain: {nodes: [node-a], model: gh200-144gb, gpus: 2}}", testbed.Node{Name: "node-a"})
	r := reviewRig{a, t.TempDir()}
	r.output(helm, "package", "testdata/reviewed/gpu-operator", "--destination", r.dir)
	layer := r.output(program.Path(t), "chart", "derive", r.path("gpu-operator-v26.7.0.tgz"), "--out", r.path("derived.tgz"),
		"--repository", "oci://registry.example.com/charts", "--commit", reviewedCommit)
	check(t, os.MkdirAll(filepath.Join(r.fleet, "values", "clusters"), 0o700))
	check(t, os.WriteFile(filepath.Join(r.fleet, "values", "clusters", "lab.yaml"), layer, 0o600))
	for _, step := range []struct {
		name string
		test func(*testing.T, reviewRig)
	}{
		{"upstream's roles are not the derived chart's", rejectsUpstreamRoles},
		{"the derived chart's roles pass", passesDerivedRoles},
		{"what was not seen is not verified", saysWhatWasNotCompared},
		{"a changed role or binding is named", rejectsChangedRoles},
		{"a fence that is not in force is named", rejectsChangedFence},
	} {
		a.run(t, step.name, func(t *testing.T, a *acceptRig) { step.test(t, reviewRig{a, r.dir}) })
	}
}

func rejectsUpstreamRoles(_ *testing.T, r reviewRig) {
	r.chartVerify(r.fleet).expect(1, "ClusterRole gpu-operator is not as in gpu-operator v26.7.0-derived-", "it is missing").notVerified()
	r.Apply(r.template("gpu-operator-v26.7.0.tgz", "--no-hooks"))
	r.chartVerify(r.fleet).expect(1, "error chart-roles-differ", "may also update/patch/create customresourcedefinitions.apiextensions.k8s.io, patch pods").notVerified()
	// The rights that were removed show without the fleet, and without the pins.
	r.chartVerify().expect(1, "delete validatingadmissionpolicies", "which the derived operator may not").notVerified()
	r.accept().start().expect(1, "failed: roles").expectNoWrites()
	r.verify(evidence.RecordsFailure, r.fleet)
}

func passesDerivedRoles(t *testing.T, r reviewRig) {
	r.Apply(r.template("derived.tgz", "--no-hooks"))
	r.chartVerify(r.fleet, "--strict").expect(0, "Compared in the cluster: the roles and bindings of gpu-operator v26.7.0-derived-", "The cluster has no fence.\nVerified.")
	rendered := t.TempDir()
	r.command(readers, "render", r.fleet, "--live", "--target", "flux", "--out", rendered).start().expect(0)
	r.chartVerify(filepath.Join(rendered, "lab"), "--strict").expect(0, "the roles and bindings of gpu-operator v26.7.0-derived-", "Verified.")

	r.accept("--pins", r.path("chart-pins.yaml")).start().expect(0)
	record := r.verify(evidence.Valid, r.fleet)
	operator := record.Configuration.Charts[0]
	if got := checkNamed(t, record, "roles").Reviewed["gpu-operator "+operator.DerivedVersion]; got == "" || got != operator.DerivedSHA256 || operator.Commit != reviewedCommit {
		t.Errorf("the evidence has the archive %q and the chart %+v", got, operator)
	}
	otherCommit := "gpu.components.gpu-operator.source.commit=" + strings.Repeat("a", 40)
	r.verify(evidence.OtherConfiguration, r.fleet, "--set", otherCommit)
	r.verify(evidence.Incomplete, r.fleet, "--set", "gpu.fence.actor=argocd/deployer")
	r.accept("--pins", r.path("chart-pins.yaml"), "--set", otherCommit).start().expect(1, "failed: pins")
}

func saysWhatWasNotCompared(t *testing.T, r reviewRig) {
	r.chartVerify("--strict").expect(1, "Not compared: the roles of gpu-operator.", "Incomplete, with 1 warning.").notVerified()
	r.accept().start().expect(1, "not tested: roles")
	r.verify(evidence.Incomplete, r.fleet)

	bindings := r.Client.RbacV1().ClusterRoleBindings()
	check(t, bindings.Delete(t.Context(), "gpufleet-read-rbac", metav1.DeleteOptions{}))
	r.chartVerify(r.fleet).expect(0, "you may not list every ClusterRole", "Not compared: the fence's policies and grants.").notVerified()
	roles, err := os.ReadFile("../../deploy/rbac.yaml")
	check(t, err)
	r.Apply(roles)
}

func rejectsChangedRoles(t *testing.T, r reviewRig) {
	rbac := r.Client.RbacV1()
	const binding = `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: extra},
		roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %s}, subjects: [%s]}`
	for _, c := range []struct{ role, subject, want string }{
		{"view", "{kind: ServiceAccount, namespace: gpu-operator, name: gpu-operator}", "and lets ServiceAccount gpu-operator/gpu-operator "},
		{"cluster-admin", "{kind: Group, name: 'system:serviceaccounts:gpu-operator'}", "which the derived operator may not"},
		{"gpu-operator", "{kind: User, name: ana}", "gives its ClusterRole gpu-operator to User ana"},
	} {
		r.Apply(fmt.Appendf(nil, strings.ReplaceAll(binding, "\t", " "), c.role, c.subject))
		r.chartVerify(r.fleet).expect(1, "ClusterRoleBinding extra ", c.want)
		check(t, rbac.ClusterRoleBindings().Delete(t.Context(), "extra", metav1.DeleteOptions{}))
	}
	_, err := rbac.Roles("gpu-operator").Patch(t.Context(), "gpu-operator", types.JSONPatchType,
		[]byte(`[{"op": "add", "path": "/rules/0/resources/-", "value": "secrets"}]`), metav1.PatchOptions{})
	check(t, err)
	_, err = rbac.RoleBindings("gpu-operator").Patch(t.Context(), "gpu-operator", types.JSONPatchType,
		[]byte(`[{"op": "add", "path": "/subjects/-", "value": {"kind": "User", "name": "ana"}}]`), metav1.PatchOptions{})
	check(t, err)
	_, err = rbac.ClusterRoles().Patch(t.Context(), "gpu-operator", types.MergePatchType,
		[]byte(`{"metadata": {"labels": {"rbac.authorization.k8s.io/aggregate-to-view": "true", "app.kubernetes.io/instance": "any"}}}`), metav1.PatchOptions{})
	check(t, err)
	r.chartVerify(r.fleet).expect(1, "it may also get secrets", "it also binds User ana", "adds its rules to ClusterRole view", "Rejected: 3 errors")

	// A controller's tracking label is no difference.
	_, err = rbac.ClusterRoles().Patch(t.Context(), "gpu-operator", types.MergePatchType,
		[]byte(`{"metadata": {"labels": {"rbac.authorization.k8s.io/aggregate-to-view": null}}}`), metav1.PatchOptions{})
	check(t, err)
	r.Apply(r.template("derived.tgz", "--no-hooks"))
	r.chartVerify(r.fleet, "--strict").expect(0, "Verified.")
}

func rejectsChangedFence(t *testing.T, r reviewRig) {
	check(t, os.WriteFile(r.path("operator.yaml"), r.template("derived.tgz"), 0o600))
	r.output(program.Path(t), "chart", "fence", r.path("operator.yaml"), "--actor", "argocd/deployer", "--out", r.path("fence"))
	withFence := []string{r.fleet, "--strict", "--fence", r.path("fence")}
	r.chartVerify(withFence...).expect(1, "ValidatingAdmissionPolicy gpufleet-fence-actor is not as in the fence gpufleet-fence: it is missing")
	r.applyFence()
	r.chartVerify(withFence...).expect(0, "the policies and grants of the fence gpufleet-fence", "Verified.")
	r.chartVerify(r.fleet).expect(0, "give --fence").notVerified()
	r.command(readers, "chart", "verify", "--live", "--strict", "--fence", r.path("fence")).start().expect(0, "There are no pins", "Verified.")
	accept := func() *process {
		return r.accept("--pins", r.path("chart-pins.yaml"), "--fence", r.path("fence")).start()
	}
	accept().expect(0)
	if got := checkNamed(t, r.verify(evidence.Valid, r.fleet, "--set", "gpu.fence.actor=argocd/deployer"), "fence").Reviewed; len(got) != 2 {
		t.Errorf("the evidence has the files %v", got)
	}

	admission := r.Client.AdmissionregistrationV1()
	policies := admission.ValidatingAdmissionPolicies()
	bindings := admission.ValidatingAdmissionPolicyBindings()
	_, err := policies.Patch(t.Context(), "gpufleet-fence-roles", types.JSONPatchType,
		[]byte(`[{"op": "replace", "path": "/spec/validations/0/expression", "value": "true"}]`), metav1.PatchOptions{})
	check(t, err)
	r.chartVerify(withFence...).expect(1, "gpufleet-fence-roles is not as in the fence gpufleet-fence: it differs in spec.validations", "Rejected: 1 error.")
	accept().expect(1, "failed: fence")
	r.verify(evidence.RecordsFailure, r.fleet)

	for name, patch := range map[string]string{
		"gpufleet-fence-actor":    `{"spec": {"validationActions": ["Warn", "Audit"]}}`,
		"gpufleet-fence-bindings": `{"spec": {"matchResources": {"objectSelector": {"matchLabels": {"never": "set"}}}}}`,
	} {
		_, err = bindings.Patch(t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		check(t, err)
	}
	for _, args := range [][]string{withFence, {r.fleet}} {
		r.chartVerify(args...).expect(1, "denies nothing, since its validationActions are [Warn Audit]", "differs in spec.matchResources")
	}

	check(t, bindings.DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{LabelSelector: fence.Label}))
	r.chartVerify(r.fleet, "--strict").expect(1, "error fence-differs: ValidatingAdmissionPolicyBinding gpufleet-fence-actor is missing", "Rejected: 5 errors").notVerified()
	r.accept("--pins", r.path("chart-pins.yaml")).start().expect(1, "failed: fence")

	r.applyFence()
	r.chartVerify(withFence...).expect(0, "Verified.")
	r.Apply([]byte(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: pods, namespace: kube-system}, rules: [{apiGroups: [""], resources: [pods], verbs: [create]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: pods, namespace: kube-system},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: pods}, subjects: [{kind: ServiceAccount, namespace: argocd, name: deployer}]}`))
	r.chartVerify(withFence...).expect(1, "RoleBinding kube-system/pods gives ServiceAccount argocd/deployer ", "get around the fence")
	check(t, r.Client.RbacV1().RoleBindings("kube-system").Delete(t.Context(), "pods", metav1.DeleteOptions{}))
	r.Apply([]byte(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: as-before},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: ServiceAccount, namespace: argocd, name: deployer}]}`))
	r.chartVerify(withFence...).expect(1, "ClusterRoleBinding as-before lets ServiceAccount argocd/deployer ", "and so remove the fence")
}

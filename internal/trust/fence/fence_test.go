package fence

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

var testActor = Actor{"gitops", "deployer"}

const testNamespace = "gpu"

func fenceOf(documents []*values.Value) (*Fence, error) {
	return New(Options{Name: "fence"}, Part{Actor: testActor, Namespace: testNamespace, Documents: documents})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse(t *testing.T, manifests string) (documents []*values.Value) {
	t.Helper()
	for text := range strings.SplitSeq(manifests, "\n---\n") {
		doc, err := values.ParseYAML(diag.Pos{File: "in.yaml", Line: 1, Column: 1}, []byte(text))
		if must(t, err); doc.IsSet() {
			documents = append(documents, doc)
		}
	}
	return documents
}

func rendered(t *testing.T) []*values.Value {
	t.Helper()
	data, err := os.ReadFile("testdata/rendered.yaml")
	must(t, err)
	return parse(t, string(data))
}

func rbac(kind, name, rest string) string {
	return fmt.Sprintf("{apiVersion: rbac.authorization.k8s.io/v1, kind: %s, metadata: {name: %q}, %s}\n---\n", kind, name, rest)
}

func TestOrderAndRepetitionDoNotMatter(t *testing.T) {
	documents := rendered(t)
	first, err := fenceOf(documents)
	must(t, err)
	slices.Reverse(documents)
	second, err := fenceOf(append(documents, rendered(t)...))
	must(t, err)
	if !bytes.Equal(first.Policies, second.Policies) || !bytes.Equal(first.Grants, second.Grants) {
		t.Error("the same objects gave two fences")
	}
}

func TestInputThatCannotBeFencedIsRefused(t *testing.T) {
	object := func(apiVersion, kind, metadata string) string {
		return fmt.Sprintf("{apiVersion: %q, kind: %q, metadata: {%s}}", apiVersion, kind, metadata)
	}
	const admission = "admissionregistration.k8s.io/v1"
	for manifests, want := range map[string]string{
		"driver: {enabled: true}":                                          "not a Kubernetes object",
		object("v1", "ConfigMap", "name: a"):                               "no role and no binding",
		object("batch/v1", "Job", "generateName: a-"):                      "a Job needs a name",
		object("v1", "ConfigMap", "name: a, namespace: a/b"):               "not a valid namespace",
		object("*/v1", "Secret", "name: a"):                                "not a valid kind",
		object("v1", "Pods/exec", "name: a"):                               "not a valid kind",
		object("example.com/v1", "Widget", "name: a"):                      "give its CRD too",
		object("rbac.authorization.k8s.io/v1", "clusterRole", "name: a"):   "cannot be restricted",
		object(admission, "MutatingAdmissionPolicy", "name: a"):            "cannot be restricted",
		object(admission, "ValidatingAdmissionPolicy", "name: fence-crds"): "one of the admission policies",
		object("v1", "Secret", "name: a, labels: {"+Label+": other}"):      "one of the admission policies",
		rbac("ClusterRole", "fence", ""):                                   "one of the admission policies",
		rbac("ClusterRole", "a/b", ""):                                     "without / or %",
		rbac("Role", "a", "rules: all"):                                    "Role gpu/a: json",
		rbac("Role", "a", "") + rbac("Role", "a", "rules: [{}]"):           "Role gpu/a is not the same as at",
		rbac("ClusterRoleBinding", "a", "roleRef: {kind: Role, name: a}"):  "its roleRef",
		rbac("RoleBinding", "a", "roleRef: {kind: Role}"):                  "its roleRef",

		rbac("Role", "a", "rules: [{verbs: ["+strings.Repeat("get, ", 20_000)+"]}]"): "limit of 100000 characters",
	} {
		if _, err := fenceOf(parse(t, manifests)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.100s: got %v, want %q", manifests, err, want)
		}
	}
}

func TestWaysAroundTheFenceAreReported(t *testing.T) {
	const (
		actor    = "{kind: ServiceAccount, namespace: gitops, name: deployer}"
		other    = "{kind: ServiceAccount, namespace: gpu, name: operator}"
		deleting = "{apiGroups: [admissionregistration.k8s.io], resources: [validatingadmissionpolicybindings], verbs: [delete]"
	)
	for _, c := range []struct{ kind, rule, subject, want string }{
		{"ClusterRoleBinding", deleting + "}", other, "warning .. its subjects ClusterRole r, which can remove the admission policies"},
		{"ClusterRoleBinding", deleting + "}", actor, "error .. the actor ClusterRole r, which can remove the admission policies"},
		{"ClusterRoleBinding", deleting + "}", "{kind: User, name: 'system:serviceaccount:gitops:deployer'}", "error .. remove the admission policies"},
		{"ClusterRoleBinding", deleting + "}", "{kind: Group, name: 'system:serviceaccounts:gitops'}", "error .. remove the admission policies"},
		{"ClusterRoleBinding", deleting + ", resourceNames: [fence-actor]}", actor, "error .. remove the admission policies"},
		{"ClusterRoleBinding", deleting + ", resourceNames: [another]}", other, ""},
		{"RoleBinding", deleting + "}", other, ""},
		{"ClusterRoleBinding", "{apiGroups: ['*'], resources: ['*'], verbs: ['*']}", actor, "error .. remove the admission policies"},
		{"ClusterRoleBinding", "{apiGroups: ['*'], resources: ['*'], verbs: [get]}", actor, "warning .. more than its grants"},
		{"ClusterRoleBinding", "{apiGroups: [''], resources: [pods], verbs: [get]}", actor, ""},
		{"RoleBinding", "{apiGroups: [''], resources: [pods], verbs: [create]}", actor, "warning .. more than its grants"},
		{"RoleBinding", "{apiGroups: [''], resources: [pods], verbs: [create]}", other, ""},
		{"ClusterRoleBinding", "{apiGroups: [apps], resources: [daemonsets], verbs: [create]}", actor, "error .. accounts of kube-system"},
		{"ClusterRoleBinding", "{apiGroups: [''], resources: [pods], verbs: [patch]}", other, "warning .. accounts of kube-system"},
		{"ClusterRoleBinding", "{apiGroups: [''], resources: [pods/exec], verbs: [create]}", other, "warning .. accounts of kube-system"},
		{"ClusterRoleBinding", "{apiGroups: [''], resources: [pods/eviction], verbs: [create]}", other, ""},
		{"ClusterRoleBinding", "{apiGroups: [''], resources: [serviceaccounts/token], verbs: [create]}", actor, "error .. another account"},
		{"ClusterRoleBinding", "{apiGroups: [certificates.k8s.io], resources: [signers], verbs: [approve]}", other, "warning .. another account"},
		{"ClusterRoleBinding", "{apiGroups: ['*'], resources: [mutatingwebhookconfigurations], verbs: [patch]}", actor, "error .. an administrator writes"},
		{"RoleBinding", "{apiGroups: [''], resources: [serviceaccounts], verbs: [impersonate]}", actor, "error .. impersonate"},
		{"ClusterRoleBinding", "{apiGroups: ['*'], resources: [clusterroles], verbs: [bind]}", other, "warning .. that it does not have"},
		{"ClusterRoleBinding", "{apiGroups: [apiextensions.k8s.io], resources: ['*'], verbs: [create]}", "{kind: Group, name: g}", "warning .. any CRD"},
		{"RoleBinding", "", actor, "error .. whose rules are not in the manifests"},
	} {
		manifests := rbac(c.kind, "b", "roleRef: {kind: ClusterRole, name: r}, subjects: ["+c.subject+"]")
		if c.rule != "" {
			manifests += rbac("ClusterRole", "r", "rules: ["+c.rule+"]")
		}
		f, err := fenceOf(parse(t, manifests))
		must(t, err)
		got := ""
		for _, finding := range f.Findings {
			got += string(finding.Severity) + " " + finding.Message
		}
		if severity, end, _ := strings.Cut(c.want, " .. "); !strings.HasPrefix(got, severity) || !strings.HasSuffix(got, end) || c.want == "" && got != "" {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestGrantsThatReachOtherAccountsAreReported(t *testing.T) {
	object := func(apiVersion, kind, namespace string) string {
		return fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: a, namespace: %s}}\n---\n", apiVersion, kind, namespace)
	}
	const binding = "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: b, namespace: kube-system}, " +
		"roleRef: {kind: ClusterRole, name: r}, subjects: [{kind: User, name: u}]}"
	for manifests, want := range map[string]string{
		object("apps/v1", "Deployment", "gpu") + object("v1", "ResourceQuota", "kube-system"):    "",
		object("apps/v1", "DaemonSet", "kube-system") + object("batch/v1", "Job", "kube-system"): "any DaemonSet there, and so act as Kubernetes' own controllers",
		object("v1", "Secret", "kube-system"):                                                    "any Secret there",
		object("argoproj.io/v1alpha1", "Application", "argocd"):                                  "any Application there, and so have its controller apply anything",
		object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "gpu"):                                "any HelmRelease there",
		binding: "accounts of kube-system",
	} {
		role := rbac("ClusterRole", "r", "rules: [{apiGroups: [''], resources: [pods], verbs: [create]}]")
		f, err := fenceOf(parse(t, role+manifests))
		must(t, err)
		if len(f.Findings) != min(len(want), 1) || want != "" && !strings.Contains(f.Findings[0].Message, want) {
			t.Errorf("%s: got %v, want %q", manifests, f.Findings, want)
		}
	}
}

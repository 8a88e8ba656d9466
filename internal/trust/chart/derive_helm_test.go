package chart

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/Masterminds/semver/v3"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/component-helpers/auth/rbac/validation"
	"sigs.k8s.io/yaml"

	"gpufleet.dev/gpufleet/internal/testbed/need"
)

// helmTemplate returns what Helm renders from an archive.
func helmTemplate(t *testing.T, archive []byte, args ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "chart.tgz")
	must(t, os.WriteFile(path, archive, 0o600))
	out, err := exec.Command(need.Program(t, "helm"), append([]string{"template", "gpu", path}, args...)...).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return string(out)
}

// operatorRules returns the rules of the operator's Role or ClusterRole in manifests.
func operatorRules(t *testing.T, manifests, kind string) []rbacv1.PolicyRule {
	t.Helper()
	for document := range strings.SplitSeq(manifests, "\n---") {
		var role rbacv1.ClusterRole
		if yaml.Unmarshal([]byte(document), &role) == nil && role.Kind == kind && role.Name == operator {
			return role.Rules
		}
	}
	t.Fatalf("there is no %s", kind)
	return nil
}

// podVerbs returns which of the verbs that write a pod the rules allow.
func podVerbs(rules []rbacv1.PolicyRule) string {
	return strings.Join(slices.DeleteFunc([]string{"create", "update", "patch"}, func(verb string) bool {
		covered, _ := validation.Covers(rules, []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{verb}}})
		return !covered
	}), " ")
}

func TestADerivedChartHasItsOwnVersionAndUpstreamsLabels(t *testing.T) {
	label := file(operator+"/templates/label.yaml", `{kind: ConfigMap, metadata: {labels: {a: '{{ printf "%s-%s" .Chart.Name .Chart.Version }}', b: '{{ $.Chart.Version }}'}}}`)
	d, err := Derive(pack(t, append(entriesOf(t, operator), label)...))
	must(t, err)
	if out := helmTemplate(t, d.File, "--set", "operator.cleanupCRD=false"); !strings.Contains(out, "{a: 'gpu-operator-v26.7.0', b: 'v26.7.0'}") {
		t.Error(out)
	}
	// Helm and Flux search an index with this library, if it lacks the very version.
	for _, pair := range [][2]string{{d.Version, d.DerivedVersion}, {d.DerivedVersion, d.Version}} {
		asked, err := semver.NewConstraint(pair[0])
		must(t, err)
		if asked.Check(semver.MustParse(pair[1])) {
			t.Errorf("%s would be served in place of %s", pair[1], pair[0])
		}
	}
	other, err := Derive(pack(t, entriesOf(t, operator)...))
	must(t, err)
	if other.DerivedVersion == d.DerivedVersion {
		t.Errorf("two charts have the version %s", d.DerivedVersion)
	}
}

func TestAnOlderOperatorWritesOthersPodsOnlyWhereItMustGrantThat(t *testing.T) {
	const wide = "- apiGroups:\n  - \"\"\n  resources:\n  - pods\n  - pods/eviction\n  verbs: [create, get, list, watch, update, patch, delete]\n"
	role := file(operator+"/"+roleFile, "kind: Role\nmetadata: {name: gpu-operator}\nrules:\n- {apiGroups: [apps], resources: [daemonsets], verbs: [create]}\n")
	entries := edited(t, entriesOf(t, operator), "v26.7.0", "v24.6.2", admissionRule, wide)
	if _, err := Derive(pack(t, entries...)); err == nil || !strings.Contains(err.Error(), "has no rules") {
		t.Errorf("without a Role: got %v", err)
	}
	d, err := Derive(pack(t, append(entries, role)...))
	must(t, err)
	const all = "create update patch"
	for set, want := range map[string]string{
		"driver.enabled=false,sandboxWorkloads.enabled=false": "",
		"driver.enabled=true,sandboxWorkloads.enabled=false":  all,
		"driver.enabled=null,sandboxWorkloads.enabled=false":  all,
		"driver.enabled=false,sandboxWorkloads.enabled=true":  all,
	} {
		out := helmTemplate(t, d.File, "--set", set)
		if got := podVerbs(operatorRules(t, out, "ClusterRole")); got != want {
			t.Errorf("%s: it may %q any pod, want %q", set, got, want)
		}
		if got := podVerbs(operatorRules(t, out, "Role")); got != all {
			t.Errorf("%s: it may only %q its own pods", set, got)
		}
	}
}

package chart

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

const (
	operator = "gpu-operator"
	dra      = "dra-driver-nvidia-gpu"
)

func sameEntries(t rapid.TB, want, got []entry) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatal(diff)
	}
}

// edited replaces text, in pairs of old and new, in the first file that has it.
func edited(t *testing.T, entries []entry, pairs ...string) []entry {
	t.Helper()
	entries = slices.Clone(entries)
	for pair := range slices.Chunk(pairs, 2) {
		i := slices.IndexFunc(entries, func(e entry) bool { return strings.Contains(e.Text, pair[0]) })
		if i < 0 {
			t.Fatalf("no file has %q", pair[0])
		}
		entries[i].Text = strings.Replace(entries[i].Text, pair[0], pair[1], 1)
		entries[i].Size = int64(len(entries[i].Text))
	}
	return entries
}

func TestDeriveRemovesTheseLinesAndNothingElse(t *testing.T) {
	const crdVerbs = "  - update\n  - patch\n  - create\n{{- if .Values.operator.cleanupCRD }}\n  - delete\n{{- end }}\n"
	for name, c := range map[string]struct {
		chart           string
		before, removal []string
	}{
		"the operator":                  {operator, nil, []string{crdVerbs, "", "  - create\n  - update\n  - delete\n", ""}},
		"an operator that patches pods": {operator, []string{admissionRule, podRule + admissionRule}, []string{crdVerbs, "", "  - create\n  - update\n  - delete\n", "", "  - watch\n  - patch\n", "  - watch\n"}},
		"an operator with one rule":     {operator, []string{"v26.7.0", "v26.3.3", admissionRule, ""}, []string{crdVerbs, ""}},
		"a file without a last return":  {operator, []string{"  - update\n  - delete\n", "  - update\n  - delete"}, []string{crdVerbs, "", "  - create\n  - update\n  - delete", ""}},
		"the DRA driver":                {dra, nil, []string{claim, ""}},
		"the DRA driver's old name":     {dra, []string{dra, "nvidia-dra-driver-gpu"}, []string{claim, ""}},
	} {
		t.Run(name, func(t *testing.T) {
			source := pack(t, edited(t, entriesOf(t, c.chart), c.before...)...)
			d, err := Derive(source)
			must(t, err)
			want := edited(t, unpack(t, source), c.removal...)
			sameEntries(t, edited(t, want, "version: "+d.Version, "version: "+d.DerivedVersion), unpack(t, d.File))
		})
	}
}

func TestTheDerivedBytesDependOnTheContentAlone(t *testing.T) {
	compressed := pack(t, entriesOf(t, operator)...)
	stream, err := inflate(compressed)
	must(t, err)
	first, err := Derive(compressed)
	must(t, err)
	second, err := Derive(store(stream))
	must(t, err)
	if !bytes.Equal(first.File, second.File) {
		t.Error("two compressions of one chart gave different archives")
	}
}

func TestDeriveRefusesAnUnexpectedChartAndShowsWhy(t *testing.T) {
	const nodes = "# Nodes get"
	for name, c := range map[string]struct {
		chart string
		edits []string
		want  string
	}{
		"another verb":            {operator, []string{"  - patch\n  - create\n", "  - patch\n  - create\n  - deletecollection\n"}, "\n+  - deletecollection\n"},
		"a verb fewer":            {operator, []string{"  - patch\n  - create\n", "  - patch\n"}, "\n-  - create\n"},
		"a missing rule":          {operator, []string{admissionRule, ""}, "\n-  - validatingadmissionpolicies\n"},
		"another verb for pods":   {operator, []string{admissionRule, podRule + "  - update\n" + admissionRule}, "rule for pods"},
		"a rule twice":            {operator, []string{admissionRule, admissionRule + admissionRule}, "\n+  - validatingadmissionpolicies\n"},
		"a wildcard":              {operator, []string{nodes, "- {apiGroups: ['*'], resources: ['*'], verbs: ['*']}\n#"}, "\n+- {apiGroups: ['*']"},
		"another protected kind":  {operator, []string{"[rbac.authorization.k8s.io]", "[admissionregistration.k8s.io]"}, "\n+- apiGroups: [admissionregistration.k8s.io]"},
		"rules from values":       {operator, []string{"  - nodes\n", "  - nodes\n{{ toYaml .Values.more }}\n"}, "\n+{{ toYaml .Values.more }}"},
		"rules before the first":  {operator, []string{"operator\nrules:\n", "operator\nrules:\n{{ toYaml .Values.more }}\n"}, "\n+{{ toYaml .Values.more }}"},
		"an action in a comment":  {operator, []string{nodes, `# {{ include "more" . }}`}, "\n+# {{ include"},
		"a derived operator":      {operator, []string{crdRule, removedLines.ReplaceAllString(crdRule, ""), admissionRule, removedLines.ReplaceAllString(admissionRule, "")}, "only read already"},
		"another resource name":   {dra, []string{"Name: nvidia.com/gpu", "Name: example.com/gpu"}, "\n+  extendedResourceName: example.com/gpu\n"},
		"a claim without its if":  {dra, []string{claim, "  extendedResourceName: nvidia.com/gpu\n"}, "\n-  {{- end }}\n"},
		"a driver without claims": {dra, []string{claim, ""}, "can be installed as it is"},
	} {
		_, err := Derive(pack(t, edited(t, entriesOf(t, c.chart), c.edits...)...))
		if refusal, ok := errors.AsType[*UnexpectedError](err); !ok {
			t.Errorf("%s: got %v", name, err)
		} else if shown := refusal.Reason + "\n" + refusal.Diff; !strings.Contains(shown, c.want) {
			t.Errorf("%s: want %q in:\n%s", name, c.want, shown)
		}
	}
}

func TestDeriveRefusesAChartThatGivesItBackElsewhere(t *testing.T) {
	for _, extra := range []entry{
		file(operator+"/charts/sub/templates/role.yaml", crdRule),
		file(operator+"/templates/groups.yaml", "rules:\n- {apiGroups: ['*'], resources: ['*'], verbs: [update]}\n"),
		file(operator+"/templates/resources.yaml", "rules:\n- apiGroups:\n  - apiextensions.k8s.io\n  resources:\n  - \"*\"\n  verbs:\n  - patch\n"),
		file(operator+"/charts/sub-1.0.0.tgz", string(pack(t, file("sub/templates/role.yaml", crdRule)))),
		file(dra+"/templates/deviceclass-mig.yaml", claim),
	} {
		chart, _, _ := strings.Cut(extra.Name, "/")
		_, err := Derive(pack(t, append(entriesOf(t, chart), extra)...))
		if _, ok := errors.AsType[*UnexpectedError](err); !ok || !strings.Contains(err.Error(), strings.TrimPrefix(extra.Name, chart+"/")) {
			t.Errorf("%s: got %v", chart, err)
		}
	}
}

func TestAWildcardThatGivesNothingBackIsDerived(t *testing.T) {
	rules := "rules:\n- {apiGroups: [nvidia.com], resources: ['*'], verbs: ['*']}\n- {apiGroups: ['*'], resources: ['*'], verbs: [get]}\n"
	_, err := Derive(pack(t, append(entriesOf(t, operator), file(operator+"/templates/role.yaml", rules))...))
	must(t, err)
}

func TestTheWorkOfDeriveIsBounded(t *testing.T) {
	_, err := Derive(pack(t, edited(t, entriesOf(t, operator), crdRule, strings.Repeat("- {{\n", maxTemplates/4))...))
	if err == nil || !strings.Contains(err.Error(), "templates are over the limit") {
		t.Errorf("got %.200v", err)
	}
}

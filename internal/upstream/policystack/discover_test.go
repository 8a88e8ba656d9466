package policystack_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/policystack"
)

func TestElementsOfLibrary4RenderAsInHelm(t *testing.T) { rendersAsRecorded(t, library4File) }

const namespaceObject = "{apiVersion: v1, kind: Namespace, metadata: {name: a}}"

// discovering is a healthy element of version 4 that is off, up to the content of the converter p/last.
const discovering = `
-- stack/a/Chart.yaml --
{name: a, dependencies: [{name: policy-library, alias: stack, version: ^4.0.0}]}
-- stack/a/values.yaml --
policyNamespace: ns
stack:
  a:
    operatorPolicies: {vault: {namespace: ns, subscription: {name: vault}}}
-- stack/a/converters/_empty.yaml --
-- stack/a/converters/_raw.yaml --
- {complianceType: musthave, objectDefinition: ` + namespaceObject + `}
-- stack/a/converters/install/space.yaml --
` + namespaceObject + `
-- stack/a/converters/p/first.yaml --
` + namespaceObject + `
-- stack/a/converters/p/last.yaml --
`

func layerOfA(t *testing.T, text string) *values.Value { return tree(t, "stack: {a: {"+text+"}}") }

// problemsOf returns what Check says, a problem on each line.
func problemsOf(t *testing.T, dir string, layers ...*values.Value) string {
	t.Helper()
	stack, err := policystack.Open(dir, nil)
	ok(t, err)
	var lines strings.Builder
	for _, p := range stack.Check(&policystack.Cluster{Name: "c", Layers: layers}) {
		fmt.Fprintf(&lines, "%s %s: %s; %s\n", p.Severity, filepath.Base(p.Pos.File), p.Message, p.Fix)
	}
	return lines.String()
}

func TestWhatLibrary4RefusesIsNotRendered(t *testing.T) {
	dir := write(t, discovering+namespaceObject)
	first := func(text string) string { return "policies: {p: {templates: {first: {" + text + "}}}}" }
	for layer, want := range map[string]string{
		"policies: {p: {templates: {other: {enabled: false}}}}": "template other of policy p has no file",
		"policies: {q: {enabled: false}}":                       "policy q of element a has no templates",
		"policies: [{name: p}]":                                 "stack.a.policies must be a map in version 4",
		"policies: {p: {orderManifests: true}}":                 "stack.a.policies.p.orderManifests must be a list",
		"policies: {p: {orderManifests: [third]}}":              "lists third, which is not a template",
		"policies: {p: {orderManifests: [last, last]}}":         "lists last twice",
		"operatorPolicies: {other: {enabled: false}}":           "operator other of element a has no subscription.name",
		"config: text":                  "stack.a.config must be a map",
		first("file: [p/last, absent]"): "has no file converters/absent.yaml",
		first("file: _empty"):           "the file converters/_empty.yaml of element a is empty",
		first("enabled: 'false'"):       "first.enabled must be true or false",
		first("waitForOperator: other"): "the operator other, which is not declared",

		first("file: _raw, disableTemplating: true"):                                                   "never reads under disableTemplating",
		first("waitForOperator: vault") + ", operatorPolicies: {vault: {enabled: false}}":              "the operator vault, which is not enabled",
		first("waitForOperator: vault") + ", operatorPolicies: {vault: {complianceType: mustnothave}}": "the operator vault, which is being removed",
		"policies: {install: {enabled: false}, p: {templates: {first: {waitForOperator: vault}}}}":     "is in the policy install, and that is not enabled",
		"policies: {install: {orderManifests: [space], templates: {space: {waitForOperator: vault}}}}": "orderManifests makes the operators of install wait for it",
	} {
		if got := failure(t, dir, layerOfA(t, "enabled: true, "+layer)); !strings.HasPrefix(got, "layer:1") || !strings.Contains(got, want) {
			t.Errorf("%s\nwant %s, in the layer\n got %s", layer, want, got)
		}
	}
}

func TestAKeyThatLibrary4DoesNotReadIsAnError(t *testing.T) {
	dir := write(t, discovering+namespaceObject)
	for layer, want := range map[string]string{
		"toggles: {p: false}":                                               "stack.a.toggles; set enabled on",
		"default: {severty: low}":                                           "stack.a.default.severty is never read; the nearest valid key is severity",
		"default: {remediationAction: Enforce}":                             "must be one of inform, enforce",
		"policies: {p: {namespace: ns}}":                                    "stack.a.policies.p.namespace is never read",
		"policies: {p: {templates: {first: {rawTemplate: true}}}}":          "rawTemplate is not read from version 4 of the library on; remove it",
		"policies: {p: {templates: {first: {remediationAction: enforce}}}}": "must be one of InformOnly",
		"policies: {p: {templates: {first: {recordDiff: All}}}}":            "recordDiff must be one of",
		"policies: {p: {templates: {firsst: {}}}}":                          "; rename it to first, or add converters/p/firsst.yaml",
		"operatorPolicies: {vault: {policyRef: p}}":                         "policyRef is not read from version 4",
		"operatorPolicies: {vault: {remediationAction: enforce}}":           "vault.remediationAction is never read",
		"operatorPolicies: {vault: {subscription: {chanel: a}}}":            "the nearest valid key is channel",
	} {
		if got := problemsOf(t, dir, layerOfA(t, layer)); !strings.HasPrefix(got, "error layer: ") || !strings.Contains(got, want) {
			t.Errorf("%s\nwant %s\n got %s", layer, want, got)
		}
	}
}

func TestWhatIsOffInLibrary4StopsNoRender(t *testing.T) {
	dir := write(t, discovering+namespaceObject)
	if got := failure(t, dir, layerOfA(t, "policies: {q: {}}")); got != "<nil>" {
		t.Errorf("an element that is off gave %s", got)
	}
	const waits = "dependencies: [{name: ready, element: absent}], templates: {first: {waitForOperator: absent}}"
	if got := problemsOf(t, dir, layerOfA(t, "enabled: true, policies: {p: {enabled: false, "+waits+"}}")); got != "" {
		t.Errorf("a policy that is off gave %s", got)
	}
	if got := problemsOf(t, dir, layerOfA(t, "enabled: true, policies: {p: {"+waits+"}}")); !strings.Contains(got, "is not an element of this fleet") {
		t.Errorf("once on, it gave %s", got)
	}
}

func TestAnErrorInADocumentOfLibrary4GivesItsLine(t *testing.T) {
	const first = namespaceObject + "\n---\n"
	for converter, want := range map[string]string{
		first + "# comment\nkind: Secret":    "converters/p/last.yaml:4: element a: the converter writes an object without an apiVersion",
		first + "a: 1\nb: c: d":              "converters/p/last.yaml:4: element a: what the converter writes is not valid YAML",
		first + "- a":                        "converters/p/last.yaml:3: last of element a writes a raw list beside other documents",
		"--- # one\nkind: Secret":            "converters/p/last.yaml:2: element a: what the converter writes begins as a raw list",
		"kind: Secret\n--- # two\nkind: Pod": "converters/p/last.yaml:2: element a: the converter writes a second document; only a line with nothing but ---",
		"{{ .Parameters.name }}":             "converters/p/last.yaml:1:15: element a: .Parameters.name",
	} {
		if got := failure(t, write(t, discovering+converter), layerOfA(t, "enabled: true")); !strings.HasPrefix(got, want) {
			t.Errorf("%s\nwant %s\n got %s", converter, want, got)
		}
	}
}

func TestAFileThatLibrary4DoesNotDiscoverIsReported(t *testing.T) {
	archive := discovering + namespaceObject
	skipped := []string{"_q/t.yaml", "p/_t.yaml", "p/deep/t.yaml", "p/t.yml", "t.yaml"}
	for _, name := range skipped {
		archive += "\n-- stack/a/converters/" + name + " --\n{{ fail \"rendered\" }}"
	}
	dir := write(t, archive)
	if got := failure(t, dir, layerOfA(t, "enabled: true")); got != "<nil>" {
		t.Error(got)
	}
	stack, err := policystack.Open(dir, nil)
	ok(t, err)
	var unused []string
	for _, p := range stack.CheckFleet([]*values.Value{layerOfA(t, "policies: {p: {templates: {more: {file: [_raw, _empty]}}}}")}, nil) {
		unused = append(unused, strings.TrimPrefix(p.Message, "no entry of element a names converters/"))
	}
	if fmt.Sprint(unused) != fmt.Sprint(skipped) {
		t.Errorf("reported %q, want %q", unused, skipped)
	}

	ok(t, os.Symlink("_q", filepath.Join(dir, "stack/a/converters/linked")))
	if got := failure(t, dir); !strings.Contains(got, "converters/linked is not a regular file") {
		t.Errorf("a linked folder gave %s", got)
	}
}

func TestLibraries3And4ShareAFleet(t *testing.T) {
	other := strings.NewReplacer("stack/a/", "stack/b/", "name: a,", "name: b,", "  a:", "  b:", "name: p, enabled: true",
		"name: p, enabled: true, dependencies: [{name: install, element: a}]").Replace(elementA)
	const fleet = "-- fleet/c.yaml --\nvalueFiles: []\n-- values.yaml --\nstack: {a: {enabled: true, policies: {p: {templates: {raw: {file: _raw}}}}}}"
	element := strings.Replace(discovering, "-- stack/a/converters/_empty.yaml --\n", "", 1)
	files := renderFleet(t, write(t, fleet+element+namespaceObject+other+namespaceObject))
	if len(files) != 2 || !strings.Contains(string(files[0].Data), "name: install-a-c") || !strings.Contains(string(files[1].Data), "name: install-a-c") {
		t.Errorf("got %s", files)
	}
}

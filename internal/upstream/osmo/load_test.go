package osmo_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/upstream/osmo"
)

func load(t *testing.T, texts ...string) (*osmo.Config, error) {
	t.Helper()
	var paths []string
	for _, text := range texts {
		path := filepath.Join(t.TempDir(), "cap.yaml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		paths = append(paths, path)
	}
	return osmo.Load(paths...)
}

func TestLoadsEveryFormOfFile(t *testing.T) {
	list := rules("{{USER_GPU}} LE 4")
	sets, pools := "{cap: "+list+"}", "{p: {default_platform: a, platforms: {a: {resource_validations: [cap]}}}}"
	for name, texts := range map[string][]string{
		"the answer to a GET":     {sets},
		"a PUT of several":        {"{description: x, configs_dict: " + sets + "}"},
		"a PUT of one":            {"{configs: " + list + "}"},
		"config.yaml":             {"{resource_validations: " + sets + ", pools: " + pools + "}"},
		"a ConfigMap":             {"kind: Service\n---\nkind: ConfigMap\ndata:\n  config.yaml: |\n    resource_validations: " + sets + "\n    pools: " + pools},
		"the service chart":       {"services: {configs: {resourceValidations: " + sets + ", pools: " + pools + "}}"},
		"the osmo chart":          {"configuration: {resourceValidations: " + sets + ", pools: " + pools + "}"},
		"a layer of a fleet":      {"gpu: {admission: {resource_validations: " + sets + "}}"},
		"sets and pools apart":    {sets, "pools: " + pools},
		"a set replaced by later": {"{cap: " + rules("{{USER_GPU}} LE 9") + "}", sets},
	} {
		t.Run(name, func(t *testing.T) {
			c, err := load(t, texts...)
			if err != nil || len(c.Problems) > 0 {
				t.Fatal(err, c)
			}
			pool, err := c.Pool("p")
			if err != nil {
				t.Fatal(err)
			}
			v := pool.Over(nil, nil).Workflow(&osmo.Workflow{Tasks: []osmo.Task{{Name: "t", Resources: osmo.Resources{GPU: 5}}}})
			if got := summary(v); got != "USER refuses t; 5 LE 4 (0)" || v.Reasons[0].Pos.Line == 0 {
				t.Errorf("got %s at %s", got, v.Reasons[0].Pos)
			}
			if len(texts) == 1 && name != "a ConfigMap" && !osmo.IsConfig(parse(t, texts[0])) {
				t.Error("it is not recognised")
			}
		})
	}
}

func TestTakesNothingElseForRules(t *testing.T) {
	for _, text := range []string{"driver: {enabled: true}", "pools: {a: {size: 3}}", "tolerations: [{operator: Exists}]", "kind: Pod", "[1]", "configs: [a]"} {
		if osmo.IsConfig(parse(t, text)) {
			t.Errorf("%s is taken for rules", text)
		}
	}
	for _, text := range []string{"# none", "driver: {enabled: true}"} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), "no admission rules") {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestHelmValuesMergeOverTheChartsDefaultPool(t *testing.T) {
	g := gate(t, "configuration: {pools: {default: {common_default_variables: {USER_CPU: 8}}}}", node("n", amounts("cpu=8"), nil))
	if got := summary(g.Workflow(&osmo.Workflow{Tasks: []osmo.Task{{Name: "t"}}})); got != "RESOURCE refuses t; asks for 8 CPUs, and the node can give 7 (1)" {
		t.Error(got)
	}
}

func TestAProblemAffectsOnlyThePoolsThatHaveIt(t *testing.T) {
	c, err := load(t, "resource_validations:\n  bad: [{operator: LE}]\npools:\n  a: {common_resource_validations: [bad]}\n  b: {}")
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"a": "cap.yaml:2:9: rule bad[0] lacks left_operand", "": "name one of a, b", "c": `no pool "c"`} {
		if _, err := c.Pool(name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("pool %q: got %v, want %s", name, err, want)
		}
	}
	if _, err := c.Pool("b"); err != nil || c.Err() == nil {
		t.Errorf("pool b gives %v, and the whole gives %v", err, c.Err())
	}
}

package fleet

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func digestOf(t *testing.T, texts ...string) string {
	t.Helper()
	var layers []*values.Value
	for _, text := range texts {
		layer, err := values.ParseYAML(diag.Pos{}, []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		layers = append(layers, layer)
	}
	c, err := New("lab", layers...)
	if err != nil {
		t.Fatal(err)
	}
	return c.Digest()
}

// Signed evidence depends on this encoding. It has no default and no field that was not written.
func TestDigestIsOfWhatWasWritten(t *testing.T) {
	const encoded = "m2:s10:componentsm1:s12:gpu-operatorm1:s6:valuesm2:s1:az0:s1:bb4:trues5:poolsm1:s1:pm2:s4:gpusn1:2s5:nodesl1:s2:é"
	got := digestOf(t, "gpu: {pools: {p: {nodes: [é], gpus: 2}}, components: {gpu-operator: {values: {b: true, a: null}}}}")
	if want := fmt.Sprintf("%x", sha256.Sum256([]byte(encoded))); got != want {
		t.Errorf("the digest is %s, want %s", got, want)
	}
}

func TestDigestIgnoresHowAFleetIsWritten(t *testing.T) {
	want := digestOf(t, "gpu: {pools: {p: {nodes: [a, b], gpus: 2}, q: {model: l40}}}")
	for name, layers := range map[string][]string{
		"comments, order and quotes": {"# ours\ngpu:\n  pools:\n    q: {model: 'l40'}\n    p:\n      gpus: 2 # two\n      nodes:\n        - \"a\"\n        - b\n"},
		"an overridden value":        {"gpu: {pools: {p: {nodes: [c], gpus: 8}}}", "gpu: {pools: {q: {model: l40}, p: {nodes: [a, b], gpus: 2}}}"},
		"a removed value":            {"gpu: {rules: {fullGeometry: true}, pools: {q: {model: l40}}}", "gpu: {rules: {fullGeometry: null}, pools: {p: {nodes: [a, b], gpus: 2}}}"},
		"where Argo CD is":           {"gpu: {argocd: {namespace: cd}, pools: {p: {nodes: [a, b], gpus: 2}, q: {model: l40}}}"},
		"how Flux logs in":           {"gpu: {flux: {secretRef: {name: login}}, pools: {p: {nodes: [a, b], gpus: 2}, q: {model: l40}}}"},
		"an anchor, and other keys":  {"theirs: &n [a, b]\ngpu: {pools: {p: {nodes: *n, gpus: 2}, q: {model: l40}}}"},
	} {
		if got := digestOf(t, layers...); got != want {
			t.Errorf("%s changed the digest", name)
		}
	}
}

func TestDigestTellsFleetsApart(t *testing.T) {
	const chart = "components: {gpu-operator: {values: {a: %s}}}"
	fleets := []string{"", "components: {gpu-operator: {}}", "components: {gpu-operator-ocp: {}}", "hosts: {h: {toolkit: 1.1}}", "hosts: {h: {toolkit: 1.10}}"}
	for _, value := range []string{"null", "true", "'true'", "''", "[]", "[{}]", "[a, b]", "[b, a]", "[ab]", "[[a], b]", "[[a, b]]", "{a: b}"} {
		fleets = append(fleets, fmt.Sprintf(chart, value))
	}
	seen := map[string]string{}
	for _, text := range fleets {
		digest := digestOf(t, "gpu: {"+text+"}")
		if other, twice := seen[digest]; twice {
			t.Errorf("%q and %q have one digest", other, text)
		}
		seen[digest] = text
	}
}

func TestDigestOfAnySplitOverLayers(t *testing.T) {
	repo, err := Open("../../../examples/campus")
	if err != nil {
		t.Fatal(err)
	}
	whole, err := repo.Cluster("campus")
	if err != nil {
		t.Fatal(err)
	}
	var settings []*values.Value
	for path, v := range leaves(whole.Spec.Tree()) {
		settings = append(settings, values.Nest(append([]string{"gpu"}, path...), v))
	}
	for seed := range 50 {
		var layers []*values.Value
		for group := range slices.Chunk(rapid.Permutation(settings).Example(seed), 1+seed) {
			layers = append(layers, values.Merge(group...))
		}
		if split, err := New("campus", layers...); err != nil || split.Digest() != whole.Digest() {
			t.Fatalf("seed %d: %d layers have another digest: %v", seed, len(layers), err)
		}
	}
}

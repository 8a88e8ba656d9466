package values

import (
	"math/rand/v2"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
)

const simpleItem = `  apiVersion: v1
  metadata:
    annotations:
      ids: '{"a": "b"}'
    creationTimestamp: "2026-01-01T00:00:00Z"
    labels: {}
  spec:
    args:
    - --port=80
    - - nested
      - 010
  status:
    images:
      - names:
        - example.org/a@sha256:0a
        sizeBytes: 12
      - ready: true
        reason: null
    message: kubelet is posting ready status
`

// sameAsLibrary reports whether the simple parser took the text, and fails if it should not have.
func sameAsLibrary(t *testing.T, text string) (taken bool) {
	origin := diag.Pos{File: "f", Line: 7, Column: 1}
	got := new(assembly).simpleYAML(origin, []byte(text))
	if got == nil {
		return false
	}
	want, err := ParseYAML(origin, []byte(text))
	if diff := treeDiff(want, got); err != nil || diff != "" {
		t.Fatalf("%q: %v (-library +ours):\n%s", text, err, diff)
	}
	return true
}

func FuzzSimpleYAML(f *testing.F) {
	f.Add(simpleItem)
	f.Fuzz(func(t *testing.T, text string) { sameAsLibrary(t, text) })
}

func TestSimpleYAMLIsReadAsTheLibraryReadsIt(t *testing.T) {
	if !sameAsLibrary(t, simpleItem+"  taints: []\n") {
		t.Fatal("kubectl's style is left to the library")
	}
	pieces := strings.Split("\n|\n  |\n    | |  |:|: |- |-|--- |...|#| #|'|\"|\\|{|}|[|]|,|&a |*a|!|? |>|%|@|<<|~|a|0|\t|é|\n  spec: 1|\n\n", "|")
	pieces = append(pieces, "|", "[]", "{}")
	r, taken := rand.New(rand.NewPCG(1, 2)), 0
	const texts = 10000
	for range texts {
		text := simpleItem
		if r.IntN(2) == 0 {
			written, _ := yaml.JSONToYAML(Nest([]string{"a"}, randomValue(r, 3)).appendJSON(nil))
			text = string(written) + "b: c\n"
		}
		for range 1 + r.IntN(2) {
			i := r.IntN(len(text) + 1)
			text = text[:i] + pieces[r.IntN(len(pieces))] + text[min(i+r.IntN(2)*r.IntN(8), len(text)):]
		}
		if sameAsLibrary(t, text) {
			taken++
		}
	}
	if taken < texts/20 {
		t.Errorf("the simple parser took only %d texts of %d", taken, texts)
	}
}

func TestRecyclingATreeHarmsNoOther(t *testing.T) {
	var p Parser
	var kept, want []*Value
	r := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		doc := input.Document{Line: 1, Column: 1, Item: true, JSON: r.IntN(2) == 0, Data: randomValue(r, 4).appendJSON(nil)}
		if !doc.JSON && r.IntN(2) == 0 {
			doc.Data = []byte(simpleItem)
		}
		alone, _ := Parse(doc)
		got, _ := p.Parse(doc)
		if r.IntN(3) > 0 {
			p.Recycle()
		} else {
			kept, want = append(kept, got), append(want, alone)
		}
	}
	if diff := treeDiff(NewList(diag.Pos{}, want...), NewList(diag.Pos{}, kept...)); diff != "" {
		t.Errorf("(-alone +in turn):\n%s", diff)
	}
}

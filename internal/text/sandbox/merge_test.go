package sandbox_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"text/template"

	"github.com/Masterminds/sprig/v3"

	"gpufleet.dev/gpufleet/internal/text/sandbox"
)

func randomDict(r *rand.Rand, depth int) string {
	leaves := []string{"0", "1", "true", "false", `""`, `"x"`, "nil", "(list)", "(list 1)", "(list 2 3)"}
	text := "(dict"
	for _, key := range r.Perm(3)[:r.IntN(4)] {
		value := leaves[r.IntN(len(leaves))]
		if depth > 0 && r.IntN(2) == 0 {
			value = randomDict(r, depth-1)
		}
		text += fmt.Sprintf(` "%d" %s`, key, value)
	}
	return text + ")"
}

func TestMergesGiveWhatSprigGives(t *testing.T) {
	r, library := rand.New(rand.NewPCG(1, 1)), sandbox.NewLibrary()
	withSprig := template.New("").Funcs(sprig.TxtFuncMap())
	for i := range 1000 {
		function := []string{"merge", "mergeOverwrite", "mustMerge", "mustMergeOverwrite"}[i%4]
		text := fmt.Sprintf("{{ $d := %s }}{{ %s $d %s %s | toJson }}{{ toJson $d }}", randomDict(r, 2), function, randomDict(r, 2), randomDict(r, 2))
		var want strings.Builder
		if err := template.Must(withSprig.Parse(text)).Execute(&want, nil); err != nil {
			t.Fatal(err)
		}
		if got := run(library, text); got != want.String() {
			t.Fatalf("%s: want %s, got %s", text, &want, got)
		}
	}
}

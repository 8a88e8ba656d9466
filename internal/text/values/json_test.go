package values

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// treeDiff compares everything that a parser records.
func treeDiff(want, got *Value) string {
	if reflect.DeepEqual(want, got) {
		return ""
	}
	return cmp.Diff(want, got, cmp.AllowUnexported(Value{}), cmpopts.EquateEmpty())
}

// JSON is YAML too, so the library tells where each value stands, and which of two equal keys wins.
func TestJSONIsReadAsTheYAMLLibraryReadsIt(t *testing.T) {
	r, origin := rand.New(rand.NewPCG(1, 2)), diag.Pos{File: "f", Line: 3, Column: 9}
	for range 1500 {
		text := NewList(origin, randomValue(r, 4)).appendJSON(nil)
		if r.IntN(2) == 0 {
			text = bytes.ReplaceAll(text, []byte(`"b":`), []byte(`"a":`))
		}
		var indented bytes.Buffer
		if json.Indent(&indented, text, "", strings.Repeat(" ", r.IntN(6))) == nil && r.IntN(4) > 0 {
			text = indented.Bytes()
		}
		if bytes.ContainsFunc(text, func(c rune) bool { return c > '~' }) {
			continue // The library counts characters where this parser counts bytes.
		}
		got, err := new(assembly).validJSON(origin, text)
		want, wantErr := newYAMLParser(origin, text).next()
		if diff := treeDiff(want, got); err != nil || wantErr != nil || diff != "" {
			t.Fatalf("%s: %v, %v (-library +ours):\n%s", text, wantErr, err, diff)
		}
	}
}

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
	corev1 "k8s.io/api/core/v1"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// treeDiff compares everything that a parser records.
func treeDiff(want, got *Value) string {
	if reflect.DeepEqual(want, got) {
		return ""
	}
	return cmp.Diff(want, got, cmp.AllowUnexported(Value{}), cmpopts.EquateEmpty())
}

// JSON is YAML too, so the YAML library is the reference for each value's position, and for which duplicate key wins.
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
		got, err := parseJSON(origin, text)
		want, wantErr := newYAMLParser(origin, text).next()
		if diff := treeDiff(want, got); err != nil || wantErr != nil || diff != "" {
			t.Fatalf("%s: %v, %v (-library +ours):\n%s", text, wantErr, err, diff)
		}
	}
}

func randomText(r *rand.Rand) string {
	parts := []string{
		"a", "nvidia.com/gpu", "1g.10gb", "1.2.3", "0", "no", "Null", "true", "NaN", "e", "/", "_", "+", "x y", " ", "\n", "\n", "b\n", "  c",
		":", ": ", " #", "-", "- ", "---", "...", `"`, `\`, "'", "{", "<<", "|", "~",
	}
	if r.IntN(20) == 0 {
		parts = append(parts, "\t", "é", "\x7f", strings.Repeat("long ", 12), strings.Repeat("k", 130))
	}
	var text string
	for range r.IntN(3) + r.IntN(3) {
		text += parts[r.IntN(len(parts))]
	}
	return text
}

func randomValue(r *rand.Rand, depth int) *Value {
	var pos diag.Pos
	switch n := r.IntN(8); {
	case n == 0:
		return []*Value{NewNull(pos), NewBool(pos, true), {kind: Number, text: "1.50"}, {kind: Number, text: "1e30"}}[r.IntN(4)]
	case n == 1:
		return NewInt(pos, r.IntN(9)-4)
	case n < 4 || depth == 0:
		return NewString(pos, randomText(r))
	case n < 6:
		list := NewList(pos)
		for range r.IntN(3) {
			list.items = append(list.items, randomValue(r, depth-1))
		}
		return list
	}
	var fields []Field
	for range r.IntN(3) {
		fields = append(fields, F([]string{"a", "b", randomText(r)}[r.IntN(3)], randomValue(r, depth-1)))
	}
	return NewMap(pos, fields...)
}

func TestWrittenYAMLReadsBackTheSame(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		want := Nest([]string{"top"}, randomValue(r, 4))
		got, err := ParseYAML(diag.Pos{}, want.YAML())
		if err != nil || !Equal(got, want) {
			t.Fatalf("%s was written as\n%s\nand read as %s: %v", want, want.YAML(), got, err)
		}
	}
}

func TestIntoNamesWhatIsWrongAndItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"containers:\n- name: a\n- name: [b]":                    "f:3:3: containers[1].name has a value of the wrong type (array)",
		"nodeSelector:\n  a/b: true":                             "f:2:8: nodeSelector.a/b has a value of the wrong type (bool)",
		"nodeSelector: {'-1': true}":                             "f:1:22: nodeSelector.-1 has a value of the wrong type (bool)",
		"containers: [{livenessProbe: {tcpSocket: {port: []}}}]": "f:1:43: containers[0].livenessProbe.tcpSocket.port has a value of the wrong type (array)",
		"priority: 1.5":                                          "f:1:11: priority has a value of the wrong type (number)",
		"overhead:\n  cpu: lots":                                 "f:2:8: overhead.cpu: quantities must match",
		"[]":                                                     "f:1:1: this has a value of the wrong type (array)",
	} {
		tree, _ := ParseYAML(diag.Pos{File: "f", Line: 1, Column: 1}, []byte(text))
		if err := tree.Into(&corev1.PodSpec{}); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: %v, want %s", text, err, want)
		}
	}
}

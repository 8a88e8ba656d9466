package values_test

import (
	"testing"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func TestTrace(t *testing.T) {
	in := func(file, text string) *values.Value {
		return must(values.ParseYAML(diag.Pos{File: file, Line: 1, Column: 1}, []byte(text)))
	}
	base := in("base", "kept: 1\nrestated: 1\nchanged: 1\nenv:\n- {name: a, value: x}\n- {name: b, value: x}\ntext: |\n  a: 1\n  b: 1\n")
	patch := in("patch", "restated: 1\nenv:\n- {name: b, value: z}\n")
	made := in("made", `{added: 1, changed: 2, env: [{name: b, value: z}, {name: a, value: x}], kept: 1, restated: 1, text: "a: 2\nb: 1\n"}`)
	traced := values.Trace(made, base, patch)
	if !values.Equal(traced, made) {
		t.Fatalf("got %s, want %s", traced, made)
	}
	for name, c := range map[string]struct {
		got  diag.Pos
		want string
	}{
		"a value of the base":      {traced.Locate("kept"), "base:1:7"},
		"one that a patch repeats": {traced.Locate("restated"), "patch:1:11"},
		"one that nothing has":     {traced.Locate("changed"), "base:3:10"},
		"a key that nothing has":   {traced.Locate("added"), "base:1:1"},
		"an item that moved":       {traced.Get("env").Items()[1].Locate("value"), "base:5:20"},
		"an item that was patched": {traced.Get("env").Items()[0].Locate("value"), "patch:3:20"},
		"a line of a changed text": {must(traced.Get("text").Document()).Locate("b"), "base:9:6"},
	} {
		if c.got.String() != c.want {
			t.Errorf("%s: got %s, want %s", name, c.got, c.want)
		}
	}
}

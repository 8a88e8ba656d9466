package values

import (
	"math/rand/v2"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

func randomText(r *rand.Rand) string {
	parts := []string{
		"a", "nvidia.com/gpu", "1g.10gb", "1.2.3", "0", "no", "Null", "true", "NaN", "e", "/", "_", "+", "x y", " ", "\n", "\n", "b\n", "  c",
		":", ": ", " #", "-", "- ", "---", "...", `"`, `\`, "'", "{", "<<", "|", "~",
	}
	if r.IntN(20) == 0 {
		parts = append(parts, "\t", "é", "\x7f", strings.Repeat("long ", 12), strings.Repeat("k", longestKey))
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

func TestTheEmitterWritesWhatTheLibraryDoes(t *testing.T) {
	const trees = 10000
	r, emitted := rand.New(rand.NewPCG(1, 2)), 0
	for range trees {
		v := randomValue(r, 4)
		if r.IntN(2) == 0 {
			v = Nest([]string{"top"}, v)
		} else {
			v = NewList(diag.Pos{}, v)
		}
		got, ok := emit(v)
		if !ok {
			continue
		}
		if emitted++; string(got) != string(v.dump()) {
			t.Fatalf("want\n%s\ngot\n%s", v.dump(), got)
		}
	}
	if emitted < trees/2 {
		t.Errorf("the emitter wrote only %d trees of %d", emitted, trees)
	}
}

package partial_test

import (
	"testing"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/partial"
	"gpufleet.dev/gpufleet/internal/text/values"
)

var unknown = partial.Unknown(diag.Pos{}, "x")

func TestOnlyWhatDependsOnTheUnknownIsUnknown(t *testing.T) {
	tree := values.MustParse
	for want, got := range map[string]*values.Value{
		`{"same":1,"m":{"differs":"${x}"},"first":"${x}","second":"${x}"}`: partial.Either(unknown, tree("{same: 1, m: {differs: 1}, first: 1}"), tree("{same: 1, m: {differs: 2}, second: 1}")),
		`{"before":"${x}","${x}":"${x}","after":1}`:                        partial.Overlay(diag.Pos{}, tree("before: 1"), unknown, tree("after: 1")),
		`"${x}"`:                   partial.EitherText(unknown, "a", "b"),
		`"\n  a: ${x}\nb: ${x}\n"`: partial.EitherText(unknown, "\n  a:\n  - 1\n  # c: 1\nb:\n  below: 1\n", "\nb: 2\n"),
		`"  - ${x}\n"`:             partial.EitherText(unknown, "  - a: 1\n    b: 1\n  - 2\n"),
		`"  ${x} \\\n"`:            partial.EitherText(unknown, "  --set a=1 \\\n"),
	} {
		if !values.Equal(got, tree(want)) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestTraceFindsTheArgumentOfEachPart(t *testing.T) {
	in := func(file, text string) *values.Value {
		tree, err := values.ParseYAML(diag.Pos{File: file, Line: 1, Column: 1}, []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		return tree
	}
	traced := partial.Trace(in("call", `{last: 1, first: 1, converted: "2", moved: b, made: 9}`), in("a", "{last: 1, first: 1, converted: 2}"), in("b", "{last: 1, first: 0, c: [b]}"))
	for key, want := range map[string]string{"last": "b", "first": "a", "converted": "a", "moved": "b", "made": "call"} {
		if got := traced.Get(key).Pos().File; got != want {
			t.Errorf("%s is in %s, want %s", key, got, want)
		}
	}
}

func TestABudgetStopsWithinAVastTree(t *testing.T) {
	tree := unknown
	for range 100 {
		tree = values.NewList(diag.Pos{}, tree, tree)
	}
	if err := (&partial.Budget{Steps: 1000}).SpendOn(tree); err == nil {
		t.Error("it is within the budget")
	}
}

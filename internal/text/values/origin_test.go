package values_test

import (
	"testing"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

func TestAValueInJoinedTextIsWhereItsPartWasWritten(t *testing.T) {
	in := func(file string, line int) diag.Pos { return diag.Pos{File: file, Line: line, Column: 1} }
	written := func(line int, text string) *values.Value { return values.Written(in("template", line), text, text) }
	encoded := values.Embed(values.NewMap(in("map", 1), values.F("encoded", values.NewInt(in("map", 2), 1))))
	text := values.Concat(diag.Pos{},
		written(1, "plain: 1\nquoted: \"v"), values.NewInt(in("variables", 7), 2),
		written(2, "\"\nconfig: |\n  own: 1\n  filled: "), values.NewInt(in("variables", 8), 3),
		values.Written(in("template", 9), "\n    flush: 1\n\n    second: \\\"a\\\"\n", "\nflush: 1\nsecond: \"a\"\n"), encoded,
	)
	doc, err := text.Document()
	if err != nil {
		t.Fatal(err)
	}
	config, err := doc.Get("config").Document()
	if err != nil {
		t.Fatal(err)
	}
	for want, v := range map[string]*values.Value{
		"template:1:8": doc.Get("plain"), "variables:7:1": doc.Get("quoted"), "template:4:8": config.Get("own"), "variables:8:1": config.Get("filled"),
		"template:10:12": doc.Get("flush"), "template:12:15": doc.Get("second"), "map:2:1": doc.Get("encoded"), "template:1:4": text.Slice(3, 5),
	} {
		if got := v.Pos().String(); got != want {
			t.Errorf("%s is at %s, want %s", v, got, want)
		}
	}
}

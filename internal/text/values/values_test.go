package values_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
	helmyaml "sigs.k8s.io/yaml"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/values"
)

var top = diag.Pos{File: "f.yaml", Line: 1, Column: 1}

func parseJSON(origin diag.Pos, data []byte) (*values.Value, error) {
	return values.Parse(input.Document{File: origin.File, Line: origin.Line, Column: origin.Column, Data: data, JSON: true})
}

func parse(t testing.TB, text string) *values.Value {
	t.Helper()
	v, err := values.ParseYAML(top, []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func asJSON(v *values.Value) string {
	text, _ := v.MarshalJSON()
	return string(text)
}

func sameJSON(a, b []byte) bool {
	var x, y any
	return json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}

var dialect = []string{
	"a: yes\nb: Off\nc: 'no'\nd: y\ne: ~\nf:\n",
	"a: 010\nb: 0x1F\nc: 1_000\nd: 1.10\ne: 1e3\nf: 550.163.01\ng: 1g.10gb\nh: 12:30\ni: 2026-01-02\nj: -.5\nk: 089\n",
	"a: !!str 5\nb: !!int '5'\n",
	"a: {x: 1}\na: {z: 2}\n",
	"base: &b {x: 1, z: 2}\nuse: {<<: *b, z: 3}\n",
	"base: &b {x: 1, z: 2}\nuse: {z: 3, <<: *b}\n",
	"p: &p {x: 1}\nq: &q {x: 2, z: 2}\nuse: {<<: [*p, *q]}\nquoted: {'<<': 1}\n",
	"a: |\n  one\n  two\nb: >-\n  one\n  two\n",
}

func TestReadsYAMLAsHelmDoes(t *testing.T) {
	for _, text := range dialect {
		want, err := helmyaml.YAMLToJSON([]byte(text))
		if err != nil {
			t.Fatal(err)
		}
		if got := asJSON(parse(t, text)); !sameJSON([]byte(got), want) {
			t.Errorf("%q\n got %s\nwant %s", text, got, want)
		}
	}
}

func TestPositions(t *testing.T) {
	origin := diag.Pos{File: "f", Line: 10, Column: 3}
	yaml, _ := values.ParseYAML(origin, []byte("a:\n  b: 1\nc: |\n\n    x:\n      z: 2\nd: \"x: 1\"\n"))
	block, _ := yaml.Get("c").Document()
	quoted, _ := yaml.Get("d").Document()
	js, _ := parseJSON(origin, []byte("{\"a\": 1,\n  \"b\": [true]}"))
	for name, c := range map[string]struct {
		got  diag.Pos
		want string
	}{
		"a scalar is located at its value": {yaml.Locate("a", "b"), "f:11:6"},
		"a map is located at its key":      {yaml.Locate("a"), "f:10:3"},
		"a missing key at its parent":      {yaml.Locate("a", "nope", "more"), "f:10:3"},
		"inside a block scalar":            {block.Locate("x", "z"), "f:15:10"},
		"inside a quoted string":           {quoted.Locate("x"), "f:16:4"},
		"JSON, on the line of its origin":  {js.Locate("a"), "f:10:9"},
		"JSON, on a later line":            {js.Get("b").Items()[0].Pos(), "f:11:9"},
		"a generated string, by its parts": {must(values.Embed(yaml).Document()).Locate("a", "b"), "f:11:6"},
	} {
		if c.got.String() != c.want {
			t.Errorf("%s: got %s, want %s", name, c.got, c.want)
		}
	}
}

func must(v *values.Value, err error) *values.Value {
	if err != nil {
		panic(err)
	}
	return v
}

func TestNotesDuplicateKeysButNotMergedOnes(t *testing.T) {
	v := parse(t, "b: &b {x: 1}\nm: {<<: *b, x: 2}\na: 1\na: 2\n")
	var got []string
	for path, f := range v.Walk() {
		if f.Shadowed != nil {
			got = append(got, fmt.Sprint(path, f.Shadowed, f.Pos))
		}
	}
	if want := []string{"[a] f.yaml:3:1 f.yaml:4:1"}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPlaceholders(t *testing.T) {
	v := parse(t, "a: ${n:=4}\nb: {{ .Values.b }}\nc: '{{ c }}'\nd: $1\n")
	for key, want := range map[string]bool{"a": true, "b": true, "c": true, "d": false} {
		if got := v.Get(key).IsPlaceholder(); got != want {
			t.Errorf("%s: got %t", key, got)
		}
	}
}

func TestRefusals(t *testing.T) {
	bomb := "a0: &a0 [" + strings.Repeat("x", 100) + "]\n"
	chain := "a0: &a0 [x]\n"
	for i := 1; i < 250; i++ {
		if i < 12 {
			bomb += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
		}
		chain += fmt.Sprintf("a%d: &a%d [*a%d]\n", i, i, i-1)
	}
	nested := func(n int) string { return strings.Repeat("[", n) + strings.Repeat("]", n) }
	for _, c := range []struct {
		parse      func(diag.Pos, []byte) (*values.Value, error)
		text, want string
	}{
		{values.ParseYAML, "a: 1\nb: 2\n c: 3\n", "f.yaml:3:3: not valid YAML"},
		{values.ParseYAML, bomb, "aliases expand past the limit of 16 MiB"},
		{values.ParseYAML, chain, "limit of 200 levels"},
		{values.ParseYAML, "a: &a [*a]", "inside its own anchor"},
		{values.ParseYAML, "a: {<<: 1}", "<< merges maps"},
		{values.ParseYAML, "[1]: 2", "a key is a list"},
		{values.ParseYAML, nested(201), "limit of 200 levels"},
		{values.ParseYAML, nested(20000), "limit of 200 levels"},
		{parseJSON, nested(201), "limit of 200 levels"},
		{parseJSON, nested(20000), "limit of 200 levels"},
	} {
		if _, err := c.parse(top, []byte(c.text)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.30q: got %v, want %q", c.text, err, c.want)
		}
	}
	parse(t, nested(200))
}

func TestMerge(t *testing.T) {
	under := parse(t, "m: {a: 1, b: 2}\nl: [1, 2]\ngone: {x: 1}\ns: 1\n")
	over := parse(t, "m: {b: 3, c: null}\nl: [null]\ngone: null\ns: {x: 1}\n")
	merged := values.Merge(under, nil, over)
	if got, want := asJSON(merged), `{"m":{"a":1,"b":3,"c":null},"l":[null],"gone":null,"s":{"x":1}}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if got, want := asJSON(merged.WithoutNulls()), `{"m":{"a":1,"b":3},"l":[null],"s":{"x":1}}`; got != want {
		t.Errorf("without nulls: got %s, want %s", got, want)
	}
	if got := asJSON(under.Get("m")); got != `{"a":1,"b":2}` {
		t.Errorf("the lower layer was changed to %s", got)
	}
}

func TestWithAndEqual(t *testing.T) {
	v := parse(t, "a: {b: 1, c: on}")
	got := v.With([]string{"x", "z"}, values.NewInt(top, 16)).Without("a", "b").Without("no", "such")
	if want := parse(t, "x: {z: 0x10}\na: {c: true}"); !values.Equal(got, want) {
		t.Errorf("got %s, want %s", got, want)
	}
	if values.Equal(v, got) || values.Equal(parse(t, "1"), parse(t, "'1'")) {
		t.Error("different values are equal")
	}
}

func TestAnyTextIsWrittenAsText(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	tricky := rapid.SampledFrom([]string{"no", "y", "~", "1e3", "0x23", "1:20", "2026-01-02", "<<", "=", "a: b", "- a", "#", "\n", " ", "\t", "---", "1.2.3", "\u2028", "\u0085", "\u202e"})
	text := rapid.Map(rapid.SliceOfN(rapid.OneOf(tricky, rapid.String()), 0, 3), func(parts []string) string { return strings.Join(parts, "") })
	rapid.Check(t, func(t *rapid.T) {
		s := text.Draw(t, "s")
		v := values.NewMap(top, values.F(s, values.NewStrings(top, []string{s})))
		theirs, err := helmyaml.YAMLToJSON(v.YAML())
		if err != nil || !sameJSON(theirs, []byte(asJSON(v))) {
			t.Fatalf("Helm reads\n%s\nas %s (%v)", v.YAML(), theirs, err)
		}
		if ours, err := values.ParseYAML(top, v.YAML()); err != nil || !values.Equal(ours, v) {
			t.Fatalf("we read\n%s\nas %s (%v)", v.YAML(), ours, err)
		}
	})
}

func FuzzYAMLSurvivesRewriting(f *testing.F) {
	for _, text := range dialect {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		v, err := values.ParseYAML(top, data)
		if err != nil || v == nil {
			return
		}
		if again, err := values.ParseYAML(top, v.YAML()); err != nil || !values.Equal(v, again) {
			t.Fatalf("%s was written as\n%s\nand read as %s (%v)", v, v.YAML(), again, err)
		}
	})
}

func FuzzJSONAgreesWithTheStandardLibrary(f *testing.F) {
	f.Add([]byte(`{"a": [1, -2.5e3, null, true], "b\u00e9": "\"\ud83d\ude00", "a": {}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		if !json.Valid(data) {
			return
		}
		v, err := parseJSON(top, data)
		if err == nil && sameJSON(data, data) && utf8.Valid(data) && !sameJSON(data, []byte(asJSON(v))) {
			t.Fatalf("%s was read as %s", data, asJSON(v))
		}
	})
}

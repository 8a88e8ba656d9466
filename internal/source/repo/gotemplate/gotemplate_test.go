package gotemplate_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"text/template"

	"github.com/Masterminds/sprig/v3"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo/gotemplate"
	"gpufleet.dev/gpufleet/internal/testbed/need"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

const dataText = `name: birch
count: 4
flag: false
mig:
  strategy: mixed
  deep: {a: 1}
list: [p, q]
config: |
  sharing:
    replicas: 2
what: ${what}
part: a-${what}
open: {k: v, "${more}": "${more}"}
text: "{{ .name }}"
`

func parse(t *testing.T, path, text string) *values.Value {
	t.Helper()
	tree, err := values.ParseYAML(diag.Pos{File: path, Line: 1, Column: 1}, []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

func render(t *testing.T, text string) (*values.Value, error) {
	t.Helper()
	return gotemplate.New(gotemplate.Options{}).Values(gotemplate.File("t", []byte(text)), parse(t, "d", dataText))
}

func TestKnowsWhatTheDataSettles(t *testing.T) {
	for text, want := range map[string]string{
		"a: {{ .what }}\nb: {{ .name }}":                                   `{"a":"${what}","b":"birch"}`,
		"a: [{{ .what.x.y | upper }}, {{ .part | quote }}]":                `{"a":["${what}","a-${what}"]}`,
		"a: {{ .what | default 3 }}\nb: {{ .none | default 3 }}":           `{"a":"${what}","b":3}`,
		"a: {{ printf \"%.2s\" .what }}\nb: {{ len .part }}":               `{"a":"${what}","b":"${what}"}`,
		"a: {{ env \"X\" }}\nb: {{ exec 1 }}":                              `{"a":"${the result of env}","b":"${the result of exec}"}`,
		"a: 1\n{{ if .what }}b: 2\nc: 3{{ else }}b: 2\nc: 4{{ end }}":      `{"a":1,"b":2,"c":"${what}"}`,
		"m:\n  a: 1\n{{- with .what }}\n  b: 2{{ end }}":                   `{"m":{"a":1,"b":"${what}"}}`,
		"{{ if .what }}m: {a: 1}{{ end }}":                                 `{"m":{"a":"${what}"}}`,
		"l:\n- a\n{{ range .what }}- b\n{{ end }}z: 1":                     `{"l":"${what}","z":1}`,
		"z: 1\n{{ range $k, $v := .what }}{{ $k }}: 1{{ end }}":            `{"z":1,"${what}":"${what}"}`,
		"{{ $x := 1 }}{{ if .what }}{{ $x = 2 }}{{ end }}a: {{ $x }}":      `{"a":"${what}"}`,
		"{{ if .what }}{{ $_ := set .mig `n` 1 }}{{ end }}a: {{ .mig.n }}": `{"a":"${what}"}`,
		"{{ if .what }}{{ fail `no` }}{{ else }}a: 1{{ end }}":             `{"a":1}`,
		"a: {{ and .flag .what }}\nb: {{ or .name .what }}":                `{"a":false,"b":"birch"}`,
		"a: {{ if .part }}1{{ end }}":                                      `{"a":1}`,
		"a: 1\n{{ toYaml .what }}\nl:\n- b\n{{ toYaml .what }}":            `{"a":1,"${what}":"${what}","l":["b","${what}"]}`,
		"m:\n  a: 1\n  {{- toYaml .what | nindent 2 }}":                    `{"m":{"a":1,"${what}":"${what}"}}`,
		"a: {{ .open.k }}\nb: {{ .open.z }}\nc: {{ hasKey .open `z` }}":    `{"a":"v","b":"${more}","c":"${more}"}`,
		"{{ mergeOverwrite (dict `k` 1 `z` 1) .open | toYaml }}":           `{"k":"v","${more}":"${more}","z":"${more}"}`,
		"{{ merge (dict `z` 1) .what | toYaml }}":                          `{"${what}":"${what}","z":1}`,
		"a: {{ tpl .text . }}\nb: {{ include `absent` . }}":                `{"a":"birch","b":"${the template absent}"}`,
		"c: |\n  a: 1\n  b: {{ if .what }}2{{ else }}3{{ end }}\n":         `{"c":"a: 1\nb: \"${what}\"\n"}`,
	} {
		tree, err := render(t, text)
		if err != nil || !values.Equal(tree, parse(t, "", want)) {
			t.Errorf("%s\ngot  %s, %v\nwant %s", text, tree, err, want)
		}
	}
}

func TestManyUnknownConditionsLeaveTheRestKnown(t *testing.T) {
	text := "known: 1\n"
	for i := range 60 {
		text += fmt.Sprintf("{{ if .what.k%d }}k%d: 1{{ end }}\n", i, i)
	}
	tree, err := render(t, text)
	if err != nil || tree.Get("known").Text() != "1" || !tree.Get("k59").IsPlaceholder() {
		t.Errorf("got %s, %v", tree, err)
	}
}

func TestAValueHasTheLineToEdit(t *testing.T) {
	tree, err := render(t, `{{- define "block" }}
inner: {{ .count }}
fixed: 1
{{- end }}
literal: 1
whole: {{ .count }}
quoted: "{{ .name }}"
piped: {{ .none | default .name | quote }}
joined: x-{{ .name }}
computed: {{ add .count 1 }}
tree: {{- toYaml .mig | nindent 2 }}
included: {{- include "block" . | nindent 2 }}
embedded: |
  a: 1
  b: {{ .count }}
copied: |
  {{- .config | nindent 2 }}
merged: {{- merge (dict "n" .name) .mig | toYaml | nindent 2 }}
run: {{- tpl (toYaml (dict "m" .mig "t" .text)) . | nindent 2 }}
`)
	if err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{
		"literal": "t:5", "whole": "d:2", "quoted": "d:1", "piped": "d:1", "joined": "t:9", "computed": "t:10",
		"tree.strategy": "d:5", "tree.deep.a": "d:6", "included.inner": "d:2", "included.fixed": "t:3",
		"embedded/a": "t:14", "embedded/b": "d:2", "copied/sharing.replicas": "d:10", "merged.n": "d:1", "merged.strategy": "d:5",
		"run.m.strategy": "d:5", "run.t": "d:1",
	} {
		outer, inner, isEmbedded := strings.Cut(path, "/")
		v := tree.At(outer)
		if isEmbedded {
			doc, _ := v.Document()
			v = doc.At(inner)
		}
		if got := fmt.Sprintf("%s:%d", v.Pos().File, v.Pos().Line); got != want {
			t.Errorf("%s is at %s, want %s", path, got, want)
		}
	}
}

func TestTakesAToolsDialect(t *testing.T) {
	e := gotemplate.New(gotemplate.Options{Left: "${", Right: "}", Strict: true, Functions: map[string]gotemplate.Function{
		"read": func(args ...*values.Value) (*values.Value, error) {
			return values.FileText(args[0].Text(), []byte("\nk: 1\n")), nil
		},
	}})
	data := parse(t, "d", dataText)
	tree, err := e.Strings(parse(t, "t", `{"${ .name }": "${ .count }", b: "{{ x }}", c: "${ (read .name | fromYaml).k }"}`), data)
	if err != nil || tree.String() != `{"birch":"4","b":"{{ x }}","c":"1"}` || tree.Get("c").Pos().String() != "birch:2:4" {
		t.Errorf("got %s at %s, %v", tree, tree.Get("c").Pos(), err)
	}
	if _, err := e.String(gotemplate.File("t", []byte("\n${ .none }")), data); err == nil || !strings.HasPrefix(err.Error(), `t:2:4: the data has no key "none"`) {
		t.Errorf("got %v", err)
	}
}

func TestTellsWhichDocumentsMayBeAbsent(t *testing.T) {
	text := "{{ if .what }}kind: A\n---\n{{ end }}kind: B\n---\n{{ if .flag }}kind: C{{ end }}"
	documents, err := gotemplate.New(gotemplate.Options{}).Documents(gotemplate.File("t", []byte(text)), parse(t, "d", dataText))
	if got := fmt.Sprint(documents, err); got != `[{{"kind":"A"} true} {{"kind":"B"} false}] <nil>` {
		t.Error(got)
	}
}

func TestStopsWhatLoopsOrExplodes(t *testing.T) {
	need.Time(t)
	for _, text := range []string{
		`{{ define "a" }}{{ include "a" . }}{{ end }}{{ template "a" . }}`,
		`{{ define "a" }}{{ if lt . 40 }}{{ include "a" (add1 .) }}{{ include "a" (add1 .) }}{{ end }}{{ end }}{{ include "a" 0 }}`,
		`{{ range 1000000000 }}{{ end }}`,
		`{{ range until 3000 }}{{ range until 3000 }}{{ end }}{{ end }}`,
		`{{ $s := "ab" }}{{ range until 60 }}{{ $s = print $s $s }}{{ end }}`,
		`{{ $l := list 1 }}{{ range until 60 }}{{ $l = list $l $l }}{{ end }}{{ toYaml $l }}`,
		`{{ $d := dict }}{{ $_ := set $d "d" $d }}{{ $d }}`,
		`{{ $t := "{{ tpl . . }}" }}{{ tpl $t $t }}`,
		`{{ range until 1000 }}{{ if $.what }}{{ end }}{{ end }}`,
		`{{ repeat 1000000000 "x" }}`,
	} {
		if _, err := render(t, text); !gotemplate.IsLimit(err) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestAFailureIsNoLimit(t *testing.T) {
	for text, want := range map[string]string{
		"a: 1\n{{ required `set it` .none }}": "t:2:4: required: set it",
		"{{ if }}":                            "not a valid template: line 1: missing value for if",
		"a: 1\nb: {{ .name }}: c":             "t:2:15: what the template writes is not valid YAML",
	} {
		if _, err := render(t, text); err == nil || gotemplate.IsLimit(err) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

// generator writes templates over the strings .a, .b and .c and the list .l.
type generator struct{ *rand.Rand }

func (g generator) pick(options ...string) string { return options[g.IntN(len(options))] }

func (g generator) text(depth int) string {
	if depth == 0 {
		return g.pick("$.a", "$.b", "$.c", "$v", `"p"`, `""`)
	}
	x := g.text(depth - 1)
	return "(" + g.pick("default "+x+" "+g.text(0), x+" | upper", "print "+x+" "+g.text(0), "or "+x+" "+g.text(0), "and "+x+" "+g.text(0),
		"ternary "+x+` "q" `+g.condition(), `get (dict "k" `+x+`) "k"`, "last (list "+x+")", `join "" $.l`, "trim "+x, `get $m "k"`) + ")"
}

func (g generator) condition() string {
	return "(" + g.pick("eq "+g.text(0)+` "p"`, "empty "+g.text(0), "not "+g.text(0), "has "+g.text(0)+" $.l") + ")"
}

func (g generator) lines(depth int) string {
	var b strings.Builder
	for range 1 + g.IntN(3) {
		switch n := g.IntN(4 + 3*min(depth, 1)); n {
		case 0:
			fmt.Fprintf(&b, "{{ $v = %s }}\n", g.text(1))
		case 1:
			fmt.Fprintf(&b, "{{ $_ := set $m `k` %s }}\n", g.text(1))
		case 2, 3:
			fmt.Fprintf(&b, "k%d: {{ quote %s }}\n", g.IntN(4), g.text(g.IntN(3)))
		default:
			opening := []string{"if " + g.condition(), "with " + g.text(1), "range $.l"}[n-4]
			fmt.Fprintf(&b, "{{ %s }}\n%s{{ else }}\n%s{{ end }}\n", opening, g.lines(depth-1), g.lines(depth-1))
		}
	}
	return b.String()
}

// TestAgreesWithTextTemplate hides some of the data. What is still known must be what text/template gives, and with nothing hidden all must be known.
func TestAgreesWithTextTemplate(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(1, 2))}
	for range 150 {
		text := "{{ $v := `v` }}{{ $m := dict }}z: 1\n" + g.lines(2) + g.lines(1)
		data := map[string]any{"a": g.pick("", "p"), "b": g.pick("", "p", "q"), "c": g.pick("", "q"), "l": []any{"p", "q"}[:g.IntN(3)]}
		var out strings.Builder
		if err := template.Must(template.New("").Funcs(sprig.TxtFuncMap()).Parse(text)).Execute(&out, data); err != nil {
			t.Fatal(err)
		}
		want := parse(t, "", out.String())
		tree, _ := values.From(diag.Pos{}, data)
		for hidden, key := range []string{"", g.pick("a", "b", "l"), g.pick("b", "c", "l")} {
			if key != "" {
				tree = tree.With([]string{key}, helm.Unknown(diag.Pos{}, key))
			}
			got, err := gotemplate.New(gotemplate.Options{}).Values(gotemplate.File("t", []byte(text)), tree)
			for _, key := range append(got.Keys(), want.Keys()...) {
				if err != nil || !values.Equal(got.Get(key), want.Get(key)) && (hidden == 0 || !got.Get(key).IsPlaceholder()) {
					t.Fatalf("%s\nwith %v as %s\ngot %s, %v\nwant %s", text, data, tree, got, err, want)
				}
			}
		}
	}
}

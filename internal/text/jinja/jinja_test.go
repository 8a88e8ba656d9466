package jinja_test

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/text/jinja"
)

func lookup(name string) (any, bool) {
	v, defined := map[string]any{
		"cpu": 6.0, "gpu": 3, "mem": "16Gi", "nothing": nil, "names": []any{"a", "b"}, "limits": map[string]any{"gpu": 4},
	}[name]
	return v, defined
}

// An observation is the result of rendering a template with those variables in the sandbox of Jinja2 3.1.6, with StrictUndefined.
type observation struct{ Template, Text, Raises string }

func observations(t testing.TB) (all []observation) {
	t.Helper()
	data, err := os.ReadFile("testdata/jinja2.json")
	if err == nil {
		err = json.Unmarshal(data, &all)
	}
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func TestRendersAsJinja2Does(t *testing.T) {
	for _, want := range observations(t) {
		template, err := jinja.Compile(want.Template)
		if err != nil {
			t.Errorf("%s: %v", want.Template, err)
			continue
		}
		if text, err := template.Render(lookup, 1<<16); text != want.Text || (err != nil) != (want.Raises != "") {
			t.Errorf("%s\n got %q, %v\nwant %q, %s", want.Template, text, err, want.Text, want.Raises)
		}
	}
}

func TestRefusesWhatItCannotBoundOrWouldMisread(t *testing.T) {
	for source, want := range map[string]string{
		`{% include "other" %}`:                      "is not supported here",
		`{% extends "other" %}`:                      "is not supported here",
		`{% import "other" as o %}`:                  "is not supported here",
		`{% macro f() %}{{ f() }}{% endmacro %}`:     "is not supported here",
		`{{ lipsum(9) }}`:                            "a call of lipsum",
		`{{ mem.zfill(9) }}`:                         "a call of",
		`{{ mem | center(9) }}`:                      "the filter center",
		`{{ 1 < gpu < 3 }}`:                          "a chain of comparisons",
		`{% for a in names recursive %}{% endfor %}`: "a loop other than",
		`{{ gpu`:                                "",
		`{% if gpu %}`:                          "endif",
		"{{" + strings.Repeat("(", 5000) + "}}": "limited",
		strings.Repeat("{% if 1 %}", 100):       "limited",
		strings.Repeat("a", 1<<20) + " and one more word": "limited",
	} {
		if _, err := jinja.Compile(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60s: got %v, want an error with %q", source, err, want)
		}
	}
}

func TestWorkIsBounded(t *testing.T) {
	for _, source := range []string{
		`{{ 'x' * 9000000000000 }}`,
		`{{ range(9000000000000) | length }}`,
		`{% for a in range(999) %}{% for b in range(999) %}{% endfor %}{% endfor %}`,
		`{% set a = [1] %}` + strings.Repeat(`{% set a = [a, a] %}`, 60) + `{{ a }}`,
		`{% set a = 'x' %}` + strings.Repeat(`{% set a = a ~ a %}`, 60),
		`{{ ('x' * 9000) | replace('x', 'y' * 9000) | length }}`,
	} {
		template, err := jinja.Compile(source)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := template.Render(lookup, 1<<16); !errors.Is(err, jinja.ErrTooMuchWork) {
			t.Errorf("%.60s: got %v", source, err)
		}
	}
}

func TestKnowsWhichVariablesItNeeds(t *testing.T) {
	template, err := jinja.Compile(`{% for i in a %}{{ i }}{% endfor %}{{ b | default(c) }}{% if d is defined %}{{ d }}{% endif %}{% set e = 1 %}{{ e }}{{ i }}`)
	if err != nil {
		t.Fatal(err)
	}
	names := template.Names()
	needed := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !template.Needs(name) })
	if got := strings.Join(names, "") + " " + strings.Join(needed, ""); got != "abcdi aci" {
		t.Errorf("got %q", got)
	}
}

func FuzzRenderStaysWithinItsWorkLimit(f *testing.F) {
	for _, o := range observations(f) {
		f.Add(o.Template)
	}
	f.Fuzz(func(t *testing.T, source string) {
		if template, err := jinja.Compile(source); err == nil {
			if text, _ := template.Render(lookup, 1000); len(text) > 1000 {
				t.Errorf("wrote %d bytes", len(text))
			}
		}
	})
}

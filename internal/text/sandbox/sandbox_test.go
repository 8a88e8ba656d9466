package sandbox_test

import (
	"fmt"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/text/sandbox"
)

var files = sandbox.Files{"large": strings.Repeat(strings.Repeat("a", 1023)+"\n", 1024)}

func run(library *sandbox.Library, text string) string {
	t, err := sandbox.Parse("a:%d.yaml", text)
	if err != nil {
		return err.Error()
	}
	r := library.Start(nil)
	defer r.Close()
	out, err := r.Execute(t, map[string]any{"Files": files})
	if err != nil {
		return err.Error()
	}
	return out.String()
}

func TestATemplateSeesNothingButItsData(t *testing.T) {
	t.Setenv("SECRET", "hidden")
	for call, want := range map[string]string{
		`env "SECRET"`:                             "reads the environment",
		`expandenv "$SECRET"`:                      "reads the environment",
		`tpl "{{ env \"SECRET\" }}" .`:             "reads the environment",
		`getHostByName "localhost"`:                "reads the network",
		`lookup "v1" "Secret" "ns" "one"`:          "reads a cluster",
		`now`:                                      "depends on the clock",
		`date "2006" 0`:                            "depends on the clock",
		`randInt 0 9`:                              "another result each time",
		`genCA "ca" 1`:                             "another result each time",
		`printf "%d" (list (semver "1.2.3"))`:      "differs from run to run",
		`printf "%#v" (dict "v" (semver "1.2.3"))`: "differs from run to run",
		`printf "%p" .`:                            "differs from run to run",
	} {
		if got := run(sandbox.NewLibrary(), "\n{{ "+call+" }}"); !strings.HasPrefix(got, "a:%d.yaml:2:4: ") || !strings.Contains(got, want) {
			t.Errorf("%s: want %q on line 2, got %q", call, want, got)
		}
	}
}

func TestTemplatesGiveTheSameTextEachTime(t *testing.T) {
	library := sandbox.NewLibrary()
	for text, want := range map[string]string{
		`{{ $d := dict "c" 3 "a" 1 "d" 4 "b" 2 }}{{ keys $d }}{{ values $d }}`:                                                                  "[a b c d][1 2 3 4]",
		`{{ if false }}{{ now }}{{ end }}{{ .missing }}`:                                                                                        "",
		`{{ define "x" }}own{{ . }}{{ end }}{{ template "x" }}`:                                                                                 "own",
		`{{ printf "%s %v" (semver "1.2.3") (list (semver "1.2.4")) }}`:                                                                         "1.2.3 [1.2.4]",
		`{{ len (.Files.Lines "large") }} {{ "l*" | .Files.Glob | len }} {{ len (.Files.Glob "x").AsConfig }}`:                                  "1024 1 2",
		`{{ $x := dict "k" 0 }}{{ $_ := mergeOverwrite (dict "a" $x "b" $x "c" $x) (fromYaml "{a: {k: 1}, b: {k: 2}, c: {k: 3}}") }}{{ $x.k }}`: "3",
		`{{ include "x" . }}`: `a:%d.yaml:1:4: no template is named "x"`,
		`{{ $l := list }}{{ range until 1000 }}{{ $l = append $l . }}{{ end }}{{ len $l }}`: "1000",
	} {
		for range 20 {
			if got := run(library, text); got != want {
				t.Fatalf("%s: want %q, got %q", text, want, got)
			}
		}
	}
}

func TestARunawayTemplateIsStopped(t *testing.T) {
	const (
		work, long, deep = "past the limit on their work", "over the limit of 4 MiB", "deeper than the limit"
		circle           = `{{ $d := dict }}{{ $_ := set $d "d" $d }}`
		large            = `{{ $s := repeat 100000 "a" }}`
	)
	library := sandbox.NewLibrary()
	for _, c := range []struct{ text, want string }{
		{`{{ range 1000000000000 }}{{ end }}`, work},
		{`{{ until 1000000000000 }}`, work},
		{`{{ untilStep 0 9223372036854775807 9223372036854775806 }}`, work},
		{`{{ seq 1000000000000 }}`, work},
		{`{{ repeat 1000000000000 "a" }}`, work},
		{`{{ indent 1000000000000 "a" }}`, work},
		{`{{ printf (repeat 10000 "%999999[1]d") 1 }}`, work},
		{large + `{{ replace "a" $s $s }}`, work},
		{large + `{{ mustRegexReplaceAll "a" $s $s }}`, work},
		{large + `{{ until 100000 | join $s }}`, work},
		{`{{ until 100000 | uniq }}`, work},
		{`{{ $l := list 1 }}{{ range 99 }}{{ $l = concat $l $l }}{{ end }}`, work},
		{`{{ $l := list 1 }}{{ range 99 }}{{ $l = list $l $l }}{{ end }}{{ $l }}`, work},
		{`{{ $s := "a" }}{{ range 99 }}{{ $s = print $s $s }}{{ end }}`, long},
		{large + `{{ range 99 }}{{ $s }}{{ end }}`, long},
		{`{{ define "x" }}{{ include "x" . }}{{ end }}{{ include "x" . }}`, deep},
		{`{{ define "x" }}{{ template "x" }}{{ end }}{{ template "x" }}`, deep},
		{`{{ tpl "{{ tpl . . }}" "{{ tpl . . }}" }}`, deep},
		{strings.Repeat("{{ if 1 }}", 300) + strings.Repeat("{{ end }}", 300), deep},
		{`{{ range 200 }}{{ $kept := $.Files.GetBytes "large" }}{{ end }}`, work},
		{`{{ range 200 }}{{ $kept := list ("large" | $.Files.Lines) }}{{ end }}`, work},
		{`{{ $x := dict "k" 1 }}{{ $a := dict "x" $x }}{{ $_ := merge $x $a $a }}`, deep},
		{circle + `{{ $d }}`, deep},
		{circle + `{{ toYaml $d }}`, deep},
		{circle + `{{ eq $d $d }}`, deep},
		{circle + `{{ dict $d 1 }}`, "where text is needed"},
	} {
		if got := run(library, c.text); !strings.HasPrefix(got, "a:%d.yaml:1") || !strings.Contains(got, c.want) {
			t.Errorf("%.80s: want %q, got %.200q", c.text, c.want, got)
		}
		if got := run(library, `{{ tpl "{{ add 1 2 }}" . }}`); got != fmt.Sprint(3) {
			t.Fatalf("the run after %s gives %s", c.text, got)
		}
	}
}

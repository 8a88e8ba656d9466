package policystack_test

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"gpufleet.dev/gpufleet/internal/engine"
	"gpufleet.dev/gpufleet/internal/render"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/policystack"
)

var update = flag.Bool("update", false, "rewrite the output that tests compare against")

const (
	repositoryFile = "testdata/repository.txtar"
	library4File   = "testdata/library4.txtar"
)

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// write makes a directory of the files of an archive.
func write(t testing.TB, archive string) string {
	t.Helper()
	dir := t.TempDir()
	ok(t, txtar.Write(txtar.Parse([]byte(archive)), dir))
	return dir
}

func repository(t testing.TB) string {
	t.Helper()
	text, err := os.ReadFile(repositoryFile)
	ok(t, err)
	return write(t, string(text))
}

func tree(t testing.TB, text string) *values.Value {
	t.Helper()
	v, err := values.ParseYAML(diag.Pos{File: "layer", Line: 1, Column: 1}, []byte(text))
	ok(t, err)
	return v
}

// renderFleet returns the files of a fleet that must have no finding, as <cluster>/<element>.yaml.
func renderFleet(t testing.TB, dir string) []txtar.File {
	t.Helper()
	result, err := engine.Load(t.Context(), engine.Request{Paths: []string{dir}, Render: &engine.Rendering{Target: render.ACM}})
	ok(t, err)
	if findings := result.Findings(); len(findings) > 0 {
		t.Fatalf("want no findings, got %s at %s", findings[0].Message, findings[0].Pos)
	}
	folders, err := result.Folders()
	ok(t, err)
	var all []txtar.File
	for _, folder := range folders {
		for _, f := range folder.Files {
			_, objects, _ := strings.Cut(string(f.Data), "---\n") // less the lines that mark the file as ours
			all = append(all, txtar.File{Name: folder.Cluster + "/" + f.Name, Data: []byte("---\n" + objects)})
		}
	}
	return all
}

func TestAPolicyStackRepositoryRendersUnmodified(t *testing.T) { rendersAsRecorded(t, repositoryFile) }

// rendersAsRecorded compares what the fleet in an archive renders with the archive's files under want/.
func rendersAsRecorded(t *testing.T, file string) {
	t.Helper()
	archive, err := txtar.ParseFile(file)
	ok(t, err)
	want := string(txtar.Format(archive))
	archive.Files = slices.DeleteFunc(archive.Files, func(f txtar.File) bool { return strings.HasPrefix(f.Name, "want/") })
	for _, f := range renderFleet(t, write(t, string(txtar.Format(archive)))) {
		archive.Files = append(archive.Files, txtar.File{Name: "want/" + f.Name, Data: f.Data})
	}
	if *update {
		ok(t, os.WriteFile(file, txtar.Format(archive), 0o644))
	} else if diff := cmp.Diff(want, string(txtar.Format(archive))); diff != "" {
		t.Error(diff)
	}
}

// oneConverter is a fleet whose element a has the converter c, up to that file's content.
const oneConverter = `
-- fleet/c.yaml --
valueFiles: []
-- secret.txt --
hidden` + elementA

const elementA = `
-- stack/a/Chart.yaml --
{name: a, dependencies: [{name: policy-library, version: 3.4.0}]}
-- stack/a/values.yaml --
policyNamespace: ns
stack:
  a:
    enabled: true
    policies: [{name: p, enabled: true}]
    configPolicies: [{name: t, enabled: true, policyRef: p, templateNames: [c]}]
-- stack/a/templates/_helpers.tpl --
{{ define "broken" }}
{{ fail "not today" }}{{ end }}
-- stack/a/converters/c.yaml --
`

// failure returns why the fleet in dir does not render, with paths that begin in element a.
func failure(t *testing.T, dir string, layers ...*values.Value) string {
	t.Helper()
	stack, err := policystack.Open(dir, nil)
	if err == nil {
		_, err = stack.Render(&policystack.Cluster{Name: "c", Layers: layers})
	}
	return strings.ReplaceAll(fmt.Sprint(err), filepath.Join(dir, "stack", "a")+"/", "")
}

func TestAConvertersErrorGivesItsOwnFileAndLine(t *testing.T) {
	const head = "apiVersion: v1\nkind: ConfigMap\n"
	for _, c := range []struct{ converter, want string }{
		{head + "a: {{ nope }}", `converters/c.yaml:3: element a: function "nope" not defined`},
		{head + "{{ if true }}\n", "converters/c.yaml:4: element a: unexpected EOF"},
		{head + "a: {{ .Values.x.y }}", "converters/c.yaml:3:14: element a: .Values.x.y: the map that would contain y is missing"},
		{head + `a: {{ include "broken" . }}`, "templates/_helpers.tpl:2:4: element a: not today"},
		{head + `a: {{ tpl "\n\n{{ fail \"inner\" }}" . }}`, "converters/c.yaml:3:7: element a: inner"},
		{"\n\n" + head + "{{- range until 9 }}\nk{{ . }}: 1\n{{- end }}\nb: c: d\ne: 1", "converters/c.yaml:8: element a: what the converter writes is not valid YAML"},
		{head + "a: 1\n{{ print \"x: 1\\ny: 2\\nb: c: d\" }}", "converters/c.yaml:4: element a: what the converter writes is not valid YAML"},
		{head + "---\n" + head, "converters/c.yaml:3: element a: the converter writes a second document"},
		{head + `a: {{ "{{ .X }}" }}`, "converters/c.yaml:3: element a: a template for ACM must be quoted"},
		{"{{- /* nothing */ -}}", "converters/c.yaml:1: element a: the converter writes no object"},
		{"\n- a", "converters/c.yaml:2: element a: the converter writes a list"},
		{"kind: ConfigMap", "converters/c.yaml:1: element a: the converter writes an object without an apiVersion"},
		{head + `a: {{ repeat 2000000 "x" }}`, "converters/c.yaml:1: element a: the converter's object is over the 1.5 MiB"},
		{head + `a: {{ include "policy-library.render" . }}`, "converters/c.yaml:3:7: element a: a converter cannot call the library's render"},
		{"# comment\n---\n" + head + "---\n", "<nil>"},
	} {
		if got := failure(t, write(t, oneConverter+c.converter)); !strings.HasPrefix(got, c.want) {
			t.Errorf("%s\nwant %s\n got %s", c.converter, c.want, got)
		}
	}
}

func TestARawConverterMustWriteObjectTemplates(t *testing.T) {
	raw := tree(t, "stack: {a: {configPolicies: [{name: t, enabled: true, policyRef: p, rawTemplate: true, templateNames: [c]}]}}")
	for converter, want := range map[string]string{
		"kind: ConfigMap":                    "converters/c.yaml:1: element a: under rawTemplate a converter writes a list",
		"\n- {apiVersion: v1, kind: Secret}": "converters/c.yaml:2: element a: each item of a raw list needs",
		`{{ "{{ range .X }}" }} : [`:         "<nil>",
	} {
		if got := failure(t, write(t, oneConverter+converter), raw); !strings.HasPrefix(got, want) {
			t.Errorf("%s\nwant %s\n got %s", converter, want, got)
		}
	}
}

func TestAnElementReadsNothingOutsideItself(t *testing.T) {
	reads := func(name string) string {
		return `{apiVersion: v1, kind: X, a: "{{ .Files.Get "` + name + `" | trim }}"}`
	}
	for name, c := range map[string]struct{ converter, link, target, want string }{
		"by a relative path":    {converter: reads("../../secret.txt"), want: "is outside the element"},
		"by an absolute path":   {converter: reads("/secret.txt"), want: "is outside the element"},
		"by a linked file":      {reads("link"), "link", "../../secret.txt", "link is a link to something that is not in the element"},
		"by a linked folder":    {reads("link/secret.txt"), "link", "../..", "link is a link to something that is not in the element"},
		"by a pattern":          {`{{ (.Files.Glob "l*").AsConfig }}`, "link", "../../secret.txt", "link is a link"},
		"as a converter":        {"", "converters/c.yaml", "../../../secret.txt", "converters/c.yaml is a link"},
		"as its values":         {"", "values.yaml", "../../secret.txt", "values.yaml is a link"},
		"but may link within":   {reads("link"), "link", "Chart.yaml", "<nil>"},
		"nor mind what is left": {reads("absent"), "README.md", "../../secret.txt", "<nil>"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := write(t, oneConverter+c.converter)
			if link := filepath.Join(dir, "stack", "a", c.link); c.link != "" {
				ok(t, os.RemoveAll(link))
				ok(t, os.Symlink(c.target, link))
			}
			if got := failure(t, dir); !strings.Contains(got, c.want) {
				t.Errorf("want %s, got %s", c.want, got)
			}
		})
	}
	t.Run("nor lies outside its fleet", func(t *testing.T) {
		dir, other := write(t, "-- stack/.keep --\n"), write(t, oneConverter)
		ok(t, os.Symlink(filepath.Join(other, "stack", "a"), filepath.Join(dir, "stack", "a")))
		if got := failure(t, dir); !strings.Contains(got, "the element cannot be read") {
			t.Error(got)
		}
	})
}

func TestWhatATemplateChangesStaysInItsRelease(t *testing.T) {
	const converter = `{{ $_ := set .Values.stack.a "seen" (print .Values.stack.a.seen "x") }}{apiVersion: v1, kind: X, seen: {{ .Values.stack.a.seen | trimPrefix "<nil>" }}}`
	dir := write(t, "-- fleet/d.yaml --\n-- fleet/e.yaml --"+oneConverter+converter)
	files := renderFleet(t, dir)
	for _, f := range files {
		if !strings.Contains(string(f.Data), "seen: x\n") {
			t.Errorf("%s:\n%s", f.Name, f.Data)
		}
	}
	if len(files) != 3 {
		t.Errorf("want 3 files, got %d", len(files))
	}
}

func TestWhatATemplateChangesIsHiddenFromOtherElements(t *testing.T) {
	const object = `{apiVersion: v1, kind: X, seen: {{ .Values.global.remediationAction }}}`
	other := strings.NewReplacer("stack/a/", "stack/b/", "name: a,", "name: b,", "  a:", "  b:", "name: t,", "name: u,").
		Replace(elementA)
	files := renderFleet(t, write(t, "-- values.yaml --\nglobal: {remediationAction: inform}"+
		oneConverter+`{{ $_ := set .Values.global "remediationAction" "changed" }}`+object+other+object))
	if len(files) != 2 || !bytes.Contains(files[0].Data, []byte("seen: changed")) || !bytes.Contains(files[1].Data, []byte("seen: inform")) {
		t.Errorf("got %s", files)
	}
}

func TestAProblemThatClustersShareIsOneFinding(t *testing.T) {
	dir := write(t, "-- fleet/d.yaml --\n-- fleet/e.yaml --"+oneConverter+`{{ fail "no" }}`)
	request := engine.Request{Paths: []string{dir}, Render: &engine.Rendering{Target: render.ACM}}
	result, err := engine.Load(t.Context(), request)
	ok(t, err)
	if f := result.Findings(); len(f) != 1 || f[0].Cluster != "c" || f[0].Message != "element a: no; also on d, e" || !result.Clusters[2].Findings.HasErrors() {
		t.Errorf("got %+v", f)
	}
	request.Ignore = []string{string(policystack.RenderFailed)}
	result, err = engine.Load(t.Context(), request)
	ok(t, err)
	if _, err := result.Folders(); err == nil {
		t.Error("an element that does not render was let through for ACM")
	}
}

func TestValuesComeWithTheirLayers(t *testing.T) {
	stack, err := policystack.Open(repository(t), nil)
	ok(t, err)
	cluster := &policystack.Cluster{Name: "c", Pos: diag.Pos{File: "c.yaml"}, Layers: []*values.Value{tree(t, "stack: {backup: {config: {zones: {a: 1}}}}")}}
	layers, merged := stack.Values(cluster, "backup")
	var files []string
	for _, layer := range layers {
		files = append(files, filepath.Base(layer.Pos().File))
	}
	if !slices.Equal(files, []string{"values.yaml", "layer", "c.yaml"}) {
		t.Errorf("got the layers %v", files)
	}
	if got := merged.At("stack.backup.config").String(); got != `{"zones":{"a":1},"retention":30}` {
		t.Errorf("got the config %s", got)
	}
	if _, all := stack.Values(cluster, ""); !values.Equal(all.At("stack.backup"), merged.At("stack.backup")) || all.Get("selectedName").Text() != "c" {
		t.Errorf("all elements together have %s", all)
	}
}

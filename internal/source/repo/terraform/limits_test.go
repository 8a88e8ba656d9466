package terraform_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"gpufleet.dev/gpufleet/internal/source/repo/repotest"
	"gpufleet.dev/gpufleet/internal/source/repo/terraform"
	"gpufleet.dev/gpufleet/internal/text/secret"
)

func describe(t *testing.T, source string) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "main.tf"), []byte(source), 0o644); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	return repotest.Describe(repotest.Deploy(t, ".", terraform.Reader))
}

func release(chart, value string) string {
	return fmt.Sprintf("resource \"helm_release\" \"r\" {\nchart = %q\nvalues = [yamlencode({a = %s})]\n}\n", chart, value)
}

// doubling returns locals of which each has the one before it twice.
func doubling(format string) string {
	source := "locals {\nv0 = \"text\"\n"
	for i := range 60 {
		source += fmt.Sprintf("v%d = %s\n", i+1, strings.ReplaceAll(format, "V", fmt.Sprint("local.v", i)))
	}
	return source + "}\n"
}

func TestWhatLoopsOrExplodesIsRefused(t *testing.T) {
	gpu := func(value string) string { return release("gpu-operator", value) }
	for name, source := range map[string]string{
		"locals in a circle":   "locals {\na = local.b\nb = local.a\n}\n" + gpu("local.a"),
		"a list that doubles":  doubling("[V, V]") + gpu("local.v60"),
		"a text that doubles":  doubling(`"${V}${V}"`) + gpu("local.v60"),
		"nested loops":         gpu("[for a in range(999) : [for b in range(999) : [for c in range(999) : 1]]]"),
		"a wide format":        gpu(`format("%999999999s", "a")`),
		"a wide indent":        gpu(`indent(999999999999, "a\nb")`),
		"a template in itself": "# ${templatefile(\"main.tf\", {})}\n" + gpu(`templatefile("main.tf", {})`),
		"a vast count":         strings.Replace(gpu("1"), "{\n", "{\ncount = 999999999\n", 1),
		"many releases":        strings.Replace(gpu("count.index"), "{\n", "{\ncount = 1000\n", 1),
		"a module in itself":   "module \"a\" {\nsource = \"./\"\ncount = 9\n}\n" + gpu("1"),
		"deep brackets":        gpu(strings.Repeat("(", 5000)),
		"many operators":       gpu(strings.Repeat("!", 20_000) + "true"),
	} {
		t.Run(name, func(t *testing.T) {
			if got := describe(t, source); !strings.Contains(got, "fails: main.tf:") || !strings.Contains(got, "over the limit of") {
				t.Errorf("got %.300s", got)
			}
		})
	}
}

func TestTroubleInAnotherChartIsSilent(t *testing.T) {
	other := strings.Replace(release("other", "local.v60"), `"r"`, `"other"`, 1)
	got := describe(t, doubling("[V, V]")+other+release("gpu-operator", "1e999999999"))
	if !strings.Contains(got, `a: "${expression_at_main.tf_line_`) {
		t.Errorf("got %.300s", got)
	}
}

func TestALimitInAnotherReleaseOrModuleStopsNothing(t *testing.T) {
	for name, other := range map[string]string{
		"a release": "resource \"helm_release\" \"other\" {\ncount = 900\nchart = \"other\"\nvalues = [yamlencode({a = [for a in range(999) : a]})]\n}\n",
		"a module":  "module \"loop\" {\nsource = \"./loop\"\n}\n",
	} {
		t.Run(name, func(t *testing.T) {
			files := "-- loop/main.tf --\nmodule \"again\" {\nsource = \"./\"\ncount = 9\n}\n-- main.tf --\n" + other + release("gpu-operator", "1")
			t.Chdir(t.TempDir())
			if err := txtar.Write(txtar.Parse([]byte(files)), "."); err != nil {
				t.Fatal(err)
			}
			if got := repotest.Describe(repotest.Deploy(t, ".", terraform.Reader)); !strings.Contains(got, "a: 1  main.tf:") {
				t.Errorf("got %.300s", got)
			}
		})
	}
}

func TestASensitiveValueIsMaskedWhereItsLineIsShown(t *testing.T) {
	const line = `set_sensitive = [{ name = "a", value = "Tr0ub4dor-and-3" }]`
	got := describe(t, strings.Replace(release("gpu-operator", "1"), "{\n", "{\n"+line+"\n", 1))
	if shown := got + secret.Hide(line); strings.Contains(shown, "Tr0ub4dor") || !strings.Contains(got, "${set_sensitive}") {
		t.Errorf("got %s", shown)
	}
}

func TestEveryPartOfASensitiveVariableIsMaskedThoughNothingUsesIt(t *testing.T) {
	const line = `default = { a = ["Corr3ct-horse-battery"] }`
	describe(t, "variable \"v\" {\nsensitive = true\n"+line+"\n}\n"+release("gpu-operator", "1"))
	if shown := secret.Hide(line); strings.Contains(shown, "Corr3ct") {
		t.Errorf("got %s", shown)
	}
}

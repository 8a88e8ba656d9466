package ansible_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"gpufleet.dev/gpufleet/internal/source/repo/ansible"
	"gpufleet.dev/gpufleet/internal/source/repo/repotest"
)

// enter makes the files of an archive the working directory.
func enter(t *testing.T, archive *txtar.Archive) {
	t.Helper()
	dir := t.TempDir()
	if err := txtar.Write(archive, dir); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
}

func playbook(variables, value string) string {
	return fmt.Sprintf("-- site.yml --\n- hosts: all\n  vars: {%s}\n  tasks:\n  - helm: {name: gpu, chart_ref: gpu-operator, values: {a: %q}}\n", variables, value)
}

// doubling returns variables of which each has the one before it twice.
func doubling(format string) string {
	variables := "v0: text"
	for i := range 40 {
		variables += fmt.Sprintf(", v%d: %s", i+1, strings.ReplaceAll(format, "V", fmt.Sprint("v", i)))
	}
	return variables
}

func doublingIncludes(depth int) string {
	var files string
	for i := range depth {
		files += fmt.Sprintf("-- %d.yml --\n- include_tasks: %d.yml\n- include_tasks: %[2]d.yml\n", i, i+1)
	}
	return files
}

func TestUnrelatedTasksStopNothing(t *testing.T) {
	const site = `-- site.yml --
- hosts: all
  tasks:
  - include_tasks: 0.yml
  - helm: {name: gpu, chart_ref: gpu-operator, values: {a: "{{ fact | default(1) }}"}}
`
	const costly = "- command: \"echo {% for a in range(999) %}{% for b in range(999) %}{% endfor %}{% endfor %}\"\n"
	for name, c := range map[string]struct{ files, want string }{
		"costly commands":      {"-- 0.yml --\n" + strings.Repeat(costly, 9) + "- set_fact: {fact: kept}\n", `a: "kept"  0.yml:10`},
		"includes that double": {doublingIncludes(40), "missing  site.yml:4: earlier tasks"},
	} {
		t.Run(name, func(t *testing.T) {
			enter(t, txtar.Parse([]byte(site+c.files)))
			if got := repotest.Describe(repotest.Deploy(t, ".", ansible.Reader)); !strings.Contains(got, c.want) {
				t.Errorf("got %.300s", got)
			}
		})
	}
}

func TestWhatLoopsOrExplodesIsRefused(t *testing.T) {
	includes := playbook("", "") + "  - include_tasks: 0.yml\n" + doublingIncludes(13) + "-- 13.yml --\n- command: echo gpu-operator\n"
	for name, files := range map[string]string{
		"variables in a circle": playbook(`a: "{{ b }}", b: "{{ a }}"`, "{{ a }}"),
		"a list that doubles":   playbook(doubling(`["{{ V }}", "{{ V }}"]`), "{{ v40 }}"),
		"a text that doubles":   playbook("", "{% set a = 'x' %}"+strings.Repeat("{% set a = a ~ a %}", 60)),
		"nested loops":          playbook("", "{% for a in range(999) %}{% for b in range(999) %}{% endfor %}{% endfor %}"),
		"a vast range":          playbook("", "{{ range(9000000000000) | list }}"),
		"a repeated text":       playbook("", "{{ 'x' * 9000000000000 }}"),
		"a wide indent":         playbook("", "{{ 'a\\nb' | indent(9000000000000) }}"),
		"a template in itself":  playbook("", "{{ lookup('template', 'a.j2') }}") + "-- a.j2 --\n{{ lookup('template', 'a.j2') }}\n",
		"includes that double":  includes,
	} {
		t.Run(name, func(t *testing.T) {
			enter(t, txtar.Parse([]byte(files)))
			got := repotest.Describe(repotest.Deploy(t, ".", ansible.Reader))
			if !strings.Contains(got, "site.yml fails: ") || !strings.Contains(got, "over the limit of") {
				t.Errorf("got %.300s", got)
			}
		})
	}
}

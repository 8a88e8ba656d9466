package ansible_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"gpufleet.dev/gpufleet/internal/source/repo/ansible"
	"gpufleet.dev/gpufleet/internal/source/repo/repotest"
	"gpufleet.dev/gpufleet/internal/testbed/need"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// recorder takes the place of the Helm module, and writes down the values that Ansible gives it.
const recorder = `#!/bin/sh
# WANT_JSON
cp "$1" "$HOME/arguments.json"
echo '{}'
`

func TestAgreesWithAnsible(t *testing.T) {
	need.Time(t)
	program := need.Program(t, "ansible-playbook")
	for _, name := range []string{"precedence", "templates"} {
		t.Run(name, func(t *testing.T) {
			archive, err := txtar.ParseFile(filepath.Join("testdata", name+".txtar"))
			if err != nil {
				t.Fatal(err)
			}
			archive.Files = append(archive.Files, txtar.File{Name: "library/helm", Data: []byte(recorder)})
			enter(t, archive)
			home := t.TempDir()
			command := exec.CommandContext(t.Context(), program, "--connection", "local", "--inventory", "hosts.ini", "site.yml")
			command.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home, "LC_ALL=C.UTF-8", "ANSIBLE_REMOTE_TEMP=" + home}
			if out, err := command.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			recorded, err := os.ReadFile(filepath.Join(home, "arguments.json"))
			if err != nil {
				t.Fatal(err)
			}
			arguments, err := values.ParseYAML(diag.Pos{}, recorded)
			if err != nil {
				t.Fatal(err)
			}
			want := arguments.Get("values")
			got := repotest.Deploy(t, ".", ansible.Reader).Roots[0].Parts[0].Releases[0].Merge().Certain
			if !values.Equal(got, want) {
				t.Errorf("got\n%s\nand Ansible has\n%s", got.YAML(), want.YAML())
			}
		})
	}
}

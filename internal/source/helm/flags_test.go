package helm_test

import (
	"os/exec"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/testbed/need"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

const echoChart = `-- Chart.yaml --
{apiVersion: v2, name: echo, version: 1.0.0}
-- templates/values.yaml --
values: {{ toJson .Values }}
`

func TestSetFlagAgreesWithHelm(t *testing.T) {
	need.Time(t)
	program := need.Program(t, "helm")
	dir := t.TempDir()
	if err := txtar.Write(txtar.Parse([]byte(echoChart)), dir); err != nil {
		t.Fatal(err)
	}
	for _, argument := range []string{
		`a=1,b.c=true,d=007,e=1.5,f=,g=x=y,`, `a={1,b},c=2`, `a=x\,y,b\.c=\{z}`, `a[0].b=1,a[1].b=2`, "a=version: v1\nflags: {}\n", `a=x,y`, `a`,
	} {
		out, refused := exec.CommandContext(t.Context(), program, "template", dir, "--set", argument).Output()
		layers, err := helm.SetFlag(values.NewString(diag.Pos{}, argument), false)
		rendered, _ := values.ParseYAML(diag.Pos{}, out)
		got := (&helm.Release{Layers: layers}).Merge().All
		if (err != nil) != (refused != nil) || !values.Equal(got, rendered.Get("values")) {
			t.Errorf("%s: got %s, %v; Helm has %s, %v", argument, got, err, rendered.Get("values"), refused)
		}
	}
}

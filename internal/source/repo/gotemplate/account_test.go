package gotemplate_test

import (
	"testing"

	"gpufleet.dev/gpufleet/internal/source/repo/gotemplate"
	"gpufleet.dev/gpufleet/internal/testbed/need"
)

func TestAnAccountLimitsATemplateOverAllItsEngines(t *testing.T) {
	need.Time(t)
	const text = `{{ range 400 }}{{ $_ := repeat 100000 "x" }}{{ end }}a: 1`
	var account gotemplate.Account
	for run := range 100 {
		_, err := account.Documents(gotemplate.New(gotemplate.Options{}), gotemplate.File("a.yaml", []byte(text)), nil)
		if err != nil && (run < 10 || !gotemplate.IsLimit(err)) {
			t.Fatalf("run %d: %v", run, err)
		}
		if err != nil {
			return
		}
	}
	t.Error("no limit was met")
}

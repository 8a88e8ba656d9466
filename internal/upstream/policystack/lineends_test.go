package policystack

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gpufleet.dev/gpufleet/internal/text/values"
)

func TestACommentHidesNoObject(t *testing.T) {
	const list = "# The namespace.\n- complianceType: musthave\n  objectDefinition: {apiVersion: v1, kind: Namespace, metadata: {name: wanted}}\n"
	for end, refused := range map[string]bool{"\n": false, "\r\n": false, "\r": true, "\u0085": true} {
		dir := t.TempDir()
		for name, text := range map[string]string{
			"Chart.yaml":            "{apiVersion: v2, name: own, version: 0.1.0, dependencies: [{name: policy-library, version: ^4.0.0}]}",
			"values.yaml":           "{policyNamespace: policies, stack: {own: {enabled: true}}}",
			"converters/a/raw.yaml": strings.ReplaceAll(list, "\n", end),
		} {
			path := filepath.Join(dir, "stack", "own", name)
			if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		stack, err := Open(dir, []string{"c"})
		if err != nil {
			t.Fatal(err)
		}
		files, err := stack.Render(&Cluster{Name: "c", Entry: values.MustParse("{}")})
		if refused && (err == nil || !strings.Contains(err.Error(), "LF line ends")) {
			t.Errorf("with %q the error is %v", end, err)
		}
		if !refused && (len(files) != 1 || !strings.Contains(string(files[0].Data), "wanted")) {
			t.Errorf("with %q it renders %s, %v", end, files, err)
		}
	}
}

package fleet_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"gpufleet.dev/gpufleet/internal/source/fleet"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// validator reads the schema back from its text, as an editor does.
func validator(t *testing.T) func(text string) error {
	t.Helper()
	made, err := fleet.Schema()
	if err != nil {
		t.Fatal(err)
	}
	text, _ := json.Marshal(made)
	var read jsonschema.Schema
	if err := json.Unmarshal(text, &read); err != nil {
		t.Fatal(err)
	}
	resolved, err := read.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	return func(text string) error {
		tree, err := values.ParseYAML(diag.Pos{}, []byte(text))
		var doc any
		if err != nil || tree.Into(&doc) != nil {
			t.Fatalf("%s: %v", text, err)
		}
		return resolved.Validate(doc)
	}
}

func TestSchemaAcceptsEveryFileOfTheExample(t *testing.T) {
	validate := validator(t)
	for _, pattern := range []string{"values.yaml", "fleet/*.yaml", "values/*/*.yaml"} {
		files, _ := filepath.Glob("../../../examples/campus/" + pattern)
		if len(files) == 0 {
			t.Errorf("nothing matches %s", pattern)
		}
		for _, file := range files {
			text, _ := os.ReadFile(file)
			if err := validate(string(text)); err != nil {
				t.Errorf("%s: %v", file, err)
			}
		}
	}
}

func TestSchemaValidatesOneLayer(t *testing.T) {
	validate := validator(t)
	for text, valid := range map[string]bool{
		`{gpu: {pools: {a: null, b: {gpus: 2}}}, other: 1}`:                       true,
		`gpu: {pools: {a: {advertiser: null, sharing: null}}}`:                    true,
		`gpu: {pools: {a: {mig: [{devices: all}, {devices: [0, 1]}]}}}`:           true,
		`gpu: {classes: {a: {model: l40}, b: {model: [l40, l40s]}}}`:              true,
		`gpu: {components: {gpu-operator: {version: 1.10, values: {any: true}}}}`: true,
		`gpu: {pols: {}}`:                              false,
		`gpu: {format: 2}`:                             false,
		`gpu: {pools: {a: {advertiser: plugin}}}`:      false,
		`gpu: {pools: {a: {model: H100 PCIe}}}`:        false,
		`gpu: {pools: {a: {model: of-another-layer}}}`: true,
		`gpu: {pools: {a: {gpus: two}}}`:               false,
		`gpu: {pools: {a: {mig: [{devices: some}]}}}`:  false,
		`gpu: {pools: {a: {taints: [{effect: Ban}]}}}`: false,
		`gpu: {classes: {a: {model: [H100]}}}`:         false,
		`valueFiles: prod.yaml`:                        false,
	} {
		if err := validate(text); (err == nil) != valid {
			t.Errorf("%s: valid is %t, and the schema says: %v", text, valid, err)
		}
	}
}

func TestSchemaDescribesEveryKey(t *testing.T) {
	schema, _ := fleet.Schema()
	var walk func(path string, s *jsonschema.Schema)
	walk = func(path string, s *jsonschema.Schema) {
		if s == nil {
			return
		}
		for key, property := range s.Properties {
			if property.Description == "" {
				t.Errorf("%s.%s has no jsonschema tag", path, key)
			}
			walk(path+"."+key, property)
		}
		walk(path+".*", s.AdditionalProperties)
		walk(path+"[]", s.Items)
	}
	walk("", schema)
}

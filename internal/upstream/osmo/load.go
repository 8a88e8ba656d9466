package osmo

import (
	"bytes"
	_ "embed"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// The parts of a configuration, as OSMO's config.yaml names them.
const (
	keySets      = "resource_validations"
	keyPools     = "pools"
	keyTemplates = "pod_templates"
)

//go:embed defaults.yaml
var defaultsYAML string

// defaults are the sets of rules that OSMO has built in.
var defaults = sync.OnceValue(func() *values.Value { return values.MustParse(defaultsYAML) })

// Load reads files of rules, and merges each over those before it. A problem within the
// rules is not returned as an error: it is in the Config's Problems.
func Load(paths ...string) (*Config, error) {
	var all []*values.Value
	for _, path := range paths {
		data, err := input.ReadFile(path)
		if err != nil {
			return nil, err
		}
		before := len(all)
		for doc, err := range input.Documents(path, bytes.NewReader(data)) {
			if err != nil {
				return nil, err
			}
			if doc.Item {
				return nil, diag.Errorf(diag.Pos{File: path}, "a list is not a file of admission rules; put it under the name of its set")
			}
			tree, err := values.ParseYAML(diag.Pos{File: doc.File, Line: doc.Line, Column: doc.Column}, doc.Data)
			if err == nil {
				err = tree.CheckPasted()
			}
			if err != nil {
				return nil, err
			}
			layer, err := layerOf(tree)
			if err != nil {
				return nil, err
			}
			if layer != nil {
				all = append(all, layer)
			}
		}
		if len(all) == before {
			return nil, diag.Errorf(diag.Pos{File: path}, "no admission rules in it: it has no %s, no pools and no map of names to rules", keySets)
		}
	}
	return compileLayers(all), nil
}

// New is Load for documents that are already parsed. It skips those that contain no rules.
func New(docs ...*values.Value) (*Config, error) {
	layers := make([]*values.Value, len(docs))
	for i, doc := range docs {
		var err error
		layers[i], err = layerOf(doc)
		if err != nil {
			return nil, err
		}
	}
	return compileLayers(layers), nil
}

// IsConfig reports whether a document is unmistakably OSMO's configuration.
func IsConfig(doc *values.Value) bool {
	layer, _ := layerOf(doc)
	usesSets := func(f values.Field) bool { return f.Value.Get("common_resource_validations") != nil }
	return slices.ContainsFunc(layer.Get(keySets).Fields(), isRuleSet) || slices.ContainsFunc(layer.Get(keyPools).Fields(), usesSets)
}

func compileLayers(layers []*values.Value) *Config {
	all := values.Merge(layers...)
	return Compile(all.Get(keySets), all.Get(keyPools), all.Get(keyTemplates))
}

// layerOf returns a document in the shape of config.yaml, or nil if it contains no rules.
func layerOf(doc *values.Value) (*values.Value, error) {
	for _, helm := range []*values.Value{doc.At("services.configs"), doc.Get("configuration")} {
		if layer := parts(helm.Get("resourceValidations"), mergeChartDefault(helm.Get(keyPools)), helm.Get("podTemplates")); layer != nil {
			return layer, nil
		}
	}
	switch {
	case doc.Get("kind").Text() == "ConfigMap" && doc.Get("data", "config.yaml") != nil:
		inner, err := doc.Get("data", "config.yaml").Document()
		return parts(inner.Get(keySets), inner.Get(keyPools), inner.Get(keyTemplates)), err
	case doc.Get("kind").IsScalar():
		return nil, nil
	case doc.At("gpu.admission") != nil:
		return layerOf(doc.At("gpu.admission"))
	case doc.Get("configs_dict") != nil:
		return parts(doc.Get("configs_dict"), nil, nil), nil
	case doc.Get("configs").Kind() == values.List:
		// The body of a PUT of one set lacks its name, which is in the URL. The file's name is used instead.
		file := filepath.Base(doc.Pos().File)
		name := strings.TrimSuffix(file, filepath.Ext(file))
		return parts(values.NewMap(doc.Pos(), values.F(name, doc.Get("configs"))), nil, nil), nil
	case slices.ContainsFunc(doc.Fields(), isRuleSet):
		return parts(doc, nil, nil), nil
	}
	return parts(doc.Get(keySets), doc.Get(keyPools), doc.Get(keyTemplates)), nil
}

func parts(sets, pools, templates *values.Value) *values.Value {
	if sets == nil && pools == nil && templates == nil {
		return nil
	}
	return values.NewMap(diag.Pos{}, values.F(keySets, sets), values.F(keyPools, pools), values.F(keyTemplates, templates))
}

// mergeChartDefault merges the pool called default over the one in OSMO's charts, as Helm will.
func mergeChartDefault(pools *values.Value) *values.Value {
	own := pools.Get(defaultName)
	if own.Kind() != values.Map {
		return pools
	}
	return pools.With([]string{defaultName}, values.Merge(defaults().Get(keyPools, defaultName).MovedTo(own.Pos()), own).WithoutNulls())
}

func isRuleSet(f values.Field) bool {
	return f.Key != keySets && slices.ContainsFunc(f.Value.Items(), func(rule *values.Value) bool {
		return rule.Get(keyLeft) != nil || rule.Get(keyRight) != nil || rule.Get(keyMessage) != nil
	})
}

package kustomize

import (
	"fmt"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// plugins returns the configs that the entries of generators or transformers hold or name. It passes the others to unseen.
func (c *cursor) plugins(entries *values.Value, unseen func(entry *values.Value, why error)) []*values.Value {
	var configs []*values.Value
	for _, entry := range entries.Items() {
		documents, err := c.configs(entry)
		if err != nil {
			unseen(entry, err)
		}
		configs = append(configs, documents...)
	}
	return configs
}

func (c *cursor) configs(entry *values.Value) ([]*values.Value, error) {
	if strings.Contains(entry.Text(), "\n") {
		return documentsIn(entry)
	}
	dir, _ := c.locate(entry.Text())
	file, isBase := File(c.repo, dir)
	if dir == "" || !isBase {
		return c.documents(entry)
	}
	k := c.take(file)
	if len(k.Without("kind").Without("resources").Fields()) > 0 {
		return nil, fmt.Errorf("%s builds the configs of plugins; check the output of kustomize build", entry.Text())
	}
	sub := *c
	sub.dir = dir
	var configs []*values.Value
	for _, resource := range k.Get("resources").Items() {
		documents, err := sub.documents(resource)
		if err != nil {
			return nil, err
		}
		configs = append(configs, documents...)
	}
	return configs, nil
}

// documentsIn parses a string of YAML that may have several documents.
func documentsIn(text *values.Value) ([]*values.Value, error) {
	if !strings.Contains(text.Text(), "\n---") {
		doc, err := text.Document()
		return slices.DeleteFunc([]*values.Value{doc}, func(v *values.Value) bool { return v == nil }), err
	}
	documents, err := repo.ParseDocuments(text.Pos().File, []byte(strings.Repeat("\n", text.Pos().Line)+text.Text()))
	return documents, err
}

// builtin returns the kind of a plugin that is part of Kustomize, or "".
func builtin(config *values.Value) string {
	if config.Get("apiVersion").Text() != "builtin" {
		return ""
	}
	return config.Get("kind").Text()
}

func notRun(config *values.Value) error {
	return fmt.Errorf("the plugin %s is not run; check the output of kustomize build", config.Get("kind").Text())
}

// transformer plans a plugin. Only those whose configs name no file go to the library as they are.
func (c *cursor) transformer(config *values.Value) {
	c.nextLayer()
	switch builtin(config) {
	case "PatchTransformer":
		c.patch(config)
	case "PatchJson6902Transformer":
		c.patch(config.With([]string{"patch"}, config.Get("jsonOp")))
	case "PatchStrategicMergeTransformer":
		for _, entry := range config.Get("paths").Items() {
			c.patch(pathOrPatch(entry))
		}
		if inline := config.Get("patches"); inline.IsSet() {
			c.patch(values.Nest([]string{"patch"}, inline))
		}
	case "ReplacementTransformer":
		for _, entry := range config.Get("replacements").Items() {
			c.replacements(entry)
		}
	case "NamespaceTransformer", "LabelTransformer", "AnnotationsTransformer", "ImageTagTransformer", "ReplicaCountTransformer",
		"PrefixTransformer", "SuffixTransformer", "PrefixSuffixTransformer":
		c.add(&step{pos: config.Pos(), key: "transformers", file: config})
	default:
		c.unseenPatch(config, notRun(config))
	}
}

package terraform

import (
	"path/filepath"
	"regexp"

	"github.com/hashicorp/hcl/v2/hclsyntax"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/source/repo"
	"gpufleet.dev/gpufleet/internal/text/partial"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// objectReaders return the object of a resource, by its type.
var objectReaders = map[string]func(i instance, block *hclsyntax.Block) *values.Value{
	"kubernetes_config_map":    instance.configMap,
	"kubernetes_config_map_v1": instance.configMap,
	"kubernetes_manifest":      func(i instance, block *hclsyntax.Block) *values.Value { return i.attribute(block.Body, "manifest") },
	"kubectl_manifest":         instance.kubectlManifest,
}

func (i instance) apply(block *hclsyntax.Block) {
	object := objectReaders[block.Labels[0]](i, block)
	if i.err != nil || !repo.IsComponent(object) {
		return
	}
	i.Take(i.read...)
	if i.off.Message == "" {
		i.objects[i.alias] = append(i.objects[i.alias], object)
	} else if chart := repo.ChartOf(object); chart != "" {
		i.unused(chart)
	}
}

func (i instance) configMap(block *hclsyntax.Block) *values.Value {
	pos := posOf(block.TypeRange)
	data := i.attribute(block.Body, "data")
	if partial.IsUnknown(data) {
		data = partial.Overlay(data.Pos(), data)
	}
	return values.NewMap(pos,
		values.F("apiVersion", values.NewString(pos, "v1")),
		values.F("kind", values.NewString(pos, "ConfigMap")),
		values.F("metadata", values.Merge(i.nested(block.Body, "metadata")...)),
		values.F("data", data),
	)
}

func (i instance) kubectlManifest(block *hclsyntax.Block) *values.Value {
	text := i.attribute(block.Body, "yaml_body")
	object, err := text.Document()
	if chart, named := helm.ChartIn(text.Text()); err != nil && named && repo.CarriesValues(text.Text()) {
		i.Take(i.read...)
		i.unread(chart, posOf(block.TypeRange), "the yaml_body of %s is not valid YAML with what the files settle", i.address)
	}
	if namespace := i.attribute(block.Body, "override_namespace"); namespace.IsSet() && object.Kind() == values.Map {
		return object.With([]string{"metadata", "namespace"}, namespace)
	}
	return object
}

var unknownPart = regexp.MustCompile(`\$\{[^}]*\}`)

// takeMatching notes the files that a name with an unknown part may be. Each is a layer, and no release.
func (r *run) takeMatching(name *values.Value) {
	pattern := filepath.Join(r.dir, unknownPart.ReplaceAllString(name.Text(), "*"))
	for _, path := range r.List(filepath.Dir(pattern)) {
		if matches, _ := filepath.Match(pattern, path); matches && !partial.IsUnknown(name) {
			r.read = append(r.read, path)
		}
	}
}

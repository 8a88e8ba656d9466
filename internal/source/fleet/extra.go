package fleet

import (
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/values"
	"gpufleet.dev/gpufleet/internal/upstream/nvidia"
)

// ExtraConfigMap returns the data of the ConfigMap that a tree of the operator's values names at path and defines under extraObjects,
// and its index there. The data is nil if there is no such ConfigMap, or if only the chart can fill it in.
func (c *Cluster) ExtraConfigMap(tree *values.Value, path string) (data *values.Value, index int) {
	name := tree.At(path + ".name").Text()
	isTemplate := func(text string) bool { return strings.Contains(text, "{{") }
	for i, object := range tree.Get(nvidia.ExtraObjects).Items() {
		if object.Kind() == values.String {
			object, _ = object.Document()
		}
		if object.Get("kind").Text() != site.KindConfigMap || object.At("metadata.name").Text() != name {
			continue
		}
		namespace := object.At("metadata.namespace").Text()
		inRelease := namespace == "" || isTemplate(namespace) || namespace == c.releaseOf(site.OperatorChart, c.Operator()).Namespace
		data := object.Get("data")
		if inRelease && data.Kind() == values.Map && !isTemplate(string(data.YAML())) {
			return data, i
		}
	}
	return nil, 0
}

// absorbConfigMap moves that ConfigMap's entries to the data at path, and reports whether it did.
// The chart would otherwise create two ConfigMaps of one name.
func (c *Cluster) absorbConfigMap(d *derivation, path string) bool {
	data, i := c.ExtraConfigMap(d.tree, path)
	if data == nil {
		return false
	}
	d.tree = d.tree.With(keys(path+".data"), values.Merge(data, d.tree.At(path+".data")))
	extra := d.tree.Get(nvidia.ExtraObjects)
	rest := slices.Delete(slices.Clone(extra.Items()), i, i+1)
	d.tree = d.tree.With(keys(nvidia.ExtraObjects), values.NewList(extra.Pos(), rest...))
	return true
}

package policystack

import (
	"cmp"
	"slices"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// localCluster is the name that a hub has among its own clusters, unless it was installed with another.
const localCluster = "local-cluster"

// coalesce adds a chart's defaults beneath the merged layers, as Helm does. It differs from one more merge in two
// ways. A null removes a default, and is otherwise kept. And a default's keys survive even if an intermediate layer
// replaced their map with something else.
func coalesce(layers, defaults *values.Value) *values.Value {
	if layers == nil {
		return defaults
	}
	if layers.Kind() != values.Map || defaults.Kind() != values.Map {
		return layers
	}
	fields := slices.Clone(defaults.Fields())
	index := make(map[string]int, len(fields))
	for i, f := range fields {
		index[f.Key] = i
	}
	for _, f := range layers.Fields() {
		i, isDefault := index[f.Key]
		switch {
		case !isDefault:
			fields = append(fields, f)
		case f.Value.IsSet():
			f.Value = coalesce(f.Value, fields[i].Value)
			fields[i] = f
		default:
			fields[i].Value = nil
		}
	}
	return values.NewMap(layers.Pos(), fields...)
}

// hub returns the hub that builds the cluster, or "".
func (c *Cluster) hub() string {
	if c.IsHub {
		return ""
	}
	return c.Entry.Get("hub").Text()
}

// injected returns the strongest layer, which PolicyStack's ApplicationSets derive from the cluster's fleet file.
func (c *Cluster) injected(e *Element) *values.Value {
	given := func(key string) *values.Value { return nonEmpty(c.Entry.Get(key)) }
	fields := []values.Field{field("version", given("version")), field("channel", given("channel"))}
	target := c.Name
	switch {
	case e.isLifecycle:
		state := cmp.Or(given("state"), values.NewString(c.Pos, "present"))
		fields = append(fields, field("hub", given("hub")), field("state", state), field("install", given("install")))
		target = c.hub()
		if e.defaults.Get("selector", "matchExpressions").IsSet() {
			return values.NewMap(c.Pos, fields...) // The chart has its own selector for the hub.
		}
	case c.IsHub:
		target = cmp.Or(given("managedCluster").Text(), localCluster)
	}
	byName := mapOf(field("key", text("name")), field("operator", text("In")), field("values", texts([]string{target})))
	return values.NewMap(c.Pos, append(fields,
		field("selectedName", values.NewString(c.Pos, c.Name)),
		field("selectedId", given("clusterID")),
		field("selector", values.Nest([]string{"matchExpressions", "name"}, byName).MovedTo(c.Pos)),
	)...)
}

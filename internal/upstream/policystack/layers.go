package policystack

import (
	"cmp"
	"slices"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// localCluster is the name that a hub has among its own clusters, unless it was installed with another.
const localCluster = "local-cluster"

// valuesUnder returns the element's values, given the merged layers.
func (e *Element) valuesUnder(layers *values.Value) *values.Value {
	merged := coalesce(layers, e.defaults)
	if !e.discovers() || !e.chart.hasSchema {
		return merged
	}
	// Under the alias, stack is a subchart's values. Helm 3.17 and later keep a null there, and converters see it.
	return merged.With([]string{"stack"}, values.Merge(e.defaults.Get("stack"), layers.Get("stack")))
}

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

// managedName returns the name of a cluster's ManagedCluster. Only a hub's differs from its own.
func managedName(name string, entry *values.Value, isHub bool) string {
	if !isHub {
		return name
	}
	return cmp.Or(entry.Get("managedCluster").Text(), localCluster)
}

// builder returns the ManagedCluster of the hub that builds a cluster. A hub without a file is taken to manage itself.
func (s *Stack) builder(c *Cluster) string {
	entry, isHub := c.Hubs[c.hub()]
	_, hasFile := slices.BinarySearch(s.clusters, c.hub())
	return managedName(c.hub(), entry, isHub || !hasFile)
}

// injected returns the strongest layer, which PolicyStack's ApplicationSets derive from the cluster's fleet file.
func (s *Stack) injected(c *Cluster, e *Element) *values.Value {
	given := func(key string) *values.Value { return nonEmpty(c.Entry.Get(key)) }
	fields := []values.Field{field("version", given("version")), field("channel", given("channel"))}
	expression := "name"
	target := managedName(c.Name, c.Entry, c.IsHub)
	if e.isLifecycle {
		state := cmp.Or(given("state"), values.NewString(c.Pos, "present"))
		fields = append(fields, field("hub", given("hub")), field("state", state), field("install", given("install")))
		expression = "hub" // It replaces the chart's default under that key, which is only for linting.
		target = s.builder(c)
	}
	byName := mapOf(field("key", text("name")), field("operator", text("In")), field("values", texts([]string{target})))
	return values.NewMap(c.Pos, append(fields,
		field("selectedName", values.NewString(c.Pos, c.Name)),
		field("selectedId", given("clusterID")),
		field("selector", values.Nest([]string{"matchExpressions", expression}, byName).MovedTo(c.Pos)),
	)...)
}

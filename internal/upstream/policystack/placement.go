package policystack

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/text/values"
)

// defaultTolerations keep the policies of a disconnected cluster bound, so that their history is not lost.
var defaultTolerations = listOf(
	mapOf(field("key", text(clusterGroup+"/unreachable")), field("operator", text("Exists"))),
	mapOf(field("key", text(clusterGroup+"/unavailable")), field("operator", text("Exists"))),
)

// placement returns the release's Placement and, if it has anything to bind, its PlacementBinding.
func (c *component) placement() []*values.Value {
	objects := []*values.Value{c.hubObject(kindPlacement, c.name, nil, field("spec", c.placementSpec()))}
	var subjects []*values.Value
	if c.spec.UsePolicySetsPlacements {
		for _, set := range c.actual.sets {
			subjects = append(subjects, reference(policyGroup, kindSet, c.releaseScoped(set.Name)))
		}
	} else {
		for _, p := range c.actual.policies {
			subjects = append(subjects, reference(policyGroup, kindPolicy, p.name))
		}
	}
	if len(subjects) == 0 {
		return objects
	}
	return append(objects, c.hubObject(kindBinding, c.name, nil,
		field("placementRef", reference(clusterGroup, kindPlacement, c.name)), field("subjects", listOf(subjects...))))
}

func reference(group string, k kind, name string) *values.Value {
	return mapOf(field("apiGroup", text(group)), field("kind", text(string(k))), field("name", text(name)))
}

func (c *component) placementSpec() *values.Value {
	given := c.settings.Placement
	if given.IsSet() && given.Kind() != values.Map {
		c.fatalf(RenderFailed, given.Pos(), "placement must be a map, and is %s", given).fixf("give a value of that kind")
	}
	extra := given.Get("predicates")
	if extra.IsSet() && extra.Kind() != values.List {
		c.fatalf(RenderFailed, extra.Pos(), "placement.predicates must be a list, and is %s", extra).fixf("give a value of that kind")
	}
	selector := mapOf(
		field("labelSelector", mapOf(field("matchExpressions", c.matchExpressions()))),
		field("claimSelector", nonEmpty(given.Get("claimSelector"))),
		field("celSelector", nonEmpty(given.Get("celSelector"))),
	)
	if selector == nil {
		c.fatalf(RenderFailed, c.settings.Pos("selector"), "element %s has an empty selector, which would place it on every cluster", c.element.name).
			fixf("give selector.matchExpressions")
		return nil
	}
	fields := []values.Field{
		field("predicates", listOf(append([]*values.Value{mapOf(field("requiredClusterSelector", selector))}, extra.Items()...)...)),
		field("tolerations", defaultTolerations),
	}
	for _, f := range given.Fields() {
		if f.Value.IsSet() && !slices.Contains([]string{"claimSelector", "celSelector", "predicates"}, f.Key) {
			fields = append(fields, f)
		}
	}
	return mapOf(fields...)
}

// matchExpressions reads selector.matchExpressions as a list, or as a map, which layers can add to.
func (c *component) matchExpressions() *values.Value {
	given := c.settings.Selector.MatchExpressions
	listed := given.Items()
	for _, key := range slices.Sorted(slices.Values(given.Keys())) {
		listed = append(listed, given.Get(key))
	}
	var expressions []*values.Value
	for _, item := range listed {
		if !item.IsSet() {
			continue
		}
		var e struct {
			Key      string   `json:"key"`
			Operator string   `json:"operator"`
			Values   []string `json:"values"`
		}
		if problems := values.Decode(item, "", &e); len(problems) > 0 || e.Key == "" || e.Operator == "" {
			c.fatalf(RenderFailed, item.Pos(), "a selector's expression has a key, an operator and a list of values, and this is %s", item).
				fixf("write it as {key: environment, operator: In, values: [prod]}")
		}
		c.oneOf(item, "operator", selectorOperators)
		expressions = append(expressions, mapOf(field("key", text(e.Key)), field("operator", text(e.Operator)), field("values", texts(e.Values))))
	}
	return listOf(expressions...)
}

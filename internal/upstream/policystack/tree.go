package policystack

import (
	"slices"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// These functions build objects. Each returns nil for an empty value, and a map omits a field whose value is nil.

var field = values.F

func text(s string) *values.Value {
	if s == "" {
		return nil
	}
	return values.NewString(diag.Pos{}, s)
}

func flag(set bool) *values.Value {
	if !set {
		return nil
	}
	return values.NewBool(diag.Pos{}, true)
}

func texts(items []string) *values.Value { return nonEmpty(values.NewStrings(diag.Pos{}, items)) }

func listOf(items ...*values.Value) *values.Value {
	return nonEmpty(values.NewList(diag.Pos{}, items...))
}

func mapOf(fields ...values.Field) *values.Value {
	return nonEmpty(values.NewMap(diag.Pos{}, fields...))
}

func nonEmpty(v *values.Value) *values.Value {
	if !v.IsScalar() && len(v.Items())+len(v.Fields()) == 0 {
		return nil
	}
	return v
}

// size returns the fewest bytes that v takes as JSON.
func size(v *values.Value) int {
	n := len(v.Text()) + 1
	for _, item := range v.Items() {
		n += size(item)
	}
	for _, f := range v.Fields() {
		n += len(f.Key) + len(`"":`) + size(f.Value)
	}
	return n
}

// pick returns a map with only those keys, and omit returns it without them. Both return any other value as it is.
func pick(tree *values.Value, keys ...string) *values.Value { return filter(tree, keys, true) }
func omit(tree *values.Value, keys ...string) *values.Value { return filter(tree, keys, false) }

func filter(tree *values.Value, keys []string, keep bool) *values.Value {
	if tree.Kind() != values.Map {
		return tree
	}
	fields := slices.DeleteFunc(slices.Clone(tree.Fields()), func(f values.Field) bool { return slices.Contains(keys, f.Key) != keep })
	return values.NewMap(tree.Pos(), fields...)
}

package adopt

import (
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A draft is parsed again from its text, so the trees built here need no positions.

func text(s string) *values.Value                 { return values.NewString(diag.Pos{}, s) }
func boolean(b bool) *values.Value                { return values.NewBool(diag.Pos{}, b) }
func number(n int) *values.Value                  { return values.NewInt(diag.Pos{}, n) }
func texts(items []string) *values.Value          { return values.NewStrings(diag.Pos{}, items) }
func listOf(items ...*values.Value) *values.Value { return values.NewList(diag.Pos{}, items...) }
func mapOf(fields ...values.Field) *values.Value  { return values.NewMap(diag.Pos{}, fields...) }

// optional returns a string field, or if s is empty the zero Field, which mapOf leaves out.
func optional(key, s string) values.Field {
	if s == "" {
		return values.Field{}
	}
	return values.F(key, text(s))
}

// treeOf converts a value of a type that always encodes, such as those of Kubernetes.
func treeOf[T any](data T) *values.Value {
	tree, _ := values.From(diag.Pos{}, data)
	return tree
}

func with(tree *values.Value, path string, v *values.Value) *values.Value {
	return tree.With(strings.Split(path, "."), v)
}

// without removes a value, and any parent maps that become empty.
func without(tree *values.Value, path ...string) *values.Value {
	if tree.Get(path...) == nil {
		return tree
	}
	tree = tree.Without(path...)
	for len(path) > 1 {
		path = path[:len(path)-1]
		if len(tree.Get(path...).Fields()) == 0 {
			tree = tree.Without(path...)
		}
	}
	return tree
}

func withoutPaths(tree *values.Value, paths ...string) *values.Value {
	for _, path := range paths {
		tree = without(tree, strings.Split(path, ".")...)
	}
	return tree
}

// withoutVariable removes one entry from a list of {name, value}.
func withoutVariable(tree *values.Value, path, name string) *values.Value {
	env := tree.At(path).Items()
	rest := slices.DeleteFunc(slices.Clone(env), func(v *values.Value) bool { return v.Get("name").Text() == name })
	switch len(rest) {
	case len(env):
		return tree
	case 0:
		return withoutPaths(tree, path)
	}
	return with(tree, path, listOf(rest...))
}

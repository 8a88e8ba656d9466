package values

import "strings"

// Pick returns a tree with only the values at dotted paths, or nil if there are none.
func (v *Value) Pick(paths ...string) *Value {
	var picked *Value
	for _, path := range paths {
		picked = picked.With(strings.Split(path, "."), v.At(path))
	}
	return picked
}

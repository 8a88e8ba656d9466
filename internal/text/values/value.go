// Package values represents YAML and JSON as trees in which every value records where it was
// written, and merges the trees as Helm does.
//
// A Value is immutable, so trees can share subtrees. A nil *Value means that the value is absent, and every method accepts it.
package values

import (
	"iter"
	"regexp"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// Kind is the type of a Value.
type Kind uint8

// The kinds of JSON, and Absent for the nil Value.
const (
	Absent Kind = iota
	Null
	Bool
	Number
	String
	List
	Map
)

func (k Kind) String() string {
	return [...]string{"nothing", "null", "a boolean", "a number", "a string", "a list", "a map"}[k]
}

// A Value is a scalar, a list or a map.
type Value struct {
	kind Kind
	// block marks a literal block scalar, whose lines are lines of the file.
	block bool
	// pasted marks an unquoted string, or a map with an unquoted key, that CheckPasted rejects.
	pasted bool
	pos    diag.Pos
	// text is a scalar as it was written, so that 1.10 can be read as a version.
	text   string
	items  []*Value
	fields []Field
	// embedded is the tree that Embed wrote this string from.
	embedded *Value
	// indent is the indentation of the lines of a block scalar.
	indent int
	// origins is set in a string whose parts were written in several places.
	origins *origins
}

// A Field is one entry of a map.
type Field struct {
	Key   string
	Pos   diag.Pos // of the key
	Value *Value
	// Shadowed is the position of an earlier duplicate of this key in the same map, or nil.
	Shadowed *diag.Pos
}

// Kind returns the type of v.
func (v *Value) Kind() Kind {
	if v == nil {
		return Absent
	}
	return v.kind
}

// IsSet reports whether v is neither absent nor null.
func (v *Value) IsSet() bool { return v.Kind() > Null }

// IsScalar reports whether v is a boolean, a number or a string.
func (v *Value) IsScalar() bool { return v.IsSet() && v.kind < List }

// Pos returns where v was written.
func (v *Value) Pos() diag.Pos {
	if v == nil {
		return diag.Pos{}
	}
	return v.pos
}

// Text returns a scalar as it was written, and "" for anything else.
func (v *Value) Text() string {
	if !v.IsScalar() {
		return ""
	}
	return v.text
}

// Bool returns the value of a boolean.
func (v *Value) Bool() (value, ok bool) {
	if v.Kind() != Bool {
		return false, false
	}
	return booleans[v.text], true
}

// Int returns the value of a whole number.
func (v *Value) Int() (value int, ok bool) {
	if v.Kind() != Number {
		return 0, false
	}
	return wholeNumber(v.text)
}

// SecretScheme is the prefix of a value that is read from a Secret when the chart is installed.
const SecretScheme = "secret://"

// IsPlaceholder reports whether v is text that Flux, Terraform, a template or
// a Secret will replace, so that its real value is unknown.
func (v *Value) IsPlaceholder() bool {
	if v.Kind() != String {
		return false
	}
	if strings.Contains(v.text, "${") || strings.Contains(v.text, "{{") || strings.HasPrefix(v.text, SecretScheme) {
		return true
	}
	return len(v.text) > 2 && strings.IndexByte("$<E_", v.text[0]) >= 0 && placeholder.MatchString(v.text)
}

// placeholder matches the rarer forms: envsubst's $NAME, <name> or __NAME__ from a manual, and SOPS' ENC[...].
var placeholder = regexp.MustCompile(`^(\$\(?[A-Z_][A-Z0-9_]*\)?$|<[^<>]+>$|__[A-Z_]+__$|ENC\[)`)

// Items returns the items of a list.
func (v *Value) Items() []*Value {
	if v == nil {
		return nil
	}
	return v.items
}

// Fields returns the entries of a map in the order they were written.
func (v *Value) Fields() []Field {
	if v == nil {
		return nil
	}
	return v.fields
}

// Keys returns the keys of a map in the order they were written.
func (v *Value) Keys() []string {
	keys := make([]string, len(v.Fields()))
	for i, f := range v.Fields() {
		keys[i] = f.Key
	}
	return keys
}

// Field returns the entry of a map under key, or the zero Field.
func (v *Value) Field(key string) Field {
	for _, f := range v.Fields() {
		if f.Key == key {
			return f
		}
	}
	return Field{}
}

// Get follows keys through nested maps.
func (v *Value) Get(keys ...string) *Value {
	for _, key := range keys {
		v = v.Field(key).Value
	}
	return v
}

// At is like Get for a dotted path, such as "driver.enabled".
func (v *Value) At(path string) *Value { return v.Get(strings.Split(path, ".")...) }

// Locate returns the position of the value under keys or, if that is absent, of the deepest map on the way
// to it. For a list or a map it returns the position of the key, which is the line that a reader looks for.
func (v *Value) Locate(keys ...string) diag.Pos {
	pos := v.Pos()
	for _, key := range keys {
		f := v.Field(key)
		v = f.Value
		if v == nil {
			break
		}
		pos = f.Pos
		if v.IsScalar() && !v.block {
			pos = v.pos
		}
	}
	return pos
}

// Walk yields every entry of v and of the maps and lists below it, parents
// first, with the keys that lead to it. The path is reused between entries.
func (v *Value) Walk() iter.Seq2[[]string, Field] {
	return func(yield func([]string, Field) bool) { v.walk(nil, yield) }
}

func (v *Value) walk(path []string, yield func([]string, Field) bool) bool {
	for _, item := range v.Items() {
		if !item.walk(path, yield) {
			return false
		}
	}
	for _, f := range v.Fields() {
		below := append(slices.Clip(path), f.Key)
		if !yield(below, f) || !f.Value.walk(below, yield) {
			return false
		}
	}
	return true
}

// Equal reports whether a and b mean the same, wherever and however they were written.
func Equal(a, b *Value) bool {
	if a.Kind() != b.Kind() {
		return false
	}
	switch a.Kind() {
	case List:
		return slices.EqualFunc(a.items, b.items, Equal)
	case Map:
		others := b.index()
		return len(a.fields) == len(b.fields) && !slices.ContainsFunc(a.fields, func(f Field) bool {
			i, found := others[f.Key]
			return !found || !Equal(f.Value, b.fields[i].Value)
		})
	}
	return a.canonical() == b.canonical()
}

// index maps each key to its index in v.fields, for work that would otherwise be quadratic.
func (v *Value) index() map[string]int {
	index := make(map[string]int, len(v.Fields()))
	for i, f := range v.Fields() {
		index[f.Key] = i
	}
	return index
}

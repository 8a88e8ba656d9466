package values

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// Source is embedded in a struct to receive the map that the struct is decoded
// from, so that a finding about any field can point at it.
type Source struct {
	tree *Value
	pos  diag.Pos
}

// Tree returns the map that was decoded.
func (s Source) Tree() *Value { return s.tree }

// Pos returns the position of the value under keys, or of the struct's own key if the first key is absent.
func (s Source) Pos(keys ...string) diag.Pos {
	if len(keys) == 0 || s.tree.Get(keys[0]) == nil {
		return s.pos
	}
	return s.tree.Locate(keys...)
}

// An Unmarshaler decodes itself. It suits a type that can be written in more than one form.
type Unmarshaler interface {
	UnmarshalValue(v *Value) error
}

// A Problem is an unknown key or an invalid value that Decode found.
type Problem struct {
	Pos           diag.Pos
	Path, Message string
	// Fix, if set, says what to write.
	Fix string
	// Key and Valid are set for an unknown key: the key itself, and the keys that are allowed there.
	Key   string
	Valid []string
}

// Decode fills the struct that target points to, by its json tags, and returns every unknown
// key and every value of the wrong type. path names v in messages. A field of type *Value
// accepts anything, and a string field accepts any scalar as it was written.
func Decode(v *Value, path string, target any) []Problem {
	var d decoder
	d.decode(v, path, v.Pos(), reflect.ValueOf(target).Elem())
	return d.problems
}

type decoder struct{ problems []Problem }

func (d *decoder) decode(v *Value, path string, pos diag.Pos, out reflect.Value) {
	if !v.IsSet() {
		return
	}
	switch target := out.Addr().Interface().(type) {
	case **Value:
		*target = v
		return
	case Unmarshaler:
		if err := target.UnmarshalValue(v); err != nil {
			d.problems = append(d.problems, Problem{Pos: v.pos, Path: path, Message: fmt.Sprintf("%s %v", path, err)})
		}
		return
	}
	need, ok := d.byKind(v, path, pos, out)
	if !ok {
		d.problems = append(d.problems, Problem{Pos: v.pos, Path: path, Message: fmt.Sprintf("%s must be %s, and is %s", path, need, v)})
	}
}

func (d *decoder) byKind(v *Value, path string, pos diag.Pos, out reflect.Value) (need string, ok bool) {
	switch out.Kind() {
	case reflect.Pointer:
		out.Set(reflect.New(out.Type().Elem()))
		d.decode(v, path, pos, out.Elem())
		return "", true
	case reflect.String:
		out.SetString(v.Text())
		return "text", v.IsScalar()
	case reflect.Int:
		n, ok := v.Int()
		out.SetInt(int64(n))
		return "a whole number", ok
	case reflect.Bool:
		b, ok := v.Bool()
		out.SetBool(b)
		return "true or false", ok
	case reflect.Slice:
		d.list(v, path, out)
		return "a list", v.kind == List
	case reflect.Map:
		d.entries(v, path, out)
	default:
		d.fields(v, path, pos, out)
	}
	return "a map", v.kind == Map
}

func (d *decoder) list(v *Value, path string, out reflect.Value) {
	out.Set(reflect.MakeSlice(out.Type(), len(v.items), len(v.items)))
	for i, item := range v.items {
		at := fmt.Sprintf("%s[%d]", path, i)
		if !item.IsSet() {
			d.problems = append(d.problems, Problem{Pos: item.pos, Path: at, Message: at + " is empty"})
		}
		d.decode(item, at, item.pos, out.Index(i))
	}
}

func (d *decoder) entries(v *Value, path string, out reflect.Value) {
	out.Set(reflect.MakeMapWithSize(out.Type(), len(v.fields)))
	for _, f := range v.fields {
		entry := reflect.New(out.Type().Elem()).Elem()
		d.decode(f.Value, join(path, f.Key), f.Pos, entry)
		out.SetMapIndex(reflect.ValueOf(f.Key), entry)
	}
}

func (d *decoder) fields(v *Value, path string, pos diag.Pos, out reflect.Value) {
	names := make([]string, out.NumField())
	for i := range names {
		field := out.Type().Field(i)
		names[i], _, _ = strings.Cut(field.Tag.Get("json"), ",")
		if field.Type == reflect.TypeFor[Source]() {
			names[i] = ""
			out.Field(i).Set(reflect.ValueOf(Source{tree: v, pos: pos}))
		}
	}
	for _, f := range v.fields {
		if i := slices.Index(names, f.Key); i >= 0 && f.Key != "" {
			d.decode(f.Value, join(path, f.Key), f.Pos, out.Field(i))
			continue
		}
		d.problems = append(d.problems, Problem{
			Pos: f.Pos, Path: path, Message: "unknown key " + join(path, f.Key), Key: f.Key,
			Valid: slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == "" }),
		})
	}
}

func join(path, key string) string {
	if path == "" {
		return key
	}
	return path + "." + key
}

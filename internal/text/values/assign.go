package values

import (
	"encoding/json"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"
)

// assign fills an empty target as encoding/json would, without the detour through
// text. At anything out of the ordinary, every error included, it gives up and
// leaves the target empty, and the library is used.
func assign(v *Value, target any) bool {
	out := reflect.ValueOf(target)
	if out.Kind() != reflect.Pointer || out.IsNil() || !out.Elem().IsZero() || !v.IsSet() {
		return false
	}
	out = out.Elem()
	if !formOf(out.Type()).assign(v, out) {
		out.SetZero()
		return false
	}
	return true
}

// assign takes an out that is zero.
func (f *form) assign(v *Value, out reflect.Value) bool {
	switch kind := out.Kind(); {
	case f.unusual:
		return false
	case f.unmarshals:
		return out.Addr().Interface().(json.Unmarshaler).UnmarshalJSON(v.appendJSON(make([]byte, 0, 32))) == nil
	case !v.IsSet():
		return true
	case kind == reflect.Pointer:
		out.Set(reflect.New(out.Type().Elem()))
		return f.element.assign(v, out.Elem())
	case kind == reflect.Struct && v.kind == Map:
		return f.assignFields(v, out)
	case kind == reflect.Map && v.kind == Map:
		return f.assignEntries(v, out)
	case kind == reflect.Slice && v.kind == List:
		return f.assignItems(v, out)
	}
	return assignScalar(v, out)
}

// assignScalar copies strings, so that what is decoded does not hold on to its document.
func assignScalar(v *Value, out reflect.Value) bool {
	switch {
	case v.kind == String && out.Kind() == reflect.String:
		out.SetString(strings.Clone(v.text))
		return utf8.ValidString(v.text)
	case v.kind == Bool && out.Kind() == reflect.Bool:
		out.SetBool(booleans[v.text])
		return true
	case v.kind == Number && out.CanInt():
		n, err := strconv.ParseInt(v.canonical(), 10, out.Type().Bits())
		out.SetInt(n)
		return err == nil
	}
	return false
}

func (f *form) assignFields(v *Value, out reflect.Value) bool {
	for _, entry := range v.fields {
		// The library would look for an unknown key again, in any case of letters.
		field, known := f.fields[entry.Key]
		if !known || !field.assign(entry.Value, out.FieldByIndex(field.index)) {
			return false
		}
	}
	return true
}

func (f *form) assignEntries(v *Value, out reflect.Value) bool {
	out.Set(reflect.MakeMapWithSize(out.Type(), len(v.fields)))
	key, element := reflect.New(out.Type().Key()).Elem(), reflect.New(out.Type().Elem()).Elem()
	for _, entry := range v.fields {
		if element.SetZero(); !utf8.ValidString(entry.Key) || !f.element.assign(entry.Value, element) {
			return false
		}
		key.SetString(strings.Clone(entry.Key))
		out.SetMapIndex(key, element)
	}
	return true
}

func (f *form) assignItems(v *Value, out reflect.Value) bool {
	out.Set(reflect.MakeSlice(out.Type(), len(v.items), len(v.items)))
	for i, item := range v.items {
		if !f.element.assign(item, out.Index(i)) {
			return false
		}
	}
	return true
}

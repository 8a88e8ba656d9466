package values

import (
	"cmp"
	"encoding"
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A form is what assign needs to know of a Go type.
type form struct {
	// unmarshals says that the type reads its own JSON.
	unmarshals bool
	// unusual says that encoding/json has rules for the type that assign does not follow.
	unusual bool
	// element is that of a pointer, a slice or a map.
	element *form
	fields  map[string]formField
}

type formField struct {
	*form
	index []int
}

var forms sync.Map // from reflect.Type to *form

func formOf(t reflect.Type) *form {
	f, known := forms.Load(t)
	if !known {
		f, _ = forms.LoadOrStore(t, formsSeen{}.of(t))
	}
	return f.(*form)
}

// formsSeen ends the descent into a type that holds itself.
type formsSeen map[reflect.Type]*form

func (seen formsSeen) of(t reflect.Type) *form {
	if f := seen[t]; f != nil {
		return f
	}
	f := &form{}
	seen[t] = f
	switch kind := t.Kind(); {
	case has[json.Unmarshaler](t):
		f.unmarshals, f.unusual = true, t.Name() == ""
	case has[encoding.TextUnmarshaler](t), t == reflect.TypeFor[json.Number](),
		kind == reflect.Map && (t.Key().Kind() != reflect.String || has[encoding.TextUnmarshaler](t.Key())):
		f.unusual = true
	case kind == reflect.Pointer, kind == reflect.Slice, kind == reflect.Map:
		f.element = seen.of(t.Elem())
	case kind == reflect.Struct:
		f.fields = map[string]formField{}
		seen.addFields(f, t, nil)
	}
	return f
}

func has[Interface any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[Interface]())
}

var ordinaryTag = regexp.MustCompile(`^(\w[\w-]*)?(,(omitempty|omitzero|inline))*$`)

func (seen formsSeen) addFields(f *form, t reflect.Type, above []int) {
	for field := range t.Fields() {
		tag, index := field.Tag.Get("json"), slices.Concat(above, field.Index)
		name, _, _ := strings.Cut(tag, ",")
		key := cmp.Or(name, field.Name)
		switch _, taken := f.fields[key]; {
		case tag == "-", !field.IsExported() && !field.Anonymous:
		case taken, !ordinaryTag.MatchString(tag), field.Anonymous && (!field.IsExported() || field.Type.Kind() != reflect.Struct):
			f.unusual = true
		case field.Anonymous && name == "":
			seen.addFields(f, field.Type, index)
		default:
			f.fields[key] = formField{seen.of(field.Type), index}
		}
	}
}

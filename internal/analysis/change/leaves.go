package change

import (
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/model/site"
	"gpufleet.dev/gpufleet/internal/text/secret"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// Hidden stands for a value that may be a credential.
const Hidden = "(hidden)"

// A leaf is the unit in which values are compared: a scalar, an entry of a list whose entries have names, or any other list.
type leaf struct {
	// path leads through maps. id adds the name of an entry, as in driver.env[HTTPS_PROXY].
	id, path string
	value    *values.Value
	// text is the value as it may be printed.
	text string
}

// leaves are keyed by id.
type leaves map[string]leaf

// flatten returns a tree's leaves. mask removes from the tree what may not be printed; if it is nil, no leaf has a text.
func flatten(tree *values.Value, mask func(*values.Value) *values.Value) leaves {
	all := leaves{}
	all.add("", tree)
	if mask == nil {
		return all
	}
	masked := leaves{}
	masked.add("", mask(tree))
	for id, l := range all {
		l.text = Hidden
		if printable := masked[id].value; printable != nil {
			l.text = printed(printable)
		}
		all[id] = l
	}
	return all
}

func (all leaves) add(path string, v *values.Value) {
	if v.Kind() == values.Map {
		for _, f := range v.Fields() {
			all.add(strings.TrimPrefix(path+"."+f.Key, "."), f.Value)
		}
		return
	}
	names := entryNames(v)
	for i, name := range names {
		entry := v.Items()[i]
		if slices.Equal(slices.Sorted(slices.Values(entry.Keys())), []string{"name", "value"}) && !isZero(entry.Get("value")) {
			entry = entry.Get("value")
		} else if len(entry.Fields()) > 1 && entry.Get("effect") != nil {
			entry = entry.Without("key") // The id has it.
		}
		id := path + "[" + name + "]"
		all[id] = leaf{id: id, path: path, value: entry}
	}
	if names == nil && (v.IsScalar() || len(v.Items()) > 0) {
		all[path] = leaf{id: path, path: path, value: v}
	}
}

// entryNames returns the names of a list's variables, tolerations or objects, or nil if any entry has no name.
func entryNames(list *values.Value) []string {
	var names []string
	count := map[string]int{}
	for _, item := range list.Items() {
		name := item.Get("name").Text() + item.Get("key").Text()
		if object := item.At("metadata.name").Text(); object != "" {
			name = item.Get("kind").Text() + " " + object
		}
		if name == "" && item.Get("operator") != nil {
			name = "*" // A toleration of every key.
		}
		if name == "" {
			return nil
		}
		count[name]++
		if count[name] > 1 {
			name += " #" + strconv.Itoa(count[name])
		}
		names = append(names, name)
	}
	return names
}

func printed(v *values.Value) string {
	if v.Text() == secret.Removed || v.Text() == secret.Masked {
		return Hidden
	}
	text := v.Text()
	if text == "" || strings.Contains(text, "\n") {
		encoded, _ := v.MarshalJSON() // A tree always encodes.
		text = string(encoded)
	}
	for _, removed := range []string{secret.Removed, `\u003cremoved by gpufleet\u003e`} {
		text = strings.ReplaceAll(text, removed, Hidden)
	}
	return text
}

// isZero reports whether a template's "if" takes a value for unset.
func isZero(v *values.Value) bool {
	if on, isBool := v.Bool(); isBool {
		return !on
	}
	if n, isInt := v.Int(); isInt {
		return n == 0
	}
	return v.Text() == "" && len(v.Items())+len(v.Fields()) == 0
}

// opaque reports whether a value is a placeholder, or has text that a snapshot left out.
func opaque(v *values.Value) bool {
	return v.IsPlaceholder() || strings.Contains(v.Text(), secret.Removed)
}

// same reports whether two values have the same effect. A chart may quote a scalar or leave out an empty
// one. The answer is Unknown where a placeholder, or text that a snapshot left out, hides the difference.
func same(a, b *values.Value) site.Truth {
	switch {
	case values.Equal(a, b), isZero(a) && isZero(b), a.IsScalar() && b.IsScalar() && a.Text() == b.Text():
		return site.Yes
	case a.IsSet() && b.IsSet() && (opaque(a) || opaque(b)):
		return site.Unknown
	case a.Kind() != b.Kind() || a.IsScalar() || len(a.Items()) != len(b.Items()):
		return site.No
	}
	result := site.Yes
	for i, item := range a.Items() {
		result = result.And(same(item, b.Items()[i]))
	}
	for _, key := range distinctKeys(a.Keys(), b.Keys()) {
		result = result.And(same(a.Get(key), b.Get(key)))
	}
	return result
}

// distinctKeys returns the keys of both lists, sorted.
func distinctKeys(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

package secret

import (
	"slices"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// A place is the context of a value: its name, and the role that its surroundings give it.
type place struct {
	name string
	role role
	// depth counts the strings that the value is embedded in.
	depth int
}

// A walker replaces each scalar for which find returns something. Unchanged subtrees are shared with the original.
type walker struct {
	find func(*values.Value, place) []string
	// replace returns the new text of a scalar. If it is nil, the new text is Removed.
	replace func(Found) string
	path    Path
	found   []Found
}

func (w *walker) walk(v *values.Value, at place) *values.Value {
	switch v.Kind() {
	case values.Map:
		return w.walkMap(v, at)
	case values.List:
		return w.walkList(v, at)
	}
	credentials := w.find(v, at)
	if len(credentials) == 0 {
		return v
	}
	found := Found{Path: slices.Clone(w.path), Pos: v.Pos(), Name: at.name, text: v.Text(), credentials: credentials}
	w.found = append(w.found, found)
	if w.replace != nil {
		return values.NewString(v.Pos(), w.replace(found))
	}
	return values.NewString(v.Pos(), Removed)
}

func (w *walker) below(step Step, v *values.Value, at place) *values.Value {
	w.path = append(w.path, step)
	clean := w.walk(v, at)
	w.path = w.path[:len(w.path)-1]
	return clean
}

func (w *walker) walkMap(m *values.Value, at place) *values.Value {
	var changed []values.Field
	for i, f := range m.Fields() {
		clean := w.below(Step{Key: f.Key}, f.Value, placeOfField(m, f, at))
		if clean == f.Value {
			continue
		}
		if changed == nil {
			changed = slices.Clone(m.Fields())
		}
		changed[i].Value = clean
	}
	if changed == nil {
		return m
	}
	return values.NewMap(m.Pos(), changed...)
}

func (w *walker) walkList(list *values.Value, at place) *values.Value {
	var changed []*values.Value
	items := list.Items()
	assigned := secretParameters(items, at)
	for i, item := range items {
		itemAt := at
		if assigned[i] {
			itemAt.role = parameter
		} else if i > 0 && item.IsScalar() && isSecretFlag(items[i-1].Text()) && !strings.HasPrefix(item.Text(), "-") {
			itemAt.name = items[i-1].Text()
			itemAt.role = credential
		}
		clean := w.below(Step{Index: i, InList: true}, item, itemAt)
		if clean == item {
			continue
		}
		if changed == nil {
			changed = slices.Clone(items)
		}
		changed[i] = clean
	}
	if changed == nil {
		return list
	}
	return values.NewList(list.Pos(), changed...)
}

func placeOfField(m *values.Value, f values.Field, parent place) place {
	at := place{name: f.Key, depth: parent.depth}
	switch {
	case parent.role == label || parent.role == secretData:
		at.role = parent.role
	case (f.Key == "data" || f.Key == "stringData") && m.Get("kind").Text() == "Secret":
		at.role = secretData
	case f.Value.Kind() == values.Map && (isLabelMap(f.Key) || f.Key == "encryptedData"):
		at.role = label
	case f.Key == "value" && m.Get("name").IsScalar():
		at.name = m.Get("name").Text()
		at.role = roleOfName(at.name)
		if parent.role == parameter {
			at.role = credential
		}
	case f.Key == "value" && m.Get("op").IsScalar():
		at.role = roleOfName(m.Get("path").Text()) // A JSON patch.
	case f.Key == "value" && parent.role == credential:
		at = parent
	case f.Key == "secretKey" && slices.ContainsFunc(m.Keys(), namesSecret):
		at.role = ordinary // The value names a key of the Secret that the map refers to.
	default:
		at.role = roleOfName(f.Key)
	}
	return at
}

func isLabelMap(key string) bool {
	return key == "labels" || strings.HasSuffix(key, "Labels") || key == "selector" || strings.HasSuffix(key, "Selector")
}

func namesSecret(key string) bool {
	return slices.Contains([]string{"secretName", "existingSecret", "secretRef", "secret", "name", "remoteRef"}, key)
}

// secretParameters returns the indices of the Argo CD parameters that are credentials. One
// variable or Secret takes several parameters, so they are first assembled into a tree.
func secretParameters(items []*values.Value, at place) map[int]bool {
	if at.name != "parameters" || at.depth >= maxEmbedding {
		return nil
	}
	var tree *values.Value
	for i, item := range items {
		// The line number records which parameter a value came from.
		next, err := tree.Set(diag.Pos{Line: i}, item.Get("name").Text(), item.Get("value").Text(), true)
		if err == nil {
			tree = next
		}
	}
	w := walker{find: credentialsOf}
	w.walk(tree, place{depth: at.depth + 1})
	assigned := map[int]bool{}
	for _, found := range w.found {
		assigned[found.Pos.Line] = true
	}
	return assigned
}

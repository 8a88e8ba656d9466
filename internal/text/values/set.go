package values

import (
	"slices"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
)

// maxIndex is Helm's limit on a list index in --set.
const maxIndex = 65536

// Set returns v after one assignment in the style of Helm's --set. path may contain list indices and escaped
// dots. "{a,b}" is a list. true, false, null and whole numbers get their own types unless asString is set.
func (v *Value) Set(pos diag.Pos, path, text string, asString bool) (*Value, error) {
	steps, ok := parsePath(path)
	if !ok || len(steps) > input.MaxDepth {
		return nil, diag.Errorf(pos, "%q is not a path such as driver.env[0].name", path)
	}
	return v.assign(pos, steps, setValue(pos, text, asString)), nil
}

// A step is a map key, or a list index if key is empty.
type step struct {
	key   string
	index int
}

func parsePath(path string) (steps []step, ok bool) {
	for _, part := range splitEscaped(path, '.') {
		key, indices, indexed := strings.Cut(part, "[")
		if key == "" {
			return nil, false
		}
		steps = append(steps, step{key: key})
		if !indexed {
			continue
		}
		indices, ok = strings.CutSuffix(indices, "]")
		if !ok {
			return nil, false
		}
		for text := range strings.SplitSeq(indices, "][") {
			index, err := strconv.Atoi(text)
			if err != nil || index < 0 || index > maxIndex {
				return nil, false
			}
			steps = append(steps, step{index: index})
		}
	}
	return steps, true
}

// splitEscaped splits at each sep that no backslash escapes, and drops the backslashes.
func splitEscaped(s string, sep byte) []string {
	var parts []string
	var part []byte
	for i := 0; i < len(s); i++ {
		switch {
		case s[i] == '\\' && i+1 < len(s):
			i++
			part = append(part, s[i])
		case s[i] == sep:
			parts = append(parts, string(part))
			part = nil
		default:
			part = append(part, s[i])
		}
	}
	return append(parts, string(part))
}

func setValue(pos diag.Pos, text string, asString bool) *Value {
	if len(text) < 2 || text[0] != '{' || text[len(text)-1] != '}' || strings.HasPrefix(text, "{{") {
		return setScalar(pos, text, asString)
	}
	list := NewList(pos)
	for _, item := range splitEscaped(text[1:len(text)-1], ',') {
		list.items = append(list.items, setScalar(pos, item, asString))
	}
	return list
}

func setScalar(pos diag.Pos, text string, asString bool) *Value {
	if asString {
		return NewString(pos, text)
	}
	n, err := strconv.Atoi(text)
	switch lower := strings.ToLower(text); {
	case lower == "true" || lower == "false":
		return NewBool(pos, lower == "true")
	case lower == "null":
		return NewNull(pos)
	case err == nil && (text == "0" || text[0] != '0'):
		return NewInt(pos, n)
	}
	return NewString(pos, text)
}

func (v *Value) assign(pos diag.Pos, steps []step, to *Value) *Value {
	if len(steps) == 0 {
		return to
	}
	s := steps[0]
	if s.key != "" {
		return v.With([]string{s.key}, v.Get(s.key).assign(pos, steps[1:], to))
	}
	items := slices.Clone(v.Items())
	for len(items) <= s.index {
		items = append(items, NewNull(pos))
	}
	items[s.index] = items[s.index].assign(pos, steps[1:], to)
	return NewList(pos, items...)
}

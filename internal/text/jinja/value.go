package jinja

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Text returns a value as Python prints it.
func Text(value any) string {
	switch v := value.(type) {
	case string:
		return v
	case int:
		return strconv.Itoa(v)
	case float64:
		return floatText(v)
	case bool:
		if v {
			return "True"
		}
		return "False"
	case []any:
		parts := make([]string, len(v))
		for i, item := range v {
			parts[i] = quoted(item)
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case map[string]any:
		var parts []string
		for _, key := range slices.Sorted(maps.Keys(v)) {
			parts = append(parts, quoted(key)+": "+quoted(v[key]))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return "None"
}

func floatText(f float64) string {
	if abs := math.Abs(f); abs >= 1e16 || abs < 1e-4 && abs != 0 {
		return strconv.FormatFloat(f, 'e', -1, 64)
	}
	text := strconv.FormatFloat(f, 'f', -1, 64)
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}

func quoted(v any) string {
	if text, isText := v.(string); isText {
		return "'" + text + "'"
	}
	return Text(v)
}

func describe(v any) string {
	if text, isText := v.(string); isText {
		return fmt.Sprintf("the text %.40q", text)
	}
	return fmt.Sprintf("%.40s", Text(v))
}

func truth(value any) bool {
	switch v := value.(type) {
	case string:
		return v != ""
	case []any:
		return len(v) > 0
	case map[string]any:
		return len(v) > 0
	}
	n, _ := number(value)
	return n != 0
}

// whole returns the value of an integer. As in Python, a bool counts as one.
func whole(value any) (int, bool) {
	if b, isBool := value.(bool); isBool {
		if b {
			return 1, true
		}
		return 0, true
	}
	n, isInt := value.(int)
	return n, isInt
}

func number(value any) (float64, bool) {
	if n, isWhole := whole(value); isWhole {
		return float64(n), true
	}
	f, isFloat := value.(float64)
	return f, isFloat
}

// itemCost is the approximate size in bytes of one item of a list.
const itemCost = 16

func size(value any) int {
	total := 1
	switch v := value.(type) {
	case string:
		total += len(v)
	case []any:
		for _, item := range v {
			total += itemCost + size(item)
		}
	case map[string]any:
		for key, item := range v {
			total += itemCost + len(key) + size(item)
		}
	}
	return total
}

func list(_ *run, args []any) (any, error) { return args, nil }

// item implements a[b] and a.b.
func item(_ *run, args []any) (any, error) {
	switch from := args[0].(type) {
	case map[string]any:
		if v, found := from[Text(args[1])]; found {
			return v, nil
		}
	case []any:
		if i, isWhole := whole(args[1]); isWhole && -len(from) <= i && i < len(from) {
			return from[(i+len(from))%len(from)], nil
		}
	}
	return nil, &UndefinedError{Name: fmt.Sprintf("item %s of %s", quoted(args[1]), describe(args[0]))}
}

// numbers implements Python's range.
func numbers(r *run, args []any) (any, error) {
	if len(args) == 1 {
		args = []any{0, args[0]}
	}
	bounds := []int{0, 0, 1}
	valid := len(args) == 2 || len(args) == 3
	for i := 0; valid && i < len(args); i++ {
		bounds[i], valid = whole(args[i])
	}
	start := bounds[0]
	stop := bounds[1]
	step := bounds[2]
	if !valid || step == 0 {
		return nil, errors.New("range takes one to three whole numbers, and no step of 0")
	}
	items := []any{}
	for n := start; step > 0 && n < stop || step < 0 && n > stop; n += step {
		if err := r.spend(itemCost); err != nil {
			return nil, err
		}
		items = append(items, n)
	}
	return items, nil
}

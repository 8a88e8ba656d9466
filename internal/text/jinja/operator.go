package jinja

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
)

func isComparison(sign string) bool {
	return slices.Contains([]string{"==", "!=", "<", "<=", ">", ">="}, sign)
}

func operator(sign string) function {
	if isComparison(sign) {
		return func(_ *run, args []any) (any, error) { return compare(sign, args[0], args[1]) }
	}
	return func(r *run, args []any) (any, error) {
		a := args[0]
		b := args[1]
		x, xIsNumber := number(a)
		y, yIsNumber := number(b)
		if sign == "~" || !xIsNumber || !yIsNumber {
			return concatenate(r, sign, a, b)
		}
		_, xIsWhole := whole(a)
		_, yIsWhole := whole(b)
		return arithmetic(sign, x, y, xIsWhole && yIsWhole)
	}
}

// maxExact is the bound up to which a float64 represents every integer exactly.
const maxExact = 1 << 53

var errRange = errors.New("a number is out of range")

func arithmetic(sign string, x, y float64, wholes bool) (any, error) {
	if y == 0 && (sign == "/" || sign == "//" || sign == "%") {
		return nil, errors.New("division by zero")
	}
	var z float64
	switch sign {
	case "+":
		z = x + y
	case "-":
		z = x - y
	case "*":
		z = x * y
	case "/":
		z = x / y
		wholes = false
	case "//":
		z = math.Round((x - modulo(x, y)) / y)
	case "%":
		z = modulo(x, y)
	case "**":
		z = math.Pow(x, y)
		wholes = wholes && y >= 0
	}
	switch {
	case math.IsNaN(z), math.IsInf(z, 0), wholes && max(math.Abs(x), math.Abs(y), math.Abs(z)) >= maxExact:
		return nil, errRange
	case wholes:
		return int(z), nil
	}
	return z, nil
}

// modulo returns a remainder with the sign of y, as in Python.
func modulo(x, y float64) float64 {
	m := math.Mod(x, y)
	if m != 0 && (m < 0) != (y < 0) {
		m += y
	}
	return m
}

// concatenate implements ~, and + and * for strings and lists.
func concatenate(r *run, sign string, a, b any) (any, error) {
	text, aIsText := a.(string)
	_, bIsText := b.(string)
	first, aIsList := a.([]any)
	second, bIsList := b.([]any)
	times, bIsWhole := whole(b)
	_, aIsWhole := whole(a)
	switch {
	case sign == "~", sign == "+" && aIsText && bIsText:
		return Text(a) + Text(b), nil
	case sign == "+" && aIsList && bIsList:
		return slices.Concat(first, second), nil
	case sign == "*" && aIsWhole && bIsText:
		return concatenate(r, sign, b, a)
	case sign == "*" && aIsText && bIsWhole:
		times = max(0, min(times, r.left+1))
		if err := r.spend(times * len(text)); err != nil {
			return nil, err
		}
		return strings.Repeat(text, times), nil
	}
	return nil, &TypeError{Operator: sign, Left: a, Right: b}
}

func compare(sign string, a, b any) (bool, error) {
	if sign == "==" || sign == "!=" {
		return equal(a, b) == (sign == "=="), nil
	}
	order, ordered := order(a, b)
	if !ordered {
		return false, &TypeError{Operator: sign, Left: a, Right: b}
	}
	return order < 0 && sign[0] == '<' || order > 0 && sign[0] == '>' || order == 0 && len(sign) == 2, nil
}

func order(a, b any) (int, bool) {
	if x, isText := a.(string); isText {
		y, isText := b.(string)
		return cmp.Compare(x, y), isText
	}
	x, xIsNumber := number(a)
	y, yIsNumber := number(b)
	return cmp.Compare(x, y), xIsNumber && yIsNumber
}

func equal(a, b any) bool {
	switch x := a.(type) {
	case nil:
		return b == nil
	case []any:
		y, isList := b.([]any)
		return isList && slices.EqualFunc(x, y, equal)
	case map[string]any:
		y, isMap := b.(map[string]any)
		return isMap && maps.EqualFunc(x, y, equal)
	}
	order, ordered := order(a, b)
	return ordered && order == 0
}

// contains implements "a in b".
func contains(_ *run, args []any) (any, error) {
	text, isText := args[0].(string)
	switch within := args[1].(type) {
	case []any:
		return slices.ContainsFunc(within, func(v any) bool { return equal(args[0], v) }), nil
	case map[string]any:
		_, found := within[text]
		return isText && found, nil
	case string:
		if isText {
			return strings.Contains(within, text), nil
		}
	}
	return nil, &TypeError{Operator: "in", Left: args[0], Right: args[1]}
}

package osmo

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// units are the powers of two by which each unit differs from a byte. All are binary: 3G is 3Gi.
var units = map[string]int{
	"T": 40, "Ti": 40, "TiB": 40, "G": 30, "Gi": 30, "GiB": 30,
	"M": 20, "Mi": 20, "MiB": 20, "K": 10, "Ki": 10, "KiB": 10, "B": 0, "m": -10,
}

const unitNames = "Ti, Gi, Mi, Ki and B"

// A quantity is an unsigned decimal, and the letters after it.
type quantity struct {
	digits, unit string
	number       float64
}

func parseQuantity(text string) (quantity, bool) {
	digits := strings.TrimRightFunc(text, func(r rune) bool { return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' })
	whole, fraction, dotted := strings.Cut(digits, ".")
	if !isDigits(whole) || dotted && !isDigits(fraction) {
		return quantity{}, false
	}
	number, err := strconv.ParseFloat(digits, 64)
	return quantity{digits: digits, unit: text[len(digits):], number: number}, err == nil
}

func isDigits(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}

// in converts a size. One without a unit is in bytes.
func (q quantity) in(unit string) float64 { return math.Ldexp(q.number, units[q.unit]-units[unit]) }

// An operand is a rendered template, as OSMO reads it.
type operand struct {
	text string
	kind operandKind
	// number is in KiB for a size, and otherwise has no dimension.
	number float64
}

type operandKind int

const (
	isText operandKind = iota
	isNumber
	isSize
)

// none is how a variable without a value is rendered.
const none = "None"

// classify parses a rendered operand. If cores is set, the suffix m means millicores.
func classify(text string, cores bool) (operand, error) {
	q, isQuantity := parseQuantity(text)
	if !isQuantity {
		return operand{text: text}, nil
	}
	_, known := units[q.unit]
	switch {
	case q.unit == "":
		return operand{text, isNumber, q.number}, nil
	case q.unit == "m" && cores:
		return operand{text, isNumber, q.number / 1000}, nil
	case known:
		return operand{text, isSize, math.Trunc(q.in("Ki"))}, nil
	case endsInUnit(q.unit):
		return operand{}, unitError(text)
	}
	return operand{text: text}, nil
}

func endsInUnit(letters string) bool {
	for unit := range units {
		if strings.HasSuffix(letters, unit) {
			return true
		}
	}
	return false
}

type unitError string

func (e unitError) Error() string {
	return fmt.Sprintf("%s has a unit that OSMO does not know; the units are %s", string(e), unitNames)
}

// compareOperands reports whether "a operator b" is true. An amount that was left out and has no default
// cannot be too large or too small, so it satisfies every ordering against a number.
func compareOperands(a operand, operator string, b operand) (bool, error) {
	order := cmp.Compare(a.number, b.number)
	mixed := (a.kind == isText) != (b.kind == isText)
	switch {
	case mixed && (operator == "EQ" || operator == "NE"):
		return operator == "NE", nil
	case mixed && (a.text == none || b.text == none):
		return true, nil
	case mixed:
		return false, fmt.Errorf("%.60q %s %.60q compares text with a number", a.text, operator, b.text)
	case a.kind == isText:
		order = cmp.Compare(a.text, b.text)
	}
	switch operator {
	case "LE":
		return order <= 0, nil
	case "GE":
		return order >= 0, nil
	case "LT":
		return order < 0, nil
	case "GT":
		return order > 0, nil
	}
	return (order == 0) == (operator == "EQ"), nil
}

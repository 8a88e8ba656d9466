package values

import (
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Helm, kubectl and NVIDIA's components all read YAML 1.1, in which an
// unquoted "no" is a boolean and 010 is eight.
var booleans = map[string]bool{
	"true": true, "True": true, "TRUE": true, "false": false, "False": false, "FALSE": false,
	"yes": true, "Yes": true, "YES": true, "no": false, "No": false, "NO": false,
	"on": true, "On": true, "ON": true, "off": false, "Off": false, "OFF": false,
	"y": true, "Y": true, "n": false, "N": false,
}

var decimal = regexp.MustCompile(`^[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?$`)

// plainKind returns the type of an unquoted YAML scalar.
func plainKind(text string) Kind {
	switch text {
	case "", "~", "null", "Null", "NULL":
		return Null
	}
	if _, ok := booleans[text]; ok {
		return Bool
	}
	if _, ok := number(text); ok {
		return Number
	}
	return String
}

// number returns the JSON spelling of a YAML number.
func number(text string) (string, bool) {
	if text == "" || !strings.ContainsRune("+-.0123456789", rune(text[0])) {
		return "", false
	}
	if text[0] != '.' {
		text = strings.ReplaceAll(text, "_", "")
	}
	if n, err := strconv.ParseInt(text, 0, 64); err == nil {
		return strconv.FormatInt(n, 10), true
	}
	if n, err := strconv.ParseUint(text, 0, 64); err == nil {
		return strconv.FormatUint(n, 10), true
	}
	if !decimal.MatchString(text) {
		return "", false
	}
	f, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return "", false
	}
	if f == math.Trunc(f) && math.Abs(f) < 1e21 {
		return strconv.FormatFloat(f, 'f', -1, 64), true
	}
	return strconv.FormatFloat(f, 'g', -1, 64), true
}

func wholeNumber(text string) (int, bool) {
	canonical, _ := number(text)
	n, err := strconv.Atoi(canonical)
	return n, err == nil
}

// canonical returns one spelling for all the ways to write a scalar.
func (v *Value) canonical() string {
	switch v.Kind() {
	case Bool:
		return strconv.FormatBool(booleans[v.text])
	case Number:
		if text, ok := number(v.text); ok {
			return text
		}
		return v.text
	case String:
		return v.text
	}
	return "null"
}

package gotemplate

import (
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"gpufleet.dev/gpufleet/internal/source/helm"
	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// While a template runs, unknown text is a token: a word that YAML reads as a string wherever it stands. A
// string with a token is partly unknown. A map with a token for a key is open: it may have other keys.
const tokenPrefix = "xunknownx"

var (
	token       = regexp.MustCompile(tokenPrefix + `[0-9]+x`)
	placeholder = regexp.MustCompile(`\$\{[^{}\n]*\}`)
)

// unknowns has the placeholder that each token stands for.
type unknowns struct {
	tokens, placeholders map[string]string
}

func (u *unknowns) token(placeholder string) string {
	if u.tokens == nil {
		u.tokens = map[string]string{}
		u.placeholders = map[string]string{}
	}
	if u.tokens[placeholder] == "" {
		t := tokenPrefix + strconv.Itoa(len(u.tokens)) + "x"
		u.tokens[placeholder] = t
		u.placeholders[t] = placeholder
	}
	return u.tokens[placeholder]
}

func (u *unknowns) unknown(what string) string { return u.token(helm.UnknownText(what)) }

// hide replaces placeholders with tokens. A template within the data is known text, which tpl may run.
func (u *unknowns) hide(text string) string {
	if strings.Contains(text, "${") {
		text = placeholder.ReplaceAllStringFunc(text, u.token)
	}
	if !strings.Contains(text, "{{") && values.NewString(diag.Pos{}, text).IsPlaceholder() {
		return u.unknown("a value that is filled in later")
	}
	return text
}

// restore replaces tokens with placeholders.
func (u *unknowns) restore(text string) string {
	if !strings.Contains(text, tokenPrefix) {
		return text
	}
	return token.ReplaceAllStringFunc(text, func(t string) string {
		if placeholder, found := u.placeholders[t]; found {
			return placeholder
		}
		return t
	})
}

// tokenIn returns the first token of a string, or "".
func tokenIn(data any) string {
	text, _ := data.(string)
	if !strings.Contains(text, tokenPrefix) {
		return ""
	}
	return token.FindString(text)
}

// least returns the same one of two tokens in whichever order they are met. Either may be "".
func least(a, b string) string {
	if a == "" || b != "" && b < a {
		return b
	}
	return a
}

// openKey returns a token among the keys of a map, or "".
func openKey(m map[string]any) string {
	found := ""
	for key := range m {
		found = least(found, tokenIn(key))
	}
	return found
}

// tokenBelow returns a token anywhere in data, or "". The data must have been weighed.
func tokenBelow(data any) string {
	found := tokenIn(data)
	if m, isMap := data.(map[string]any); isMap {
		found = openKey(m)
	}
	if v := reflect.ValueOf(data); v.Kind() == reflect.Map || v.Kind() == reflect.Slice {
		for _, item := range v.Seq2() {
			found = least(found, tokenBelow(item.Interface()))
		}
	}
	return found
}

// native returns a tree as the data of a template, and counts its values.
func (u *unknowns) native(v *values.Value, count *int) any {
	*count++
	switch v.Kind() {
	case values.Bool:
		b, _ := v.Bool()
		return b
	case values.Number:
		if n, whole := v.Int(); whole {
			return n
		}
		var f float64
		_ = v.Into(&f) // A number always decodes.
		return f
	case values.String:
		return u.hide(v.Text())
	case values.List:
		items := make([]any, len(v.Items()))
		for i, item := range v.Items() {
			items[i] = u.native(item, count)
		}
		return items
	case values.Map:
		m := make(map[string]any, len(v.Fields()))
		for _, f := range v.Fields() {
			m[u.hide(f.Key)] = u.native(f.Value, count)
		}
		return m
	}
	return nil
}

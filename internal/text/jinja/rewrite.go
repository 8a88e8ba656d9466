package jinja

import (
	"regexp"
	"slices"

	"github.com/nikolalohinski/gonja/v2/tokens"
)

// ifFunction is the name of the call that stands for "a if b else c". No template can spell it.
const ifFunction = "if else"

var escape = regexp.MustCompile(`\\.?`)

// rewrite respells what gonja's parser refuses or misreads: a conditional within
// an expression, a filter after "in", a comma that ends a map, and the escapes of a regular expression.
func rewrite(list []*tokens.Token) []*tokens.Token {
	var out []*tokens.Token
	for i := 0; i < len(list); i++ {
		out = append(out, list[i])
		if list[i].Type != tokens.VariableBegin && list[i].Type != tokens.BlockBegin {
			continue
		}
		length := slices.IndexFunc(list[i+1:], func(t *tokens.Token) bool { return t.Type == tokens.VariableEnd || t.Type == tokens.BlockEnd })
		if length <= 0 {
			continue
		}
		tag := list[i+1 : i+1+length]
		switch {
		case list[i].Type == tokens.VariableBegin:
			out = append(out, sequence(tag)...)
		case isWord(tag[0], "for"):
			out = append(out, nested(tag)...)
		default:
			out = append(append(out, tag[0]), sequence(tag[1:])...)
		}
		i += length
	}
	return out
}

func isWord(t *tokens.Token, word string) bool { return t.Type == tokens.Name && t.Val == word }

func opens(t *tokens.Token) bool {
	return t.Type == tokens.LeftParenthesis || t.Type == tokens.LeftBracket || t.Type == tokens.LeftBrace
}

func closes(t *tokens.Token) bool {
	return t.Type == tokens.RightParenthesis || t.Type == tokens.RightBracket || t.Type == tokens.RightBrace
}

// outermost returns the index of the first matching token outside all brackets, or the length of the list.
func outermost(list []*tokens.Token, matches func(*tokens.Token) bool) int {
	depth := 0
	for i, t := range list {
		if depth == 0 && matches(t) {
			return i
		}
		if opens(t) {
			depth++
		} else if closes(t) {
			depth--
		}
	}
	return len(list)
}

func sign(kind tokens.Type, text string) []*tokens.Token {
	return []*tokens.Token{{Type: kind, Val: text}}
}

func bracketed(list []*tokens.Token) []*tokens.Token {
	return slices.Concat(sign(tokens.LeftParenthesis, "("), list, sign(tokens.RightParenthesis, ")"))
}

// sequence rewrites expressions that commas, colons or equals signs separate.
func sequence(list []*tokens.Token) []*tokens.Token {
	end := outermost(list, func(t *tokens.Token) bool {
		return t.Type == tokens.Comma || t.Type == tokens.Colon || t.Type == tokens.Assign
	})
	if end == len(list) {
		return choice(list)
	}
	return slices.Concat(choice(list[:end]), list[end:end+1], sequence(list[end+1:]))
}

func choice(list []*tokens.Token) []*tokens.Token {
	at := outermost(list, func(t *tokens.Token) bool { return isWord(t, "if") })
	if at == len(list) {
		return membership(list)
	}
	rest := list[at+1:]
	otherwise := outermost(rest, func(t *tokens.Token) bool { return isWord(t, "else") })
	alternative := sign(tokens.String, "")
	if otherwise < len(rest) {
		alternative = choice(rest[otherwise+1:])
	}
	comma := sign(tokens.Comma, ",")
	return slices.Concat(sign(tokens.Name, ifFunction), bracketed(slices.Concat(membership(rest[:otherwise]), comma, membership(list[:at]), comma, alternative)))
}

func membership(list []*tokens.Token) []*tokens.Token {
	start := 1 + outermost(list, func(t *tokens.Token) bool { return t.Type == tokens.In })
	if start >= len(list) {
		return nested(list)
	}
	end := start + outermost(list[start:], func(t *tokens.Token) bool { return t.Type == tokens.And || t.Type == tokens.Or })
	return slices.Concat(nested(list[:start]), bracketed(nested(list[start:end])), membership(list[end:]))
}

// nested rewrites strings, and what is inside brackets.
func nested(list []*tokens.Token) []*tokens.Token {
	var out []*tokens.Token
	for i := 0; i < len(list); i++ {
		t := list[i]
		out = append(out, t)
		if t.Type == tokens.String {
			t.Val = escape.ReplaceAllStringFunc(t.Val, keepBackslash)
		}
		if !opens(t) {
			continue
		}
		inner := list[i+1:]
		inner = inner[:outermost(inner, closes)]
		i += len(inner)
		if t.Type == tokens.LeftBrace && len(inner) > 0 && inner[len(inner)-1].Type == tokens.Comma {
			inner = inner[:len(inner)-1]
		}
		out = append(out, sequence(inner)...)
	}
	return out
}

func keepBackslash(escape string) string {
	if escape == `\n` || escape == `\t` || escape == `\\` {
		return escape
	}
	return `\` + escape
}

package ansible

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"gpufleet.dev/gpufleet/internal/text/partial"
	"gpufleet.dev/gpufleet/internal/text/values"
)

// maxScript bounds the stack of the shell's parser, which is recursive.
const maxScript = 64 << 10

// A simple command is one program with its arguments, less their quotes. What the shell would fill in is unknown.
type simple struct {
	words []*values.Value
	// stdin is the text that it reads, and stdout the file that it writes.
	stdin, stdout *values.Value
	// conditional is set if the script may skip it.
	conditional bool
}

// output returns what the command prints, or nil if that is not known.
func (c simple) output() *values.Value {
	if len(c.words) == 1 && c.words[0].Text() == "cat" {
		return c.stdin
	}
	// A chart's own values change nothing when they are given to it.
	has := func(word string) bool {
		return slices.ContainsFunc(c.words, func(v *values.Value) bool { return v.Text() == word })
	}
	if has("helm") && has("values") && (has("show") || has("inspect")) {
		return values.NewString(c.words[0].Pos(), "")
	}
	return nil
}

type script struct {
	text     *values.Value
	commands []simple
}

// loneBackslash is one that folding has parted from its line's end. Ansible drops it.
var loneBackslash = regexp.MustCompile(` \\ `)

// commandsOf splits a script or, unless isShell is set, one command that may span lines.
func commandsOf(text *values.Value, isShell bool) ([]simple, error) {
	if len(text.Text()) > maxScript {
		return nil, errors.New("the script is too long")
	}
	// These replacements keep every offset.
	source := loneBackslash.ReplaceAllString(text.Text(), "   ")
	source = plainUnknown.ReplaceAllStringFunc(source, strings.NewReplacer(".", "_", "-", "_").Replace)
	if !isShell {
		source = strings.NewReplacer("\\\n", "  ", "\n", " ").Replace(source)
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(source), "")
	if err != nil {
		return nil, err
	}
	s := &script{text: text.Sliceable()}
	for _, statement := range file.Stmts {
		s.add(statement, nil, false)
	}
	return s.commands, nil
}

var plainUnknown = regexp.MustCompile(`\$\{[\w.-]+\}`)

// wordsOf splits the arguments of one command.
func wordsOf(text *values.Value) []*values.Value {
	commands, _ := commandsOf(values.Concat(text.Pos(), values.NewString(text.Pos(), "program "), text), false)
	if len(commands) != 1 {
		return nil
	}
	return commands[0].words[1:]
}

// add returns what the statement prints, or nil.
func (s *script) add(statement *syntax.Stmt, stdin *values.Value, conditional bool) *values.Value {
	switch command := statement.Cmd.(type) {
	case *syntax.CallExpr:
		c := simple{stdin: stdin, conditional: conditional}
		for _, word := range command.Args {
			c.words = append(c.words, s.word(word.Parts, ""))
		}
		for _, redirect := range statement.Redirs {
			switch {
			case redirect.Hdoc != nil:
				c.stdin = s.word(redirect.Hdoc.Parts, "$`\\")
			case redirect.Op == syntax.RdrOut:
				c.stdout = s.word(redirect.Word.Parts, "")
			case redirect.Op == syntax.AppOut:
				s.commands = append(s.commands, simple{stdout: s.word(redirect.Word.Parts, "")})
			}
		}
		s.commands = append(s.commands, c)
		return c.output()
	case *syntax.BinaryCmd:
		printed := s.add(command.X, stdin, conditional)
		if command.Op != syntax.Pipe {
			printed = nil
		}
		return s.add(command.Y, printed, conditional || command.Op == syntax.OrStmt)
	case nil:
		return nil
	}
	syntax.Walk(statement.Cmd, func(node syntax.Node) bool {
		inner, isStatement := node.(*syntax.Stmt)
		if isStatement {
			s.add(inner, nil, true)
		}
		return !isStatement
	})
	return nil
}

var parameterName = regexp.MustCompile(`\w[\w.-]*`)

// word joins the parts of a word. A backslash escapes the characters of escapable, or any if that is empty.
func (s *script) word(parts []syntax.WordPart, escapable string) *values.Value {
	var texts []*values.Value
	for _, part := range parts {
		end := min(int(part.End().Offset()), len(s.text.Text()))
		written := s.text.Slice(min(int(part.Pos().Offset()), end), end)
		switch p := part.(type) {
		case *syntax.Lit:
			// The last part of a here-document ends after its delimiter.
			if strings.HasPrefix(written.Text(), p.Value) && strings.HasSuffix("\n"+p.Value, "\n") {
				written = written.Slice(0, len(p.Value))
			}
			texts = append(texts, unescaped(written, escapable))
		case *syntax.SglQuoted:
			texts = append(texts, written.Slice(1, len(written.Text())-1))
		case *syntax.DblQuoted:
			texts = append(texts, s.word(p.Parts, "$`\\\""))
		case *syntax.ParamExp:
			texts = append(texts, partial.Unknown(written.Pos(), parameterName.FindString(written.Text())))
		default:
			texts = append(texts, partial.Unknown(written.Pos(), "shell"))
		}
	}
	return values.Concat(s.text.Pos(), texts...)
}

func unescaped(v *values.Value, escapable string) *values.Value {
	text := v.Text()
	var parts []*values.Value
	start := 0
	for i := 0; i+1 < len(text); i++ {
		if text[i] != '\\' || escapable != "" && text[i+1] != '\n' && !strings.Contains(escapable, text[i+1:i+2]) {
			continue
		}
		parts = append(parts, v.Slice(start, i))
		i++
		start = i
		if text[i] == '\n' {
			start++
		}
	}
	return values.Concat(v.Pos(), append(parts, v.Slice(start, len(text)))...)
}

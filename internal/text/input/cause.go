package input

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"unicode"
	"unicode/utf8"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// ErrEmpty says that a file contains nothing but white space.
var ErrEmpty = errors.New("the file is empty; the command that wrote it may have failed")

// ErrConflict says that a file has a conflict marker from an unfinished Git merge.
var ErrConflict = errors.New("this is a conflict marker of Git; finish the merge")

// A cause is a common mistake in a file that a parser's error does not name.
type cause struct {
	pattern *regexp.Regexp
	err     error
}

// foreignLines match lines that are never part of YAML or JSON. A parser may fail only some lines after such a line.
var foreignLines = []cause{
	{regexp.MustCompile(`^(<{7}|={7}|>{7}|\|{7})( |$)`), ErrConflict},
	{regexp.MustCompile("^(```|~~~)"), errors.New("this is the fence of a Markdown code block; remove it")},
	{
		regexp.MustCompile(`^(([^\s#]([^:]|:\S)*)?[$%>❯➜] +|\S*@[^#]*# +)?(sudo )?(kubectl|oc|helm|gpufleet|gcloud|az|aws|cat) |^[$❯]( |$)|^\S*@([^:]|:\S)*[$#%] *$`),
		errors.New("this is a shell prompt or command that was pasted with its output; remove the line"),
	},
	{
		regexp.MustCompile(`^([Ee]rror( from server[^:]*)?: |Unable to connect to the server|The connection to the server |No resources found|[EW]\d{4} \d\d:)`),
		errors.New("this is a message of kubectl or Helm that was saved as its output; run the command again, and save only its standard output"),
	},
	{
		regexp.MustCompile(`^(NAME(SPACE)? {2,}[A-Z]|Name: {8,}\S)`),
		errors.New("this is what kubectl prints for people to read; save the output of kubectl get with -o yaml or -o json"),
	},
}

// failingLines count as causes only on the line where the parser failed. Elsewhere they may be part of a string.
var failingLines = []cause{
	{regexp.MustCompile(`^ *\t`), errors.New("this line is indented with a tab; YAML takes only spaces")},
	{regexp.MustCompile(`^[^"'#]*[“”‘’]|^\s*"[^"]*(”|":\s*[“”])`), errors.New("this line has typographic quotes; replace them with straight ones")},
}

// oddSpace finds a space other than U+0020 in an indent, after a key's colon or a dash, or at the end of a line.
var oddSpace = regexp.MustCompile(`^[ \t]*(?:- +)*(?:-|(?:[^\s#"':]+|"[^"]*"): *|[^#]*["'\]},] *)?([^\P{Zs} ]|[\x{200B}\x{2060}\x{FEFF}])`)

// IsOddSpace reports whether r looks like a space or is invisible, but is not white space to YAML and JSON.
func IsOddSpace(r rune) bool {
	return r > unicode.MaxASCII && (unicode.Is(unicode.Zs, r) || r == '\u200b' || r == '\u2060' || r == '\ufeff')
}

// OddSpaceError returns the error for a character that IsOddSpace matches. where is a phrase such as "in this key".
func OddSpaceError(r rune, where string) error {
	name := "an invisible character"
	if r == '\u00a0' {
		name = "a no-break space"
	}
	return fmt.Errorf("there is %s (%U) %s, which does not count as a space; retype or remove it", name, r, where)
}

// Explain returns the likely cause of a parser's failure, or nil if it finds none. text begins at
// origin, and failed is the line of text at which the parser failed, counted from 1.
func Explain(origin diag.Pos, text []byte, failed int) *diag.InputError {
	if why := explainEncoding(origin, text); why != nil {
		return why
	}
	const lookBack = 50
	var lines [][]byte
	last := 0
	for line := range bytes.Lines(text) {
		if last == failed {
			break
		}
		last++
		lines = append(lines[max(len(lines)-lookBack, 0):], line)
	}
	for i, line := range slices.Backward(lines) {
		number := last - (len(lines) - 1 - i)
		if err := causeIn(line, number == failed); err != nil {
			return &diag.InputError{Pos: lineOf(origin, number), Err: err}
		}
	}
	return nil
}

// explainEncoding finds the first line that is not UTF-8, which neither parser accepts.
func explainEncoding(origin diag.Pos, text []byte) *diag.InputError {
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if !utf8.Valid(line) {
			return &diag.InputError{Pos: lineOf(origin, number), Err: errors.New("invalid UTF-8; save the file as UTF-8")}
		}
	}
	return nil
}

// ExplainStart returns an error if a file's first line shows that the file is not YAML or JSON, even though it may parse.
func ExplainStart(name string, text []byte) error {
	line, _, _ := bytes.Cut(text, []byte("\n"))
	if err := firstMatch(foreignLines, startOf(line)); err != nil {
		return &diag.InputError{Pos: diag.Pos{File: name, Line: 1}, Err: err}
	}
	return nil
}

// ExplainJSON returns the likely cause of a failure to decode text as JSON, with its line.
// If it finds no cause, it returns failure, with the line of any syntax error.
func ExplainJSON(text []byte, failure error) error {
	if len(bytes.TrimSpace(text)) == 0 {
		return ErrEmpty
	}
	// Decoders return different types of error, so the text is decoded again here to get the offset.
	syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage)))
	if !ok {
		return failure
	}
	line := 1 + bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n"))
	if why := ExplainJSONLine(diag.Pos{Line: 1}, text, line); why != nil {
		return fmt.Errorf("line %d: %w", why.Pos.Line, why.Err)
	}
	if int(syntax.Offset) == len(text) && syntax.Error() == "unexpected end of JSON input" {
		return errTruncatedJSON
	}
	return fmt.Errorf("line %d: %w", line, failure)
}

var errTruncatedJSON = errors.New("unexpected end of JSON: the file is truncated")

// ExplainJSONLine is like Explain for JSON, which may be indented with tabs.
func ExplainJSONLine(origin diag.Pos, text []byte, failed int) *diag.InputError {
	return Explain(origin, bytes.ReplaceAll(text, []byte("\t"), []byte(" ")), failed)
}

func causeIn(line []byte, failed bool) error {
	line = startOf(line)
	if err := firstMatch(foreignLines, line); err != nil {
		return err
	}
	if match := oddSpace.FindSubmatch(line); match != nil {
		r, _ := utf8.DecodeRune(match[1])
		return OddSpaceError(r, "in this line")
	}
	if !failed {
		return nil
	}
	return firstMatch(failingLines, line)
}

func firstMatch(causes []cause, line []byte) error {
	for _, c := range causes {
		if c.pattern.Match(line) {
			return c.err
		}
	}
	return nil
}

// startOf returns the first bytes of a line. That bounds the work on it, since a line may be megabytes long.
func startOf(line []byte) []byte {
	const longest = 512
	return bytes.TrimRight(line[:min(len(line), longest)], "\r\n")
}

// lineOf returns the position of a line of the text that begins at origin.
func lineOf(origin diag.Pos, line int) diag.Pos {
	if origin.Line == 0 {
		return origin
	}
	return diag.Pos{File: origin.File, Line: origin.Line + line - 1}
}

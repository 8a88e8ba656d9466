// Package sandbox runs templates in Helm's dialect: text/template with sprig and Helm's own functions. A template
// sees only the data that it is given, produces the same text each time, and is stopped when it does too much work.
package sandbox

import (
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"text/template/parse"

	"gpufleet.dev/gpufleet/internal/text/diag"
)

// A Template is one parsed file. It is safe for concurrent use.
type Template struct {
	path string
	main *parse.Tree
	// defined contains the named templates that the file defines.
	defined map[string]*parse.Tree
	// lines gives the line of each piece of literal text, keyed by the address of its first byte.
	lines map[*byte]int
}

// Parse reads the text of the file at path. An error is a *diag.InputError.
func Parse(path, text string) (*Template, error) {
	if len(text) > maxSource {
		return nil, diag.Errorf(diag.Pos{File: path, Line: 1}, "the template is over the limit of %d MiB", maxSource>>20)
	}
	// text/template reports positions only inside its error messages. A hex-encoded path can always be parsed back out of one.
	name := "@" + hex.EncodeToString([]byte(path))
	t := &Template{path: path, defined: map[string]*parse.Tree{}, lines: map[*byte]int{}}
	if _, err := parse.New(name).Parse(text, "", "", t.defined, functionNames()); err != nil {
		return nil, located(err, diag.Pos{File: path, Line: 1})
	}
	if err := meter(t, text); err != nil {
		return nil, err
	}
	t.main = t.defined[name]
	delete(t.defined, name)
	return t, nil
}

// mutators matches the functions that write into a map, and tpl, which could call any of them.
var mutators = regexp.MustCompile(`\b(set|unset|merge|mustMerge|mergeOverwrite|mustMergeOverwrite|tpl)\b`)

// MayChangeData reports whether a template with this text may modify its data. The caller
// must check the templates that it includes separately.
func MayChangeData(text string) bool { return mutators.MatchString(text) }

var (
	failure    = regexp.MustCompile(`(?s)^template: (@[0-9a-f]*):(\d+)(?::(\d+))?: (?:executing ".*?" at <(.*?)>: )?(.*)$`)
	ownCall    = regexp.MustCompile(`^error calling (fail|required|include|tpl|_\w+): `)
	missingMap = regexp.MustCompile(`^nil pointer evaluating interface \{\}\.(\S+)$`)
)

// located converts an error of text/template to a *diag.InputError, at the position in the innermost template that has a file.
func located(err error, fallback diag.Pos) error {
	var inner *diag.InputError
	if errors.As(err, &inner) && !inner.Pos.IsDefault() {
		return inner
	}
	m := failure.FindStringSubmatch(err.Error())
	if m == nil {
		return &diag.InputError{Pos: fallback, Err: err}
	}
	path, _ := hex.DecodeString(m[1][1:])
	pos := diag.Pos{File: string(path)}
	pos.Line, _ = strconv.Atoi(m[2])
	if column, err := strconv.Atoi(m[3]); err == nil {
		pos.Column = column + 1
	}
	message := strings.ReplaceAll(ownCall.ReplaceAllString(m[5], ""), " at "+m[1]+":", " at line ")
	if key := missingMap.FindStringSubmatch(message); key != nil {
		message = fmt.Sprintf("%s: the map that would contain %s is missing", m[4], key[1])
	}
	return diag.Errorf(pos, "%s", message)
}

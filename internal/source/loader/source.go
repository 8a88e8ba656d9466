package loader

import (
	"errors"
	"os"
	"strings"

	"gpufleet.dev/gpufleet/internal/text/diag"
	"gpufleet.dev/gpufleet/internal/text/input"
	"gpufleet.dev/gpufleet/internal/text/secret"
)

// SourceLines returns a function that gives the line at a position, with its
// credentials masked, split in two at the column.
func SourceLines() func(diag.Pos) (left, right string) {
	files := map[string][]string{}
	return func(pos diag.Pos) (left, right string) {
		lines, done := files[pos.File]
		if !done && pos.Line > 0 {
			lines = linesOf(pos.File)
			files[pos.File] = lines
		}
		return secret.HideLine(lines, pos)
	}
}

// linesOf returns a file's lines, or nothing if the source cannot be read again: a
// pipe, a live cluster or a very large dump.
func linesOf(path string) []string {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	data, _ := input.ReadFile(path)
	return strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), "\n")
}

// MaskedError returns the text of an error with credentials masked, including those in a file that could not be parsed.
func MaskedError(err error) string {
	if unreadable, ok := errors.AsType[*diag.InputError](err); ok {
		secret.LearnLine(linesOf(unreadable.Pos.File), unreadable.Pos)
	}
	return secret.Hide(err.Error())
}
